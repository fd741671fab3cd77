"""The peers that are installed, each in its best form."""

import ctypes
import importlib
import operator
import os
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

import gpulinalg as gl
from benchmark.timing import Call
from gpulinalg._bindings import cusolver
from gpulinalg._bindings.cublas import GEMM, GEMM_BATCHED
from gpulinalg.raw import cublas


@cache
def installed() -> dict[str, Any]:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    os.environ.setdefault("JAX_ENABLE_X64", "1")
    # JAX would otherwise multiply single precision in TF32.
    os.environ.setdefault("JAX_DEFAULT_MATMUL_PRECISION", "highest")
    found = {}
    for title, name in (("CuPy", "cupy"), ("PyTorch", "torch"), ("JAX", "jax")):
        try:
            found[title] = importlib.import_module(name)
        except ImportError:
            print(f"{title} is not installed, and is left out.")
    return found


def versions() -> dict[str, str]:
    return {title: module.__version__ for title, module in installed().items()}


def to_host(result: Any) -> np.ndarray:
    return result if isinstance(result, np.ndarray) else gl.asarray(result).get()


def products(a: gl.Array, b: gl.Array, transpose_a: bool) -> dict[str, Call]:
    """Return each peer's a @ b or a.T @ b, on the same C-ordered operands."""
    m, k = a.shape[::-1] if transpose_a else a.shape[-2:]
    n, batch = b.shape[-1], a.shape[:-2]
    out = gl.empty((*batch, m, n), a.dtype)
    # The bare prototype, so that the vendor does not pay for gl.raw's checks.
    routine = (GEMM_BATCHED if batch else GEMM)[a.dtype]
    scalars = np.array([1, 0], complex)
    one, zero = scalars[:1].ctypes, scalars[1:].ctypes
    handle, flag = gl.raw.cublas_handle(), cublas.CUBLAS_OP_T if transpose_a else cublas.CUBLAS_OP_N

    operands = (one, b.ptr, n, a.ptr, a.shape[1], zero, out.ptr, n)
    if batch:
        operands = (one, b.ptr, n, k * n, a.ptr, k, m * k, zero, out.ptr, n, m * n, *batch)

    def vendor() -> gl.Array:
        routine(handle, cublas.CUBLAS_OP_N, flag, n, m, k, *operands)
        return out

    calls: dict[str, Call] = {"cuBLAS": vendor}
    for title, library in installed().items():
        if title == "JAX":
            compiled = library.jit(lambda x, y: (x.T if transpose_a else x) @ y)
            calls[title] = partial(compiled, *map(library.numpy.from_dlpack, (a, b)))
        else:
            x, y, z = map(library.from_dlpack, (a, b, gl.empty(out.shape, a.dtype)))
            # CuPy's dot writes to out directly; its matmul may go through a copy.
            multiply = library.dot if title == "CuPy" and not batch else library.matmul
            calls[title] = partial(multiply, x.T if transpose_a else x, y, out=z)
    return calls


class Mover(NamedTuple):
    """A peer's way to the device and back. `back` takes the NumPy array to fill, or None."""

    there: Callable[[np.ndarray], Any]
    back: Callable[[Any, np.ndarray | None], np.ndarray]
    multiply: Callable[[Any, Any], Any] = operator.matmul


def _from_torch(tensor: Any, out: np.ndarray | None) -> np.ndarray:
    if out is None:
        return tensor.cpu().numpy()
    installed()["PyTorch"].from_numpy(out).copy_(tensor)
    return out


def _from_jax(array: Any, out: np.ndarray | None) -> np.ndarray:
    if out is None:
        return np.asarray(array)
    out[...] = array
    return out


def movers() -> dict[str, Mover]:
    found = {}
    for title, library in installed().items():
        if title == "JAX":
            found[title] = Mover(library.device_put, _from_jax, library.jit(operator.matmul))
        elif title == "CuPy":
            found[title] = Mover(library.asarray, lambda array, out: array.get(out=out))
        else:
            found[title] = Mover(lambda x, torch=library: torch.from_numpy(x).cuda(), _from_torch)
    return found


def host_products(a: np.ndarray, b: np.ndarray, out: np.ndarray | None) -> dict[str, Call]:
    """Return each peer's a @ b on the GPU, from NumPy arrays to a NumPy array."""

    def product(peer: Mover) -> np.ndarray:
        return peer.back(peer.multiply(peer.there(a), peer.there(b)), out)

    return {title: partial(product, peer) for title, peer in movers().items()}


def prepared(
    routine: cusolver.WithWorkspace, *arguments: Any, asked: tuple = (), results: tuple = ()
) -> Call:
    """Return a cuSOLVER routine with its workspace ready. Its `info` is never read."""
    handle, sizes = gl.raw.cusolver_handle(), (ctypes.c_size_t(), ctypes.c_size_t())
    routine.query(handle, *(asked or arguments), *map(ctypes.byref, sizes))
    on_device, on_host = gl.empty(sizes[0].value, "uint8"), np.empty(sizes[1].value, np.uint8)
    info = gl.zeros((), "int32")
    return lambda: routine.run(
        handle, *arguments, on_device.ptr, sizes[0], on_host.ctypes, sizes[1], info.ptr, *results
    )


def _vendors_inverse(a: gl.Array) -> Call:
    """Return a call of cuSOLVER's trtri. It works in place, so each call undoes the last."""
    work, n = a.copy(), len(a)
    # To cuSOLVER, a row-major lower triangle is an upper one.
    flags = gl.raw.cusolver.CUBLAS_FILL_MODE_UPPER, gl.raw.cusolver.CUBLAS_DIAG_NON_UNIT
    invert = prepared(cusolver.trtri, *flags, n, cusolver.DATA_TYPES[a.dtype], work.ptr, n)
    return lambda: invert() or work


def inverses(a: gl.Array) -> dict[str, Call]:
    """Return each peer's inverse of C-ordered lower triangles, by a solve against the identity."""
    identity = gl.full(a.shape, np.eye(a.shape[-1]), a.dtype)
    calls = {"cuSOLVER": _vendors_inverse(a)} if a.ndim == 2 else {}
    for title, library in installed().items():
        if title == "JAX":
            solve = importlib.import_module("jax.scipy.linalg").solve_triangular
            compiled = library.jit(partial(solve, lower=True))
            calls[title] = partial(compiled, *map(library.numpy.from_dlpack, (a, identity)))
        elif title == "CuPy":
            solve = importlib.import_module("cupyx.scipy.linalg").solve_triangular
            calls[title] = partial(solve, *map(library.from_dlpack, (a, identity)), lower=True)
        else:
            x, y, z = map(library.from_dlpack, (a, identity, identity.copy()))
            calls[title] = partial(library.linalg.solve_triangular, x, y, upper=False, out=z)
    return calls
