"""Factorisations, and what is solved with them. Each also takes a batch of shape (..., m, n)."""

from typing import Any, Generic, Literal, NamedTuple, TypedDict, Unpack, overload

from gpulinalg._api.kinds import Array, HostArray, Kind, OnDevice, Out
from gpulinalg._array.array import unwrap, unwrap_out, wrap_result
from gpulinalg._base.tracing import traced
from gpulinalg._ops.linalg import cholesky as _cholesky
from gpulinalg._ops.linalg import eigh as _eigh
from gpulinalg._ops.linalg import lu, qr_modes
from gpulinalg._ops.linalg import qr as _qr
from gpulinalg._ops.linalg import svd as _svd


class EighResult(NamedTuple, Generic[Kind]):
    eigenvalues: Kind
    eigenvectors: Kind


class QRResult(NamedTuple, Generic[Kind]):
    Q: Kind
    R: Kind


class SVDResult(NamedTuple, Generic[Kind]):
    U: Kind
    S: Kind
    Vh: Kind


# Pickles name the classes by this path, so it must never move.
EighResult.__module__ = QRResult.__module__ = SVDResult.__module__ = "gpulinalg"

_WithQ = Literal["reduced", "complete"]


class _EighOptions(TypedDict, total=False):
    lower: bool
    subset_by_index: Any
    subset_by_value: Any
    type: int


@overload
def cholesky(a: OnDevice, *, lower: bool = ..., out: None = ..., method: str = ...) -> Array: ...
@overload
def cholesky(a: Any, *, lower: bool = ..., out: None = ..., method: str = ...) -> HostArray: ...
@overload
def cholesky(a: Any, *, lower: bool = ..., out: Out, method: str = ...) -> Out: ...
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


@overload
def eigh(
    a: OnDevice,
    b: Any = ...,
    *,
    eigvals_only: Literal[False] = ...,
    **options: Unpack[_EighOptions],
) -> EighResult[Array]: ...
@overload
def eigh(
    a: Any, b: OnDevice, *, eigvals_only: Literal[False] = ..., **options: Unpack[_EighOptions]
) -> EighResult[Array]: ...
@overload
def eigh(
    a: Any, b: Any = ..., *, eigvals_only: Literal[False] = ..., **options: Unpack[_EighOptions]
) -> EighResult[HostArray]: ...
@overload
def eigh(
    a: OnDevice, b: Any = ..., *, eigvals_only: Literal[True], **options: Unpack[_EighOptions]
) -> Array: ...
@overload
def eigh(
    a: Any, b: OnDevice, *, eigvals_only: Literal[True], **options: Unpack[_EighOptions]
) -> Array: ...
@overload
def eigh(
    a: Any, b: Any = ..., *, eigvals_only: Literal[True], **options: Unpack[_EighOptions]
) -> HostArray: ...
@overload
def eigh(a: Any, b: Any = ..., *, eigvals_only: bool, **options: Unpack[_EighOptions]) -> Any: ...
@traced("eigh")
def eigh(
    a: Any,
    b: Any = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    subset_by_index: Any = None,
    subset_by_value: Any = None,
    type: int = 1,
) -> Any:
    """Return the eigenvalues, ascending, and the eigenvectors of `a @ v = w * b @ v`.

    As in `scipy.linalg.eigh`, the vectors are columns, with `v.H @ b @ v = I`.

    Args:
        a, b: Hermitian, and read from one triangle. `b` is positive definite, or None for I.
        eigvals_only: Return the eigenvalues alone.
        subset_by_index: The first and the last to keep, counted from 0.
        subset_by_value: Keep those with `low < w <= high`. Each matrix must have as many.
        type: 2 solves `a @ b @ v = w * v`. 3 solves `b @ a @ v = w * v`, with `inv(b)` in the
            place of `b` in the vectors' normalisation.

    Raises:
        NotPositiveDefiniteError: `b` is not positive definite.
        ConvergenceError: `a` holds NaN or Inf, or the iteration failed.
    """
    operands = unwrap("eigh", "a", a), None if b is None else unwrap("eigh", "b", b)
    values, vectors = _eigh.eigh(
        *operands, lower, eigvals_only, subset_by_index, subset_by_value, type
    )
    if vectors is None:
        return wrap_result(values)
    return EighResult(wrap_result(values), wrap_result(vectors))


