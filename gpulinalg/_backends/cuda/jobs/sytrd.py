"""The reduction of a large Hermitian matrix to tridiagonal form on a GPU."""

from gpulinalg._backends.cuda.jobs.base import CudaJobs, on_stream
from gpulinalg._backends.cuda.kernels.jit.loader import Loader
from gpulinalg._backends.cuda.kernels.sytrd.launch import SytrdKernels
from gpulinalg._backends.cuda.kernels.sytrd.plan import message_bytes
from gpulinalg._backends.cuda.runtime.streams import CudaQueue
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import DType


class CudaSytrdJobs(CudaJobs):
    def _equip(self, loader: Loader) -> None:
        super()._equip(loader)
        self._sytrd = SytrdKernels(loader)

    def offers_sytrd(self, dtype: DType, m: int, is_panel: bool) -> bool:
        return self._sytrd.offers(dtype, m, is_panel)

    def sytrd_message_bytes(self, dtype: DType, n: int) -> int:
        return message_bytes(dtype, n)

    @on_stream
    def sytrd(
        self, queue: CudaQueue, a: View, first: int, d: View, e: View, tau: View, w: View | None,
        messages: View,
    ) -> bool:  # fmt: skip
        return self._sytrd.reduce(queue, a, first, d, e, tau, w, messages)
