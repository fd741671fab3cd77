"""The launch of eigh.cu for one matrix: its blocks, shared memory and messages."""

from gpulinalg._backends.cuda.kernels.jit.compiler import Launch, Program
from gpulinalg._base.dtypes import DType, parts_of
from gpulinalg._base.layout import divide_up

_ROWS = 8  # in each block, one for each warp
_STATIC_SHARED_BYTES = 1024  # an upper bound
# Scratch vectors of n doubles. The kernel's two phases assert that this many are enough.
_SPARE_VECTORS = 9


def plan_eigh(dtype: DType, n: int, shared_bytes_of_block: int) -> Launch:
    """Plan the launch for one matrix, which fits only if `shared_bytes <= max_shared_bytes`."""
    program = Program.typed("eigh.cu", dtype, ROWS=_ROWS, SPARE_VECTORS=_SPARE_VECTORS)
    # Shared memory holds the block's rows of A and of U, the spare vectors, and two diagonals.
    vectors = 2 * _ROWS * parts_of(dtype) + _SPARE_VECTORS + 2
    shared = 8 * n * vectors
    limit = shared_bytes_of_block - _STATIC_SHARED_BYTES
    return Launch(program, "eigh", 32 * _ROWS, divide_up(n, _ROWS), shared, limit)


def message_words(dtype: DType, n: int) -> int:
    """Count the doubles that the blocks of one matrix send to each other.

    Each row that is still being reduced sends two elements for each Householder reflection, and
    every row sends three doubles for each level of divide and conquer.
    """
    levels = (n - 1).bit_length()
    return n * (n - 1) * parts_of(dtype) + 3 * n * levels
