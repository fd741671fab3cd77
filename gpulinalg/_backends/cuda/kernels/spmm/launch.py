"""The launcher for sparse.cu."""

import struct

from gpulinalg._backends.cuda.kernels.elementwise.launch import C_TYPES
from gpulinalg._backends.cuda.kernels.jit.compiler import Program
from gpulinalg._backends.cuda.kernels.jit.loader import Loader, pack
from gpulinalg._backends.cuda.runtime.streams import CudaQueue
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import DType
from gpulinalg._base.tracing import starting

_THREADS, _COLUMNS = 256, 8
_JOB = struct.Struct("QqqqQqqqQQQqq")


def lanes_for(entries_a_row: float) -> int:
    return 1 if entries_a_row < 16 else 4 if entries_a_row < 128 else 32


def program(dtype: DType, index: DType, lanes: int) -> Program:
    sizes = {"LANES": lanes, "COLUMNS": _COLUMNS, "THREADS": _THREADS}
    return Program.typed("sparse.cu", dtype, INDEX=C_TYPES[index.name], **sizes)


def multiply(
    queue: CudaQueue, loader: Loader, y: View, starts: View, indices: View, values: View, x: View
) -> None:
    (rows, columns), size = y.shape, y.dtype.itemsize
    lanes = lanes_for(values.size / rows)
    kernel = loader.kernel(program(y.dtype, indices.dtype, lanes), "multiply", _THREADS)
    x_stack, y_stack = ((m.ptr, 0, m.strides[0] // size, m.strides[1] // size) for m in (x, y))
    job = pack(_JOB, *x_stack, *y_stack, starts.ptr, indices.ptr, values.ptr, rows, columns)
    starting("sparse.cu")
    kernel.launch(queue, -(-rows * lanes // _THREADS) * -(-columns // _COLUMNS), job)
