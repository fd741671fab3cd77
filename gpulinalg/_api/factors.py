"""Determinants, and factors that are kept and solved with later."""

from numbers import Integral
from typing import Any, Generic, NamedTuple, overload

import numpy as np

from gpulinalg._api.kinds import Array, HostArray, Kind, OnDevice
from gpulinalg._array.array import unwrap, unwrap_scalar, wrap_result
from gpulinalg._base.tracing import traced
from gpulinalg._ops.checks import arguments
from gpulinalg._ops.linalg import cholesky, cholesky_pivoted
from gpulinalg._ops.linalg import lu_factor as _lu_factor
from gpulinalg._ops.linalg import lu_solve as _lu_solve


class ChoResult(NamedTuple, Generic[Kind]):
    c: Kind
    lower: bool


class LUResult(NamedTuple, Generic[Kind]):
    lu: Kind
    piv: Kind


class PivotedCholeskyResult(NamedTuple, Generic[Kind]):
    l: Kind  # noqa: E741
    piv: Kind
    rank: int


class SlogdetResult(NamedTuple, Generic[Kind]):
    sign: Kind
    logabsdet: Kind


# Pickles name the classes by this path, so it must never move.
ChoResult.__module__ = LUResult.__module__ = "gpulinalg"
PivotedCholeskyResult.__module__ = SlogdetResult.__module__ = "gpulinalg"


def _pair(routine: str, name: str, value: Any, wanted: str) -> tuple[Any, Any]:
    if not isinstance(value, (tuple, list)) or len(value) != 2:
        problem = f"{name}={arguments.shown(value)} is not a pair"
        raise arguments.refusal(routine, name, value, problem, f"Pass {wanted}")
    return value[0], value[1]


@overload
def det(a: OnDevice) -> Array: ...
@overload
def det(a: Any) -> HostArray: ...
@traced("det")
def det(a: Any) -> Any:
    """Return the determinant of each matrix, which is 0 if a pivot is exactly zero.

    The product overflows or underflows only if its result does. NaN or Inf in `a` gives NaN.
    """
    return wrap_result(_lu_factor.compute("det", unwrap("det", "a", a))[0])


@overload
def slogdet(a: OnDevice) -> SlogdetResult[Array]: ...
@overload
def slogdet(a: Any) -> SlogdetResult[HostArray]: ...
@traced("slogdet")
def slogdet(a: Any) -> Any:
    """Return each determinant as `sign * exp(logabsdet)`, as `numpy.linalg.slogdet`.

    A zero pivot gives 0 and -Inf. NaN or Inf in `a` gives NaN.
    """
    sign, logarithm = _lu_factor.compute("slogdet", unwrap("slogdet", "a", a))
    return SlogdetResult(wrap_result(sign), wrap_result(logarithm))


@overload
def lu_factor(a: OnDevice) -> LUResult[Array]: ...
@overload
def lu_factor(a: Any) -> LUResult[HostArray]: ...
@traced("lu_factor")
def lu_factor(a: Any) -> Any:
    """Return the LU factors and the pivots of each matrix, as `scipy.linalg.lu_factor`.

    `lu` holds U, and L without its unit diagonal. Step k exchanged rows k and `piv[k]`, which is an
    int32 and counts from 0. A singular matrix is factored too, and `lu_solve` then refuses it. NaN
    or Inf in a matrix gives factors of NaN.
    """
    lu, piv = _lu_factor.compute("lu_factor", unwrap("lu_factor", "a", a))
    return LUResult(wrap_result(lu), wrap_result(piv))


@overload
def lu_solve(lu_and_piv: tuple[OnDevice, Any], b: Any, *, trans: int = ...) -> Array: ...
@overload
def lu_solve(lu_and_piv: tuple[Any, Any], b: OnDevice, *, trans: int = ...) -> Array: ...
@overload
def lu_solve(lu_and_piv: tuple[Any, Any], b: Any, *, trans: int = ...) -> HostArray: ...
@traced("lu_solve")
def lu_solve(lu_and_piv: Any, b: Any, *, trans: int = 0) -> Any:
    """Return x with `a @ x = b`, given `lu_factor(a)` from this library or from SciPy.

    `trans` is 1 for `a.T @ x = b`, and 2 for `a.H @ x = b`. Shapes are as in `solve`.

    Raises:
        ArgumentError: Some `piv[k]` is not from k to n - 1.
        SingularMatrixError: `lu` has a zero on its diagonal.
    """
    lu, piv = _pair("lu_solve", "lu_and_piv", lu_and_piv, "(lu, piv), as lu_factor returns them")
    if type(trans) is not int or not 0 <= trans <= 2:
        trans = _checked_trans(trans)
    factors = unwrap("lu_solve", "lu", lu), unwrap("lu_solve", "piv", piv)
    form = _lu_solve.LU_FORMS[trans]
    return wrap_result(_lu_solve.solve(form, *factors, unwrap("lu_solve", "b", b)))


