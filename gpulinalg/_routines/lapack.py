"""LAPACK: factorisations, solves, eigenproblems and the SVD."""

import numpy as np

from gpulinalg._routines.family import Lapack, Rule, Workspace
from gpulinalg._routines.parameters import (
    DIAG,
    INCREMENT,
    JOB,
    SIDE,
    SIZE,
    TRANS,
    UPLO,
    Flag,
    hermitian,
    inout,
    matrix,
    numbers,
    out,
    pivots,
    reals,
    symmetric,
    triangular,
)
from gpulinalg._routines.sizes import MAX_M_N, MIN_M_N, ByFlag, Formula, Values, by_side

_SQUARE, _M_BY_N = matrix("n", "n"), matrix("m", "n")
_RIGHT_SIDES = inout(matrix("n", "nrhs"))
_ADJOINT = Flag("NT", TRANS.enum, complex_letters="NC")
_SVD_JOB = Flag("ASON", "signed char")

_WORK, _INTEGER_WORK = Workspace("same"), Workspace("integer")
_EIGH_WORK = _WORK, _INTEGER_WORK
_COMPLEX_EIGH_WORK = _WORK, Workspace("real"), _INTEGER_WORK
_SVD_REAL_WORK = Workspace("real", Formula("5 min(m, n)", lambda call: 5 * MIN_M_N.of(call)))
_GEEV_REAL_WORK = Workspace("real", Formula("2 n", lambda call: 2 * call["n"]))


def _wants_vectors(call: Values) -> bool:
    return bool(call["jobz"] == "V")


def _are_lu_pivots(call: Values) -> bool:
    return bool(np.all((call["ipiv"] >= 1) & (call["ipiv"] <= call["n"])))


def _are_ldl_pivots(call: Values) -> bool:
    """Tell if they are rows, negated in equal pairs for the 2 x 2 blocks of D."""
    rows = call["ipiv"].astype(np.int64)
    negative = np.flatnonzero(rows < 0)
    first, second = negative[::2], negative[1::2]
    are_paired = np.array_equal(first + 1, second) and np.array_equal(rows[first], rows[second])
    return are_paired and bool(np.all((rows != 0) & (abs(rows) <= call["n"])))


def _swap_count(call: Values) -> int:
    return int(max(call["k2"] - call["k1"] + 1, 0))


def _laswp_pivot_count(call: Values) -> int:
    return call["k1"] + (_swap_count(call) - 1) * abs(call["incx"]) if _swap_count(call) else 0


def swapped_rows(call: Values) -> np.ndarray:
    """Return the rows that laswp exchanges with the rows k1 to k2."""
    return np.asarray(call["ipiv"][call["k1"] - 1 :: abs(call["incx"])][: _swap_count(call)])


def _last_swapped_row(call: Values) -> int:
    return int(swapped_rows(call).max(initial=call["k2"])) if _swap_count(call) else 0


_LU_PIVOTS = Rule(
    "ipiv", _are_lu_pivots, "holds a row that is not from 1 to n",
    "Pass the pivots of getrf. They count from 1 to {n}, so add 1 to SciPy's lu_factor's",
)  # fmt: skip
_LDL_PIVOTS = Rule(
    "ipiv", _are_ldl_pivots, "does not hold the pivots of such a factorisation",
    "Pass rows from 1 to {n}, negated in equal pairs for the 2 x 2 blocks",
)  # fmt: skip
_NO_LEFT_VECTORS = Rule(
    "jobvl", lambda call: call["jobvl"] == "N",
    "asks for left eigenvectors, which cuSOLVER does not compute",
    "Use 'N'. They are the right eigenvectors of A^H",
)  # fmt: skip
_PROBLEM_TYPE = Rule("itype", lambda call: call["itype"] in (1, 2, 3), "is not valid", "Use 1 to 3")
_LEFT_ORDER, _RIGHT_ORDER = ByFlag("jobvl", {"V": "n"}, 0), ByFlag("jobvr", {"V": "n"}, 0)
_REFLECTOR_LENGTH = by_side("m", "n")

