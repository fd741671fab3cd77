"""The launcher for rotmg.cu."""

from collections.abc import Sequence

from gpulinalg._backends.cuda.kernels.jit.compiler import Program
from gpulinalg._backends.cuda.kernels.jit.loader import Loader, pack
from gpulinalg._backends.cuda.kernels.jit.parameters import Packer
from gpulinalg._backends.cuda.kernels.rotmg.parameters import ROTMG
from gpulinalg._backends.cuda.runtime.streams import CudaQueue
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import BLAS_TYPES, DType
from gpulinalg._base.tracing import starting

_PACKER = Packer(ROTMG, *ROTMG.members)


def program(dtype: DType) -> Program:
    return Program.typed("rotmg.cu", BLAS_TYPES[dtype].real)


def find_rotation(queue: CudaQueue, loader: Loader, buffers: Sequence[View]) -> None:
    kernel = loader.kernel(program(buffers[0].dtype), "find_rotation", 32)
    starting("rotmg.cu")
    kernel.launch(queue, 1, pack(_PACKER.layout, *(each.ptr for each in buffers)))
