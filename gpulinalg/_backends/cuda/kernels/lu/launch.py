"""The launcher for row_order.cu, which turns LAPACK's pivots into a permutation."""

from gpulinalg._backends.cuda.kernels.jit.compiler import Program
from gpulinalg._backends.cuda.kernels.jit.loader import Loader, pack
from gpulinalg._backends.cuda.kernels.jit.parameters import Packer
from gpulinalg._backends.cuda.kernels.lu.parameters import PERMUTATION
from gpulinalg._backends.cuda.runtime.streams import CudaQueue
from gpulinalg._backends.seam.view import View
from gpulinalg._base.layout import divide_up
from gpulinalg._base.tracing import starting

_THREADS = 256
_PACKER = Packer(PERMUTATION, "order", "pivots", "n")

ROW_ORDER = Program.of("row_order.cu", THREADS=_THREADS)


def row_order(queue: CudaQueue, loader: Loader, order: View, pivots: View) -> None:
    kernel, n = loader.kernel(ROW_ORDER, "follow", _THREADS), order.size
    starting(ROW_ORDER.file)
    kernel.launch(queue, divide_up(n, _THREADS), pack(_PACKER.layout, order.ptr, pivots.ptr, n))
