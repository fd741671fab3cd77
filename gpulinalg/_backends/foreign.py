"""Recognising other libraries' device arrays and streams, without importing those libraries."""

from typing import Any

from gpulinalg._backends import selection
from gpulinalg._backends.seam import recording
from gpulinalg._backends.seam.protocol import Backend, Queue
from gpulinalg._backends.seam.view import View
from gpulinalg.errors import ArgumentError

_DLPACK_CUDA, _DLPACK_CUDA_MANAGED = 2, 13
_DEFAULT_STREAMS, _PER_THREAD_STREAM = (0, 1), 2


def library_of(value: object) -> set[str]:
    """Return the top-level packages that define the value's class and its bases."""
    return {base.__module__.partition(".")[0] for base in type(value).__mro__}


def is_immutable(value: object) -> bool:
    """Tell if this is a JAX array. Those must never change, though their exports do not say so."""
    return not library_of(value).isdisjoint(("jax", "jaxlib"))


def _gpu(ordinal: int | None) -> Any:
    return selection.named("cuda" if ordinal is None else f"cuda:{ordinal}")


def device_view(value: Any) -> View | None:
    """Return a view of a GPU array, ordered before our current stream, or None for other values."""
    libraries = library_of(value)
    kind = ordinal = None
    if hasattr(value, "__dlpack_device__"):
        kind, ordinal = value.__dlpack_device__()
    if kind is None:
        is_on_gpu = hasattr(value, "__cuda_array_interface__")
    else:
        is_on_gpu = kind in (_DLPACK_CUDA, _DLPACK_CUDA_MANAGED)
    if not is_on_gpu:
        return None
    from gpulinalg._backends.cuda.runtime import imports

    if kind == _DLPACK_CUDA_MANAGED:
        ordinal = imports.managed_ordinal(value)
    # CuPy's interface names its current stream, and keeps strides that DLPack cannot express.
    if kind is None or "cupy" in libraries:
        return imports.from_cuda_interface(value, _gpu, ordinal)
    if "torch" in libraries and value.is_neg():
        recording.refuse("has PyTorch copy a negated view", "Call .resolve_neg() on it beforehand")
        return imports.from_dlpack(value.resolve_conj().resolve_neg(), _gpu(ordinal)).frozen()
    if "torch" in libraries and value.is_conj():
        return imports.from_dlpack(value.conj(), _gpu(ordinal)).conjugated()
    view = imports.from_dlpack(value, _gpu(ordinal))
    return view.frozen() if is_immutable(value) else view


def adopt_stream(stream: Any) -> tuple[Backend, Queue]:
    """Return the backend and the queue for another library's stream."""
    expected = "a stream of gpulinalg, cuda.core, CuPy or PyTorch"
    if isinstance(stream, type):
        problem = f"stream: {stream.__name__} is a class, and not a stream. Pass {expected}."
        raise ArgumentError(problem, argument="s", value=stream, expected=expected)
    if hasattr(stream, "__cuda_stream__"):
        handle = int(stream.__cuda_stream__()[1])
    elif "torch" in library_of(stream) and hasattr(stream, "cuda_stream"):
        handle = int(stream.cuda_stream)
    elif "cupy" in library_of(stream) and hasattr(stream, "wait_event"):
        handle = int(stream.ptr)
    else:
        raise ArgumentError(
            f"stream: a value of type {type(stream).__name__} is not a stream. Pass {expected}.",
            argument="s",
            value=stream,
            expected=expected,
        )
    if handle == _PER_THREAD_STREAM:
        raise ArgumentError(
            "stream: the per-thread default stream is not supported, because other threads "
            "cannot wait for it. Pass a stream that was created.",
            argument="s",
            value=handle,
            expected="a created stream, or the legacy default stream",
        )
    if handle in _DEFAULT_STREAMS:
        backend = _gpu(getattr(stream, "device_index", None))  # PyTorch has one for each GPU.
    else:
        from gpulinalg._backends.cuda.runtime import imports

        backend = _gpu(imports.stream_ordinal(handle))
    return backend, backend.queue_for(handle, stream)