@overload
def qr(a: OnDevice, *, mode: _WithQ = ..., method: str = ...) -> QRResult[Array]: ...
@overload
def qr(a: Any, *, mode: _WithQ = ..., method: str = ...) -> QRResult[HostArray]: ...
@overload
def qr(a: OnDevice, *, mode: Literal["r"], method: str = ...) -> Array: ...
@overload
def qr(a: Any, *, mode: Literal["r"], method: str = ...) -> HostArray: ...
@overload
def qr(a: Any, *, mode: str, method: str = ...) -> Any: ...
@traced("qr")
def qr(a: Any, *, mode: str = "reduced", method: str = "auto") -> Any:
    """Return the factors of `a = q @ r`, for any shape, conditioning and rank.

    The diagonal of `r` is real and not negative, so signs may differ from `numpy.linalg.qr`'s.

    Args:
        mode: "reduced" gives `q` min(m, n) columns, and "complete" makes it square. "r" returns
            `r` alone.
        method: "vendor" is cuSOLVER's Householder QR, even on a tall block.
    """
    if type(mode) is str and mode == "reduced":
        return QRResult(*map(wrap_result, _qr.qr(unwrap("qr", "a", a), method)))
    factors = [wrap_result(x) for x in qr_modes.factor(unwrap("qr", "a", a), mode, method)]
    return QRResult(*factors) if len(factors) > 1 else factors[0]


@overload
def solve(a: OnDevice, b: Any) -> Array: ...
@overload
def solve(a: Any, b: OnDevice) -> Array: ...
@overload
def solve(a: Any, b: Any) -> HostArray: ...
@traced("solve")
def solve(a: Any, b: Any) -> Any:
    """Return x with `a @ x = b`, as `numpy.linalg.solve`. NaN or Inf in `a` gives NaN.

    Raises:
        SingularMatrixError: A pivot is exactly zero.
    """
    return wrap_result(lu.solve(unwrap("solve", "a", a), unwrap("solve", "b", b)))


@overload
def inv(a: OnDevice) -> Array: ...
@overload
def inv(a: Any) -> HostArray: ...
@traced("inv")
def inv(a: Any) -> Any:
    """Return the inverse of `a`. It treats NaN, Inf and singular matrices as `solve` does."""
    return wrap_result(lu.inv(unwrap("inv", "a", a)))


@overload
def svd(
    a: OnDevice, *, full_matrices: bool = ..., compute_uv: Literal[True] = ...
) -> SVDResult[Array]: ...
@overload
def svd(
    a: Any, *, full_matrices: bool = ..., compute_uv: Literal[True] = ...
) -> SVDResult[HostArray]: ...
@overload
def svd(a: OnDevice, *, full_matrices: bool = ..., compute_uv: Literal[False]) -> Array: ...
@overload
def svd(a: Any, *, full_matrices: bool = ..., compute_uv: Literal[False]) -> HostArray: ...
@overload
def svd(a: Any, *, full_matrices: bool = ..., compute_uv: bool) -> Any: ...
@traced("svd")
def svd(a: Any, *, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    """Return U, S and Vh, or S alone, as `numpy.linalg.svd`.

    On a tall block pass `full_matrices=False`, or U is square.

    Raises:
        ConvergenceError: `a` holds NaN or Inf, or the iteration failed.
    """
    factors = [wrap_result(x) for x in _svd.svd(unwrap("svd", "a", a), full_matrices, compute_uv)]
    return SVDResult(*factors) if len(factors) > 1 else factors[0]
