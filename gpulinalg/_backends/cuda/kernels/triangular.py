"""Launchers for the triangular kernels."""

import ctypes
import struct
import threading
from collections.abc import Callable
from functools import cached_property, lru_cache, partial

from gpulinalg._backends.cuda.driver import Context, Finalized, check, cu
from gpulinalg._backends.cuda.kernels.loader import Kernel, Loader, pack
from gpulinalg._backends.cuda.kernels.triangular_plan import Launch, plan_solve, plan_zero_search
from gpulinalg._backends.cuda.streams import CudaQueue, Event
from gpulinalg._backends.protocol import Solve, Steps
from gpulinalg._dtypes import FLOAT64
from gpulinalg._tracing import starting

_JOB = struct.Struct("QqqqQqqqqqiii4x")


class _Flag(Finalized):
    """An int in pinned memory, which a kernel writes and the host reads with no copy."""

    def __init__(self, context: Context) -> None:
        self.written = Event(context)
        self.address = int(check(cu.cuMemAllocHost, 4))
        self.number = ctypes.c_int.from_address(self.address)
        self.context = self._context = context

    def is_set(self) -> bool:
        with self._context:
            self.written.synchronize()
        return bool(self.number.value)

    def release(self) -> None:
        self._context.between_captures(partial(check, cu.cuMemFreeHost, self.address))


class _ThreadFlag(threading.local):
    def __init__(self, context: Context) -> None:
        self._context = context

    @cached_property
    def flag(self) -> _Flag:
        return _Flag(self._context)


def _as_lower(steps: Steps, rows: int, job: Solve) -> tuple[int, Steps]:
    """The offset in bytes and the strides under which the kernels see a lower triangle."""
    if job.lower:
        return 0, steps
    following, down, across = steps
    last = (rows - 1) * down + (job.n - 1) * across
    return last * job.dtype.itemsize, (following, -down, -across)


class TriangularKernels:
    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self._thread = _ThreadFlag(loader.context)
        self._solver = lru_cache(maxsize=1024)(self._load_solver)
        self._searcher = lru_cache(maxsize=1024)(self._load_searcher)

    def can_run(self) -> bool:
        return self._loader.can_offer(plan_zero_search(FLOAT64, 1, 1).program)

    def _load(self, launch: Launch) -> tuple[Launch, Kernel]:
        program, name, threads, _, shared_bytes, most = launch
        return launch, self._loader.kernel(program, name, threads, most).with_shared(shared_bytes)

    def _load_solver(self, job: Solve) -> tuple[Launch, Kernel]:
        return self._load(plan_solve(job))

    def _load_searcher(self, job: Solve) -> tuple[Launch, Kernel]:
        return self._load(plan_zero_search(job.dtype, job.batch, job.n))

    def solve(self, queue: CudaQueue, job: Solve, a: int, x: int) -> None:
        launch, kernel = self._solver(job)
        a_offset, a_steps = _as_lower(job.a_steps, job.n, job)
        x_offset, x_steps = _as_lower(job.x_steps, job.rows, job)
        parameters = pack(
            _JOB, a + a_offset, *a_steps, x + x_offset, *x_steps,
            job.batch, job.rows, job.n, job.n * job.identity, job.unit,
        )  # fmt: skip
        starting(launch.program.file)
        kernel.launch(queue, launch.blocks, parameters)

    def find_zero(self, queue: CudaQueue, job: Solve, a: int) -> Callable[[], bool]:
        (launch, kernel), flag = self._searcher(job), self._thread.flag
        flag.number.value = 0
        parameters = pack(_JOB, a, *job.a_steps, flag.address, 0, 0, 0, job.batch, 0, job.n, 0, 0)
        starting(launch.program.file)
        kernel.launch(queue, launch.blocks, parameters)
        flag.written.record(queue.stream)
        return flag.is_set
