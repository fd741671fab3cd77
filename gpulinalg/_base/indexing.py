"""NumPy's indexing as arithmetic on shapes and strides, with at most one list or mask."""

import operator
from typing import Any, NamedTuple

import numpy as np

from gpulinalg._base.dtypes import HostArray
from gpulinalg._base.layout import MAX_AXES, Shape, Strides
from gpulinalg.errors import ArgumentError

_BASIC_TYPES = frozenset([int, slice, type(None), type(Ellipsis)])
_INTEGER_FROM_ARRAY = (
    "an integer. Arithmetic on an Array gives floats, so write int(k) + 1 for k + 1"
)


class BadIndexError(ArgumentError, IndexError):
    """An ArgumentError that is also an IndexError, as callers expect of a sequence."""


def _refuse(problem: str, key: object, expected: str) -> BadIndexError:
    return BadIndexError(
        f"{problem}. Use {expected}.", argument="index", value=key, expected=expected
    )


def select(shape: Shape, strides: Strides, key: object) -> tuple[int, Shape, Strides]:
    """Return the byte offset, shape and strides of `array[key]`, for a basic index."""
    offset = 0
    lengths: list[int] = []
    steps: list[int] = []
    axis = 0
    for item in _expand_key(key, len(shape)):
        if item is None:
            lengths.append(1)
            steps.append(0)
            continue
        length, stride = shape[axis], strides[axis]
        if type(item) is slice:
            chosen = _slice_range(item, length)
            count = len(chosen)
            offset += chosen.start * stride if count else 0
            lengths.append(count)
            steps.append(stride * chosen.step if count > 1 else stride)
        elif type(item) is int and 0 <= item < length:
            offset += item * stride
        else:
            offset += _position(item, axis, length) * stride
        axis += 1
    if len(lengths) > MAX_AXES:
        raise _refuse(f"The index would give {len(lengths)} axes", None, f"at most {MAX_AXES}")
    return offset, tuple(lengths), tuple(steps)


def is_basic(items: tuple[Any, ...]) -> bool:
    """Tell quickly if a key has only the usual parts of a view's key."""
    return _BASIC_TYPES.issuperset(map(type, items))


def takes_all(item: object) -> bool:
    """Tell if a part of a key is `:` or `...`."""
    if isinstance(item, slice):
        return item.start is item.stop is item.step is None
    return item is Ellipsis


def axis_under_mask(shape: Shape, items: tuple[Any, ...], at: int) -> int:
    """Return the first of the axes that the mask `items[at]` covers, and check their lengths."""
    mask, mark = items[at], object()
    spread = _expand_key((*items[:at], *[mark] * mask.ndim, *items[at + 1 :]), len(shape))
    named = [item for item in spread if item is not None]
    first = next(axis for axis, item in enumerate(named) if item is mark)
    if (covered := shape[first : first + mask.ndim]) != mask.shape:
        problem = f"The mask has shape {mask.shape}, but the axes under it have shape {covered}"
        raise _refuse(problem, mask.shape, f"a mask of shape {covered}")
    return first


class Choice(NamedTuple):
    """An index with a list or mask. It takes `positions` on one `axis` of `array[basic]`."""

    basic: tuple[Any, ...]
    axis: int
    positions: HostArray  # int64, and in range
    # As in NumPy, the chosen axis moves to the front if a slice parts the list from an integer.
    goes_first: bool
    named_axis: int  # the chosen axis in the array itself


def _is_list(item: object) -> bool:
    return isinstance(item, (list, tuple, range)) or (
        isinstance(item, np.ndarray) and item.ndim > 0
    )


def choice_in(shape: Shape, key: object) -> Choice | None:
    """Split a key into its basic part and its list or mask. Return None if it has neither."""
    given = key if isinstance(key, tuple) else (key,)
    count = sum(map(_is_list, given))
    if not count:
        return None
    if count > 1:
        expected = (
            "one at a time, as in x[rows][:, columns], or else only lists of integers. "
            "Those must be on the host, so call .get() on an Array among them"
        )
        raise _refuse("The index has more than one list or mask", key, expected)
    items = _expand_key(key, len(shape))
    at = next(at for at, item in enumerate(items) if _is_list(item))
    axis = sum(item is not None for item in items[:at])
    is_basic = [item is None or item is Ellipsis or isinstance(item, slice) for item in given]
    advanced = [place for place, basic in enumerate(is_basic) if not basic]
    return Choice(
        basic=(*items[:at], slice(None), *items[at + 1 :]),
        axis=sum(item is None or isinstance(item, slice) for item in items[:at]),
        positions=_positions(items[at], axis, shape[axis]),
        goes_first=advanced[-1] - advanced[0] >= len(advanced),
        named_axis=axis,
    )


