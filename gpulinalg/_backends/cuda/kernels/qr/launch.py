"""The launcher for qr_columns.cu. The other QR kernels are launched from teams/."""

from functools import cache

from gpulinalg._backends.cuda.kernels.jit.compiler import Program
from gpulinalg._backends.cuda.kernels.jit.flag import ThreadFlag
from gpulinalg._backends.cuda.kernels.jit.loader import Kernel, Loader, pack
from gpulinalg._backends.cuda.kernels.jit.parameters import Packer
from gpulinalg._backends.cuda.kernels.qr.parameters import COLUMNS
from gpulinalg._backends.cuda.runtime.streams import CudaQueue
from gpulinalg._backends.seam.descriptors import PivotCheck
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import DType
from gpulinalg._base.layout import divide_up
from gpulinalg._base.tracing import starting

_THREADS, _MAX_BLOCKS = 64, 1 << 16
_PACKER = Packer(COLUMNS, *COLUMNS.members)


@cache
def columns_program(dtype: DType) -> Program:
    return Program.typed("qr_columns.cu", dtype, THREADS=_THREADS)


def _launch(queue: CudaQueue, kernel: Kernel, a: View, *addresses: int) -> None:
    count, _, n = a.shape
    starting("qr_columns.cu")
    blocks = min(divide_up(32 * count * n, _THREADS), _MAX_BLOCKS)
    kernel.launch(queue, blocks, pack(_PACKER.layout, a.ptr, *addresses, *a.shape))


class QrColumns:
    def __init__(self, loader: Loader) -> None:
        self._loader, self._thread = loader, ThreadFlag(loader.context)

    def balance(self, queue: CudaQueue, a: View, scales: View) -> None:
        kernel = self._loader.kernel(columns_program(a.dtype), "balance", _THREADS)
        _launch(queue, kernel, a, 0, scales.ptr, 0, 0, 0)

    def extract(
        self, queue: CudaQueue, a: View, scales: View, r: View, signs: View, lost_rank: View
    ) -> PivotCheck:
        kernel = self._loader.kernel(columns_program(a.dtype), "extract", _THREADS)
        flag = self._thread.flag
        flag.clear()
        _launch(queue, kernel, a, r.ptr, scales.ptr, signs.ptr, lost_rank.ptr, flag.address)
        flag.mark(queue)
        return flag.is_set
