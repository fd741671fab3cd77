"""The jobs of the kernels of teams, which share one launcher."""

from functools import partial
from typing import Any

from gpulinalg._backends.cuda.jobs.base import CudaJobs, on_stream
from gpulinalg._backends.cuda.kernels.cholesky import pivoted
from gpulinalg._backends.cuda.kernels.jit.loader import Loader
from gpulinalg._backends.cuda.kernels.qr.pipeline import QrPipeline
from gpulinalg._backends.cuda.kernels.teams.launch import TeamKernels
from gpulinalg._backends.cuda.runtime.ordering import product_in_order
from gpulinalg._backends.cuda.runtime.streams import CudaQueue
from gpulinalg._backends.cuda.vendor.workspaces import take_scratch
from gpulinalg._backends.seam.descriptors import (
    Batched,
    PivotCheck,
    PreparedLu,
    Problem,
    RankCheck,
)
from gpulinalg._backends.seam.view import View


class CudaTeamJobs(CudaJobs):
    has_batched_getrf = True

    def _equip(self, loader: Loader) -> None:
        super()._equip(loader)
        self._teams = TeamKernels(loader, partial(take_scratch, self, self._resources))
        self._qr_pipeline = QrPipeline(loader, partial(take_scratch, self, self._resources))

    def holds(self, problem: Problem) -> bool:
        return self._teams.holds(problem)

    def offers(self, problem: Problem) -> bool:
        return self._teams.offers(problem)

    @on_stream
    def small_qr(self, queue: CudaQueue, call: Batched, a: View, q: View | None, r: View) -> None:
        self._teams.launch(queue, call, (a, q, r))

    @on_stream
    def qr_panel(self, queue: CudaQueue, call: Batched, a: View, v: View, w: View) -> None:
        self._teams.launch(queue, call, (a, v, w))

    @on_stream
    def small_eigh(
        self, queue: CudaQueue, call: Batched, a: View, values: View, vectors: View | None
    ) -> PivotCheck:
        return self._teams.launch_checked(queue, call, (a, values, vectors))

    @on_stream
    def small_svd(
        self,
        queue: CudaQueue,
        call: Batched,
        a: View,
        values: View,
        u: View | None,
        vh: View | None,
    ) -> PivotCheck:
        return self._teams.launch_checked(queue, call, (a, values, u, vh))

    @on_stream
    def small_eig(
        self, queue: CudaQueue, call: Batched, a: View, values: View, vectors: View | None
    ) -> PivotCheck:
        return self._teams.launch_checked(queue, call, (a, values, vectors))

    @on_stream
    def complete_qr(self, queue: CudaQueue, call: Batched, a: View, q: View, r: View) -> None:
        self._teams.launch(queue, call, (a, q, r))

    def offers_pipelined_qr(self, call: Batched) -> bool:
        return self._qr_pipeline.offers(call)

    @on_stream
    def pipelined_qr(
        self, queue: CudaQueue, call: Batched, a: View, q: View | None, r: View
    ) -> None:
        self._qr_pipeline.factor(queue, call, a, q, r)

    @on_stream
    def qr_blocks(
        self, queue: CudaQueue, call: Batched, a: View, b: View | None, stacked: View
    ) -> None:
        self._teams.launch(queue, call, (a, b, stacked))

    @on_stream
    def small_lstsq(
        self,
        queue: CudaQueue,
        call: Batched,
        a: View,
        b: View,
        x: View,
        residuals: View,
        ranks: View,
        values: View,
    ) -> PivotCheck:
        return self._teams.launch_checked(queue, call, (a, b, x, residuals, ranks, values))

    @on_stream
    def small_expm(self, queue: CudaQueue, call: Batched, a: View, x: View) -> None:
        self._teams.launch(queue, call, (a, x))

    @on_stream
    def small_solve(
        self,
        queue: CudaQueue,
        call: Batched,
        a: View,
        b: View | None,
        x: View,
        factors: View | None,
        pivots: View | None,
    ) -> PivotCheck:
        return self._teams.launch_checked(queue, call, (a, b, x, factors, pivots))

    @on_stream
    def lu_panel(self, queue: CudaQueue, call: Batched, a: View, pivots: View) -> None:
        self._teams.launch(queue, call, (a, pivots))

    @on_stream
    def small_trsm(self, queue: CudaQueue, call: Batched, a: View, b: View, x: View) -> None:
        self._teams.launch(queue, call, (a, b, x))

    @on_stream
    def checked_trsm(
        self, queue: CudaQueue, call: Batched, a: View, b: View, x: View
    ) -> PivotCheck:
        return self._teams.launch_checked(queue, call, (a, b, x))

    @on_stream
    def small_lu(
        self,
        queue: CudaQueue,
        call: Batched,
        a: View,
        factors: View | None,
        pivots: View | None,
        signs: View | None,
        logarithms: View | None,
    ) -> None:
        self._teams.launch(queue, call, (a, factors, pivots, signs, logarithms))

    def prepare_small_lu(self, call: Batched) -> PreparedLu:
        with self._loader.context:
            launch, thread = self._teams.launcher(call), self.thread

        def run(a: View, factors: Any, pivots: Any, signs: Any, logarithms: Any) -> None:
            if factors:
                first, addresses = factors, (a.ptr, factors.ptr, pivots.ptr, 0, 0)
            else:
                first, addresses = (
                    signs,
                    (a.ptr, 0, 0, signs.ptr, logarithms.ptr if logarithms else 0),
                )
            read = a.memory.usage
            product_in_order(thread.queue, first.memory.usage, read, read, launch, addresses)

        return run

    @on_stream
    def small_getrs(
        self, queue: CudaQueue, call: Batched, a: View, pivots: View | None, b: View, x: View
    ) -> PivotCheck:
        return self._teams.launch_checked(queue, call, (a, pivots, b, x))

    @on_stream
    def finish_lu(
        self,
        queue: CudaQueue,
        call: Batched,
        factors: View,
        rows: View,
        nans: View,
        pivots: View | None,
        signs: View | None,
        logarithms: View | None,
    ) -> None:
        self._teams.launch(queue, call, (factors, rows, nans, pivots, signs, logarithms))

    @on_stream
    def exchange_rows(
        self, queue: CudaQueue, call: Batched, diagonal: View, pivots: View | None, b: View, x: View
    ) -> PivotCheck:
        return self._teams.launch_checked(queue, call, (diagonal, pivots, b, x))

    @on_stream
    def pivoted_panel(
        self,
        queue: CudaQueue,
        call: Batched,
        a: View,
        tolerance: View | None,
        panel: View,
        remaining: View,
        rows: View,
        reports: bool,
    ) -> RankCheck:
        return pivoted.launch_panel(
            self._teams, queue, call, (a, tolerance, panel, remaining, rows), reports
        )
