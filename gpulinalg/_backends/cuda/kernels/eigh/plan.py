"""The launch of eigh.cu for one matrix: its blocks, shared memory and messages."""

from gpulinalg._backends.cuda.kernels.jit.compiler import Launch, Program
from gpulinalg._base.dtypes import DType, parts_of

_ROWS = 8
_STATIC_SHARED_BYTES = 1024  # at most


def plan_eigh(dtype: DType, n: int, shared_bytes_of_block: int) -> Launch:
    """For one matrix. Its `shared_bytes` may be past its `most_shared_bytes`, and not fit."""
    program = Program.typed("eigh.cu", dtype, ROWS=_ROWS)
    # Two sets of rows, the tridiagonal matrix, and SPARE_VECTORS of eigh_merge.cuh.
    shared = 8 * n * (2 * _ROWS * parts_of(dtype) + 2 + 9)
    most = shared_bytes_of_block - _STATIC_SHARED_BYTES
    return Launch(program, "eigh", 32 * _ROWS, -(-n // _ROWS), shared, most)


def message_words(dtype: DType, n: int) -> int:
    """Of one matrix: a row sends two elements in each reflection, and three words in each level."""
    return n * ((n - 1) * parts_of(dtype) + 3 * (n - 1).bit_length())
