"""Which eigensolver takes a stack, and what eigh.cu needs for a matrix. Pure."""

from gpulinalg._backends.cuda.kernels.jit.compiler import Launch, Program
from gpulinalg._base.dtypes import FLOAT32, DType, parts_of

_ROWS = 8
_STATIC_SHARED_BYTES = 1024  # at most
LARGEST_BATCHED = 512  # that the vendor's batched routines are given


def _is_small_for_vendor(dtype: DType, n: int) -> bool:
    """XsyevBatched has a much quicker algorithm for these."""
    return n <= (256 if dtype == FLOAT32 else 128)


def vendors_batch_pays(dtype: DType, count: int, n: int) -> bool:
    """However short the batch, XsyevBatched takes about as long as `least` calls of Xsyevd."""
    least = 2 if _is_small_for_vendor(dtype, n) else 6 if n <= 256 else 8
    return count >= least and n <= LARGEST_BATCHED


def is_faster_than_vendor(dtype: DType, n: int, launches: int) -> bool:
    """A launch beats a call of Xsyevd, but only a few beat XsyevBatched."""
    return n > LARGEST_BATCHED or launches <= (2 if _is_small_for_vendor(dtype, n) else 8)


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
