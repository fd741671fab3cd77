"""New arrays on the device of another: zeros_like and its kin, and the functions with `like=`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpulinalg._array import creation
from gpulinalg._array.array import Array, unwrap, wrap
from gpulinalg._backends.seam.protocol import Backend, backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base import tracing
from gpulinalg._base.dtypes import check_conversion, native, requested_type
from gpulinalg._base.layout import Order, nearest_order
from gpulinalg._numpy.shapes import is_packed
from gpulinalg._numpy.table import held_type, refuse_options, serves
from gpulinalg._ops.arrays import device_copy, views
from gpulinalg._ops.arrays.prepared import PreparedCalls
from gpulinalg._ops.checks import arguments
from gpulinalg._runtime import backend_for

# How to allocate an array like another, by its signature.
_allocators: PreparedCalls[Callable[[], View]] = PreparedCalls()


def _order_like(routine: str, order: Any, view: View) -> Order:
    chosen = (
        "K" if order in ("K", None) else arguments.choice(routine, "order", order, list("CFAK"))
    )
    if chosen == "K":
        return nearest_order(view.shape, view.strides)
    if chosen == "A":
        return "F" if is_packed(view, "F") and not is_packed(view, "C") else "C"
    return "F" if chosen == "F" else "C"


def _backend(like: Array | None, device: Any) -> Backend:
    return backend_of(like._view) if like is not None and device is None else backend_for(device)


def _new_like(routine: str, a: Array, dtype: Any, order: Any, shape: Any, device: Any) -> View:
    view = a._view
    if dtype is shape is device is None and order == "K" and not tracing.active:
        key = (view.signature or view.find_signature(),)
        if new := _allocators.get(key):
            return new()
        result = _new_like(routine, a, None, order, view.shape, None)
        _allocators.add(key, device_copy.prepare_empty(result))
        return result
    lengths = view.shape if shape is None else arguments.shape(routine, shape)
    dtype = native(view.dtype) if dtype is None else requested_type(routine, dtype)
    if order == "K" and len(lengths) != len(view.shape):
        order = "C"
    return device_copy.empty(_backend(a, device), lengths, dtype, _order_like(routine, order, view))


def _filled(view: View, value: float) -> Array:
    device_copy.fill(view, value)
    return wrap(view)


def _filled_with(routine: str, view: View, fill_value: Any) -> Array:
    """Fill with any value that broadcasts. As in NumPy, a fraction is cut to an integer type."""
    if isinstance(fill_value, float) and view.dtype.kind in "fc":
        return _filled(view, fill_value)
    value = unwrap(routine, "fill_value", fill_value)
    if view.dtype.kind in "biu" and value.dtype.kind in "iuf":
        if isinstance(value, View):
            value = device_copy.duplicate(value, view.dtype)
        else:
            value = np.asarray(value != 0 if view.dtype.kind == "b" else np.trunc(value))
    views.store(routine, view, value)
    return wrap(view)


@serves(np.empty_like)
def empty_like(
    prototype: Array,
    dtype: Any = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Array:
    return wrap(_new_like("numpy.empty_like", prototype, dtype, order, shape, device))


@serves(np.zeros_like)
def zeros_like(
    a: Array,
    dtype: Any = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Array:
    return _filled(_new_like("numpy.zeros_like", a, dtype, order, shape, device), 0)


@serves(np.ones_like)
def ones_like(
    a: Array,
    dtype: Any = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Array:
    return _filled(_new_like("numpy.ones_like", a, dtype, order, shape, device), 1)


@serves(np.full_like)
def full_like(
    a: Array,
    fill_value: Any,
    dtype: Any = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Array:
    view = _new_like("numpy.full_like", a, dtype, order, shape, device)
    return _filled_with("numpy.full_like", view, fill_value)


@serves(np.copy)
def copy(a: Array, order: Any = "K", subok: bool = False) -> Array:
    return wrap(device_copy.duplicate(a._view, order=_order_like("numpy.copy", order, a._view)))


def _new(routine: str, like: Array | None, shape: Any, dtype: Any, order: Any, device: Any) -> View:
    return device_copy.empty(
        _backend(like, device),
        arguments.shape(routine, shape),
        requested_type(routine, dtype),
        arguments.memory_order(routine, order or "C"),
    )


@serves(np.empty, like=True)
def empty(
    like: Array | None, shape: Any, dtype: Any = None, order: Any = "C", *, device: Any = None
) -> Array:
    return wrap(_new("numpy.empty", like, shape, dtype, order, device))


@serves(np.zeros, like=True)
def zeros(
    like: Array | None, shape: Any, dtype: Any = None, order: Any = "C", *, device: Any = None
) -> Array:
    return _filled(_new("numpy.zeros", like, shape, dtype, order, device), 0)


@serves(np.ones, like=True)
def ones(
    like: Array | None, shape: Any, dtype: Any = None, order: Any = "C", *, device: Any = None
) -> Array:
    return _filled(_new("numpy.ones", like, shape, dtype, order, device), 1)


@serves(np.full, like=True)
def full(
    like: Array | None,
    shape: Any,
    fill_value: Any,
    dtype: Any = None,
    order: Any = "C",
    *,
    device: Any = None,
) -> Array:
    if dtype is None:
        dtype = held_type("numpy.full", unwrap("numpy.full", "fill_value", fill_value).dtype)
    view = _new("numpy.full", like, shape, dtype, order, device)
    return _filled_with("numpy.full", view, fill_value)


@serves(np.eye, like=True)
def eye(
    like: Array | None,
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: Any = float,
    order: Any = "C",
    *,
    device: Any = None,
) -> Array:
    k = arguments.integer("numpy.eye", "k", k)
    view = _new("numpy.eye", like, (N, N if M is None else M), dtype, order, device)
    device_copy.fill(view, 0)
    device_copy.fill(view.diagonal(k), 1)
    return wrap(view)


@serves(np.identity, like=True)
def identity(like: Array | None, n: int, dtype: Any = None) -> Array:
    return eye(like, n, dtype=dtype)


@serves(np.arange, like=True)
def arange(like: Array | None, *limits: Any, device: Any = None, **options: Any) -> Array:
    try:
        values = np.arange(*limits, **options)
    except ZeroDivisionError:
        problem, fix = "the step is 0", "Use a positive or negative step"
        raise arguments.refusal("numpy.arange", "step", 0, problem, fix) from None
    return asarray(like, values, device=device)


@serves(np.asarray, like=True)
def asarray(
    like: Array | None,
    a: Any,
    dtype: Any = None,
    order: Any = None,
    *,
    device: Any = None,
    copy: Any = None,
) -> Array:
    routine, backend = "numpy.asarray", _backend(like, device)
    source = unwrap(routine, "a", a)
    dtype = held_type(routine, source.dtype) if dtype is None else requested_type(routine, dtype)
    check_conversion(routine, source.dtype, dtype, explicit=True)
    if isinstance(source, View) and backend_of(source) is not backend:
        problem = f"a is on {backend_of(source).name}, but the result would be on {backend.name}"
        raise arguments.refusal(routine, "a", None, problem, "Move it with gl.asarray")
    given = a if isinstance(source, View) else source
    result = creation.asarray(given, dtype, device=backend.name, copy=copy)
    wanted = _order_like(routine, order, result._view)
    if order in (None, "K", "A") or is_packed(result._view, wanted):
        return result
    if copy is False:
        problem = f"copy=False, but the array is not in {wanted} order"
        raise arguments.refusal(routine, "copy", False, problem, "Leave copy out")
    return wrap(device_copy.duplicate(result._view, order=wanted))


@serves(np.array, like=True)
def array(
    like: Array | None,
    object: Any,
    dtype: Any = None,
    *,
    copy: Any = True,
    order: Any = "K",
    subok: bool = False,
    **options: Any,
) -> Array:
    refuse_options("numpy.array", **{name: value or None for name, value in options.items()})
    return asarray(like, object, dtype, order, copy=copy)
