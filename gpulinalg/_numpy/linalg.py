"""numpy.linalg, on our operations. Its products are in products.py."""

import numbers
from functools import cache
from math import prod
from typing import Any

import numpy as np

from gpulinalg._api import factorisations, factors, least_squares, linalg, matrix_functions
from gpulinalg._array.array import Array, unwrap, wrap
from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import COMPLEX64, FLOAT32, FLOAT64, compute_type
from gpulinalg._numpy.shapes import moved
from gpulinalg._numpy.table import forwards, serves, view_of
from gpulinalg._ops.arrays import device_copy, matrices, views
from gpulinalg._ops.checks import arguments
from gpulinalg.errors import ArgumentError

_NOT_GIVEN: Any = object()
_PINV_RCOND = 1e-15  # NumPy's default, in every precision
_SINGLES = {FLOAT32, COMPLEX64}
_SINGLE_NOISE = 1e-6  # relative to the largest singular value


class MatrixShapeError(ArgumentError, np.linalg.LinAlgError):
    """An ArgumentError that is also the LinAlgError that NumPy raises for a bad shape."""


def _bad_shape(routine: str, name: str, shape: tuple[int, ...], wanted: str) -> MatrixShapeError:
    fix = f"Pass an array of shape {wanted}"
    message = f"numpy.linalg.{routine}: {name} has shape {shape}. {fix}."
    return MatrixShapeError(message, argument=name, value=shape, expected=fix)


def _matrices(routine: str, a: Any, square: bool = True) -> Any:
    """Return `a`, after checking that it is a matrix or a batch of them."""
    shape = a._view.shape if type(a) is Array else unwrap(routine, "a", a).shape
    if len(shape) < 2 or (square and shape[-1] != shape[-2]):
        raise _bad_shape(routine, "a", shape, "(..., n, n)" if square else "(..., m, n)")
    return a


def _hermitian(routine: str, a: Array) -> Array:
    """Return the Hermitian matrices that have the lower triangle of `a`, which NumPy reads."""
    view = _matrices(routine, a)._view
    dtype = compute_type(f"numpy.linalg.{routine}: a", view.dtype)
    work = matrices.column_major(backend_of(view), view.shape, dtype)
    if work.size:
        matrices.load_hermitian(work, view, True)
    return wrap(work)


