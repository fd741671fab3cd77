"""Reductions, which are the methods of an Array."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpulinalg._array.array import Array, wrap
from gpulinalg._numpy.table import forwards, refuse_options, serves, view_of
from gpulinalg._ops.arrays.reductions import over_axes
from gpulinalg._ops.checks import arguments

_LACKED = frozenset(["initial", "where", "mean"])


def _by_method(name: str, *parameters: str) -> Callable[..., Any]:
    """Serve a function by the method of its name. `parameters` are those that follow the array."""
    routine, method = f"numpy.{name}", getattr(Array, name)

    def call(a: Any, *given: Any, **options: Any) -> Any:
        is_usual = type(a) is Array and len(given) < 2 and "correction" not in options
        if is_usual and _LACKED.isdisjoint(options):
            return method(a, *given, **options)
        options.update(zip(parameters, given, strict=False))
        refuse_options(routine, **{x: options.pop(x) for x in sorted(_LACKED & options.keys())})
        if "correction" in options:
            if options.get("ddof"):
                problem = "ddof and correction are both given"
                raise arguments.refusal(routine, "correction", None, problem, "Pass one")
            options["ddof"] = options.pop("correction")
        return method(wrap(view_of(routine, "a", a, options.get("out"))), **options)

    return call


_SUMS = "axis", "dtype", "out", "keepdims", "initial", "where"
_SPREADS = "axis", "dtype", "out", "ddof", "keepdims"
_EXTREMES = "axis", "out", "keepdims", "initial", "where"

forwards(np.sum)(_by_method("sum", *_SUMS))
forwards(np.prod)(_by_method("prod", *_SUMS))
forwards(np.mean)(_by_method("mean", *_SUMS))
forwards(np.cumsum)(_by_method("cumsum", *_SUMS))
forwards(np.var)(_by_method("var", *_SPREADS))
forwards(np.std)(_by_method("std", *_SPREADS))
forwards(np.max, np.amax)(_by_method("max", *_EXTREMES))
forwards(np.min, np.amin)(_by_method("min", *_EXTREMES))
forwards(np.argmax)(_by_method("argmax", *_EXTREMES))
forwards(np.argmin)(_by_method("argmin", *_EXTREMES))
forwards(np.any)(_by_method("any", *_EXTREMES))
forwards(np.all)(_by_method("all", *_EXTREMES))


@serves(np.count_nonzero)
def count_nonzero(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return wrap(over_axes("count_nonzero", a._view, axis, keepdims))
