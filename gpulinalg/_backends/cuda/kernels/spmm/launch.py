"""The launcher for sparse.cu."""

from gpulinalg._backends.cuda.kernels.elementwise.launch import C_TYPES
from gpulinalg._backends.cuda.kernels.jit.compiler import Program
from gpulinalg._backends.cuda.kernels.jit.loader import Loader, pack
from gpulinalg._backends.cuda.kernels.jit.parameters import Packer
from gpulinalg._backends.cuda.kernels.spmm.parameters import SPMM
from gpulinalg._backends.cuda.runtime.streams import CudaQueue
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import DType
from gpulinalg._base.layout import divide_up
from gpulinalg._base.tracing import starting

_THREADS, _COLUMNS = 256, 8
_PACKER = Packer(SPMM, "x", "y", "starts", "indices", "values", "rows", "columns")


def lanes_for(entries_per_row: float) -> int:
    """Choose how many threads share each row of the sparse matrix."""
    if entries_per_row < 16:
        return 1
    return 4 if entries_per_row < 128 else 32


def program(dtype: DType, index: DType, lanes: int) -> Program:
    sizes = {"LANES": lanes, "COLUMNS": _COLUMNS, "THREADS": _THREADS}
    return Program.typed("sparse.cu", dtype, INDEX=C_TYPES[index.name], **sizes)


def multiply(
    queue: CudaQueue, loader: Loader, y: View, starts: View, indices: View, values: View, x: View
) -> None:
    (rows, columns), size = y.shape, y.dtype.itemsize
    lanes = lanes_for(values.size / rows)
    kernel = loader.kernel(program(y.dtype, indices.dtype, lanes), "multiply", _THREADS)
    params = pack(
        _PACKER.layout,
        x.ptr, 0, x.strides[0] // size, x.strides[1] // size,
        y.ptr, 0, y.strides[0] // size, y.strides[1] // size,
        starts.ptr, indices.ptr, values.ptr, rows, columns,
    )  # fmt: skip
    starting("sparse.cu")
    kernel.launch(queue, divide_up(rows * lanes, _THREADS) * divide_up(columns, _COLUMNS), params)
