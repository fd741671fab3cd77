"""The CPU device: NumPy for element-wise jobs, and a real BLAS for the rest."""

import ctypes
import os
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import wraps
from types import SimpleNamespace
from typing import Any, ParamSpec, TypeVar

import numpy as np

from gpulinalg._backends.cpu.fortran import integer, routine, scalar
from gpulinalg._backends.protocol import (
    Backend,
    Gemm,
    Graph,
    Method,
    Op,
    Queue,
    Side,
    Solve,
    Steps,
    Triangle,
)
from gpulinalg._backends.steps import step
from gpulinalg._backends.view import Memory, View
from gpulinalg._dtypes import BLAS_TYPES, DType, HostArray
from gpulinalg._layout import leading_dimension, runs
from gpulinalg._tracing import starting

_ALIGNMENT = 256
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class _HostMemory(Memory):
    def __init__(self, backend: Backend, block: HostArray, counted: int) -> None:
        self.backend = backend
        self.ptr = block.ctypes.data + -block.ctypes.data % _ALIGNMENT
        self._block = block
        self._counted = counted
        self.usage = threading.RLock()

    def __del__(self) -> None:
        self.backend.released(self._counted)


def _ordered(job: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """BLAS releases the GIL, so threads take turns at each block of memory, as on a GPU."""

    @wraps(job)
    def locked(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        locks = [view.memory.usage for view in arguments if isinstance(view, View)]
        with ExitStack() as held:
            for lock in sorted(locks, key=id):
                held.enter_context(lock)
            return job(*arguments, **options)

    return locked


def _stored(view: View) -> HostArray:
    """The view's memory as a NumPy array, which keeps it alive."""
    interface = {
        "version": 3,
        "data": (view.ptr, view.readonly),
        "shape": view.shape,
        "strides": view.strides,
        "typestr": view.dtype.str,
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=view.memory))


def _as_runs(view: View) -> HostArray:
    """What a GPU could not move is wrong here too."""
    assert runs(view.shape, view.strides, view.dtype.itemsize) is not None
    return _stored(view)


def _stack(view: View, job: Solve, rows: int, steps: Steps) -> HostArray:
    strides = tuple(step * job.dtype.itemsize for step in steps)
    return _stored(view.window((job.batch, rows, job.n), strides))


def _as_column_major(steps: Steps, rows: int, columns: int) -> tuple[bool, int]:
    """Whether BLAS must take the matrix transposed, and its leading dimension."""
    if ld := leading_dimension((rows, columns), steps[1:], 1, "F"):
        return False, ld
    ld = leading_dimension((rows, columns), steps[1:], 1, "C")
    assert ld is not None
    return True, ld


def _keep_triangle(matrices: HostArray, lower: bool, unit: bool) -> None:
    n = matrices.shape[-1]
    kept = np.tri(n, dtype=bool)
    np.copyto(matrices, 0, where=~(kept if lower else kept.T))
    if unit:
        matrices[..., range(n), range(n)] = 1


def _system_bytes(pages: str) -> int:
    try:
        return os.sysconf(pages) * os.sysconf("SC_PAGE_SIZE")
    except (AttributeError, ValueError, OSError):
        return 0


def _flags(triangle: Triangle) -> tuple[bytes, bytes]:
    return b"L" if triangle.lower else b"U", b"U" if triangle.unit else b"N"


def _start(family: str, dtype: DType) -> Callable[..., None]:
    function = routine(family, dtype)
    starting(BLAS_TYPES[dtype].letter + family)
    return function


class CpuBackend(Backend):
    name = "cpu"
    description = "CPU, on SciPy's BLAS and LAPACK"
    dlpack_device = (1, 0)
    can_solve = True

    def __init__(self) -> None:
        super().__init__(Queue())
        self.total_bytes = _system_bytes("SC_PHYS_PAGES") or sys.maxsize // 2

    def _allocate(self, nbytes: int, counted: int) -> Memory:
        return _HostMemory(self, np.empty(nbytes + _ALIGNMENT, np.uint8), counted)

    def drop_workspace(self) -> None:
        """SciPy's BLAS has its own."""

    def free_bytes(self) -> int:
        return _system_bytes("SC_AVPHYS_PAGES") or self.total_bytes - self.used_bytes

    def cached_bytes(self) -> int:
        return 0

    def free_cache(self) -> None:
        """Freed memory goes straight back to the system."""

    def new_queue(self) -> Queue:
        return Queue()

    def synchronize(self) -> None:
        """Work is finished when its call returns."""

    def await_fault(self) -> None:
        """A fault on the CPU ends the process."""

    @step
    @_ordered
    def upload(self, target: View, source: HostArray) -> None:
        with np.errstate(all="ignore"):
            np.copyto(_as_runs(target), source, casting="unsafe")

    @step
    @_ordered
    def download(self, target: HostArray, source: View) -> None:
        np.copyto(target, _as_runs(source))

    @step
    def replay(self, graph: Graph) -> None:
        graph.launch()

    @step
    @_ordered
    def copy(self, target: View, source: View) -> None:
        values = _stored(target)
        with np.errstate(all="ignore"):
            np.copyto(values, _stored(source), casting="unsafe")
        if target.conj != source.conj:
            np.conjugate(values, out=values)

    @step
    @_ordered
    def fill(self, target: View, value: HostArray) -> None:
        _stored(target)[...] = value

    @step
    @_ordered
    def scale(self, target: View, factor: complex) -> None:
        with np.errstate(all="ignore"):
            _stored(target)[...] *= factor

    @step
    @_ordered
    def keep_triangle(self, target: View, lower: bool, unit: bool) -> None:
        _keep_triangle(_stored(target), lower, unit)

    def obstacle_to(self, method: Method, dtype: DType, elements: int) -> str:
        return "it needs a GPU, and this call runs on the CPU device"

    @step
    @_ordered
    def gemm(
        self, call: Gemm, alpha: complex, a: View, b: View, beta: complex, c: View, method: Method
    ) -> None:
        dtype, size = call.dtype, call.dtype.itemsize
        m, n, k, lda, ldb, ldc = (
            integer(name, getattr(call, name)) for name in ("m", "n", "k", "lda", "ldb", "ldc")
        )
        alpha_ref, beta_ref = scalar(alpha, dtype), scalar(beta, dtype)
        gemm = _start("gemm", dtype)
        for at in range(call.batch):
            gemm(
                call.op_a.encode(), call.op_b.encode(), m, n, k, alpha_ref,
                a.ptr + at * call.stride_a * size, lda, b.ptr + at * call.stride_b * size, ldb,
                beta_ref, c.ptr + at * call.stride_c * size, ldc,
            )  # fmt: skip

    @step
    @_ordered
    def solve(self, job: Solve, a: View, x: View) -> None:
        n, stack = job.n, _stack(x, job, job.rows, job.x_steps)
        inverses = stack[:, :n] if job.lower else stack[:, -n:]
        if job.identity:
            inverses[...] = 0
            inverses[:, range(n), range(n)] = 1
        # BLAS sees a row-major matrix as its transpose, so X A = B may become A^T X^T = B^T.
        a_flipped, lda = _as_column_major(job.a_steps, n, n)
        x_flipped, ldb = _as_column_major(job.x_steps, job.rows, n)
        uplo, diag = _flags(Triangle(n, lda, job.lower != a_flipped, job.unit))
        side, sizes = (b"L", (n, job.rows)) if x_flipped else (b"R", (job.rows, n))
        trsm, size = _start("trsm", job.dtype), job.dtype.itemsize
        for at in range(job.batch):
            trsm(
                side, uplo, b"N" if a_flipped == x_flipped else b"T", diag,
                integer("m", sizes[0]), integer("n", sizes[1]), scalar(1, job.dtype),
                a.ptr + at * job.a_steps[0] * size, integer("lda", lda),
                x.ptr + at * job.x_steps[0] * size, integer("ldb", ldb),
            )  # fmt: skip
        if job.identity:
            _keep_triangle(inverses, job.lower, job.unit)

    @step
    @_ordered
    def find_zero(self, job: Solve, a: View) -> Callable[[], bool]:
        found = not _stack(a, job, job.n, job.a_steps).diagonal(0, 1, 2).all()
        return lambda: found

    @step
    @_ordered
    def trsm(self, side: Side, triangle: Triangle, op: Op, a: View, b: View, ldb: int) -> None:
        uplo, diag = _flags(triangle)
        n = integer("n", triangle.n)
        _start("trsm", a.dtype)(
            side.encode(), uplo, op.encode(), diag, n, n,
            scalar(1, a.dtype), a.ptr, integer("lda", triangle.ld), b.ptr, integer("ldb", ldb),
        )  # fmt: skip

    @step
    @_ordered
    def trtri(self, triangle: Triangle, a: View) -> int:
        info = ctypes.c_int()
        n, lda = integer("n", triangle.n), integer("lda", triangle.ld)
        _start("trtri", a.dtype)(*_flags(triangle), n, a.ptr, lda, ctypes.byref(info))
        return info.value

    def export_dlpack(self, view: View, stream: Any, max_version: tuple[int, int] | None) -> Any:
        return _stored(view).__dlpack__(max_version=max_version)
