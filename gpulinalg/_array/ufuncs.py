"""NumPy's ufuncs on an Array."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from gpulinalg._array.base import ArrayBase, device_out, refuse_missing
from gpulinalg._array.operators import term
from gpulinalg._backends.seam.functions import COMPARISONS, FUNCTIONS, OPERATORS
from gpulinalg._base.tracing import traced
from gpulinalg._ops.arrays.elementwise import apply

_SIGNS = {function: sign for sign, function in OPERATORS.items()}
_DEFAULTS = {"where": True, "casting": "same_kind", "order": "K", "dtype": None, "subok": True}


@cache
def numpy_dispatch() -> Callable[..., Any]:
    """Import NumPy's other functions at first use. They lie in a layer above the Array."""
    dispatch: Callable[..., Any] = import_module("gpulinalg._numpy").dispatch
    return dispatch


def _out_among(routine: str, options: dict[str, Any]) -> Any:
    """Return the option `out`, and refuse any other that is not at its default."""
    for name, value in options.items():
        default = _DEFAULTS.get(name, ...)
        if name != "out" and not (type(value) is type(default) and value == default):
            refuse_missing(f"The option {name}= of {routine}")
    return options.get("out", [None])[0]


def _served(name: str) -> Callable[[ArrayBase, tuple[Any, ...], dict[str, Any]], Any]:
    # The four operators are shown under their signs, however they were called.
    function = _SIGNS.get(name, name)
    routine = f"x {function} y" if name in _SIGNS else f"numpy.{name}"

    @traced(routine)
    def call(array: ArrayBase, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
        out = _out_among(f"numpy.{name}", options) if options else None
        target = None if out is None else device_out(f"numpy.{name}", out)
        terms = [term(routine, function, label, x) for label, x in zip("xy", inputs, strict=False)]
        result = apply(function, *terms, out=target, routine=routine)
        return array._wrap(result) if out is None else out

    return call


_UFUNCS = {row.numpy: _served(name) for name, row in FUNCTIONS.items()}


# The name for `apply` of each ufunc.
FUNCTION_OF = {row.numpy: _SIGNS.get(name, name) for name, row in FUNCTIONS.items()}


def call(array: Any, ufunc: np.ufunc, method: str, inputs: Any, options: dict[str, Any]) -> Any:
    """Serve `Array.__array_ufunc__`."""
    name = ufunc.__name__
    if name in COMPARISONS and not options:
        arrays = [x for x in inputs if isinstance(x, ArrayBase)]
        if not any(x.shape for x in arrays):  # A 0-d Array compares as its value.
            values = (x.get()[()] if isinstance(x, ArrayBase) else x for x in inputs)
            return getattr(ufunc, method)(*values)
    if method == "__call__":
        if served := _UFUNCS.get(ufunc):
            return served(array, inputs, options)
        if ufunc is np.matmul and not options:
            a, b = inputs
            return array @ b if a is array else array.__rmatmul__(a)
        if ufunc in (np.matmul, np.vecdot):
            return numpy_dispatch()(ufunc, (type(array),), inputs, options, array)
    prefix = "numpy." if getattr(np, name, None) is ufunc else "The ufunc "
    refuse_missing(prefix + name + ("" if method == "__call__" else f".{method}"))
