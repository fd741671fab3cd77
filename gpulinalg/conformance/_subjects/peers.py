"""SciPy, CuPy and PyTorch behind our signatures. Each sees the case's own strides where it can."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpulinalg import _routines
from gpulinalg._backends.cpu import reference_calls
from gpulinalg._base.dtypes import HostArray
from gpulinalg._base.layout import extent
from gpulinalg._ops.linalg.gemm.plan import result_shape
from gpulinalg._routines.blas3 import GEMM
from gpulinalg._routines.family import Blas, Routine
from gpulinalg._routines.parameters import Buffer
from gpulinalg.conformance._engine.buffers import matrices_in
from gpulinalg.conformance._engine.routines import ROUTINES
from gpulinalg.conformance._subjects.peer_operations import (
    Operations,
    SciPyOperations,
    TorchOperations,
)
from gpulinalg.conformance.oracles import triangle
from gpulinalg.errors import DeviceError


def _span(array: HostArray) -> tuple[HostArray, int]:
    """Return all the memory between an array's extreme elements, and its first element's index."""
    low, high = extent(array.shape, array.strides, array.itemsize)
    backwards = tuple(axis for axis, stride in enumerate(array.strides) if stride < 0)
    lowest = np.flip(array, backwards) if backwards else array
    count = (high - low) // array.itemsize
    span = np.lib.stride_tricks.as_strided(lowest, (count,), (array.itemsize,))
    return span, -low // array.itemsize


class _Peer(Operations):
    """A library that takes strided arrays. Of BLAS, it has only the general products."""

    def multiply(self, a: Any, b: Any, alpha: complex, beta: complex, out: Any) -> None:
        raise NotImplementedError

    def invert(self, a: Any, lower: bool, unit: bool, out: Any) -> None:
        identity = self.to_device(np.eye(a.shape[-1], dtype=self.fetch(a).dtype))[0]
        for at in np.ndindex(*a.shape[:-2]):
            out[at] = self.substitute(a[at], identity, lower, unit)

    def gemm(
        self, a: HostArray, b: HostArray, *, alpha: complex, beta: complex, out: HostArray | None
    ) -> HostArray:
        if out is None:
            out = np.zeros(result_shape(a.shape, b.shape), a.dtype)
        target, copy_back = self.to_device(out)
        self.multiply(self.to_device(a)[0], self.to_device(b)[0], alpha, beta, target)
        copy_back()
        return out

    def trtri(
        self, a: HostArray, *, lower: bool, unit_diagonal: bool, out: HostArray | None
    ) -> HostArray:
        out = np.zeros(a.shape, a.dtype) if out is None else out
        target, copy_back = self.to_device(out)
        self.invert(self.to_device(a)[0], lower, unit_diagonal, target)
        copy_back()
        return out

    def blas_gemm(self, transa: str, transb: str, m: int, n: int, k: int, *rest: Any) -> None:
        alpha, a, lda, b, ldb, beta, c, ldc = rest
        self.blas_gemm_strided_batched(
            transa, transb, m, n, k, alpha, a, lda, 0, b, ldb, 0, beta, c, ldc, 0, 1
        )

    def blas_gemm_strided_batched(
        self, transa: str, transb: str, m: int, n: int, k: int, *rest: Any
    ) -> None:
        alpha, a, lda, stride_a, b, ldb, stride_b, beta, c, ldc, stride_c, count = rest

        def operand(flag: str, flat: HostArray, rows: int, columns: int, *strides: int) -> Any:
            shape = (count, rows, columns) if flag in "Nn" else (count, columns, rows)
            view = matrices_in(flat, shape, *strides)
            view = view if flag in "Nn" else view.mT
            on_device, copy_back = self.to_device(view[0] if count == 1 else view)
            return on_device.conj() if flag in "Cc" else on_device, copy_back

        target, copy_back = operand("N", c, m, n, ldc, stride_c)
        left, _ = operand(transa, a, m, k, lda, stride_a)
        right, _ = operand(transb, b, k, n, ldb, stride_b)
        self.multiply(left, right, alpha, beta, target)
        copy_back()


class _CuPy(_Peer):
    def __init__(self, device: str) -> None:
        import cupy
        import cupyx.scipy.linalg

        if device == "cpu":
            raise DeviceError("CuPy needs a GPU, but the device is the CPU.", "Choose a GPU.")
        self._device = cupy.cuda.Device(int(device.partition(":")[2]))
        self.module, self.linalg, self.scipy = cupy, cupy.linalg, cupyx.scipy.linalg

    def to_device(self, array: HostArray) -> tuple[Any, Callable[[], None]]:
        cupy = self.module
        self._device.use()
        if not array.size:
            return cupy.empty(array.shape, array.dtype), lambda: None
        span, first = _span(array)
        memory = cupy.asarray(span)
        view = cupy.ndarray(array.shape, memory.dtype, memory[first:].data, array.strides)
        return view, lambda: np.copyto(span, memory.get())

    def multiply(self, a: Any, b: Any, alpha: complex, beta: complex, out: Any) -> None:
        if (alpha, beta) == (1, 0):
            self.module.matmul(a, b, out=out)
        else:
            out[...] = alpha * (a @ b) + (beta * out if beta else 0)

    def fetch(self, array: Any) -> HostArray:
        return np.asarray(array.get())

    def substitute(self, a: Any, b: Any, lower: bool, unit: bool) -> Any:
        return self.scipy.solve_triangular(a, b, lower=lower, unit_diagonal=unit)


class _Torch(_Peer, TorchOperations):
    def __init__(self, device: str) -> None:
        import torch

        if device != "cpu" and not torch.cuda.is_available():
            raise DeviceError(f"This PyTorch cannot use {device}.", "Choose the device cpu.")
        self.module, self._device, self.linalg = torch, device, torch.linalg

    def to_device(self, array: HostArray) -> tuple[Any, Callable[[], None]]:
        if not array.size or min(array.strides, default=0) < 0 or not array.dtype.isnative:
            # PyTorch has no negative strides, and no other byte order.
            packed = np.array(array, array.dtype.newbyteorder("="), order="C")
            tensor = self.module.tensor(packed, device=self._device)
            return tensor, lambda: np.copyto(array, tensor.cpu().numpy())
        span, _ = _span(array)
        memory = self.module.tensor(span.copy(), device=self._device)
        view = memory.as_strided(
            array.shape, [stride // array.itemsize for stride in array.strides]
        )
        return view, lambda: np.copyto(span, memory.cpu().numpy())

    def multiply(self, a: Any, b: Any, alpha: complex, beta: complex, out: Any) -> None:
        if a.ndim == b.ndim == 2:
            out.addmm_(a, b, alpha=alpha, beta=beta)
        elif a.ndim == b.ndim == 3 and len(a) == len(b):
            out.baddbmm_(a, b, alpha=alpha, beta=beta)
        else:
            out[...] = alpha * (a @ b) + (beta * out if beta else 0)

    def fetch(self, array: Any) -> HostArray:
        return np.asarray(array.resolve_conj().cpu().numpy())

    def substitute(self, a: Any, b: Any, lower: bool, unit: bool) -> Any:
        return self.linalg.solve_triangular(a, b, upper=not lower, unitriangular=unit)


class _SciPy(_Peer, SciPyOperations):
    """SciPy: operations use scipy.linalg's wrappers, and BLAS order calls the library directly."""

    def __init__(self, device: str) -> None:
        import scipy.linalg

        self.module, self.linalg, self.scipy = np, np.linalg, scipy.linalg

    def fetch(self, array: Any) -> HostArray:
        return np.asarray(array)

    def substitute(self, a: Any, b: Any, lower: bool, unit: bool) -> Any:
        options = {"lower": lower, "unit_diagonal": unit, "check_finite": False}
        return self.scipy.solve_triangular(a, b, **options)

    def eigh(
        self, a: HostArray, b: HostArray | None, *, subset_by_index: Any, **flags: bool
    ) -> Any:
        values, vectors = np.zeros(a.shape[:-1], a.real.dtype), np.zeros(a.shape, a.dtype)
        options = {"lower": flags["lower"], "driver": "evd" if b is None else "gvd"}
        for at in np.ndindex(a.shape[:-2]) if a.size else ():
            pair = a[at], None if b is None else b[at]
            values[at], vectors[at] = self.scipy.eigh(*pair, check_finite=False, **options)
        kept = slice(subset_by_index[0], subset_by_index[1] + 1) if subset_by_index else slice(None)
        if flags["eigvals_only"]:
            return values[..., kept]
        return values[..., kept], vectors[..., kept]

    def to_device(self, array: HostArray) -> tuple[Any, Callable[[], None]]:
        return array, lambda: None

    def multiply(self, a: Any, b: Any, alpha: complex, beta: complex, out: Any) -> None:
        if b.ndim == 1:
            b, out = b[:, None], out[..., None]
        if a.ndim == 1:
            a, out = a[None], out[..., None, :]
        if not a.size or not b.size:  # The wrapper refuses empty arrays.
            out[...] = beta * out if beta else 0
            return
        gemm = self.scipy.get_blas_funcs("gemm", (out,))
        a, b = (np.broadcast_to(x, out.shape[:-2] + x.shape[-2:]) for x in (a, b))
        for at in np.ndindex(out.shape[:-2]):
            out[at] = gemm(alpha, a[at], b[at], beta, out[at])

    def invert(self, a: Any, lower: bool, unit: bool, out: Any) -> None:
        trtri = self.scipy.get_lapack_funcs("trtri", (a,))
        for at in np.ndindex(a.shape[:-2]) if a.size else ():
            inverse, info = trtri(a[at], lower=lower, unitdiag=unit)
            _raise_on(info)
            out[at] = triangle(inverse, lower=lower, unit_diagonal=unit)

    def blas_gemm_strided_batched(
        self, transa: str, transb: str, m: int, n: int, k: int, *rest: Any
    ) -> None:
        alpha, a, lda, stride_a, b, ldb, stride_b, beta, c, ldc, stride_c, count = rest
        for at in range(count):
            _call_scipy(
                GEMM[c.dtype], transa, transb, m, n, k, alpha, a[at * stride_a :], lda,
                b[at * stride_b :], ldb, beta, c[at * stride_c :], ldc,
            )  # fmt: skip


