"""Level 2 BLAS: a matrix and vectors."""

from gpulinalg._routines.family import Blas
from gpulinalg._routines.parameters import (
    DIAG,
    REAL_SCALAR,
    SCALAR,
    SIZE,
    TRANS,
    UPLO,
    band,
    hermitian,
    inout,
    matrix,
    packed,
    triangular,
    vector,
)
from gpulinalg._routines.sizes import Values, by_trans

_X, _UPDATED = vector("n"), inout(vector("n"))
_GENERAL, _HERMITIAN, _TRIANGLE = matrix("m", "n"), hermitian("n"), triangular("n")


def _is_empty(call: Values) -> bool:
    """Tell if A is empty, for which the reference gemv does not even scale y."""
    return 0 in (call["m"], call["n"])


# fmt: off
GEMV = Blas(
    "?gemv", "Compute y = alpha op(A) x + beta y.",
    trans=TRANS, m=SIZE, n=SIZE, alpha=SCALAR, a=_GENERAL,
    x=vector(by_trans("n", "m")), beta=SCALAR, y=inout(vector(by_trans("m", "n"))),
    quick_return=_is_empty,
)
GBMV = Blas(
    "?gbmv", "Compute y = alpha op(A) x + beta y for a band matrix.",
    trans=TRANS, m=SIZE, n=SIZE, kl=SIZE, ku=SIZE, alpha=SCALAR, a=band(_GENERAL),
    x=vector(by_trans("n", "m")), beta=SCALAR, y=inout(vector(by_trans("m", "n"))),
    quick_return=_is_empty,
)
HEMV = Blas(
    "ssymv dsymv chemv zhemv", "Compute y = alpha A x + beta y, where A = A^H.",
    uplo=UPLO, n=SIZE, alpha=SCALAR, a=_HERMITIAN, x=_X, beta=SCALAR, y=_UPDATED,
)
HBMV = Blas(
    "ssbmv dsbmv chbmv zhbmv", "Compute y = alpha A x + beta y for a band matrix A = A^H.",
    uplo=UPLO, n=SIZE, k=SIZE, alpha=SCALAR, a=band(_HERMITIAN), x=_X, beta=SCALAR, y=_UPDATED,
)
HPMV = Blas(
    "sspmv dspmv chpmv zhpmv", "Compute y = alpha A x + beta y for a packed matrix A = A^H.",
    uplo=UPLO, n=SIZE, alpha=SCALAR, ap=packed(_HERMITIAN), x=_X, beta=SCALAR, y=_UPDATED,
)
TRMV = Blas(
    "?trmv", "Compute x = op(A) x for a triangular matrix.",
    uplo=UPLO, trans=TRANS, diag=DIAG, n=SIZE, a=_TRIANGLE, x=_UPDATED,
)
TBMV = Blas(
    "?tbmv", "Compute x = op(A) x for a triangular band matrix.",
    uplo=UPLO, trans=TRANS, diag=DIAG, n=SIZE, k=SIZE, a=band(_TRIANGLE), x=_UPDATED,
)
TPMV = Blas(
    "?tpmv", "Compute x = op(A) x for a packed triangular matrix.",
    uplo=UPLO, trans=TRANS, diag=DIAG, n=SIZE, ap=packed(_TRIANGLE), x=_UPDATED,
)
TRSV = Blas(
    "?trsv", "Solve op(A) x = b for a triangular matrix. x holds b on entry.",
    uplo=UPLO, trans=TRANS, diag=DIAG, n=SIZE, a=_TRIANGLE, x=_UPDATED,
    failure="singular",
)
TBSV = Blas(
    "?tbsv", "Solve op(A) x = b for a triangular band matrix. x holds b on entry.",
    uplo=UPLO, trans=TRANS, diag=DIAG, n=SIZE, k=SIZE, a=band(_TRIANGLE), x=_UPDATED,
    failure="singular",
)
TPSV = Blas(
    "?tpsv", "Solve op(A) x = b for a packed triangular matrix. x holds b on entry.",
    uplo=UPLO, trans=TRANS, diag=DIAG, n=SIZE, ap=packed(_TRIANGLE), x=_UPDATED,
    failure="singular",
)
GER = Blas(
    "sger dger cgeru zgeru", "Add alpha x y^T to A.",
    m=SIZE, n=SIZE, alpha=SCALAR, x=vector("m"), y=vector("n"), a=inout(_GENERAL),
)
GERC = Blas(
    "- - cgerc zgerc", "Add alpha x y^H to A.",
    m=SIZE, n=SIZE, alpha=SCALAR, x=vector("m"), y=vector("n"), a=inout(_GENERAL),
)
HER = Blas(
    "ssyr dsyr cher zher", "Add alpha x x^H to A, for a real alpha.",
    uplo=UPLO, n=SIZE, alpha=REAL_SCALAR, x=_X, a=inout(_HERMITIAN),
)
HPR = Blas(
    "sspr dspr chpr zhpr", "Add alpha x x^H to a packed A, for a real alpha.",
    uplo=UPLO, n=SIZE, alpha=REAL_SCALAR, x=_X, ap=inout(packed(_HERMITIAN)),
)
HER2 = Blas(
    "ssyr2 dsyr2 cher2 zher2", "Add alpha x y^H and its adjoint to A.",
    uplo=UPLO, n=SIZE, alpha=SCALAR, x=_X, y=_X, a=inout(_HERMITIAN),
)
HPR2 = Blas(
    "sspr2 dspr2 chpr2 zhpr2", "Add alpha x y^H and its adjoint to a packed A.",
    uplo=UPLO, n=SIZE, alpha=SCALAR, x=_X, y=_X, ap=inout(packed(_HERMITIAN)),
)
# fmt: on
