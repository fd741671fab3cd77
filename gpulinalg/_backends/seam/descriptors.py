"""Descriptors: the tuples of sizes, strides and flags that a backend's matrix jobs take."""

from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import DType

Op: TypeAlias = Literal["N", "T", "C"]
# Only "auto" allows a kernel of ours in place of the vendor's routine.
Method: TypeAlias = Literal["auto", "vendor", "3m", "emulated"]
TeamJob: TypeAlias = Literal[
    "small_qr", "qr_panel", "small_eigh", "small_svd", "small_solve", "lu_panel", "small_trsm",
    "small_lu", "small_getrs", "finish_lu", "exchange_rows", "pivoted_panel",
    "small_eig", "small_expm", "small_lstsq", "qr_blocks", "complete_qr", "pipelined_qr",
    "block_eigh",
]  # fmt: skip
# In elements, and of any sign: to the next matrix, the next row and the next column.
ElementStrides: TypeAlias = tuple[int, int, int]
# Takes alpha, A, B, beta and C.
PreparedGemm: TypeAlias = Callable[[complex, View, View, complex, View], None]
# Takes A, the factors, pivots, signs and logarithms.
PreparedLu: TypeAlias = Callable[[View, View | None, View | None, View | None, View | None], None]
# Waits for a job, and tells if it met a bad pivot or matrix. It is valid until the thread's next
# such job.
PivotCheck: TypeAlias = Callable[[], bool]
# Does the same for a pivoted Cholesky factorisation, and gives its rank so far, or -1 if it failed.
RankCheck: TypeAlias = Callable[[], int]

# A thread's workspace: what cuBLAS asks for on Hopper and newer. Our kernels use it between calls.
WORKSPACE_BYTES = 32 << 20
WIDEST_SOLVE = 1024
# The most matrices in one batched call. XsyevBatched's workspace grows with their number.
MAX_BATCH_COUNT = 4096
# The most axes that a reduction's results may have after merging, and likewise its terms.
MAX_MERGED_AXES = 5


class Gemm(NamedTuple):
    """The column-major call C = alpha op(A) op(B) + beta C.

    Strides are in elements, and may have any sign.
    """

    dtype: DType
    op_a: Op
    op_b: Op
    m: int
    n: int
    k: int
    lda: int
    ldb: int
    ldc: int
    batch: int = 1
    stride_a: int = 0
    stride_b: int = 0
    stride_c: int = 0
    # C is Hermitian and beta is 0. Make it exactly so, which `can_mirror` must have allowed.
    mirrors: bool = False


class Solve(NamedTuple):
    """The solve X A = alpha B for `batch` n x n triangles.

    X has `rows` rows, and n is at most WIDEST_SOLVE unless `tuning.few_sides_pay`. With `identity`,
    n rows of B are taken as the identity and are not read: the first n if `lower`, and else the
    last. They become the inverse, with zeros in its other triangle.
    """

    dtype: DType
    batch: int
    rows: int
    n: int
    lower: bool
    unit: bool
    identity: bool
    conjugate_a: bool
    a_strides: ElementStrides
    b_strides: ElementStrides
    x_strides: ElementStrides


class Factor(NamedTuple):
    """A Cholesky panel: X is the first n columns of the lower factor of A, for `batch` matrices.

    A and X have `rows` rows. If that is over n, n is a multiple of 32. X gets zeros above its
    diagonal. The first bad pivot stays on the diagonal, and everything computed from it is NaN.
    """

    dtype: DType
    batch: int
    rows: int
    n: int
    conjugate_a: bool
    a_strides: ElementStrides
    x_strides: ElementStrides
    is_checked: bool = True  # If not, the caller ignores the job's check.


class Problem(NamedTuple):
    """The work on one m x n matrix of a batch, which one team of threads does in one launch."""

    job: TeamJob
    dtype: DType
    m: int
    n: int
    columns: int = 0  # of U, of the right sides, or of the whole matrix around an LU panel
    in_shared: bool = True  # whether the team works in shared memory, or else in global memory
    in_registers: bool = True  # whether LU eliminates there, if the matrix fits


class Batched(NamedTuple):
    """A problem on `batch` matrices. A vector counts as a matrix with one column."""

    problem: Problem
    batch: int
    strides: tuple[ElementStrides, ...]  # for each of the job's operands
    conjugate: tuple[bool, ...] = ()  # for each of its inputs
    start: int = 0  # the first column of a panel
    lower: bool = True  # With `unit`, this describes a triangle.
    unit: bool = False
    transposed: bool = False  # whether a solve with LU factors is with their transpose
    rows: int = 0  # of the whole matrix, where a problem is one block of them
    cutoff_bits: int = 0  # A matrix has full rank if its condition number is under 2 to this power.
    flags_overflow: bool = False  # whether an SVD's check also tells of a value that overflows
