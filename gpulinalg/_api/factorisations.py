"""Factorisations, and what is solved with them. Each also takes a batch of shape (..., m, n)."""

from typing import Any, NamedTuple

from gpulinalg._array.array import unwrap, unwrap_out, wrap_result
from gpulinalg._base.tracing import traced
from gpulinalg._ops.linalg import cholesky as _cholesky
from gpulinalg._ops.linalg import eigh as _eigh
from gpulinalg._ops.linalg import lu
from gpulinalg._ops.linalg import qr as _qr
from gpulinalg._ops.linalg import svd as _svd


class EighResult(NamedTuple):
    eigenvalues: Any
    eigenvectors: Any


class QRResult(NamedTuple):
    Q: Any
    R: Any


class SVDResult(NamedTuple):
    U: Any
    S: Any
    Vh: Any


# Pickles name the classes by this path, so it must never move.
EighResult.__module__ = QRResult.__module__ = SVDResult.__module__ = "gpulinalg"


@traced("cholesky")
def cholesky(a: Any, *, lower: bool = True, out: Any = None, method: str = "auto") -> Any:
    """Return L with `a = L @ L.H`, or if not `lower`, U with `a = U.H @ U`.

    Only that triangle of `a` is read, and the other is zero in the result. `out` may be `a`.
    "vendor" is cusolverDnXpotrf.

    Raises:
        NotPositiveDefiniteError: Also for NaN or Inf. `.index` is the row, and `out` is as it was.
    """
    source, target = unwrap("cholesky", "a", a), unwrap_out("cholesky", out)
    return wrap_result(_cholesky.cholesky(source, lower, target, method), out)


@traced("eigh")
def eigh(
    a: Any,
    b: Any = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    subset_by_index: Any = None,
) -> Any:
    """Return the eigenvalues, ascending, and the eigenvectors of `a @ v = w * b @ v`.

    As in `scipy.linalg.eigh`, the vectors are columns, with `v.H @ b @ v = I`.

    Args:
        a, b: Hermitian, and read from one triangle. `b` is positive definite, or None for I.
        eigvals_only: Return the eigenvalues alone.
        subset_by_index: The first and the last to keep, counted from 0.

    Raises:
        NotPositiveDefiniteError: `b` is not positive definite.
        ConvergenceError: `a` holds NaN or Inf, or the iteration failed.
    """
    operands = unwrap("eigh", "a", a), None if b is None else unwrap("eigh", "b", b)
    values, vectors = _eigh.eigh(*operands, lower, eigvals_only, subset_by_index)
    if vectors is None:
        return wrap_result(values)
    return EighResult(wrap_result(values), wrap_result(vectors))


@traced("qr")
def qr(a: Any, *, method: str = "auto") -> QRResult:
    """Return the reduced factors of `a = q @ r`, for any shape, conditioning and rank.

    The diagonal of `r` is real and not negative, so signs may differ from `numpy.linalg.qr`'s.
    "vendor" is cuSOLVER's Householder QR, even on a tall block.
    """
    return QRResult(*map(wrap_result, _qr.qr(unwrap("qr", "a", a), method)))


@traced("solve")
def solve(a: Any, b: Any) -> Any:
    """Return x with `a @ x = b`, as `numpy.linalg.solve`. NaN or Inf in `a` gives NaN.

    Raises:
        SingularMatrixError: A pivot is exactly zero.
    """
    return wrap_result(lu.solve(unwrap("solve", "a", a), unwrap("solve", "b", b)))


@traced("inv")
def inv(a: Any) -> Any:
    """Return the inverse of `a`. It treats NaN, Inf and singular matrices as `solve` does."""
    return wrap_result(lu.inv(unwrap("inv", "a", a)))


@traced("svd")
def svd(a: Any, *, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    """Return U, S and Vh, or S alone, as `numpy.linalg.svd`.

    On a tall block pass `full_matrices=False`, or U is square.

    Raises:
        ConvergenceError: `a` holds NaN or Inf, or the iteration failed.
    """
    factors = [wrap_result(x) for x in _svd.svd(unwrap("svd", "a", a), full_matrices, compute_uv)]
    return SVDResult(*factors) if len(factors) > 1 else factors[0]
