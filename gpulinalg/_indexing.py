"""NumPy's basic indexing, as arithmetic on a shape and strides."""

import operator
from typing import Any

from gpulinalg._layout import Shape, Strides
from gpulinalg.errors import ArgumentError


class BadIndexError(ArgumentError, IndexError):
    """Also an IndexError, as Python's sequences lead callers to expect."""


def _refuse(problem: str, key: object, expected: str) -> BadIndexError:
    return BadIndexError(
        f"{problem}. Use {expected}.", argument="index", value=key, expected=expected
    )


def select(shape: Shape, strides: Strides, key: object) -> tuple[int, Shape, Strides]:
    """The byte offset, shape and strides of `array[key]`."""
    offset = 0
    kept: list[tuple[int, int]] = []
    axis = 0
    for item in _one_item_an_axis(key, len(shape)):
        if item is None:
            kept.append((1, 0))
            continue
        length, stride = shape[axis], strides[axis]
        if isinstance(item, slice):
            chosen = _slice_range(item, length)
            offset += chosen.start * stride if chosen else 0
            kept.append((len(chosen), stride * chosen.step if len(chosen) > 1 else stride))
        else:
            offset += _position(item, axis, length) * stride
        axis += 1
    return offset, tuple(n for n, _ in kept), tuple(stride for _, stride in kept)


def _one_item_an_axis(key: object, ndim: int) -> list[Any]:
    items = list(key) if isinstance(key, tuple) else [key]
    ellipses = [at for at, item in enumerate(items) if item is Ellipsis]
    if len(ellipses) > 1:
        raise _refuse("The index has more than one '...'", key, "one at most")
    named = sum(item is not None for item in items) - len(ellipses)
    if named > ndim:
        raise _refuse(f"The index names {named} axes, but the array has {ndim}", key, "fewer")
    at = ellipses[0] if ellipses else len(items)
    items[at : at + 1] = [slice(None)] * (ndim - named)
    return items


def _slice_range(item: slice, length: int) -> range:
    try:
        return range(length)[item]
    except (TypeError, ValueError):
        raise _refuse(f"{item} is not valid", item, "integers, and a step other than 0") from None


def _position(item: Any, axis: int, length: int) -> int:
    try:
        position = None if isinstance(item, bool) else operator.index(item)
    except TypeError:
        position = None
    if position is None:
        problem = f"An index of type {type(item).__name__} is not supported"
        raise _refuse(problem, item, "integers, slices, None and '...'")
    if not -length <= position < length:
        problem = f"Index {position} is out of range for axis {axis}, of length {length}"
        raise _refuse(problem, position, f"{-length} to {length - 1}" if length else "a slice")
    return position % length
