"""Reading and assigning `x[key]`, where the key may hold Arrays."""

from math import prod
from typing import Any

import numpy as np

from gpulinalg._array.base import ArrayBase
from gpulinalg._backends.seam.view import View
from gpulinalg._base import indexing
from gpulinalg._base.dtypes import native
from gpulinalg._base.tracing import traced
from gpulinalg._ops.arrays import advanced_indexing, device_copy, elementwise, views
from gpulinalg._ops.checks.operands import Operand


def _is_mask(item: object) -> bool:
    return isinstance(item, (ArrayBase, np.ndarray)) and item.dtype.kind == "b" and item.ndim > 0


def _selected(view: View, key: object) -> View:
    offset, shape, strides = indexing.select(view.shape, view.strides, key)
    return view.window(shape, strides, offset)


def _with_host_masks(items: tuple[Any, ...]) -> tuple[Any, ...]:
    """Download the masks, since the number of their true elements is the result's length."""
    return tuple(x.get() if isinstance(x, ArrayBase) and _is_mask(x) else x for x in items)


def _is_listed(item: object) -> bool:
    return isinstance(item, ArrayBase) and item.dtype.kind in "iu" and item.ndim == 1


def _joined(view: View, first: int, count: int) -> View:
    """Join `count` axes into one. This copies unless their strides allow a view."""
    shape = view.shape
    length = prod(shape[first : first + count])
    return views.reshaped(view, (*shape[:first], length, *shape[first + count :]))


def _flattened(view: View, items: tuple[Any, ...]) -> tuple[View, tuple[Any, ...]]:
    """Join the axes under a mask of several axes, and make that a vector."""
    for at, mask in enumerate(items):
        if _is_mask(mask) and mask.ndim > 1:
            joined = _joined(view, indexing.axis_under_mask(view.shape, items, at), mask.ndim)
            return joined, (*items[:at], mask.ravel(), *items[at + 1 :])
    return view, items


def read(view: View, key: object) -> View:
    items = key if isinstance(key, tuple) else (key,)
    if indexing.is_basic(items):
        return _selected(view, items)
    return _read_chosen(view, items)


@traced("indexing")
def _read_chosen(view: View, items: tuple[Any, ...]) -> View:
    if (positions := indexing.joined_lists(view.shape, items)) is not None:
        chosen = _read_chosen(_joined(view, 0, len(items)), (positions.ravel(),))
        return views.reshaped(chosen, (*positions.shape, *chosen.shape[1:]))
    view, items = _flattened(view, _with_host_masks(items))
    listed = next(filter(_is_listed, items), None)
    # An empty list stands in for a vector on the device, while the rest of the key is parsed.
    if choice := indexing.choice_in(view.shape, tuple([] if _is_listed(x) else x for x in items)):
        if listed is not None:
            return advanced_indexing.read_listed(
                _selected(view, choice.basic), choice, listed._view
            )
        return advanced_indexing.read(_selected(view, choice.basic), choice)
    return _selected(view, items)


def _assign_one_value(view: View, items: tuple[Any, ...], at: int, value: Operand) -> None:
    """Assign under a mask that stays on the device, so that nothing waits and a capture works."""
    mask = items[at]._view
    first = indexing.axis_under_mask(view.shape, items, at)
    later = len(view.shape) - first - len(mask.shape)
    mask = mask.window(mask.shape + (1,) * later, mask.strides + (0,) * later)
    views.check_assignment("assignment", view, (), value)
    if isinstance(value, np.ndarray):
        with np.errstate(all="ignore"):
            value = value.astype(native(view.dtype))
    elif value.dtype != view.dtype:
        value = device_copy.duplicate(value, view.dtype)
    elementwise.apply("where", mask, value, view, out=view, routine="assignment")


def assign(view: View, key: object, value: Operand) -> None:
    items = key if isinstance(key, tuple) else (key,)
    if indexing.is_basic(items):
        views.store("assignment", _selected(view, items), value)
        return
    narrowing = [at for at, x in enumerate(items) if not indexing.takes_all(x)]
    only = items[narrowing[0]] if len(narrowing) == 1 else None
    if isinstance(only, ArrayBase) and _is_mask(only) and not value.shape:
        _assign_one_value(view, items, narrowing[0], value)
        return
    if (positions := indexing.joined_lists(view.shape, items)) is not None:
        rest = view.shape[len(items) :]
        if value.shape:
            value = views.assigned_value("assignment", view, (*positions.shape, *rest), value)
            value = views.reshaped(value, (positions.size, *rest))
        joined, items = _joined(view, 0, len(items)), (positions.ravel(),)
    else:
        joined, items = _flattened(view, _with_host_masks(items))
    if choice := indexing.choice_in(joined.shape, items):
        if joined.memory is not view.memory:
            views.check_target("assignment", view)
        advanced_indexing.assign(_selected(joined, choice.basic), choice, value)
    else:
        views.store("assignment", _selected(joined, items), value)
    if joined.memory is not view.memory:
        device_copy.copy(view, views.reshaped(joined, view.shape))
