"""Shapes: the functions that give a view wherever NumPy's do, and diagonals and triangles."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from gpulinalg._array.array import Array, wrap
from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import native
from gpulinalg._base.layout import Order, broadcast_strides, is_contiguous
from gpulinalg._numpy.table import forwards, serves
from gpulinalg._ops.arrays import device_copy, matrices
from gpulinalg._ops.checks import arguments


@forwards(np.shape)
def shape(a: Array) -> tuple[int, ...]:
    return a.shape


@forwards(np.ndim)
def ndim(a: Array) -> int:
    return a.ndim


@forwards(np.size)
def size(a: Array, axis: Any = None) -> int:
    if axis is None:
        return a.size
    return prod(a.shape[at] for at in arguments.axes("numpy.size", axis, a.ndim))


@forwards(np.transpose)
def transpose(a: Array, axes: Any = None) -> Array:
    return a.transpose(axes)


@forwards(np.matrix_transpose, np.linalg.matrix_transpose)
def matrix_transpose(x: Array, /) -> Array:
    return x.mT


@forwards(np.swapaxes)
def swapaxes(a: Array, axis1: int, axis2: int) -> Array:
    return a.swapaxes(axis1, axis2)


def moved(view: View, sources: Sequence[int], places: Sequence[int]) -> View:
    """Move some axes to these places, and keep the others in their order."""
    order = [axis for axis in range(len(view.shape)) if axis not in sources]
    for place, source in sorted(zip(places, sources, strict=True)):
        order.insert(place, source)
    return view.permuted(order)


@serves(np.moveaxis)
def moveaxis(a: Array, source: Any, destination: Any) -> Array:
    routine = "numpy.moveaxis"
    sources = arguments.axes(routine, source, a.ndim)
    places = arguments.axes(routine, destination, a.ndim)
    if len(sources) != len(places):
        problem = f"source names {len(sources)} axes, and destination {len(places)}"
        raise arguments.refusal(routine, "destination", tuple(places), problem, "Name as many")
    return wrap(moved(a._view, sources, places))


def is_packed(view: View, order: Order) -> bool:
    return is_contiguous(view.shape, view.strides, view.dtype.itemsize, order)


@forwards(np.reshape)
def reshape(
    a: Array, /, shape: Any = None, order: Any = "C", *, newshape: Any = None, copy: Any = None
) -> Array:
    result = a.reshape(newshape if shape is None else shape, order=order)  # its name in older NumPy
    if copy is None:
        return result
    is_view = result._view.memory is a._view.memory
    if arguments.switch("numpy.reshape", "copy", copy):
        return result.copy() if is_view else result
    if not is_view:
        problem = f"copy=False, but the strides {a.strides} allow no view of shape {result.shape}"
        raise arguments.refusal("numpy.reshape", "copy", False, problem, "Leave copy out")
    return result


@forwards(np.ravel)
def ravel(a: Array, order: Any = "C") -> Array:
    return a.ravel(order)


@forwards(np.squeeze)
def squeeze(a: Array, axis: Any = None) -> Array:
    return a.squeeze(axis)


@serves(np.broadcast_to)
def broadcast_to(array: Array, shape: Any, subok: bool = False) -> Array:
    routine, view = "numpy.broadcast_to", array._view
    target = arguments.shape(routine, shape)
    strides = broadcast_strides(view.shape, view.strides, target)
    if strides is None:
        problem = f"the shape {view.shape} does not broadcast to {target}"
        fix = "Counted from the last, each of its axes must match, or be of length 1"
        raise arguments.refusal(routine, "shape", target, problem, fix)
    return wrap(view.window(target, strides).frozen())


def _diagonal(routine: str, view: View, offset: Any, axis1: Any, axis2: Any) -> View:
    """Return a view that has the diagonal of two axes as its last axis."""
    count = len(view.shape)
    if count < 2:
        problem = f"the array has shape {view.shape}"
        raise arguments.refusal(routine, "a", view.shape, problem, "It needs two axes or more")
    one, other = arguments.axis(routine, axis1, count), arguments.axis(routine, axis2, count)
    if one == other:
        problem = f"axis1 and axis2 are both {one}"
        raise arguments.refusal(routine, "axis2", other, problem, "Name two axes")
    if (one, other) != (count - 2, count - 1):
        view = moved(view, (one, other), (count - 2, count - 1))
    return view.diagonal(arguments.integer(routine, "offset", offset))


@serves(np.diagonal)
def diagonal(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    return wrap(_diagonal("numpy.diagonal", a._view, offset, axis1, axis2).frozen())


@serves(np.linalg.diagonal)
def linalg_diagonal(x: Array, /, *, offset: int = 0) -> Array:
    return wrap(_diagonal("numpy.linalg.diagonal", x._view, offset, -2, -1).frozen())


@serves(np.diag)
def diag(v: Array, k: int = 0) -> Array:
    view, k = v._view, arguments.integer("numpy.diag", "k", k)
    if len(view.shape) == 2:
        return wrap(view.diagonal(k).frozen())
    if len(view.shape) != 1:
        problem, fix = f"v has shape {view.shape}", "Pass a vector or a matrix"
        raise arguments.refusal("numpy.diag", "v", view.shape, problem, fix)
    n = view.shape[0] + abs(k)
    result = device_copy.empty(backend_of(view), (n, n), native(view.dtype))
    device_copy.fill(result, 0)
    device_copy.copy(result.diagonal(k), view)
    return wrap(result)


def _triangle(routine: str, view: View, k: Any, lower: bool) -> Array:
    k = arguments.integer(routine, "k", k)
    if not view.shape:
        raise arguments.refusal(routine, "m", (), "m is 0-d", "Pass a matrix")
    if len(view.shape) == 1:  # NumPy repeats a vector as the rows of a square matrix.
        view = device_copy.broadcast(view, view.shape * 2)
    result = device_copy.duplicate(view)
    # The upper triangle is the lower one of the transpose.
    x, k = (result, k) if lower else (result.transposed(), -k)
    if k:
        x = _from_diagonal(x, k)
    if x.size:
        backend_of(x).keep_triangle(x, True, False)
    return wrap(result)


def _from_diagonal(x: View, k: int) -> View:
    """Return the block whose main diagonal is diagonal `k`, after zeroing the rows above it."""
    rows, columns = x.shape[-2:]
    first_row, first_column = min(max(-k, 0), rows), min(max(k, 0), columns)
    if first_row:
        device_copy.fill(matrices.block(x, range(first_row), range(columns)), 0)
    return matrices.block(x, range(first_row, rows), range(first_column, columns))


@serves(np.tril)
def tril(m: Array, k: int = 0) -> Array:
    return _triangle("numpy.tril", m._view, k, lower=True)


@serves(np.triu)
def triu(m: Array, k: int = 0) -> Array:
    return _triangle("numpy.triu", m._view, k, lower=False)
