"""LU, QR, eigenproblems and SVDs of stacks on a GPU."""

from gpulinalg._backends.cuda.jobs.base import CudaJobs, on_stream
from gpulinalg._backends.cuda.kernels.eigh.launch import EighKernel
from gpulinalg._backends.cuda.kernels.elementwise.loading import Loading
from gpulinalg._backends.cuda.kernels.jit.loader import Loader
from gpulinalg._backends.cuda.kernels.lu.launch import row_order
from gpulinalg._backends.cuda.kernels.lu.steps import LuSteps
from gpulinalg._backends.cuda.kernels.qr.launch import QrColumns
from gpulinalg._backends.cuda.runtime.streams import CudaQueue
from gpulinalg._backends.cuda.vendor.stacks import Stacks
from gpulinalg._backends.seam.descriptors import (
    PivotCheck,
)
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import DType, HostArray


class CudaLapackJobs(CudaJobs):
    needs_result_checks = True

    def _equip(self, loader: Loader) -> None:
        super()._equip(loader)
        self._eigh = EighKernel(loader, self._resources)
        self._loading = Loading(loader)
        self._lu_steps = LuSteps(loader, self._resources)
        self._qr_columns = QrColumns(loader)
        self._stacks = Stacks(self, self._resources)

    @on_stream
    def getrf(self, queue: CudaQueue, a: View, pivots: View) -> None:
        self._stacks.getrf(queue, a, pivots)

    def offers_lu_steps(self, dtype: DType, count: int, rows: int) -> bool:
        return self._lu_steps.can_take(dtype, count, rows)

    @on_stream
    def lu_steps(self, queue: CudaQueue, a: View, pivots: View, own: range, reach: int) -> None:
        self._lu_steps.run(queue, a, pivots, own, reach)

    @on_stream
    def row_order(self, queue: CudaQueue, order: View, pivots: View) -> None:
        row_order(queue, self._loader, order, pivots)

    @on_stream
    def getrs(self, queue: CudaQueue, a: View, pivots: View, b: View) -> None:
        self._stacks.getrs(queue, a, pivots, b)

    @on_stream
    def balance_columns(self, queue: CudaQueue, a: View, scales: View) -> None:
        self._qr_columns.balance(queue, a, scales)

    @on_stream
    def extract_r(
        self, queue: CudaQueue, a: View, scales: View, r: View, signs: View, lost_rank: View
    ) -> PivotCheck:
        return self._qr_columns.extract(queue, a, scales, r, signs, lost_rank)

    @on_stream
    def geqrf(self, queue: CudaQueue, a: View, tau: View) -> None:
        self._stacks.geqrf(queue, a, tau)

    @on_stream
    def orgqr(self, queue: CudaQueue, a: View, tau: View) -> None:
        self._stacks.orgqr(queue, a, tau)

    @on_stream
    def load(
        self,
        queue: CudaQueue,
        target: View,
        source: View,
        lower: bool | None,
        bounds: tuple[float, float],
    ) -> bool:
        return self._loading.load(queue, target, source, lower, bounds)

    def eigh_launches(self, dtype: DType, n: int, count: int = 1) -> int:
        return self._eigh.launches(dtype, count, n)

    @on_stream
    def eigh_kernel(self, queue: CudaQueue, a: View, values: View, vectors: bool) -> bool:
        return self._eigh.diagonalise(queue, a, values, vectors)

    @on_stream
    def syevd(
        self, queue: CudaQueue, a: View, values: View, vectors: bool, batched: bool
    ) -> HostArray:
        return self._stacks.syevd(queue, a, values, vectors, batched)

    @on_stream
    def gesvd(self, queue: CudaQueue, a: View, s: View, u: View | None, vh: View | None) -> int:
        return self._stacks.gesvd(queue, a, s, u, vh)

    @on_stream
    def gesvdp(self, queue: CudaQueue, a: View, s: View, u: View, v: View) -> bool:
        return self._stacks.gesvdp(queue, a, s, u, v)
