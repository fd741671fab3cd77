"""Least squares, and what else follows from the singular values. Each also takes a batch."""

from math import isnan
from typing import Any, Generic, NamedTuple, overload

from gpulinalg._api.kinds import Array, HostArray, Kind, OnDevice
from gpulinalg._array.array import unwrap, unwrap_scalar, wrap_result
from gpulinalg._base.tracing import traced
from gpulinalg._ops.checks import arguments
from gpulinalg._ops.linalg import cond as _cond
from gpulinalg._ops.linalg import least_squares, rank


class LstsqResult(NamedTuple, Generic[Kind]):
    solution: Kind
    residuals: Kind
    rank: Kind
    singular_values: Kind


LstsqResult.__module__ = "gpulinalg"  # Pickles name the class by this path.


def _real_number(routine: str, name: str, value: Any) -> float:
    number = unwrap_scalar(routine, name, value)
    if isinstance(number, complex) or isnan(number):
        problem = f"{name}={number} is not valid"
        raise arguments.refusal(routine, name, number, problem, "Use a real number, or None")
    return number


def _tolerance(routine: str, name: str, value: Any) -> rank.Tolerance:
    if value is None:
        return None
    if isinstance(value, (list, tuple, Array)) or getattr(value, "ndim", 0) > 0:
        return unwrap(routine, name, value)
    if (number := _real_number(routine, name, value)) < 0:
        problem = f"{name}={number} is negative"
        raise arguments.refusal(routine, name, number, problem, "Use 0 or more, or None")
    return number


@overload
def lstsq(a: OnDevice, b: Any, *, rcond: float | None = ...) -> LstsqResult[Array]: ...
@overload
def lstsq(a: Any, b: OnDevice, *, rcond: float | None = ...) -> LstsqResult[Array]: ...
@overload
def lstsq(a: Any, b: Any, *, rcond: float | None = ...) -> LstsqResult[HostArray]: ...
@traced("lstsq")
def lstsq(a: Any, b: Any, *, rcond: float | None = None) -> Any:
    """Return the x of least norm that minimises `norm(a @ x - b)`, at any shape and rank.

    Args:
        rcond: Singular values up to this share of the largest count as zero. The default is
            max(m, n) eps. In single precision it is at most max(min(m, n), 256) eps.

    Returns:
        `.solution`, `.residuals` (the squared norms), `.rank` and `.singular_values`. As in NumPy,
        one matrix has empty residuals unless it is tall and of full rank. A batch always has them.

    Raises:
        ConvergenceError: `a` holds NaN or Inf, or the iteration failed.
    """
    operands = unwrap("lstsq", "a", a), unwrap("lstsq", "b", b)
    cutoff = None if rcond is None else _real_number("lstsq", "rcond", rcond)
    return LstsqResult(*map(wrap_result, least_squares.lstsq(*operands, cutoff)))


@overload
def pinv(a: OnDevice, *, rtol: Any = ...) -> Array: ...
@overload
def pinv(a: Any, *, rtol: Any = ...) -> HostArray: ...
@traced("pinv")
def pinv(a: Any, *, rtol: Any = None) -> Any:
    """Return the Moore-Penrose pseudo-inverse.

    Singular values up to `rtol` times the largest count as zero. It is a number, or an array with
    one for each matrix, and its default is that of `lstsq`.

    Raises:
        ConvergenceError: `a` holds NaN or Inf, or the iteration failed.
    """
    return wrap_result(rank.pinv(unwrap("pinv", "a", a), _tolerance("pinv", "rtol", rtol)))


@overload
def matrix_rank(a: OnDevice, *, tol: Any = ..., rtol: Any = ...) -> Array: ...
@overload
def matrix_rank(a: Any, *, tol: Any = ..., rtol: Any = ...) -> HostArray: ...
@traced("matrix_rank")
def matrix_rank(a: Any, *, tol: Any = None, rtol: Any = None) -> Any:
    """Count the singular values over `tol`, or over `rtol` times the largest, as int64.

    Each is a number, or an array with one for each matrix. The default is an `rtol` of
    max(m, n) eps.

    Raises:
        ConvergenceError: `a` holds NaN or Inf, or the iteration failed.
    """
    bounds = _tolerance("matrix_rank", "tol", tol), _tolerance("matrix_rank", "rtol", rtol)
    return wrap_result(rank.matrix_rank(unwrap("matrix_rank", "a", a), *bounds))


@overload
def cond(a: OnDevice, p: float | str | None = ...) -> Array: ...
@overload
def cond(a: Any, p: float | str | None = ...) -> HostArray: ...
@traced("cond")
def cond(a: Any, p: float | str | None = None) -> Any:
    """Return the condition number, as `numpy.linalg.cond`. That of a singular matrix may be Inf.

    `p` is None or 2 for the ratio of the extreme singular values, and -2 for its inverse. A square
    matrix also takes 1, -1, inf, -inf, "fro" and "nuc", for `norm(a) * norm(inv(a))`.

    Raises:
        ConvergenceError: `a` holds NaN or Inf, and the norm needs its singular values.
    """
    return wrap_result(_cond.cond(unwrap("cond", "a", a), p))
