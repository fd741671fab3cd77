"""Handles for raw calls."""

from typing import Any

from gpulinalg._backends import selection
from gpulinalg.errors import DeviceError
from gpulinalg.raw._namespace import binding


def _handle(library: str) -> int:
    backend: Any = selection.current()
    if not hasattr(backend, "users_handle"):
        raise DeviceError(
            f"gl.raw needs a GPU, but the current device is {backend.name}.",
            "gl.blas and gl.lapack run the same routines on any device.",
        )
    handle: int = backend.users_handle(binding(library))
    return handle


def cublas_handle() -> int:
    """Return this thread's cublasHandle_t for the current GPU, set to the current stream.

    It is for raw calls only, so changing its modes cannot disturb the rest of gpulinalg. It is
    destroyed when the thread ends. The GPU's context is left current in this thread.
    """
    return _handle("cublas")


def cusolver_handle() -> int:
    """Return this thread's cusolverDnHandle_t, on the terms of `cublas_handle`."""
    return _handle("cusolver")
