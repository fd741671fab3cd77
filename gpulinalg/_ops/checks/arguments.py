"""Checks on arguments that are not arrays."""

import numbers
import operator
from collections.abc import Sequence
from math import isinf, prod
from typing import Any, TypeVar

import numpy as np

from gpulinalg._base.dtypes import DType, is_single
from gpulinalg._base.layout import MAX_AXES, Order, Shape
from gpulinalg.errors import ArgumentError, DTypeError

MAX_SIZE_BITS = 59  # so that an array's bytes fit 64 bits in any type
_FLOAT32_MAX = float(np.finfo(np.float32).max)
_Choice = TypeVar("_Choice")


def refusal(routine: str, argument: str, value: object, problem: str, fix: str) -> ArgumentError:
    """Build an ArgumentError that reads "routine: problem. fix.", where `fix` says what to do."""
    return ArgumentError(
        f"{routine}: {problem}. {fix}.", argument=argument, value=value, expected=fix
    )


def shown(value: object) -> str:
    """Return a short form of a user's value for a message."""
    if not isinstance(value, (str, bytes, numbers.Number, np.generic, type(None))):
        return f"<{type(value).__name__}>"
    if isinstance(value, int) and value.bit_length() > 128:
        return f"<an integer of {value.bit_length()} bits>"
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def choice(routine: str, name: str, value: Any, choices: Sequence[_Choice]) -> _Choice:
    if isinstance(value, str) and value in choices:
        return choices[choices.index(value)]
    problem = f"{name}={shown(value)} is not valid"
    raise refusal(routine, name, value, problem, f"Use {either(choices)}")


def either(choices: Sequence[object]) -> str:
    """Format the choices as in "'a', 'b' or 'c'"."""
    return ", ".join(map(repr, choices[:-1])) + f" or {choices[-1]!r}"


def is_vendor(routine: str, method: object) -> bool:
    return choice(routine, "method", method, ("auto", "vendor")) == "vendor"


def memory_order(routine: str, value: object) -> Order:
    orders: tuple[Order, Order] = ("C", "F")
    return choice(routine, "order", value, orders)


def switch(routine: str, name: str, value: object) -> bool:
    """Check a boolean argument strictly, because lower="U" would otherwise count as true."""
    if value is True or value is False:
        return value
    if isinstance(value, (np.bool_, int, np.integer)) and value in (0, 1):
        return bool(value)
    raise refusal(routine, name, value, f"{name}={shown(value)} is not valid", "Use True or False")


def integer(routine: str, name: str, value: Any, label: str = "") -> int:
    try:
        if not isinstance(value, bool):
            return operator.index(value)
    except TypeError:
        pass
    subject = label or f"{name}={shown(value)}"
    problem = f"{subject} is not an integer"
    raise refusal(routine, name, value, problem, "Use an int")


def axis(routine: str, value: Any, ndim: int) -> int:
    position = integer(routine, "axis", value)
    if not -ndim <= position < ndim:
        problem = f"axis={shown(position)} is out of range for an array of {ndim} axes"
        fix = f"Use {-ndim} to {ndim - 1}" if ndim else "Pass an array with an axis"
        raise refusal(routine, "axis", position, problem, fix)
    return position % ndim


def _is_listed(value: Any) -> bool:
    if type(value) is int:  # np.ndim takes microseconds.
        return False
    return isinstance(value, (tuple, list, range)) or np.ndim(value) == 1


def axes(routine: str, value: Any, ndim: int) -> list[int]:
    """Parse one axis, or several that all differ."""
    listed = tuple(value) if _is_listed(value) else (value,)
    positions = [axis(routine, each, ndim) for each in listed]
    if len(set(positions)) < len(positions):
        raise refusal(
            routine, "axis", listed, f"axis={listed} names an axis twice", "Name each once"
        )
    return positions


def lengths(routine: str, value: Any) -> Shape:
    """Parse a shape, which is one integer or several. Signs are not checked."""
    listed = _is_listed(value)
    if listed and len(value) > MAX_AXES:
        problem = f"the shape has {len(value)} axes"
        raise refusal(routine, "shape", len(value), problem, f"Use at most {MAX_AXES}")
    return tuple(
        n if type(n) is int else integer(routine, "shape", n, f"the length {shown(n)}")
        for n in (value if listed else [value])
    )


def shape(routine: str, value: Any) -> Shape:
    result = lengths(routine, value)
    if min(result, default=0) < 0:
        problem = f"the shape has the length {shown(min(result))}"
        raise refusal(routine, "shape", result, problem, "Use lengths of 0 or more")
    # An empty array takes no memory, so nothing else would refuse it.
    if 0 in result and prod(filter(None, result)) >= 2**MAX_SIZE_BITS:
        problem = "the shape's strides would not fit 64 bits"
        raise refusal(routine, "shape", result, problem, "Use shorter axes")
    return result


def scalar(routine: str, name: str, value: Any) -> float | complex:
    """Convert a number to a float, or to a complex if its type is complex."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if not isinstance(value, (int, numbers.Number, np.bool_)):
        raise DTypeError(f"{routine}: {name}={shown(value)} is not a number.")
    try:
        is_complex = isinstance(value, (complex, np.complexfloating))
        return complex(value) if is_complex else float(value)  # type: ignore[arg-type]
    except OverflowError:
        raise _too_large(routine, name, value, "float64") from None


def rounded(routine: str, name: str, value: complex, dtype: DType) -> complex:
    """Round a scalar to the precision of `dtype`, so that every path uses the same number."""
    if value in (0, 1) or not is_single(dtype):
        return value
    if any(abs(part) > _FLOAT32_MAX and not isinf(part) for part in (value.real, value.imag)):
        raise _too_large(routine, name, value, dtype.name)
    result: complex = dtype.type(value).item()
    return result


def _too_large(routine: str, name: str, value: object, dtype: str) -> ArgumentError:
    problem = f"{name}={shown(value)} is too large for {dtype}"
    return refusal(routine, name, value, problem, "Use a smaller value, or a wider type")
