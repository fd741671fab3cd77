"""The functions that make arrays."""

from collections.abc import Iterable
from typing import Any

from gpulinalg._array.array import Array, unwrap, wrap
from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import check_conversion, requested_type, storage_type
from gpulinalg._base.tracing import traced
from gpulinalg._ops.arrays import concat as _concat
from gpulinalg._ops.arrays import device_copy, placement, views
from gpulinalg._ops.checks import arguments
from gpulinalg._runtime import Device, backend_for


def _is_mask(a: Any) -> bool:
    """Tell if `a` is a boolean Array. Booleans from elsewhere become float64 unless asked."""
    return isinstance(a, Array) and a.dtype.kind == "b"


@traced("asarray")
def asarray(
    a: Any, dtype: Any = None, *, device: str | Device | None = None, copy: bool | None = None
) -> Array:
    """Put `a` on a device.

    A host array is copied, and keeps its C or F order. An Array, or a CuPy, PyTorch or JAX array on
    a GPU, gives a view, unless `dtype` or `device` differs. `copy=True` always copies, and
    `copy=False` raises rather than copy.
    """
    copy = None if copy is None else arguments.switch("asarray", "copy", copy)
    source = unwrap("asarray", "a", a)
    if dtype is None:
        target = a.dtype if _is_mask(a) else storage_type("asarray: a", source.dtype)
    else:
        target = requested_type("asarray", dtype)
        # A float type that we cannot compute in can still be converted on the host.
        if isinstance(source, View) or source.dtype.kind not in "fc":
            storage_type("asarray: a", source.dtype)
        check_conversion("asarray", source.dtype, target, explicit=True)
        if not isinstance(source, View):
            views.check_range("asarray", source, target)
    home = backend_of(source) if isinstance(source, View) else None
    backend = home if home and device is None else backend_for(device)

    if isinstance(source, View) and backend is home and source.dtype == target and not copy:
        return a if isinstance(a, Array) else wrap(source)
    if copy is False:
        where = home.name if home else "the host"
        problem = (
            f"copy=False, but {source.dtype} on {where} must become {target} on {backend.name}"
        )
        raise arguments.refusal("asarray", "copy", copy, problem, "Leave copy out")
    if isinstance(source, View):
        if backend is home:
            return wrap(device_copy.duplicate(source, target))
        source = placement.to_host(source)
    return wrap(placement.to_device(backend, source, target))


def _new(routine: str, shape: Any, dtype: Any, order: str, device: str | Device | None) -> View:
    shape = arguments.shape(routine, shape)
    dtype = requested_type(routine, dtype)
    checked_order = arguments.memory_order(routine, order)
    return device_copy.empty(backend_for(device), shape, dtype, checked_order)


@traced("empty")
def empty(
    shape: Any, dtype: Any = float, *, order: str = "C", device: str | Device | None = None
) -> Array:
    """Return a new array whose values are not set."""
    return wrap(_new("empty", shape, dtype, order, device))


@traced("zeros")
def zeros(
    shape: Any, dtype: Any = float, *, order: str = "C", device: str | Device | None = None
) -> Array:
    """Return a new array of zeros."""
    view = _new("zeros", shape, dtype, order, device)
    device_copy.fill(view, 0)
    return wrap(view)


@traced("ones")
def ones(
    shape: Any, dtype: Any = float, *, order: str = "C", device: str | Device | None = None
) -> Array:
    """Return a new array of ones."""
    view = _new("ones", shape, dtype, order, device)
    device_copy.fill(view, 1)
    return wrap(view)


@traced("full")
def full(
    shape: Any,
    value: Any,
    dtype: Any = None,
    *,
    order: str = "C",
    device: str | Device | None = None,
) -> Array:
    """Return a new array filled with `value`.

    The default type is float64, or complex128 if `value` is complex.
    """
    source = unwrap("full", "value", value)
    if dtype is None:
        dtype = complex if source.dtype.kind == "c" else float
    view = _new("full", shape, dtype, order, device)
    views.store("full", view, source)
    return wrap(view)


@traced("eye")
def eye(
    n: int, dtype: Any = float, *, order: str = "C", device: str | Device | None = None
) -> Array:
    """Return the n x n identity."""
    n = arguments.integer("eye", "n", n)
    view = _new("eye", (n, n), dtype, order, device)
    device_copy.fill_identity(view)
    return wrap(view)


@traced("concat")
def concat(arrays: Iterable[Any], axis: int = 0) -> Array:
    """Join host or device arrays along an axis that they have, as a new Array."""
    if getattr(arrays, "ndim", None) == 0:  # It passes for an Iterable, but cannot be iterated.
        problem, fix = "arrays is a single 0-d array", "Pass a list of arrays that have an axis"
        raise arguments.refusal("concat", "arrays", (), problem, fix)
    listed = list(arrays) if isinstance(arrays, Iterable) else []
    if not listed:
        problem = f"arrays={arguments.shown(arrays)} holds no arrays"
        raise arguments.refusal("concat", "arrays", arrays, problem, "Pass a list of one or more")
    names = (f"arrays[{at}]" for at in range(len(listed)))
    parts = {name: unwrap("concat", name, x) for name, x in zip(names, listed, strict=True)}
    return wrap(_concat.concat(parts, axis, any(map(_is_mask, listed))))
