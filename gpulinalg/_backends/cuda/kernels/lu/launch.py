"""The launcher for row_order.cu, which turns LAPACK's pivots into a permutation."""

import struct

from gpulinalg._backends.cuda.kernels.jit.compiler import Program
from gpulinalg._backends.cuda.kernels.jit.loader import Loader, pack
from gpulinalg._backends.cuda.runtime.streams import CudaQueue
from gpulinalg._backends.seam.view import View
from gpulinalg._base.tracing import starting

_THREADS = 256
_ORDER_JOB = struct.Struct("QQq")

ROW_ORDER = Program.of("row_order.cu", THREADS=_THREADS)


def row_order(queue: CudaQueue, loader: Loader, order: View, pivots: View) -> None:
    kernel, n = loader.kernel(ROW_ORDER, "follow", _THREADS), order.size
    starting(ROW_ORDER.file)
    kernel.launch(queue, -(-n // _THREADS), pack(_ORDER_JOB, order.ptr, pivots.ptr, n))