@forwards(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    return factorisations.solve(_matrices("solve", a), b)


@forwards(np.linalg.inv)
def inv(a: Array) -> Any:
    return factorisations.inv(_matrices("inv", a))


@serves(np.linalg.tensorsolve)
def tensorsolve(a: Any, b: Any, axes: Any = None) -> Any:
    routine = "numpy.linalg.tensorsolve"
    left, right = view_of(routine, "a", a, b), view_of(routine, "b", b, a)
    count = len(left.shape)
    if axes is not None:
        last = arguments.axes(routine, axes, count)
        left = moved(left, last, range(count - len(last), count))
    shape, n = left.shape[len(right.shape) :], right.size
    if prod(shape) != n or left.size != n * n:
        raise _bad_shape("tensorsolve", "a", left.shape, f"{right.shape} + one of as many elements")
    x = factorisations.solve(wrap(views.reshaped(left, (n, n))), wrap(views.reshaped(right, n)))
    return x.reshape(shape)


@serves(np.linalg.tensorinv)
def tensorinv(a: Array, ind: int = 2) -> Any:
    routine = "numpy.linalg.tensorinv"
    if (ind := arguments.integer(routine, "ind", ind)) < 1:
        raise arguments.refusal(routine, "ind", ind, f"ind={ind} is not valid", "Use 1 or more")
    rows, columns = a.shape[:ind], a.shape[ind:]
    if prod(rows) != prod(columns):
        raise _bad_shape("tensorinv", "a", a.shape, f"{rows} + one of as many elements")
    return factorisations.inv(a.reshape(prod(rows), prod(rows))).reshape(columns + rows)


@forwards(np.linalg.cholesky)
def cholesky(a: Array, /, *, upper: bool = False) -> Any:
    lower = not arguments.switch("numpy.linalg.cholesky", "upper", upper)
    return factorisations.cholesky(_matrices("cholesky", a), lower=lower)


def _is_lower(routine: str, uplo: Any) -> bool:
    letter = uplo.upper() if isinstance(uplo, str) else uplo
    return letter == "L" or arguments.choice(routine, "UPLO", letter, ("L", "U")) == "L"


@forwards(np.linalg.eigh)
def eigh(a: Array, UPLO: str = "L") -> Any:
    return factorisations.eigh(_matrices("eigh", a), lower=_is_lower("numpy.linalg.eigh", UPLO))


@forwards(np.linalg.eigvalsh)
def eigvalsh(a: Array, UPLO: str = "L") -> Any:
    lower = _is_lower("numpy.linalg.eigvalsh", UPLO)
    return factorisations.eigh(_matrices("eigvalsh", a), lower=lower, eigvals_only=True)


@cache
def _numpy_gives_real_eigenvalues() -> bool:
    """Tell if this NumPy gives real results when no eigenvalue has an imaginary part."""
    return np.linalg.eigvals(np.ones((1, 1))).dtype.kind == "f"


def _are_real(a: Array, values: Array) -> bool:
    return a.dtype.kind != "c" and _numpy_gives_real_eigenvalues() and not values.imag.any()


@serves(np.linalg.eig)
def eig(a: Array) -> Any:
    result = matrix_functions.eig(_matrices("eig", a))
    if _are_real(a, result.eigenvalues):
        return matrix_functions.EigResult(*(part.real.copy() for part in result))
    return result


@serves(np.linalg.eigvals)
def eigvals(a: Array) -> Any:
    values = matrix_functions.eigvals(_matrices("eigvals", a))
    return values.real.copy() if _are_real(a, values) else values


@forwards(np.linalg.qr)
def qr(a: Array, mode: str = "reduced") -> Any:
    mode = arguments.choice("numpy.linalg.qr", "mode", mode, ("reduced", "complete", "r"))
    if mode == "reduced":
        return factorisations.qr(_matrices("qr", a, square=False))
    return factorisations.qr(_matrices("qr", a, square=False), mode=mode)


@serves(np.linalg.svd)
def svd(
    a: Array, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    a = _hermitian("svd", a) if hermitian else _matrices("svd", a, square=False)
    return factorisations.svd(a, full_matrices=full_matrices, compute_uv=compute_uv)


@forwards(np.linalg.svdvals)
def svdvals(x: Array, /) -> Any:
    return factorisations.svd(_matrices("svdvals", x, square=False), compute_uv=False)


@forwards(np.linalg.det)
def det(a: Array) -> Any:
    return factors.det(_matrices("det", a))


@forwards(np.linalg.slogdet)
def slogdet(a: Array) -> Any:
    return factors.slogdet(_matrices("slogdet", a))


@forwards(np.linalg.matrix_power)
def matrix_power(a: Array, n: int) -> Any:
    return matrix_functions.matrix_power(_matrices("matrix_power", a), n)


def _is_finer_than_single(cutoff: Any) -> bool:
    """Tell if a relative cutoff lies below the rounding errors of single precision.

    NumPy computes in double precision for any input, so its defaults do. In single precision they
    would keep the noise of a singular matrix as singular values, and give huge results.
    """
    return cutoff is None or (isinstance(cutoff, numbers.Real) and float(cutoff) < _SINGLE_NOISE)


def _in_double(view: View) -> Array:
    return wrap(device_copy.duplicate(view, np.result_type(view.dtype, FLOAT64)))


def _in_single(x: Array) -> Array:
    return x.astype(COMPLEX64 if x.dtype.kind == "c" else FLOAT32)


@serves(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    left, right = (unwrap("numpy.linalg.lstsq", *named) for named in (("a", a), ("b", b)))
    if len(left.shape) != 2:
        raise _bad_shape("lstsq", "a", left.shape, "(m, n). For a batch, call gl.lstsq")
    if len(right.shape) not in (1, 2) or right.shape[0] != left.shape[0]:
        raise _bad_shape("lstsq", "b", right.shape, f"({left.shape[0]},) or ({left.shape[0]}, k)")
    if not ({left.dtype, right.dtype} <= _SINGLES and _is_finer_than_single(rcond)):
        return least_squares.lstsq(a, b, rcond=rcond)
    wide = (_in_double(view_of("numpy.linalg.lstsq", "a", x, a, b)) for x in (a, b))
    x, residuals, rank, values = least_squares.lstsq(*wide, rcond=rcond)
    return least_squares.LstsqResult(_in_single(x), _in_single(residuals), rank, _in_single(values))


@serves(np.linalg.pinv)
def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = _NOT_GIVEN) -> Any:
    routine = "numpy.linalg.pinv"
    if rtol is _NOT_GIVEN:
        rtol = _PINV_RCOND if rcond is None else rcond
    elif rcond is not None:
        raise arguments.refusal(routine, "rtol", rtol, "rcond and rtol are both given", "Pass one")
    a = wrap(view_of(routine, "a", a, rtol))
    a = _hermitian("pinv", a) if hermitian else _matrices("pinv", a, square=False)
    if a.dtype in _SINGLES and rtol is not None and _is_finer_than_single(rtol):
        return _in_single(least_squares.pinv(_in_double(a._view), rtol=rtol))
    return least_squares.pinv(a, rtol=rtol)


@serves(np.linalg.matrix_rank)
def matrix_rank(A: Array, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Any:
    if A.ndim < 2:
        return int(bool(A.any()))
    a = _hermitian("matrix_rank", A) if hermitian else A
    return least_squares.matrix_rank(a, tol=tol, rtol=rtol)


@forwards(np.linalg.cond)
def cond(x: Array, p: Any = None) -> Any:
    _matrices("cond", x, square=p not in (None, 2, -2))
    if 0 in x.shape[-2:]:
        raise _bad_shape("cond", "x", x.shape, "(..., m, n), with m and n at least 1")
    return least_squares.cond(x, p)


@forwards(np.linalg.norm)
def norm(x: Array, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    return linalg.norm(x, axis=axis, ord=ord, keepdims=keepdims)


@forwards(np.linalg.matrix_norm)
def matrix_norm(x: Array, /, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    return linalg.norm(x, axis=(-2, -1), ord=ord, keepdims=keepdims)


@serves(np.linalg.vector_norm)
def vector_norm(x: Array, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    if ord is None or ord == 2:
        return linalg.norm(x, axis=axis, keepdims=keepdims)
    count = x.ndim
    if type(axis) is int or (axis is None and count == 1):
        return linalg.norm(x, axis=axis, ord=ord, keepdims=keepdims)
    axes = arguments.axes("numpy.linalg.vector_norm", range(count) if axis is None else axis, count)
    kept = [length for at, length in enumerate(x.shape) if at not in axes]
    vectors = moved(x._view, axes, range(len(kept), count))
    vectors = views.reshaped(vectors, (*kept, prod(vectors.shape[len(kept) :])))
    result = linalg.norm(wrap(vectors), axis=-1, ord=ord)
    if keepdims:
        return result.reshape([1 if at in axes else length for at, length in enumerate(x.shape)])
    return result
