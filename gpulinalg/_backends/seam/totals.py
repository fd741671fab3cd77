"""The table of reductions: what a GPU accumulates, what NumPy does, and the result's type."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpulinalg._base.dtypes import BLAS_TYPES, BOOL, FLOAT64, INT64, DType, HostArray


def _same(dtype: DType) -> DType:
    return dtype


def _summed(dtype: DType) -> DType:
    return dtype if dtype in BLAS_TYPES else INT64


def _inexact(dtype: DType) -> DType:
    return dtype if dtype in BLAS_TYPES else FLOAT64


def _real(dtype: DType) -> DType:
    return BLAS_TYPES[_inexact(dtype)].real


def _integer(_: DType) -> DType:
    return INT64


def _boolean(_: DType) -> DType:
    return BOOL


def _largest(a: HostArray, axis: int) -> Any:
    return abs(a.view(FLOAT64)).max(axis)


def _nan_if_nonfinite(a: HostArray, axis: int) -> Any:
    return _largest(a, axis) * 0


def _norm(a: HostArray, axis: int) -> Any:
    exponents = np.frexp(_largest(a, axis))[1]
    squares = np.square(np.ldexp(a.view(FLOAT64), -exponents[..., None]))
    return np.ldexp(np.sqrt(squares.sum(axis)), exponents)


def _absolute_sum(a: HostArray, axis: int) -> Any:
    return abs(a).sum(axis)


def _dot(a: HostArray, axis: int, b: HostArray, ddof: float) -> Any:
    return (a * b).sum(axis)


def _variance(a: HostArray, axis: int, mean: HostArray, ddof: float) -> Any:
    return np.square((a - mean).view(FLOAT64)).sum(axis) / max(a.shape[axis] - ddof, 0)


def _deviation(a: HostArray, axis: int, mean: HostArray, ddof: float) -> Any:
    return np.sqrt(_variance(a, axis, mean, ddof))


class Total(NamedTuple):
    struct: str  # of totals.cuh
    # Takes packed terms in 64 bits and the axis -1, and also b and ddof if it `reads_b`.
    numpy: Callable[..., Any]
    result_type: Callable[[DType], DType]
    of_nothing: float | None  # the result for no terms, or None if there is none
    reads_b: bool = False


TOTALS: dict[str, Total] = {
    "sum": Total("Sum", np.sum, _summed, 0),
    "prod": Total("Product", np.prod, _summed, 1),
    "mean": Total("Mean", np.mean, _inexact, np.nan),
    # For these two, b is the mean.
    "var": Total("Variance", _variance, _real, np.nan, reads_b=True),
    "std": Total("Deviation", _deviation, _real, np.nan, reads_b=True),
    "max": Total("Max", np.max, _same, None),
    "min": Total("Min", np.min, _same, None),
    "argmax": Total("ArgMax", np.argmax, _integer, None),
    "argmin": Total("ArgMin", np.argmin, _integer, None),
    "any": Total("Any", np.any, _boolean, False),
    "all": Total("All", np.all, _boolean, True),
    "count_nonzero": Total("CountNonzero", np.count_nonzero, _integer, 0),
    # The rest take only the four BLAS types. "dot" sums products, and conjugates nothing.
    "dot": Total("Dot", _dot, _same, 0, reads_b=True),
    "absolute_sum": Total("AbsoluteSum", _absolute_sum, _real, 0),
    "norm": Total("Norm", _norm, _real, 0),
    # The largest magnitude of a real or imaginary part; and 0 if that is finite, or else NaN.
    "largest": Total("Largest", _largest, _real, 0),
    "nan_if_nonfinite": Total("NanIfNonfinite", _nan_if_nonfinite, _real, 0),
}
