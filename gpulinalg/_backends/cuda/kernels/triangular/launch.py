"""Launchers for the triangular kernels."""

import struct
from functools import lru_cache

from gpulinalg._backends.cuda.kernels.jit.compiler import MAX_BLOCKS, Launch
from gpulinalg._backends.cuda.kernels.jit.flag import ThreadFlag
from gpulinalg._backends.cuda.kernels.jit.loader import Kernel, Loader, pack
from gpulinalg._backends.cuda.kernels.triangular.plan import plan_solve, plan_zero_search
from gpulinalg._backends.cuda.runtime.streams import CudaQueue
from gpulinalg._backends.seam.descriptors import ElementStrides, PivotCheck, Solve
from gpulinalg._base.tracing import starting

# The parts that no call changes are packed once, and go in as bytes.
_SOLVE_JOB = struct.Struct("Q24sQ24sQ24s16sdd16s")
_Stack = tuple[int, bytes]


def _as_lower(strides: ElementStrides, rows: int, job: Solve, first: int) -> _Stack:
    """The offset in bytes and the strides under which the kernels see a lower triangle.

    `rows` is how many rows are reversed with the columns, or 0 if their order does not matter.
    """
    following, down, across = strides
    if job.lower:
        return first * following * job.dtype.itemsize, struct.pack("qqq", *strides)
    last = first * following + max(rows - 1, 0) * down + (job.n - 1) * across
    return last * job.dtype.itemsize, struct.pack(
        "qqq", following, -down if rows else down, -across
    )


class _Prepared:
    """A launch of a kernel that takes the Job of triangular.cuh."""

    def __init__(self, kernel: Kernel, launch: Launch, job: Solve, first: int = 0) -> None:
        """`first` is the number of matrices that come before the job's."""
        self._kernel, self._blocks, self._file = kernel, launch.blocks, launch.program.file
        rows = job.rows * job.identity
        self._a = _as_lower(job.a_strides, job.n, job, first)
        self._b, self._x = (_as_lower(x, rows, job, first) for x in (job.b_strides, job.x_strides))
        self._counts = struct.pack("qq", job.batch, job.rows)
        self._rest = struct.pack("iiii", job.n, job.n * job.identity, job.unit, job.conjugate_a)

    def launch(self, queue: CudaQueue, alpha: complex, a: int, b: int, x: int) -> None:
        (a_offset, a_strides), (b_offset, b_strides), (x_offset, x_strides) = (
            self._a,
            self._b,
            self._x,
        )
        parameters = pack(
            _SOLVE_JOB, a + a_offset, a_strides, b + b_offset, b_strides, x + x_offset, x_strides,
            self._counts, alpha.real, alpha.imag, self._rest,
        )  # fmt: skip
        starting(self._file)
        self._kernel.launch(queue, self._blocks, parameters)


class TriangularKernels:
    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self._thread = ThreadFlag(loader.context)
        self._solver = lru_cache(maxsize=1024)(self._load_solver)
        self._searcher = lru_cache(maxsize=1024)(self._load_searcher)
        self.can_solve = lru_cache(maxsize=1024)(self._can_solve)
        self.can_search = lru_cache(maxsize=1024)(self._can_search)

    def _can_solve(self, job: Solve) -> bool:
        return self._loader.can_offer(plan_solve(job).program)

    def _can_search(self, job: Solve) -> bool:
        return self._loader.can_offer(plan_zero_search(job.dtype, job.batch, job.n).program)

    def _load_solver(self, job: Solve, first: int = 0) -> list[_Prepared]:
        """A batch that has too many blocks for one launch is halved."""
        launch = plan_solve(job)
        if launch.blocks <= MAX_BLOCKS or job.batch == 1:
            return [_Prepared(self._loader.planned(launch), launch, job, first)]
        half = job.batch // 2
        front = self._load_solver(job._replace(batch=half), first)
        return front + self._load_solver(job._replace(batch=job.batch - half), first + half)

    def _load_searcher(self, job: Solve) -> _Prepared:
        launch = plan_zero_search(job.dtype, job.batch, job.n)
        return _Prepared(self._loader.planned(launch), launch, job._replace(lower=True))

    def solve(self, queue: CudaQueue, job: Solve, alpha: complex, a: int, b: int, x: int) -> None:
        for prepared in self._solver(job):
            prepared.launch(queue, alpha, a, b, x)

    def find_zero(self, queue: CudaQueue, job: Solve, a: int) -> PivotCheck:
        searcher, flag = self._searcher(job), self._thread.flag
        flag.clear()
        searcher.launch(queue, 0, a, 0, flag.address)
        flag.written.record(queue.stream)
        return flag.is_set
