"""The element-wise functions that are not ufuncs. Those reach `Array.__array_ufunc__`."""

from math import isnan, pi
from typing import Any

import numpy as np

from gpulinalg._array.array import Array, wrap
from gpulinalg._array.base import device_out, unwrap_term
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import FLOAT64
from gpulinalg._numpy.table import forwards, refuse_options, serves, view_of
from gpulinalg._ops.arrays import device_copy, placement
from gpulinalg._ops.arrays.elementwise import apply, try_binary
from gpulinalg._ops.arrays.reductions import over_axes
from gpulinalg._ops.checks import arguments


@forwards(np.real)
def real(val: Array) -> Array:
    return val.real


@forwards(np.imag)
def imag(val: Array) -> Array:
    return val.imag


@serves(np.angle)
def angle(z: Array, deg: bool = False) -> Array:
    radians = apply("angle", z._view, routine="numpy.angle")
    return wrap(apply("multiply", radians, 180 / pi, out=radians) if deg else radians)


@serves(np.where)
def where(condition: Any, /, *choices: Any) -> Any:
    routine = "numpy.where"
    mask = unwrap_term(routine, "condition", condition)
    if len(choices) == 2:
        x, y = unwrap_term(routine, "x", choices[0]), unwrap_term(routine, "y", choices[1])
        return wrap(apply("where", mask, x, y, routine=routine))
    if choices or not mask.shape:
        problem = "x is given without y" if choices else "the condition is 0-d"
        raise arguments.refusal(routine, "y", None, problem, "Pass both x and y")
    # The mask is read, as for indexing, and the positions stay where an index needs them.
    return np.nonzero(
        placement.to_host(mask if mask.dtype == bool else apply("not_equal", mask, 0))
    )


def _limit(name: str, value: Any, a: View) -> Any:
    """Convert a limit. As in NumPy, an int past the range of an integer array is no limit."""
    if type(value) is int and a.dtype.kind in "iu":
        limits = np.iinfo(a.dtype)
        if value <= limits.min if name == "min" else value >= limits.max:
            return None
    return None if value is None else unwrap_term("numpy.clip", name, value)


@serves(np.clip)
def clip(
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
    **options: Any,
) -> Any:
    routine = "numpy.clip"
    if options:
        refuse_options(routine, **options)
    if min is not None or max is not None:
        if a_min is not None or a_max is not None:
            problem = "min or max is given together with a_min or a_max"
            raise arguments.refusal(routine, "min", None, problem, "Pass one pair of limits")
        a_min, a_max = min, max
    x = a._view if type(a) is Array else view_of(routine, "a", a, a_min, a_max, out)
    low, high = _limit("min", a_min, x), _limit("max", a_max, x)
    target = None if out is None else device_out(routine, out)
    if low is not None and high is not None:
        result = apply("clip", x, low, high, out=target, routine=routine)
    elif high is not None:
        result = apply("minimum", x, high, out=target, routine=routine)
    else:
        result = apply("maximum", x, x if low is None else low, out=target, routine=routine)
    return wrap(result) if out is None else out


def _on_either_side(name: str, *terms: Any) -> Any:
    """Apply a function on the device if a term is there. Python's numbers stay weak on the host."""
    if done := len(terms) == 2 and try_binary(name, *terms):
        return done
    if View in map(type, terms):
        return apply(name, *terms, routine="numpy.allclose")
    with np.errstate(all="ignore"):
        return getattr(np, name)(*terms).item()


@serves(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False) -> bool:
    given, call = (a, b, rtol, atol), _on_either_side
    x, y, rtol, atol = (
        value
        if isinstance(value, (int, float, complex))
        else view_of("numpy.allclose", name, value, *given)
        for name, value in zip(("a", "b", "rtol", "atol"), given, strict=True)
    )
    if not isinstance(y, View):
        y = y * 1.0
    elif y.dtype.kind not in "fc":
        y = device_copy.duplicate(y, FLOAT64)
    bound = call("add", atol, call("multiply", rtol, call("absolute", y)))
    distance = call("absolute", call("subtract", x, y))
    excess = call("subtract", distance, bound)
    if not excess.size:
        return True
    # The worst excess settles it, unless NaN or Inf has made that NaN.
    if not isnan(worst := placement.to_host(over_axes("max", excess)).item()):
        return bool(worst <= 0)
    is_near = call("logical_and", call("less_equal", distance, bound), call("isfinite", y))
    is_close = call("logical_or", is_near, call("equal", x, y))
    if equal_nan:
        are_nans = call("logical_and", call("isnan", x), call("isnan", y))
        is_close = call("logical_or", is_close, are_nans)
    return bool(placement.to_host(over_axes("all", is_close)))
