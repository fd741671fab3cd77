"""Allocation, and copies within one device."""

from collections.abc import Callable
from math import prod

import numpy as np

from gpulinalg._backends.seam.protocol import Backend, backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base import tracing
from gpulinalg._base.dtypes import DType, HostArray, native, quiet_array
from gpulinalg._base.layout import (
    Order,
    Shape,
    alignment,
    broadcast_strides,
    contiguous_strides,
    nearest_order,
    swap_last_two,
)
from gpulinalg._ops.arrays.prepared import PreparedCalls
from gpulinalg._ops.checks import arguments
from gpulinalg._ops.checks.operands import views_overlap

# Copies between plain views, by their signatures.
_prepared_copies: PreparedCalls[Callable[[View, View], None]] = PreparedCalls()
# Fills of plain views, by their signatures and values. Only 0 and 1 are usual enough to keep.
_prepared_fills: PreparedCalls[Callable[[View], None]] = PreparedCalls()


def empty(backend: Backend, shape: Shape, dtype: DType, order: Order = "C") -> View:
    if 0 in shape:
        arguments.shape("the result", shape)  # Raises if the strides would overflow.
    memory = backend.allocate(prod(shape) * dtype.itemsize)
    return View(memory, memory.ptr, shape, contiguous_strides(shape, dtype.itemsize, order), dtype)


def prepare_empty(example: View) -> Callable[[], View]:
    """Return a function that allocates arrays like a new packed one, in little host time."""
    shape, strides, dtype = example.shape, example.strides, example.dtype
    allocate = backend_of(example).prepare_allocate(example.size * dtype.itemsize)
    signature = example.find_signature()

    def new() -> View:
        memory = allocate()
        view = View(memory, memory.ptr, shape, strides, dtype)
        view.signature = signature
        return view

    return new


def workspace(backend: Backend, shape: Shape, dtype: DType) -> View:
    """Allocate column-major scratch matrices.

    Small ones do not count against the memory limit, like the vendor's own workspaces.
    """
    memory = backend.allocate_workspace(prod(shape) * dtype.itemsize)
    strides = swap_last_two(contiguous_strides(swap_last_two(shape), dtype.itemsize, "C"))
    return View(memory, memory.ptr, shape, strides, dtype)


def is_plain(view: View) -> bool:
    """Tell if a view is aligned and in native byte order, so that kernels can load its elements."""
    size = view.dtype.itemsize
    return view.dtype.isnative and alignment(view.ptr, view.shape, view.strides, size) == size


def duplicate(view: View, dtype: DType | None = None, order: Order | None = None) -> View:
    """Return a packed, plain and unconjugated copy."""
    order = order or nearest_order(view.shape, view.strides)
    result = empty(backend_of(view), view.shape, native(dtype or view.dtype), order)
    copy(result, view)
    return result


def copy(target: View, source: View) -> None:
    """Copy between views of one shape. Any strides, types, alignment and overlap are allowed.

    So is either byte order.
    """
    key = target.signature or target.find_signature(), source.signature or source.find_signature()
    run = _prepared_copies.get(key)
    if run and not tracing.active and not views_overlap(target, source):
        run(target, source)
        return
    if 0 in target.shape:
        return
    given = source
    same_places = (
        target.ptr == source.ptr and target.region == source.region and target.dtype == source.dtype
    )
    if same_places and target.conj == source.conj:
        return
    if not is_plain(source):
        plain = _empty_plain_like(source)
        _copy_bytes(plain, source)
        source = plain
    elif not same_places and views_overlap(target, source):
        source = duplicate(source)
    if is_plain(target):
        backend_of(target).copy(target, source)
        if source is given and not tracing.active:
            _prepared_copies.add(key, backend_of(target).prepare_copy(target, source))
    else:
        plain = _empty_plain_like(target)
        backend_of(target).copy(plain, source)
        _copy_bytes(target, plain)


def _empty_plain_like(view: View) -> View:
    """Allocate a plain array with the view's shape, order and conjugation."""
    order = nearest_order(view.shape, view.strides)
    twin = empty(backend_of(view), view.shape, native(view.dtype), order)
    return twin.conjugated() if view.conj else twin


def _copy_bytes(target: View, source: View) -> None:
    """Move elements in pieces small enough to be aligned, reversed if the byte orders differ."""
    itemsize = target.dtype.itemsize
    part = itemsize // 2 if target.dtype.kind == "c" else itemsize
    swap = target.dtype.isnative != source.dtype.isnative
    piece = min(alignment(v.ptr, v.shape, v.strides, 1 if swap else part) for v in (target, source))
    # Two more axes: the real and imaginary parts of an element, and the pieces of a part.
    shape = (*target.shape, itemsize // part, part // piece)
    dtype = np.dtype(f"u{piece}")
    stride, start = (-piece, part - piece) if swap else (piece, 0)
    backend_of(target).copy(
        target.retyped(dtype, shape, (*target.strides, part, piece)),
        source.retyped(dtype, shape, (*source.strides, part, stride), start),
    )


def fill(target: View, value: complex | HostArray) -> None:
    key = None
    if type(value) is int and 0 <= value <= 1 and not tracing.active:
        key = target.signature or target.find_signature(), value
        if run := _prepared_fills.get(key):
            run(target)
            return
    if 0 in target.shape:
        return
    if not is_plain(target):
        single = empty(backend_of(target), (), native(target.dtype))
        fill(single, value)
        copy(target, single.window(target.shape, (0,) * len(target.shape)))
        return
    element = quiet_array(value, target.dtype)
    element = np.asarray(element.conj()) if target.conj else element
    backend = backend_of(target)
    backend.fill(target, element)
    if key:
        _prepared_fills.add(key, backend.prepare_fill(target, element))


def fill_identity(target: View) -> None:
    fill(target, 0)
    fill(target.diagonal(), 1)


def scale(target: View, factor: complex) -> None:
    """Multiply in place. A factor of 0 does not read the target."""
    if factor == 0:
        fill(target, 0)
    elif factor != 1 and 0 not in target.shape:
        plain = target if is_plain(target) else duplicate(target)
        backend_of(target).scale(plain, factor.conjugate() if plain.conj else factor)
        copy(target, plain)


def without_repeats(view: View, kept_axes: int = 0) -> View:
    """Return the view with each broadcast axis cut to length 1, except the last `kept_axes`."""
    cut = max(len(view.shape) - kept_axes, 0)
    shape = tuple(
        min(n, 1) if stride == 0 and axis < cut else n
        for axis, (n, stride) in enumerate(zip(view.shape, view.strides, strict=True))
    )
    return view.window(shape, view.strides)


def broadcast(view: View, shape: Shape) -> View:
    if view.shape == shape:
        return view
    strides = broadcast_strides(view.shape, view.strides, shape)
    assert strides is not None
    return view.window(shape, strides)
