"""The reduction of a matrix to bidiagonal form on a GPU."""

from gpulinalg._backends.cuda.jobs.base import CudaJobs, on_stream
from gpulinalg._backends.cuda.kernels.jit.loader import Loader
from gpulinalg._backends.cuda.kernels.svd.launch import GebrdKernels
from gpulinalg._backends.cuda.runtime.streams import CudaQueue
from gpulinalg._backends.seam.jobs.gebrd import GebrdNeeds
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import DType


class CudaGebrdJobs(CudaJobs):
    def _equip(self, loader: Loader) -> None:
        super()._equip(loader)
        self._gebrd = GebrdKernels(loader)

    def gebrd_needs(self, dtype: DType, m: int, n: int) -> GebrdNeeds | None:
        return self._gebrd.needs(dtype, m, n)

    @on_stream
    def gebrd(
        self, queue: CudaQueue, a: View, steps: int, bands: View, taus: View, messages: View,
        tiles: View | None,
    ) -> bool:  # fmt: skip
        return self._gebrd.reduce(queue, a, steps, bands, taus, messages, tiles)

    def offers_gebrd_panel(self, dtype: DType, m: int, n: int) -> bool:
        return self._gebrd.offers_panel(dtype, m, n)

    def gebrd_panel_bytes(self, dtype: DType, m: int) -> int:
        return self._gebrd.panel_bytes(dtype, m)

    @on_stream
    def gebrd_panel(
        self, queue: CudaQueue, a: View, first: int, bands: View, taus: View, terms: View,
        messages: View,
    ) -> bool:  # fmt: skip
        return self._gebrd.reduce_panel(queue, a, first, bands, taus, terms, messages)
