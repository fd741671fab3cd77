"""The table of the NumPy functions that we serve, and the checks that they share."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from gpulinalg._array.array import Array, unwrap, wrap
from gpulinalg._array.base import device_out
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import DType, native, requested_type, widened
from gpulinalg._base.tracing import traced
from gpulinalg._ops.arrays import device_copy, placement
from gpulinalg._ops.checks import arguments
from gpulinalg._ops.checks.operands import check_writable, common_backend
from gpulinalg.errors import ArgumentError, DTypeError

_Function = TypeVar("_Function", bound=Callable[..., Any])

SERVED: dict[Callable[..., Any], Callable[..., Any]] = {}
# These make an array, and are ours only if called with `like=`. They take that Array first.
SERVED_WITH_LIKE: dict[Callable[..., Any], Callable[..., Any]] = {}
# The options that we serve only at NumPy's defaults.
_DEFAULTS: dict[str, object] = {"casting": "same_kind", "order": "K", "subok": True, "where": True}


class UnsupportedOptionError(ArgumentError, DTypeError):
    """An ArgumentError that is also a TypeError, as for a function that we lack."""


def name_of(function: Callable[..., Any]) -> str:
    return f"{getattr(function, '__module__', 'numpy')}.{function.__name__}"


def serves(*functions: Callable[..., Any], like: bool = False) -> Callable[[_Function], _Function]:
    """Enter a function in the table, as our form of these functions of NumPy's."""

    def enter(ours: _Function) -> _Function:
        for function in functions:
            (SERVED_WITH_LIKE if like else SERVED)[function] = traced(name_of(function))(ours)
        return ours

    return enter


def forwards(*functions: Callable[..., Any]) -> Callable[[_Function], _Function]:
    """Enter a function that only passes the call on, to one that profiles already see."""

    def enter(ours: _Function) -> _Function:
        SERVED.update(dict.fromkeys(functions, ours))
        return ours

    return enter


def refuse_options(routine: str, **options: object) -> None:
    """Refuse by name any of these options that is not at its default."""
    for name, value in options.items():
        default = _DEFAULTS.get(name)
        if value is not None and not (type(value) is type(default) and value == default):
            fix = f"Leave {name} out, or call .get() first"
            message = (
                f"{routine}: {name}={arguments.shown(value)} is not supported for an Array. {fix}."
            )
            raise UnsupportedOptionError(message, argument=name, value=value, expected=fix)


def held_type(routine: str, dtype: DType) -> DType:
    """Return the type in which an Array holds one of NumPy's, such as int32 for int16."""
    return requested_type(routine, widened(native(dtype)) if dtype.kind in "biuf" else dtype)


def view_of(routine: str, name: str, value: Any, *others: Any) -> View:
    """Return an operand's view. A host array goes to the device of the Arrays among `others`."""
    if type(value) is Array:
        return value._view
    operand = unwrap(routine, name, value)
    if isinstance(operand, View):
        return operand
    near = next((x._view for x in others if isinstance(x, Array)), None)
    dtype = held_type(routine, operand.dtype)
    return placement.place(common_backend(routine, near=near), operand, dtype)


def deliver(routine: str, result: View, out: Any) -> Any:
    """Return the result as an Array, or copy it into `out` under NumPy's "same_kind" rule."""
    if out is None:
        return wrap(result)
    target = device_out(routine, out)
    if target.shape != result.shape:
        problem = f"out has shape {target.shape}, but the result has shape {result.shape}"
        fix = f"Pass an out of shape {result.shape}"
        raise arguments.refusal(routine, "out", target.shape, problem, fix)
    if not np.can_cast(result.dtype, native(target.dtype), "same_kind"):
        raise DTypeError(
            f"{routine}: out has type {target.dtype}, which cannot hold a result of type "
            f"{result.dtype}."
        )
    check_writable(routine, "out", target)
    common_backend(routine, result=result, out=target)
    device_copy.copy(target, result)
    return out
