"""Helpers for matrices and batches on a device: blocks, BLAS layouts, loading and results."""

from collections.abc import Iterator
from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from gpulinalg._backends.seam.descriptors import ElementStrides
from gpulinalg._backends.seam.protocol import Backend, backend_of
from gpulinalg._backends.seam.view import View, each_shifted
from gpulinalg._base.dtypes import DType
from gpulinalg._base.layout import (
    Order,
    Shape,
    Strides,
    contiguous_strides,
    is_contiguous,
    nearest_order,
    stored_order,
)
from gpulinalg._ops.arrays import device_copy, placement
from gpulinalg._ops.checks import arguments
from gpulinalg._ops.checks.operands import Operand, views_overlap


def with_axis(view: View, position: int) -> View:
    """Insert an axis of length 1, so that it becomes axis `position`, which is -1 or -2."""
    shape, strides = view.shape, view.strides
    at = len(shape) + position + 1
    return view.window((*shape[:at], 1, *shape[at:]), (*strides[:at], 0, *strides[at:]))


def block(view: View, rows: range, columns: range) -> View:
    offset = rows.start * view.strides[-2] + columns.start * view.strides[-1]
    return view.window((*view.shape[:-2], len(rows), len(columns)), view.strides, offset)


def each_matrix(*views: View) -> Iterator[tuple[View, ...]]:
    """Iterate over the views' common batch in C order, with one matrix from each view."""
    axes = tuple(zip(views[0].shape[:-2], *(view.strides for view in views), strict=False))
    return each_shifted(axes, *(view.window(view.shape[-2:], view.strides[-2:]) for view in views))


def batch_index(flat: int, batch: Shape) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(flat, batch))) if batch else ()


def named(name: str, index: tuple[int, ...]) -> str:
    """Return the name of one matrix of a batch for a message, as in "a[2, 0]"."""
    return f"{name}{list(index)}" if index else name


def element_strides(following: int, strides: Strides, dtype: DType) -> ElementStrides:
    """Return the strides to the next matrix, row and column in elements, from those in bytes."""
    size = dtype.itemsize
    return following // size, strides[-2] // size, strides[-1] // size


def result_order(shape: Shape, strides: Strides) -> Order:
    """Choose a result's order: the source's own, or C for a batch, so that BLAS can address it."""
    return "C" if len(shape) > 2 else nearest_order(shape, strides)


def order_of(view: View) -> tuple[Order, int] | None:
    """Return the order and the ld with which BLAS can address the matrices, or None."""
    return stored_order(view.shape, view.strides, view.dtype.itemsize)


class Triangle(NamedTuple):
    """A column-major triangular matrix, in BLAS's terms."""

    uplo: str
    diag: str
    n: int
    ld: int


def as_stored(view: View, lower: bool, unit: bool = False) -> tuple[Order, Triangle]:
    """Return the view's order, and its triangle as column-major BLAS sees it.

    BLAS sees a row-major matrix as its transpose, which has the other triangle.
    """
    stored = order_of(view)
    assert stored is not None
    order, ld = stored
    uplo = "L" if lower == (order == "F") else "U"
    return order, Triangle(uplo, "U" if unit else "N", view.shape[-1], ld)


def _is_addressable(view: View) -> bool:
    """Tell if BLAS can address the matrices, with sizes that fit the backend's integers.

    The backend would otherwise refuse a call that has already begun.
    """
    stored = order_of(view)
    return stored is not None and max(stored[1], *view.shape[-2:]) <= backend_of(view).largest_size


def addressable(view: View) -> View:
    """Return the view itself if BLAS can address it, and else a copy."""
    return view if _is_addressable(view) else repacked(view)


def repacked(view: View) -> View:
    """Copy each distinct matrix, unconjugated, so that BLAS can address it transposed or not."""
    once = device_copy.without_repeats(view, kept_axes=2)
    packed = device_copy.duplicate(once, order=result_order(once.shape, once.strides))
    return device_copy.broadcast(packed, view.shape)


def can_compute_in(out: View, *inputs: View) -> bool:
    """Tell if BLAS can write straight to `out`, without overwriting an input."""
    if not (device_copy.is_plain(out) and _is_addressable(out)):
        return False
    return not any(views_overlap(out, view) for view in inputs)


def column_major(backend: Backend, shape: Shape, dtype: DType) -> View:
    """Allocate a batch of packed column-major matrices."""
    if len(shape) == 2:
        return device_copy.empty(backend, shape, dtype, "F")
    return device_copy.empty(backend, (*shape[:-2], shape[-1], shape[-2]), dtype).transposed()


def as_stack(view: View, kept_axes: int = 2) -> View:
    """View a packed batch as a stack, which has exactly one batch axis. It must not be empty."""
    shape, strides = view.shape[-kept_axes:], view.strides[-kept_axes:]
    count = prod(view.shape[:-kept_axes])
    batch_stride = prod(shape) * view.dtype.itemsize
    return view.window((count, *shape), (batch_stride, *strides))


def load(work: View, source: Operand) -> None:
    """Assign `work[...] = source`, with broadcasting."""
    if source.shape != work.shape:
        if not isinstance(source, View):
            source = placement.place(backend_of(work), source, work.dtype)
        source = device_copy.broadcast(source, work.shape)
    placement.assign(work, source)


def load_hermitian(work: View, source: Operand, lower: bool) -> None:
    """Load one triangle of `source`, and mirror it to make `work` Hermitian."""
    # A Hermitian matrix is its own adjoint, so a row-major one loads with no transposition.
    by_rows = nearest_order(source.shape[-2:], source.strides[-2:]) == "C"
    target = work.adjoint() if by_rows else work
    load(target, source)
    backend_of(work).mirror(target if lower else target.transposed())


@lru_cache(maxsize=1024)
def _packed_strides(shape: Shape, strides: Strides, itemsize: int) -> Strides | None:
    """Return the canonical strides of a contiguous array, or None if it is not contiguous.

    They differ from `strides` only on axes of length 1, which may have any.
    """
    orders: tuple[Order, ...] = (nearest_order(shape, strides), "C", "F")
    for order in orders:
        if is_contiguous(shape, strides, itemsize, order):
            return contiguous_strides(shape, itemsize, order)
    return None


def _contiguous(view: View) -> View:
    strides = _packed_strides(view.shape, view.strides, view.dtype.itemsize)
    if strides is None or view.conj:
        return device_copy.duplicate(view, order=result_order(view.shape, view.strides))
    return view if strides == view.strides else view.window(view.shape, strides)


def deliver(work: View, out: Operand | None, *inputs: Operand | None) -> Operand:
    """Return a finished result: in `out` if given, else on the device if any input is there.

    With only host inputs, it is downloaded.
    """
    if out is not None:
        placement.assign(out, work)
        return out
    if View in map(type, inputs):
        return _contiguous(work)
    return placement.to_host(work, result_order(work.shape, work.strides))


def failure_in(routine: str, info: int) -> bool:
    """Tell if LAPACK's `info` reports a numerical failure. Raise if it reports a bad argument."""
    if info < 0:
        problem = f"the library rejected its argument {-info}, which had passed our checks"
        raise arguments.refusal(routine, "", None, problem, "Please report this")
    return info > 0
