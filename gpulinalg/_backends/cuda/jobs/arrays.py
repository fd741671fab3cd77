"""Copies, arithmetic and reductions on a GPU."""

from collections.abc import Callable
from contextlib import suppress

from gpulinalg._backends.cuda.jobs.base import CudaJobs, on_stream
from gpulinalg._backends.cuda.kernels.elementwise.arithmetic import Arithmetic
from gpulinalg._backends.cuda.kernels.elementwise.cumsum import RunningSums
from gpulinalg._backends.cuda.kernels.elementwise.launch import Elementwise
from gpulinalg._backends.cuda.kernels.elementwise.reduce import Reductions
from gpulinalg._backends.cuda.kernels.jit.loader import Loader, NoKernel
from gpulinalg._backends.cuda.kernels.spmm import launch as spmm
from gpulinalg._backends.cuda.runtime.memory import Pool
from gpulinalg._backends.cuda.runtime.streams import CudaQueue
from gpulinalg._backends.seam.jobs.arrays import Elements, PreparedApply, PreparedReduce
from gpulinalg._backends.seam.view import Memory, View
from gpulinalg._base.dtypes import HostArray


class CudaArrayJobs(CudaJobs):
    pool: Pool

    def _equip(self, loader: Loader) -> None:
        super()._equip(loader)
        self._elementwise = Elementwise(loader)
        self._arithmetic = Arithmetic(loader)
        self._reductions = Reductions(loader, self._resources)
        self._running_sums = RunningSums(loader, self._resources)

    def prepare_allocate(self, nbytes: int) -> Callable[[], Memory]:
        return self.pool.allocator(self, nbytes)

    @on_stream
    def copy(self, queue: CudaQueue, target: View, source: View) -> None:
        self._elementwise.copy(queue, target, source)

    def prepare_copy(self, target: View, source: View) -> Callable[[View, View], None]:
        with suppress(NoKernel), self._loader.context:
            if run := self._elementwise.prepare_copy(self.thread, target, source):
                return run
        return super().prepare_copy(target, source)

    @on_stream
    def fill(self, queue: CudaQueue, target: View, value: HostArray) -> None:
        self._elementwise.fill(queue, target, value)

    def prepare_fill(self, target: View, value: HostArray) -> Callable[[View], None]:
        with suppress(NoKernel), self._loader.context:
            if run := self._elementwise.prepare_fill(self.thread, target, value):
                return run
        return super().prepare_fill(target, value)

    @on_stream
    def scale(self, queue: CudaQueue, target: View, factor: complex) -> None:
        self._elementwise.scale(queue, target, factor)

    @on_stream
    def keep_triangle(self, queue: CudaQueue, target: View, lower: bool, unit: bool) -> None:
        self._elementwise.keep_triangle(queue, target, lower, unit)

    @on_stream
    def mirror(self, queue: CudaQueue, target: View) -> None:
        self._elementwise.mirror(queue, target)

    @on_stream
    def apply(
        self,
        queue: CudaQueue,
        name: str,
        target: View,
        a: Elements,
        b: Elements | None,
        c: Elements | None,
    ) -> None:
        self._arithmetic.apply(queue, name, target, a, b, c)

    def prepare_apply(self, name: str, target: View, *operands: Elements) -> PreparedApply:
        with suppress(NoKernel), self._loader.context:
            if run := self._arithmetic.prepare(self.thread, name, target, *operands):
                return run
        return super().prepare_apply(name, target, *operands)

    @on_stream
    def gather(
        self, queue: CudaQueue, target: View, source: View, axis: int, indices: View
    ) -> None:
        self._elementwise.move_indexed(queue, "gather", target, source, axis, indices)

    @on_stream
    def scatter(
        self, queue: CudaQueue, target: View, source: View, axis: int, indices: View
    ) -> None:
        self._elementwise.move_indexed(queue, "scatter", target, source, axis, indices)

    @on_stream
    def reduce(
        self, queue: CudaQueue, kind: str, target: View, a: View, b: View, ddof: float = 0
    ) -> None:
        self._reductions.reduce(queue, kind, target, a, b, ddof)

    def prepare_reduce(
        self, kind: str, target: View, a: View, b: View, ddof: float
    ) -> PreparedReduce:
        with suppress(NoKernel), self._loader.context:
            return self._reductions.prepare(self.thread, kind, target, a, b, ddof)
        return super().prepare_reduce(kind, target, a, b, ddof)

    @on_stream
    def cumsum(self, queue: CudaQueue, target: View, a: View) -> None:
        self._running_sums.cumsum(queue, target, a)

    @on_stream
    def sparse_product(
        self, queue: CudaQueue, target: View, starts: View, indices: View, values: View, x: View
    ) -> None:
        spmm.multiply(queue, self._loader, target, starts, indices, values, x)
