"""The general eigenproblem, and functions of matrices. Each also takes a batch."""

from typing import Any, Generic, NamedTuple, overload

from gpulinalg._api.kinds import Array, HostArray, Kind, OnDevice
from gpulinalg._array.array import unwrap, wrap_result
from gpulinalg._base.tracing import traced
from gpulinalg._ops.linalg import eig as _eig
from gpulinalg._ops.linalg import expm as _expm
from gpulinalg._ops.linalg import matrix_power as _matrix_power
from gpulinalg._ops.linalg import polar as _polar


class EigResult(NamedTuple, Generic[Kind]):
    eigenvalues: Kind
    eigenvectors: Kind


class PolarResult(NamedTuple, Generic[Kind]):
    u: Kind
    p: Kind


# Pickles name the classes by this path, so it must never move.
EigResult.__module__ = PolarResult.__module__ = "gpulinalg"


@overload
def eig(a: OnDevice) -> EigResult[Array]: ...
@overload
def eig(a: Any) -> EigResult[HostArray]: ...
@traced("eig")
def eig(a: Any) -> Any:
    """Return the eigenvalues, in no order, and the right eigenvectors, as columns of length 1.

    Both are always complex. Those of a real matrix are exactly real, or come in adjacent pairs of
    exact conjugates. For a Hermitian matrix, `eigh` is faster and more accurate.

    Raises:
        ConvergenceError: `a` holds NaN or Inf, or the iteration failed.
    """
    return EigResult(*map(wrap_result, _eig.eig("eig", unwrap("eig", "a", a), vectors=True)))


@overload
def eigvals(a: OnDevice) -> Array: ...
@overload
def eigvals(a: Any) -> HostArray: ...
@traced("eigvals")
def eigvals(a: Any) -> Any:
    """Return the eigenvalues of `eig` alone."""
    return wrap_result(_eig.eig("eigvals", unwrap("eigvals", "a", a), vectors=False)[0])


@overload
def expm(a: OnDevice) -> Array: ...
@overload
def expm(a: Any) -> HostArray: ...
@traced("expm")
def expm(a: Any) -> Any:
    """Return the matrix exponential. A matrix with NaN or Inf gives NaN."""
    return wrap_result(_expm.expm(unwrap("expm", "a", a)))


@overload
def polar(a: OnDevice, *, side: str = ...) -> PolarResult[Array]: ...
@overload
def polar(a: Any, *, side: str = ...) -> PolarResult[HostArray]: ...
@traced("polar")
def polar(a: Any, *, side: str = "right") -> Any:
    """Return u and p with `a = u @ p`, or with `a = p @ u` if `side` is "left".

    As in `scipy.linalg.polar`, `u` has the shape of `a` and orthonormal columns or rows. `p` is
    exactly Hermitian, and positive semidefinite.

    Raises:
        ConvergenceError: `a` holds NaN or Inf, or the iteration failed.
    """
    return PolarResult(*map(wrap_result, _polar.polar(unwrap("polar", "a", a), side)))


@overload
def matrix_power(a: OnDevice, n: int) -> Array: ...
@overload
def matrix_power(a: Any, n: int) -> HostArray: ...
@traced("matrix_power")
def matrix_power(a: Any, n: int) -> Any:
    """Return `a` to an integer power, as a new array. Integer matrices become float64.

    Raises:
        SingularMatrixError: `n` is negative, and a pivot is exactly zero.
    """
    return wrap_result(_matrix_power.matrix_power(unwrap("matrix_power", "a", a), n))
