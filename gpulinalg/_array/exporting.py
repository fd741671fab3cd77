"""Exporting an Array through DLPack or the CUDA Array Interface, and when that needs a copy."""

from typing import Any

from gpulinalg._backends.seam import recording
from gpulinalg._backends.seam.capsules import mark_as_copied
from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base.layout import contiguous_strides, is_contiguous
from gpulinalg._ops.arrays import device_copy, placement
from gpulinalg._ops.checks import arguments

_DLPACK_CPU = (1, 0)
_HANDS_OVER = "hands an array to another library, whose work is not recorded"
_CONJUGATED = "is conjugated, and its memory holds the values before conjugation"


def dlpack(
    view: View,
    stream: Any,
    max_version: tuple[int, int] | None,
    dl_device: tuple[int, int] | None,
    copy: bool | None,
) -> Any:
    if stream is not None and arguments.integer("__dlpack__", "stream", stream) < -1:
        problem, fix = f"stream={stream} is not a stream", "Pass a stream's handle, None or -1"
        raise arguments.refusal("__dlpack__", "stream", stream, problem, fix)
    recording.refuse(_HANDS_OVER)
    backend = backend_of(view)
    if dl_device is not None and tuple(dl_device) != backend.dlpack_device:
        if tuple(dl_device) != _DLPACK_CPU:
            raise BufferError(
                f"The array is on {backend.name}, not on DLPack device {tuple(dl_device)}. "
                "Call .get() to download it, or gl.asarray(x, device=...) to move it."
            )
        _require_copy_allowed(copy, f"is on {backend.name}, and not on the host")
        return mark_as_copied(placement.to_host(view).__dlpack__(max_version=max_version))
    obstacle = _obstacle(view, max_version)
    if not copy and not obstacle:
        return backend.export_dlpack(_with_canonical_strides(view), stream, max_version)
    _require_copy_allowed(copy, obstacle)
    copied = _with_canonical_strides(device_copy.duplicate(view))
    return mark_as_copied(backend.export_dlpack(copied, stream, max_version))


def cuda_interface(view: View) -> dict[str, Any]:
    # This comes first, so that hasattr gives False on a device that has no such interface.
    interface = backend_of(view).export_cuda_interface(_with_canonical_strides(view))
    recording.refuse(_HANDS_OVER, call="__cuda_array_interface__")
    if view.conj:
        raise BufferError(f"This view {_CONJUGATED}. Export x.copy().")
    return interface


def _require_copy_allowed(copy: bool | None, reason: str) -> None:
    if copy is not None and not copy:
        raise BufferError(f"This view {reason}. Pass copy=None or copy=True to export a copy.")


def _obstacle(view: View, max_version: tuple[int, int] | None) -> str:
    """Return the reason why a consumer cannot share the view's memory, or "" if it can."""
    if view.readonly and (max_version is None or max_version[0] < 1):
        return "is read-only, which DLPack before version 1.0 cannot say"
    if view.conj:
        return _CONJUGATED
    if min(_with_canonical_strides(view).strides, default=0) < 0:
        return "has a negative stride, which can crash DLPack consumers"
    return "" if device_copy.is_plain(view) else "is misaligned, or not in native byte order"


def _with_canonical_strides(view: View) -> View:
    """Give the usual strides to axes that never use theirs, since some consumers check them."""
    shape, itemsize = view.shape, view.dtype.itemsize
    packed = contiguous_strides(shape, itemsize, "C")
    for order in ("C", "F"):
        if is_contiguous(shape, view.strides, itemsize, order):
            return view.window(shape, contiguous_strides(shape, itemsize, order))
    axes = zip(view.shape, view.strides, packed, strict=True)
    return view.window(view.shape, tuple(stride if n > 1 else usual for n, stride, usual in axes))
