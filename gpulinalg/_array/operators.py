"""An Array's element-wise operators, and `clip`."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self, TypeAlias, cast

import numpy as np

from gpulinalg._array.base import ArrayBase, device_out, refuse_missing, unwrap_term
from gpulinalg._array.scalars import ScalarMethods
from gpulinalg._backends.seam.functions import OPERATORS
from gpulinalg._backends.seam.view import View
from gpulinalg._base import tracebacks
from gpulinalg._base.dtypes import FLOAT64
from gpulinalg._base.tracing import traced
from gpulinalg._ops.arrays import device_copy
from gpulinalg._ops.arrays.elementwise import apply, try_binary, try_unary
from gpulinalg.errors import DTypeError

if TYPE_CHECKING:
    from gpulinalg._array.array import Array

_Binary: TypeAlias = Callable[[Any, Any], "Array"]


def term(routine: str, function: str, name: str, value: Any) -> Any:
    """Convert an operand of a function. Another library's booleans are float64 in arithmetic."""
    found = unwrap_term(routine, name, value)
    is_foreign = type(found) is View and not isinstance(value, ArrayBase)
    if is_foreign and found.dtype.kind == "b" and function in OPERATORS:
        return device_copy.duplicate(found, FLOAT64)
    return found


def _has_own_operators(other: Any) -> bool:
    """Tell if a type follows NumPy's convention for that, as RowBlocks do."""
    return getattr(other, "__array_ufunc__", True) is None


def _quick(routine: str, function: str, general: _Binary, is_reflected: bool = False) -> _Binary:
    """Make an operator that tries a prepared call first. Its every line shows in host time."""
    checked, new = traced(routine)(general), object.__new__

    def method(self: Array, other: Any) -> Array:
        try:
            a, b = self._view, other._view if type(other) is type(self) else other
            view = try_binary(function, b, a) if is_reflected else try_binary(function, a, b)
            if view is None:
                return checked(self, other)
        except tracebacks.CAUGHT as error:
            # The traceback keeps this frame, which must not keep the operands.
            self = other = a = b = None  # type: ignore[assignment]
            tracebacks.shorten(routine, error)
            raise
        array = new(type(self))
        array._view = view
        return array

    return method


def _forward(sign: str, function: str) -> _Binary:
    routine = f"x {sign} y"

    def forward(self: Array, other: Any) -> Array:
        try:
            y = term(routine, function, "y", other)
            return self._wrap(apply(function, self._view, y, routine=routine))
        except DTypeError:
            if _has_own_operators(other):
                return NotImplemented  # type: ignore[no-any-return]
            raise

    return _quick(routine, function, forward)


def _reflected(sign: str, function: str) -> _Binary:
    routine = f"x {sign} y"

    def reflected(self: Array, other: Any) -> Array:
        x = term(routine, function, "x", other)
        return self._wrap(apply(function, x, self._view, routine=routine))

    return _quick(routine, function, reflected, is_reflected=True)


def _in_place(sign: str, function: str) -> _Binary:
    routine = f"x {sign}= y"

    @traced(routine)
    def in_place(self: Array, other: Any) -> Array:
        view = self._view
        apply(function, view, term(routine, function, "y", other), out=view, routine=routine)
        return self

    return in_place


def _comparison(sign: str, function: str, on_host: Callable[[Any, Any], Any]) -> _Binary:
    routine = f"x {sign} y"

    def compare(self: Array, other: Any) -> Any:
        if self._view.shape or (isinstance(other, ArrayBase) and other.shape):
            y = unwrap_term(routine, "y", other)
            return self._wrap(apply(function, self._view, y, routine=routine))
        result = on_host(self.get()[()], other.get()[()] if isinstance(other, ArrayBase) else other)
        return bool(result) if np.ndim(result) == 0 else result

    return _quick(routine, function, compare)


def _missing(routine: str) -> Callable[[Any, Any], Any]:
    @traced(routine)
    def missing(self: Array, other: Any) -> Any:
        return NotImplemented if _has_own_operators(other) else refuse_missing(routine)

    return missing