def _checked_trans(trans: Any) -> int:
    if isinstance(trans, Integral) and not isinstance(trans, bool) and int(trans) in range(3):
        return int(trans)
    problem = f"trans={arguments.shown(trans)} is not valid"
    raise arguments.refusal(
        "lu_solve", "trans", trans, problem, "Use 0 for a, 1 for a.T or 2 for a.H"
    )


@overload
def cho_factor(a: OnDevice, *, lower: bool = ...) -> ChoResult[Array]: ...
@overload
def cho_factor(a: Any, *, lower: bool = ...) -> ChoResult[HostArray]: ...
@traced("cho_factor")
def cho_factor(a: Any, *, lower: bool = False) -> Any:
    """Return the Cholesky factor and `lower`, for `cho_solve`, as `scipy.linalg.cho_factor`.

    Only that triangle of `a` is read, and the other is zero in the factor. The default is SciPy's
    upper triangle, where that of `cholesky` is NumPy's lower one.

    Raises:
        NotPositiveDefiniteError: Also for NaN or Inf. `.index` is the row.
    """
    lower = arguments.switch("cho_factor", "lower", lower)
    return ChoResult(wrap_result(cholesky.cho_factor(unwrap("cho_factor", "a", a), lower)), lower)


@overload
def cho_solve(c_and_lower: tuple[OnDevice, bool], b: Any) -> Array: ...
@overload
def cho_solve(c_and_lower: tuple[Any, bool], b: OnDevice) -> Array: ...
@overload
def cho_solve(c_and_lower: tuple[Any, bool], b: Any) -> HostArray: ...
@traced("cho_solve")
def cho_solve(c_and_lower: Any, b: Any) -> Any:
    """Return x with `a @ x = b`, given `cho_factor(a)` from this library or from SciPy.

    Only the factor's own triangle is read. Shapes are as in `solve`.

    Raises:
        SingularMatrixError: The factor has a zero on its diagonal.
    """
    c, lower = _pair("cho_solve", "c_and_lower", c_and_lower, "(c, lower), as from cho_factor")
    if type(lower) is not bool:
        lower = _checked_lower(lower)
    form, factor = _lu_solve.CHOLESKY_FORMS[lower], unwrap("cho_solve", "c", c)
    return wrap_result(_lu_solve.solve(form, factor, None, unwrap("cho_solve", "b", b)))


def _checked_lower(lower: Any) -> bool:
    """Check `lower`, which SciPy's cho_factor repeats for each matrix of a batch."""
    if isinstance(lower, np.ndarray) and lower.size and (lower == lower.flat[0]).all():
        lower = lower.flat[0]
    return arguments.switch("cho_solve", "lower", lower)


@overload
def pivoted_cholesky(
    a: OnDevice, *, tol: float | Array | None = ..., max_rank: int | None = ...
) -> PivotedCholeskyResult[Array]: ...
@overload
def pivoted_cholesky(
    a: Any, *, tol: float | Array | None = ..., max_rank: int | None = ...
) -> PivotedCholeskyResult[HostArray]: ...
@traced("pivoted_cholesky")
def pivoted_cholesky(a: Any, *, tol: Any = None, max_rank: int | None = None) -> Any:
    """Factor one positive semidefinite matrix as nearly `l @ l.H`, by the rule of LAPACK's pstrf.

    Only the lower triangle of `a` is read. `l` is n x rank, with its rows in the order of `a`'s.
    `piv` lists all the rows, the pivots first, so that `l[piv]` is lower trapezoidal.

    Args:
        tol: It stops when no remaining diagonal element is above this. The default is
            `n * eps / 2` times the largest diagonal element of `a`.
        max_rank: It stops after this many columns in any case.

    Raises:
        NotPositiveDefiniteError: It met NaN or Inf, or a remaining diagonal element that is
            negative beyond `tol` and rounding. `.index` is the row.
    """
    source = unwrap("pivoted_cholesky", "a", a)
    least = None if tol is None else unwrap_scalar("pivoted_cholesky", "tol", tol)
    factor, piv, rank = cholesky_pivoted.pivoted_cholesky(source, least, max_rank)
    return PivotedCholeskyResult(wrap_result(factor), wrap_result(piv), rank)
