"""The peers that are installed, each in its best form."""

import importlib
import os
from functools import cache, partial
from typing import Any

import numpy as np

import gpulinalg as gl
from benchmark.timing import Call
from gpulinalg._bindings.cublas import GEMM
from gpulinalg.raw import cublas


@cache
def _installed() -> dict[str, Any]:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    os.environ.setdefault("JAX_ENABLE_X64", "1")
    found = {}
    for title, name in (("CuPy", "cupy"), ("PyTorch", "torch"), ("JAX", "jax")):
        try:
            found[title] = importlib.import_module(name)
        except ImportError:
            print(f"{title} is not installed, and is left out.")
    return found


def versions() -> dict[str, str]:
    return {title: module.__version__ for title, module in _installed().items()}


def to_host(result: Any) -> np.ndarray:
    return gl.asarray(result).get()


def products(a: gl.Array, b: gl.Array, transpose_a: bool) -> dict[str, Call]:
    """Each peer's a @ b or a.T @ b, on the same C-ordered operands."""
    m, k = a.shape[::-1] if transpose_a else a.shape
    n = b.shape[1]
    out = gl.empty((m, n), a.dtype)
    # The bare prototype, so that the vendor does not pay for gl.raw's checks.
    routine = GEMM[a.dtype]
    scalars = np.array([1, 0], complex)
    one, zero = scalars[:1].ctypes, scalars[1:].ctypes
    handle, flag = gl.raw.cublas_handle(), cublas.CUBLAS_OP_T if transpose_a else cublas.CUBLAS_OP_N

    operands = (one, b.ptr, n, a.ptr, a.shape[1], zero, out.ptr, n)

    def vendor() -> gl.Array:
        routine(handle, cublas.CUBLAS_OP_N, flag, n, m, k, *operands)
        return out

    calls: dict[str, Call] = {"cuBLAS": vendor}
    for title, library in _installed().items():
        if title == "JAX":
            compiled = library.jit(lambda x, y: (x.T if transpose_a else x) @ y)
            calls[title] = partial(compiled, *map(library.numpy.from_dlpack, (a, b)))
        else:
            x, y, z = map(library.from_dlpack, (a, b, gl.empty((m, n), a.dtype)))
            # CuPy's dot writes to out directly; its matmul may go through a copy.
            multiply = library.dot if title == "CuPy" else library.matmul
            calls[title] = partial(multiply, x.T if transpose_a else x, y, out=z)
    return calls