_power = _forward("**", "power")


class Operators(ScalarMethods):
    __slots__ = ()

    __add__ = _forward("+", "+")
    __radd__ = _reflected("+", "+")
    __iadd__ = _in_place("+", "+")
    __sub__ = _forward("-", "-")
    __rsub__ = _reflected("-", "-")
    __isub__ = _in_place("-", "-")
    __mul__ = _forward("*", "*")
    __rmul__ = _reflected("*", "*")
    __imul__ = _in_place("*", "*")
    __truediv__ = _forward("/", "/")
    __rtruediv__ = _reflected("/", "/")
    __itruediv__ = _in_place("/", "/")
    __and__ = _forward("&", "bitwise_and")
    __rand__ = _reflected("&", "bitwise_and")
    __iand__ = _in_place("&", "bitwise_and")
    __or__ = _forward("|", "bitwise_or")
    __ror__ = _reflected("|", "bitwise_or")
    __ior__ = _in_place("|", "bitwise_or")
    __rpow__ = _reflected("**", "power")
    __ipow__ = _in_place("**", "power")

    __floordiv__ = __rfloordiv__ = _missing("x // y")
    __mod__ = __rmod__ = _missing("x % y")
    __divmod__ = __rdivmod__ = _missing("divmod(x, y)")
    __xor__ = __rxor__ = _missing("x ^ y")
    __lshift__ = __rlshift__ = _missing("x << y")
    __rshift__ = __rrshift__ = _missing("x >> y")

    __eq__ = _comparison("==", "equal", operator.eq)  # type: ignore[assignment]
    __ne__ = _comparison("!=", "not_equal", operator.ne)  # type: ignore[assignment]
    __lt__ = _comparison("<", "less", operator.lt)
    __le__ = _comparison("<=", "less_equal", operator.le)
    __gt__ = _comparison(">", "greater", operator.gt)
    __ge__ = _comparison(">=", "greater_equal", operator.ge)
    __hash__ = None  # type: ignore[assignment]

    def _applied(self, function: str, routine: str) -> Self:
        view = self._view
        return self._wrap(try_unary(function, view) or apply(function, view, routine=routine))

    @traced("x ** y")
    def __pow__(self, other: Any) -> Array:
        # As in NumPy, the usual powers take quicker functions, which also round better.
        if type(other) in (int, float) and other in (2, 0.5) and self._view.dtype.kind in "fc":
            return cast("Array", self._applied("square" if other == 2 else "sqrt", "x ** y"))
        return _power(self, other)

    @traced("-x")
    def __neg__(self) -> Self:
        if self._view.dtype.kind in "iu":  # They count as float64, as in all arithmetic.
            return self._wrap(apply("negative", device_copy.duplicate(self._view, FLOAT64)))
        return self._applied("negative", "-x")

    @traced("+x")
    def __pos__(self) -> Self:
        return self._wrap(device_copy.duplicate(self._view))

    @traced("~x")
    def __invert__(self) -> Self:
        return self._applied("invert", "~x")

    @traced("abs")
    def __abs__(self) -> Self:
        return self._applied("absolute", "abs")

    @traced("clip")
    def clip(self, min: Any = None, max: Any = None, out: Any = None) -> Self:
        """Limit the elements to a range. Either end may be None."""
        if self.dtype.kind in "iu":  # As in NumPy, a limit that the type cannot reach is none.
            limits = np.iinfo(self.dtype)
            min = None if type(min) is int and min <= limits.min else min
            max = None if type(max) is int and max >= limits.max else max
        given = {name: x for name, x in (("min", min), ("max", max)) if x is not None}
        names = {(): "positive", ("min",): "maximum", ("max",): "minimum", ("min", "max"): "clip"}
        ends = (unwrap_term("clip", name, x) for name, x in given.items())
        target = None if out is None else device_out("clip", out)
        result = apply(names[tuple(given)], self._view, *ends, out=target, routine="clip")
        return self._wrap(result) if out is None else out