def joined_lists(shape: Shape, items: tuple[Any, ...]) -> HostArray | None:
    """Turn a key of several integer lists into positions in the joined leading axes.

    They have the shape that the lists broadcast to. Return None for any other key.
    """
    if not 1 < len(items) <= len(shape) or not all(map(_is_list, items)):
        return None
    try:
        lists = np.broadcast_arrays(*items)
    except (TypeError, ValueError):
        raise _refuse("The lists in the index do not broadcast", items, "equal lengths") from None
    if any(each.size and each.dtype.kind not in "iu" for each in lists):
        return None
    joined = np.zeros(lists[0].size, np.int64)
    for axis, each in enumerate(lists):
        joined = joined * shape[axis] + _positions(each.ravel(), axis, shape[axis])
    return joined.reshape(lists[0].shape)


def check_positions(least: int, most: int, axis: int, length: int) -> None:
    for end in (least, most):
        _position(end, axis, length)


def _positions(item: Any, axis: int, length: int) -> HostArray:
    """Check a list or mask, and return its positions as int64, counted from the start."""
    # A range is cut short first, because len() overflows on a huge one.
    count = len(item[: 2**33]) if isinstance(item, range) else getattr(item, "size", 0)
    if count > 2**32 and getattr(item, "dtype", None) != np.bool_:
        raise _refuse("The list in the index has over 2^32 positions", None, "a slice, or fewer")
    try:
        values = np.asarray(item)
    except (TypeError, ValueError):
        values = np.array(None)
    if (
        values.ndim != 1
        or (values.size and values.dtype.kind not in "biu")
        or np.ma.is_masked(item)
    ):
        problem = "The list in the index is not a plain vector of integers or booleans"
        raise _refuse(problem, item, "one such vector, on the host")
    if values.dtype.kind == "b":
        if len(values) != length:
            problem = f"The mask has {len(values)} elements, but axis {axis} has length {length}"
            raise _refuse(problem, len(values), f"a mask of {length} elements")
        return np.flatnonzero(values).astype(np.int64)
    if values.size:
        check_positions(values.min(), values.max(), axis, length)
    return values.astype(np.int64) % max(length, 1)


def _expand_key(key: object, ndim: int) -> list[Any]:
    """Expand `...` and the missing trailing axes into full slices."""
    items = list(key) if isinstance(key, tuple) else [key]
    ellipses, named = [], 0
    for at, item in enumerate(items):  # One loop takes half the time of two comprehensions.
        if item is Ellipsis:
            ellipses.append(at)
        elif item is not None:
            named += 1
    if len(ellipses) > 1:
        raise _refuse("The index has more than one '...'", key, "one at most")
    if named > ndim:
        raise _refuse(f"The index names {named} axes, but the array has {ndim}", key, "fewer")
    at = ellipses[0] if ellipses else len(items)
    items[at : at + 1] = [slice(None)] * (ndim - named)
    return items


def _is_device_array(item: object) -> bool:
    return hasattr(type(item), "__dlpack__") and not isinstance(item, np.ndarray)


def _refuse_device_array(item: Any) -> BadIndexError:
    shape, dtype = tuple(getattr(item, "shape", ())), getattr(item, "dtype", None)
    kind = getattr(dtype, "kind", None)
    expected = "a list or a NumPy array, as .get() gives"
    if not shape:
        expected = "`if` on a single truth value" if kind == "b" else _INTEGER_FROM_ARRAY
    elif kind in ("f", "c"):
        expected = "integers. Arithmetic on an Array gives floats, so write k.get() + 1 for k + 1"
    problem = f"A device array of shape {shape} and type {dtype} is not supported as this index"
    return _refuse(problem, item, expected)


def _slice_range(item: slice, length: int) -> range:
    try:
        return range(length)[item]
    except (TypeError, ValueError) as error:
        if isinstance(error, ArgumentError):  # An Array in the slice could not be read.
            raise
        expected = "integers, and a step other than 0"
        if any(map(_is_device_array, (item.start, item.stop, item.step))):
            expected = _INTEGER_FROM_ARRAY
        raise _refuse(f"{item} is not valid", item, expected) from None


def _position(item: Any, axis: int, length: int) -> int:
    try:
        position = None if isinstance(item, bool) else operator.index(item)
    except TypeError:
        position = None
    if position is None:
        if _is_device_array(item):
            raise _refuse_device_array(item)
        problem = f"An index of type {type(item).__name__} is not supported"
        raise _refuse(problem, item, "integers, slices, None, '...', and one list or mask")
    if not -length <= position < length:
        problem = f"Index {position} is out of range for axis {axis}, of length {length}"
        raise _refuse(problem, position, f"{-length} to {length - 1}" if length else "a slice")
    return position % length
