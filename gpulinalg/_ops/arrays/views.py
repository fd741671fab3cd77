"""Views and assignments that need more than arithmetic on strides."""

from functools import lru_cache
from math import prod
from typing import Any

import numpy as np

from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import DType, HostArray, check_conversion, native, storage_type
from gpulinalg._base.layout import (
    MAX_AXES,
    Order,
    Shape,
    Strides,
    broadcast_strides,
    contiguous_strides,
    reshaped_strides,
)
from gpulinalg._ops.arrays import device_copy, placement
from gpulinalg._ops.checks import arguments
from gpulinalg._ops.checks.operands import Operand, check_writable, common_backend

_INTEGER = frozenset([int])


def reshaped(view: View, requested: Any, order: Order = "C") -> View:
    """Reshape in C or F order. Return a view if the strides allow it, and otherwise a copy."""
    is_plain = type(requested) is tuple and _INTEGER.issuperset(map(type, requested))
    if not is_plain or len(requested) > MAX_AXES:
        requested = (
            (requested,) if type(requested) is int else arguments.lengths("reshape", requested)
        )
    shape, strides = _reshaped_layout(
        view.shape, view.strides, view.dtype.itemsize, requested, order
    )
    if strides is None:
        view = device_copy.duplicate(view, order=order)
        strides = contiguous_strides(shape, view.dtype.itemsize, order)
    return view.window(shape, strides)


@lru_cache(maxsize=1024)
def _reshaped_layout(
    old: Shape, strides: Strides, itemsize: int, given: Shape, order: Order
) -> tuple[Shape, Strides | None]:
    """Return the new shape, and its strides unless it needs a copy."""
    size = prod(old)
    known = prod(n for n in given if n != -1)
    fillable = given.count(-1) == 1 and known > 0
    shape = tuple(size // known if n == -1 and fillable else n for n in given)
    if min(shape, default=0) < 0 or prod(shape) != size:
        problem = f"an array of shape {old} cannot take the shape {given}"
        fix = f"Use lengths whose product is {size}, of which one may be -1"
        raise arguments.refusal("reshape", "shape", given, problem, fix)
    arguments.shape("reshape", shape)
    step = -1 if order == "F" else 1
    found = reshaped_strides(old[::step], strides[::step], itemsize, shape[::step])
    return shape, found and found[::step]


def imaginary_part(view: View) -> View:
    """Return a view of the imaginary parts, or a copy if no view exists.

    The copy is read-only, so that a write cannot be silently lost in it.
    """
    if view.dtype.kind != "c":
        zeros = device_copy.empty(backend_of(view), view.shape, view.dtype)
        device_copy.fill(zeros, 0)
        return zeros.frozen()
    if view.conj:
        return device_copy.duplicate(view).stored_part(1).frozen()
    return view.stored_part(1)


def check_range(routine: str, values: HostArray, dtype: DType) -> None:
    """Refuse a value that would wrap in an integer type, since those hold pivots and sizes."""
    if dtype.kind not in "iu" or not values.size or np.can_cast(values.dtype, dtype):
        return
    limits = np.iinfo(dtype)
    values = placement.without_repeats(values)
    for value in (values.min().item(), values.max().item()):
        if not limits.min <= value <= limits.max:
            problem, fix = f"{value} does not fit {dtype}", f"Use {limits.min} to {limits.max}"
            raise arguments.refusal(routine, "value", value, problem, fix)


def _are_whole(values: HostArray) -> bool:
    values = placement.without_repeats(values)
    return bool((np.trunc(values) == values).all())


def check_target(routine: str, target: View) -> None:
    if target.readonly:
        problem = "the array is read-only, as are views of JAX arrays and some .imag"
        raise arguments.refusal(routine, "self", None, problem, "Assign to a .copy() of it")
    check_writable(routine, "the array", target)


def check_assignment(routine: str, target: View, shape: Shape, value: Operand) -> None:
    """Check that `value` can be assigned to a part of `target` that has this `shape`."""
    check_target(routine, target)
    storage_type(f"{routine}: the value", value.dtype)
    if isinstance(value, View):
        check_conversion(routine, value.dtype, target.dtype, explicit=False)
    else:
        # Host values can be inspected, so whole floats are allowed into an integer array.
        whole = target.dtype.kind not in "iu" or value.dtype.kind != "f" or _are_whole(value)
        check_conversion(routine, value.dtype, target.dtype, explicit=whole)
        check_range(routine, value, target.dtype)
    common_backend(routine, array=target, value=value)
    # As in NumPy, the value may have extra leading axes of length 1.
    extra = max(len(value.shape) - len(shape), 0)
    own = value.shape[extra:] if prod(value.shape[:extra]) == 1 else value.shape
    if broadcast_strides(own, own, shape) is None:
        problem = f"a value of shape {value.shape} cannot fill an array of shape {shape}"
        fix = f"Pass a value that broadcasts to {shape}"
        raise arguments.refusal(routine, "value", value.shape, problem, fix)


def _broadcast_value(value: View, shape: Shape) -> View:
    """Broadcast a value to `shape`, after dropping its extra leading axes of length 1."""
    extra = max(len(value.shape) - len(shape), 0)
    return device_copy.broadcast(value.window(value.shape[extra:], value.strides[extra:]), shape)


def assigned_value(routine: str, target: View, shape: Shape, value: Operand) -> View:
    """Check a value, and return it as a plain view of `shape` and of the target's type."""
    check_assignment(routine, target, shape, value)
    if isinstance(value, np.ndarray) and value.ndim == 0:
        placed = device_copy.empty(backend_of(target), (), native(target.dtype))
        device_copy.fill(placed, value)
    else:
        placed = placement.place(backend_of(target), value, native(target.dtype))
    return _broadcast_value(placed, shape)


def store(routine: str, target: View, value: Operand) -> None:
    """Assign `target[...] = value`, with broadcasting."""
    check_assignment(routine, target, target.shape, value)
    if isinstance(value, np.ndarray):
        if value.ndim == 0:
            device_copy.fill(target, value)
            return
        if value.shape == target.shape:
            placement.upload(target, value)
            return
        value = placement.place(backend_of(target), value, native(target.dtype))
    device_copy.copy(target, _broadcast_value(value, target.shape))