def _call_scipy(routine: Routine, *given: Any) -> Any:
    """Call a routine of SciPy's BLAS or LAPACK on the buffers themselves."""
    passed = []
    for kind, value in zip(routine.family.parameters.values(), given, strict=True):
        if isinstance(kind, Buffer):
            passed.append(0 if value is None else value.ctypes.data)
        else:
            passed.append(value.upper() if isinstance(value, str) else value)
    returned = reference_calls.call(routine, passed)
    if routine.family.standard == "BLAS":
        return returned
    _raise_on(returned)
    return None


def _raise_on(info: int) -> None:
    if info:
        raise np.linalg.LinAlgError(f"LAPACK's info is {info}")


PEERS = {"scipy": _SciPy, "cupy": _CuPy, "torch": _Torch}


def _method(routine: str) -> str:
    return f"blas_{routine[1:]}" if ROUTINES[routine].in_blas_order else routine


def _is_in_fortran(routine: str) -> bool:
    declared = _routines.ROUTINES.get(routine)
    if declared is None:
        return False
    return not (isinstance(declared.family, Blas) and declared.family.is_extension)


def offers(peer: str, routine: str) -> bool:
    return (peer == "scipy" and _is_in_fortran(routine)) or hasattr(PEERS[peer], _method(routine))


def adapter(peer: str, routine: str, device: str) -> Callable[..., Any]:
    if peer == "scipy" and _is_in_fortran(routine):
        return partial(_call_scipy, _routines.ROUTINES[routine])
    function: Callable[..., Any] = getattr(PEERS[peer](device), _method(routine))
    return function
