"""An Array's reductions, with the signatures of NumPy's methods."""

from typing import Any, Self, TypeAlias

import numpy as np

from gpulinalg._array.base import ArrayBase, device_out
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import check_conversion, requested_type
from gpulinalg._base.tracing import traced
from gpulinalg._ops.arrays import device_copy, reductions, views
from gpulinalg._ops.arrays.reductions import over_axes
from gpulinalg._ops.checks import arguments
from gpulinalg.errors import DTypeError

_Axes: TypeAlias = int | tuple[int, ...] | None


class ReductionMethods(ArrayBase):
    __slots__ = ()

    def _converted(self, routine: str, dtype: Any) -> View:
        """Return the elements in the type of NumPy's `dtype=` argument."""
        if dtype is None or (target := requested_type(routine, dtype)) == self.dtype:
            return self._view
        check_conversion(routine, self.dtype, target, explicit=True)
        return device_copy.duplicate(self._view, target)

    def _delivered(self, routine: str, result: View, dtype: Any, out: Any) -> Self:
        """Return a result in `dtype` and in `out`, where those are given."""
        if dtype is not None and result.dtype != (wanted := requested_type(routine, dtype)):
            result = device_copy.duplicate(result, wanted)
        if out is None:
            return self._wrap(result)
        target = device_out(routine, out)
        if target.shape != result.shape:
            problem = f"out has shape {target.shape}, but the result has shape {result.shape}"
            fix = f"Pass an out of shape {result.shape}"
            raise arguments.refusal(routine, "out", target.shape, problem, fix)
        views.store(routine, target, result)
        return out  # type: ignore[no-any-return]

    def _spread(
        self, routine: str, axis: _Axes, dtype: Any, out: Any, ddof: Any, keepdims: bool
    ) -> Self:
        if isinstance(ddof := arguments.scalar(routine, "ddof", ddof), complex):
            raise DTypeError(f"{routine}: ddof={ddof} is not a real number.")
        wide = None if dtype is None else np.result_type(requested_type(routine, dtype), self.dtype)
        result = over_axes(routine, self._converted(routine, wide), axis, keepdims, ddof)
        return self._delivered(routine, result, dtype, out)

    def _accumulated(self, routine: str, axis: _Axes, dtype: Any, out: Any, keepdims: bool) -> Self:
        if dtype is None and out is None:
            return self._wrap(over_axes(routine, self._view, axis, keepdims))
        result = over_axes(routine, self._converted(routine, dtype), axis, keepdims)
        return self._delivered(routine, result, dtype, out)

    @traced("sum")
    def sum(
        self, axis: _Axes = None, dtype: Any = None, out: Any = None, keepdims: bool = False
    ) -> Self:
        """Sum over the given axes, or over all."""
        return self._accumulated("sum", axis, dtype, out, keepdims)

    @traced("prod")
    def prod(
        self, axis: _Axes = None, dtype: Any = None, out: Any = None, keepdims: bool = False
    ) -> Self:
        """Multiply over the given axes, or over all."""
        return self._accumulated("prod", axis, dtype, out, keepdims)

    @traced("mean")
    def mean(
        self, axis: _Axes = None, dtype: Any = None, out: Any = None, keepdims: bool = False
    ) -> Self:
        """Return the mean over the given axes, or over all."""
        return self._accumulated("mean", axis, dtype, out, keepdims)

    @traced("var")
    def var(
        self,
        axis: _Axes = None,
        dtype: Any = None,
        out: Any = None,
        ddof: float = 0,
        keepdims: bool = False,
    ) -> Self:
        """Return the variance: the squared distances from the mean, over n - `ddof`."""
        return self._spread("var", axis, dtype, out, ddof, keepdims)

    @traced("std")
    def std(
        self,
        axis: _Axes = None,
        dtype: Any = None,
        out: Any = None,
        ddof: float = 0,
        keepdims: bool = False,
    ) -> Self:
        """Return the standard deviation, which is the square root of `var`."""
        return self._spread("std", axis, dtype, out, ddof, keepdims)

    @traced("max")
    def max(self, axis: _Axes = None, out: Any = None, keepdims: bool = False) -> Self:
        """Return the largest element, or NaN if there is one."""
        return self._delivered("max", over_axes("max", self._view, axis, keepdims), None, out)

    @traced("min")
    def min(self, axis: _Axes = None, out: Any = None, keepdims: bool = False) -> Self:
        """Return the smallest element, or NaN if there is one."""
        return self._delivered("min", over_axes("min", self._view, axis, keepdims), None, out)

    @traced("argmax")
    def argmax(self, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Self:
        """Return the position of the first largest element, or of the first NaN."""
        return self._delivered("argmax", over_axes("argmax", self._view, axis, keepdims), None, out)

    @traced("argmin")
    def argmin(self, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Self:
        """Return the position of the first smallest element, or of the first NaN."""
        return self._delivered("argmin", over_axes("argmin", self._view, axis, keepdims), None, out)

    @traced("any")
    def any(self, axis: _Axes = None, out: Any = None, keepdims: bool = False) -> Self:
        """Tell if any element is not zero."""
        return self._delivered("any", over_axes("any", self._view, axis, keepdims), None, out)

    @traced("all")
    def all(self, axis: _Axes = None, out: Any = None, keepdims: bool = False) -> Self:
        """Tell if no element is zero."""
        return self._delivered("all", over_axes("all", self._view, axis, keepdims), None, out)

    @traced("cumsum")
    def cumsum(self, axis: int | None = None, dtype: Any = None, out: Any = None) -> Self:
        """Return the running sums along an axis, or else those of all elements in C order."""
        result = reductions.cumsum(self._converted("cumsum", dtype), axis)
        return self._delivered("cumsum", result, dtype, out)

    @traced("trace")
    def trace(
        self, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None
    ) -> Self:
        """Sum a diagonal of the first two axes, as NumPy does. `gl.trace` takes the last two."""
        pair = arguments.axes("trace", (axis1, axis2), self.ndim)
        others = [axis for axis in range(self.ndim) if axis not in pair]
        offset = arguments.integer("trace", "offset", offset)
        diagonal = self._view.permuted(others + pair).diagonal(offset)
        return self._wrap(diagonal).sum(-1, dtype, out)
