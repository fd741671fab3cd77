"""Level 3 BLAS, and cuBLAS's extensions to it."""

from gpulinalg._routines.family import Blas
from gpulinalg._routines.parameters import (
    DIAG,
    REAL_SCALAR,
    SCALAR,
    SIDE,
    SIZE,
    TRANS,
    UPLO,
    batched,
    hermitian,
    inout,
    matrix,
    op,
    out,
    symmetric,
    triangular,
    vector,
)
from gpulinalg._routines.sizes import by_side

_M_BY_N = matrix("m", "n")
_N_BY_K = op("trans", "n", "k")
_ORDER = by_side("m", "n")
_NO_CONJUGATE = TRANS._replace(complex_letters="NT")
_NO_PLAIN_TRANSPOSE = TRANS._replace(complex_letters="NC")

# fmt: off
GEMM = Blas(
    "?gemm", "Compute C = alpha op(A) op(B) + beta C.",
    transa=TRANS, transb=TRANS, m=SIZE, n=SIZE, k=SIZE, alpha=SCALAR,
    a=op("transa", "m", "k"), b=op("transb", "k", "n"), beta=SCALAR, c=inout(_M_BY_N),
)
GEMM_STRIDED_BATCHED = Blas(
    "?gemm_strided_batched",
    """Compute `batch_count` products as in gemm.

    A stride counts the elements from one matrix to the next. 0 reuses one A or B.""",
    transa=TRANS, transb=TRANS, m=SIZE, n=SIZE, k=SIZE, alpha=SCALAR,
    a=batched(op("transa", "m", "k")), b=batched(op("transb", "k", "n")),
    beta=SCALAR, c=inout(batched(_M_BY_N)), batch_count=SIZE,
    is_extension=True,
)
SYMM = Blas(
    "?symm", 'Compute C = alpha A B + beta C, or with B A if `side` is "R", where A = A^T.',
    side=SIDE, uplo=UPLO, m=SIZE, n=SIZE, alpha=SCALAR,
    a=symmetric(_ORDER), b=_M_BY_N, beta=SCALAR, c=inout(_M_BY_N),
)
HEMM = Blas(
    "- - chemm zhemm",
    'Compute C = alpha A B + beta C, or with B A if `side` is "R", where A = A^H.',
    side=SIDE, uplo=UPLO, m=SIZE, n=SIZE, alpha=SCALAR,
    a=hermitian(_ORDER), b=_M_BY_N, beta=SCALAR, c=inout(_M_BY_N),
)
HERK = Blas(
    "ssyrk dsyrk cherk zherk", "Compute C = alpha op(A) op(A)^H + beta C, for real alpha and beta.",
    uplo=UPLO, trans=_NO_PLAIN_TRANSPOSE, n=SIZE, k=SIZE, alpha=REAL_SCALAR,
    a=_N_BY_K, beta=REAL_SCALAR, c=inout(hermitian("n")),
)
SYRK = Blas(
    "- - csyrk zsyrk", "Compute C = alpha op(A) op(A)^T + beta C.",
    uplo=UPLO, trans=_NO_CONJUGATE, n=SIZE, k=SIZE, alpha=SCALAR,
    a=_N_BY_K, beta=SCALAR, c=inout(symmetric("n")),
)
HER2K = Blas(
    "ssyr2k dsyr2k cher2k zher2k",
    "Compute C = P + P^H + beta C, where P = alpha op(A) op(B)^H and beta is real.",
    uplo=UPLO, trans=_NO_PLAIN_TRANSPOSE, n=SIZE, k=SIZE, alpha=SCALAR,
    a=_N_BY_K, b=_N_BY_K, beta=REAL_SCALAR, c=inout(hermitian("n")),
)
SYR2K = Blas(
    "- - csyr2k zsyr2k", "Compute C = P + P^T + beta C, where P = alpha op(A) op(B)^T.",
    uplo=UPLO, trans=_NO_CONJUGATE, n=SIZE, k=SIZE, alpha=SCALAR,
    a=_N_BY_K, b=_N_BY_K, beta=SCALAR, c=inout(symmetric("n")),
)
TRMM = Blas(
    "?trmm", 'Compute B = alpha op(A) B, or alpha B op(A) if `side` is "R", for a triangular A.',
    side=SIDE, uplo=UPLO, transa=TRANS, diag=DIAG, m=SIZE, n=SIZE, alpha=SCALAR,
    a=triangular(_ORDER), b=inout(_M_BY_N),
    without_terms="zero",
)
TRSM = Blas(
    "?trsm",
    'Overwrite B with X, where op(A) X = alpha B, or X op(A) = alpha B if `side` is "R".',
    side=SIDE, uplo=UPLO, transa=TRANS, diag=DIAG, m=SIZE, n=SIZE, alpha=SCALAR,
    a=triangular(_ORDER), b=inout(_M_BY_N),
    without_terms="zero", failure="singular",
)
GEAM = Blas(
    "?geam",
    """Compute C = alpha op(A) + beta op(B).

    A matrix whose factor is 0 is not read, so the other may be passed for it. C may be A or B, if
    that one's flag is "N".""",
    transa=TRANS, transb=TRANS, m=SIZE, n=SIZE, alpha=SCALAR, a=op("transa", "m", "n"),
    beta=SCALAR, b=op("transb", "m", "n"), c=out(_M_BY_N, may_be=("a", "b")),
    without_terms="run", is_extension=True,
)
DGMM = Blas(
    "?dgmm", 'Compute C = diag(x) A, or A diag(x) if `mode` is "R". C may be A.',
    mode=SIDE, m=SIZE, n=SIZE, a=_M_BY_N, x=vector(by_side("m", "n", "mode"), may_repeat=True),
    c=out(_M_BY_N, may_be=("a",)),
    is_extension=True,
)
# fmt: on