# fmt: off
POTRF = Lapack(
    "?potrf",
    """Overwrite one triangle of A = A^H with its Cholesky factor.

    NaN or Inf in A counts as not positive definite.""",
    uplo=UPLO, n=SIZE, a=inout(hermitian("n")),
    cusolver="Xpotrf", failure="indefinite",
)
POTRS = Lapack(
    "?potrs", "Overwrite B with the solution of A X = B, from the factor that potrf left in `a`.",
    uplo=UPLO, n=SIZE, nrhs=SIZE, a=triangular("n"), b=_RIGHT_SIDES,
    cusolver="Xpotrs",
)
POSV = Lapack(
    "?posv",
    """Solve A X = B for a positive definite A. A becomes its Cholesky factor, and B becomes X.

    It is composed of potrf and potrs.""",
    uplo=UPLO, n=SIZE, nrhs=SIZE, a=inout(hermitian("n")), b=_RIGHT_SIDES,
    failure="indefinite",
)
POTRI = Lapack(
    "?potri", "Overwrite the factor that potrf left with that triangle of the inverse of A.",
    uplo=UPLO, n=SIZE, a=inout(triangular("n")),
    cusolver="?", failure="singular",
)
LAUUM = Lapack(
    "?lauum", "Overwrite a triangle U or L with that triangle of U U^H or L^H L.",
    uplo=UPLO, n=SIZE, a=inout(triangular("n")),
    cusolver="?",
)
TRTRI = Lapack(
    "?trtri", "Overwrite a triangular matrix with its inverse. A unit diagonal is left as it is.",
    uplo=UPLO, diag=DIAG, n=SIZE, a=inout(triangular("n")),
    cusolver="Xtrtri", failure="singular",
)
TRTRS = Lapack(
    "?trtrs",
    """Overwrite B with the solution of op(A) X = B, for a triangular A.

    It is composed of a search of the diagonal and trsm.""",
    uplo=UPLO, trans=TRANS, diag=DIAG, n=SIZE, nrhs=SIZE, a=triangular("n"), b=_RIGHT_SIDES,
    failure="singular",
)
GETRF = Lapack(
    "?getrf",
    """Overwrite A with the factors of A = P L U, by partial pivoting.

    If a pivot is zero, the factors are completed and written before the error is raised.""",
    m=SIZE, n=SIZE, a=inout(_M_BY_N), ipiv=out(pivots(MIN_M_N)),
    cusolver="?", failure="singular",
)
GETRS = Lapack(
    "?getrs", "Overwrite B with the solution of op(A) X = B, from the results of getrf.",
    trans=TRANS, n=SIZE, nrhs=SIZE, a=_SQUARE, ipiv=pivots("n"), b=_RIGHT_SIDES,
    cusolver="?", rules=(_LU_PIVOTS,),
)
GESV = Lapack(
    "?gesv",
    """Solve A X = B. A becomes its LU factors, and B becomes X.

    It is composed of getrf and getrs.""",
    n=SIZE, nrhs=SIZE, a=inout(_SQUARE), ipiv=out(pivots("n")), b=_RIGHT_SIDES,
    failure="singular",
)
GETRI = Lapack(
    "?getri",
    """Overwrite the factors that getrf left with the inverse of A.

    It is composed of getrs on the identity, and needs room for a second matrix.""",
    n=SIZE, a=inout(_SQUARE), ipiv=pivots("n"),
    workspaces=(_WORK,), failure="singular", rules=(_LU_PIVOTS,),
)
LASWP = Lapack(
    "?laswp",
    "Exchange each of the rows k1 to k2 with the row that ipiv gives, backwards if incx < 0.",
    n=SIZE, a=inout(matrix(Formula("max(k2, ipiv)", _last_swapped_row), "n")), k1=SIZE, k2=SIZE,
    ipiv=pivots(Formula("k1 + (k2 - k1) |incx|", _laswp_pivot_count)), incx=INCREMENT,
    cusolver="?", has_info=False,
    rules=(
        Rule("k1", lambda call: call["k1"] >= 1, "is no row", "Count rows from 1"),
        Rule(
            "ipiv", lambda call: bool(np.all(swapped_rows(call) >= 1)),
            "holds a row that is under 1", "Count rows from 1",
        ),
    ),
)
GEQRF = Lapack(
    "?geqrf", "Overwrite A with R, and under it the Householder reflectors whose product is Q.",
    m=SIZE, n=SIZE, a=inout(_M_BY_N), tau=out(numbers(MIN_M_N)),
    cusolver="Xgeqrf", workspaces=(_WORK,),
)
ORGQR = Lapack(
    "sorgqr dorgqr cungqr zungqr",
    "Overwrite the k reflectors that geqrf left with the first n columns of Q.",
    m=SIZE, n=SIZE, k=SIZE, a=inout(_M_BY_N), tau=numbers("k"),
    cusolver="?", workspaces=(_WORK,),
    rules=(
        Rule("n", lambda call: call["n"] <= call["m"], "is more than m", "Use at most {m}"),
        Rule("k", lambda call: call["k"] <= call["n"], "is more than n", "Use at most {n}"),
    ),
)
ORMQR = Lapack(
    "sormqr dormqr cunmqr zunmqr",
    'Compute C = op(Q) C, or C op(Q) if `side` is "R", from the k reflectors that geqrf left.',
    side=SIDE, trans=_ADJOINT, m=SIZE, n=SIZE, k=SIZE,
    a=matrix(_REFLECTOR_LENGTH, "k"), tau=numbers("k"), c=inout(_M_BY_N),
    cusolver="?", workspaces=(_WORK,), quick_return=lambda call: call["k"] == 0,
    rules=(
        Rule(
            "k", lambda call: call["k"] <= call["m" if call["side"] == "L" else "n"],
            "is more than the order of Q", "Use at most m={m} on the left, or n={n} on the right",
        ),
    ),
)
GELS = Lapack(
    "?gels",
    """Overwrite B with the least-squares or least-norm solution of op(A) X = B, for a full rank.

    It is composed of geqrf, ormqr and trsm. A becomes its QR factors, or LQ factors if wide.""",
    trans=_ADJOINT, m=SIZE, n=SIZE, nrhs=SIZE, a=inout(_M_BY_N), b=inout(matrix(MAX_M_N, "nrhs")),
    workspaces=(_WORK,), failure="singular", quick_return=lambda call: call["nrhs"] == 0,
)
SYTRF = Lapack(
    "?sytrf",
    "Overwrite one triangle of A = A^T with the factors of L D L^T, by Bunch and Kaufman.",
    uplo=UPLO, n=SIZE, a=inout(symmetric("n")), ipiv=out(pivots("n")),
    cusolver="?", workspaces=(_WORK,), failure="singular",
)
SYTRS = Lapack(
    "?sytrs", "Overwrite B with the solution of A X = B, from the results of sytrf.",
    uplo=UPLO, n=SIZE, nrhs=SIZE, a=symmetric("n"), ipiv=pivots("n"), b=_RIGHT_SIDES,
    cusolver="Xsytrs", rules=(_LDL_PIVOTS,),
)
HETRF = Lapack(
    "- - chetrf zhetrf",
    "Overwrite one triangle of A = A^H with the factors of L D L^H, by Bunch and Kaufman.",
    uplo=UPLO, n=SIZE, a=inout(hermitian("n")), ipiv=out(pivots("n")),
    cusolver="Xhetrf", since=(12, 3, 2), workspaces=(_WORK,), failure="singular",
)
HETRS = Lapack(
    "- - chetrs zhetrs", "Overwrite B with the solution of A X = B, from the results of hetrf.",
    uplo=UPLO, n=SIZE, nrhs=SIZE, a=hermitian("n"), ipiv=pivots("n"), b=_RIGHT_SIDES,
    cusolver="Xhetrs", since=(12, 3, 2), rules=(_LDL_PIVOTS,),
)
HEEVD = Lapack(
    "ssyevd dsyevd cheevd zheevd",
    """Find the ascending eigenvalues w of A = A^H. If `jobz` is "V", A becomes the eigenvectors.

    cuSOLVER's result is checked, and redone if it is wrong, as in gl.eigh.""",
    jobz=JOB, uplo=UPLO, n=SIZE, a=inout(hermitian("n"), _wants_vectors), w=out(reals("n")),
    workspaces=_EIGH_WORK, complex_workspaces=_COMPLEX_EIGH_WORK, failure="no convergence",
)
HEGVD = Lapack(
    "ssygvd dsygvd chegvd zhegvd",
    """Solve A x = w B x, A B x = w x or B A x = w x, for `itype` 1, 2 or 3.

    B becomes its Cholesky factor, or NotPositiveDefiniteError is raised. If `jobz` is "V", A
    becomes the eigenvectors. It is composed of potrf, trsm or trmm, and a checked syevd.""",
    itype=SIZE, jobz=JOB, uplo=UPLO, n=SIZE, a=inout(hermitian("n"), _wants_vectors),
    b=inout(hermitian("n")), w=out(reals("n")),
    workspaces=_EIGH_WORK, complex_workspaces=_COMPLEX_EIGH_WORK, failure="no convergence",
    rules=(_PROBLEM_TYPE,),
)
GESVD = Lapack(
    "?gesvd",
    """Find A = U diag(s) V^H by QR iteration. A may be destroyed.

    A job is "A" for all the vectors, "S" for the first min(m, n), "O" for those in place of A, or
    "N" for none. cuSOLVER takes no wide matrix, so that is composed from the SVD of A^H.""",
    jobu=_SVD_JOB, jobvt=_SVD_JOB, m=SIZE, n=SIZE, a=inout(_M_BY_N), s=out(reals(MIN_M_N)),
    u=out(matrix(
        ByFlag("jobu", {"A": "m", "S": "m"}, 0), ByFlag("jobu", {"A": "m", "S": MIN_M_N}, 0),
    )),
    vt=out(matrix(
        ByFlag("jobvt", {"A": "n", "S": MIN_M_N}, 0), ByFlag("jobvt", {"A": "n", "S": "n"}, 0),
    )),
    workspaces=(_WORK,), complex_workspaces=(_WORK, _SVD_REAL_WORK), failure="no convergence",
    quick_return=lambda call: MIN_M_N.of(call) == 0,
    rules=(
        Rule(
            "jobvt", lambda call: (call["jobu"], call["jobvt"]) != ("O", "O"),
            "would put both factors in A", "Use 'S' for one of them",
        ),
    ),
)
REAL_GEEV = Lapack(
    "sgeev dgeev - -",
    """Find the eigenvalues wr + i wi of A, and if `jobvr` is "V" its right eigenvectors.

    A conjugate pair shares two columns of vr: the real part and the imaginary part of the first.
    A is destroyed. `jobvl` must be "N".""",
    jobvl=JOB, jobvr=JOB, n=SIZE, a=inout(_SQUARE), wr=out(numbers("n")), wi=out(numbers("n")),
    vl=out(matrix(_LEFT_ORDER, _LEFT_ORDER)), vr=out(matrix(_RIGHT_ORDER, _RIGHT_ORDER)),
    cusolver="Xgeev", since=(11, 7, 1), workspaces=(_WORK,), failure="no convergence",
    rules=(_NO_LEFT_VECTORS,),
)
COMPLEX_GEEV = Lapack(
    "- - cgeev zgeev",
    """Find the eigenvalues w of A, and if `jobvr` is "V" its right eigenvectors.

    A is destroyed. `jobvl` must be "N".""",
    jobvl=JOB, jobvr=JOB, n=SIZE, a=inout(_SQUARE), w=out(numbers("n")),
    vl=out(matrix(_LEFT_ORDER, _LEFT_ORDER)), vr=out(matrix(_RIGHT_ORDER, _RIGHT_ORDER)),
    cusolver="Xgeev", since=(11, 7, 1), workspaces=(_WORK, _GEEV_REAL_WORK),
    failure="no convergence", rules=(_NO_LEFT_VECTORS,),
)
# fmt: on
