"""Reading and assigning the positions that a list or a mask chooses on one axis."""

from contextlib import nullcontext

import numpy as np

from gpulinalg._backends.seam import recording
from gpulinalg._backends.seam.protocol import Backend, backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base import tracing
from gpulinalg._base.dtypes import INT64, HostArray, native
from gpulinalg._base.indexing import Choice, check_positions
from gpulinalg._base.layout import Shape, nearest_order
from gpulinalg._ops.arrays import device_copy, elementwise, host_copy, placement, reductions, views
from gpulinalg._ops.checks.operands import Operand, common_backend, views_overlap

_MAX_CACHED_POSITIONS = 1024  # A longer table is uploaded each time.


def _arranged(view: View, choice: Choice) -> tuple[View, int, Shape]:
    """Return the view with its axes in the result's order, the chosen axis, and the new shape."""
    axis = choice.axis
    if choice.goes_first:
        others = [other for other in range(len(view.shape)) if other != axis]
        view, axis = view.permuted([axis, *others]), 0
    return view, axis, (*view.shape[:axis], len(choice.positions), *view.shape[axis + 1 :])


def _as_slice(view: View, axis: int, positions: HostArray) -> View | None:
    """Return evenly spaced positions as a strided view, which needs no index table, or None."""
    gaps = np.diff(positions)
    step = int(gaps[0]) if gaps.size else 1
    if step == 0 or (gaps != step).any():
        return None
    shape, strides = list(view.shape), list(view.strides)
    shape[axis], strides[axis] = len(positions), step * view.strides[axis]
    start = int(positions[0]) * view.strides[axis] if positions.size else 0
    return view.window(tuple(shape), tuple(strides), start)


def _uploaded(backend: Backend, positions: bytes) -> View:
    memory = backend.allocate_workspace(len(positions))
    values = np.frombuffer(positions, np.int64)
    table = View(memory, memory.ptr, values.shape, values.strides, values.dtype)
    host_copy.send(table, values)
    return table


def _index_table(view: View, positions: HostArray) -> View:
    """Return the positions on the device. gl.capture freezes them, as it does scalars."""
    backend = backend_of(view)
    if len(positions) <= _MAX_CACHED_POSITIONS and not tracing.watchers():
        # An upload waits for the stream, which a loop over one mask should not do each time.
        return backend.kept(_uploaded, positions.tobytes())
    is_capturing = tracing.active and recording.current()
    with tracing.paused() if is_capturing else nullcontext():
        return placement.to_device(backend, positions, positions.dtype)


def _gathered(view: View, axis: int, positions: HostArray, shape: Shape) -> View:
    backend = backend_of(view)
    order = nearest_order(view.shape, view.strides)
    dtype = native(view.dtype)
    result = device_copy.empty(backend, shape, dtype, order)
    if sliced := _as_slice(view, axis, positions):
        device_copy.copy(result, sliced)
    elif result.size:
        source = placement.place(backend, view, dtype)
        backend.gather(result, source, axis, _index_table(view, positions))
    return result


def read(view: View, choice: Choice) -> View:
    """Return a copy of the chosen positions."""
    view, axis, shape = _arranged(view, choice)
    return _gathered(view, axis, choice.positions, shape)


def read_listed(view: View, choice: Choice, listed: View) -> View:
    """Do `read` for a vector of integers on the device, of which only the range is downloaded."""
    backend = common_backend("indexing", x=view, index=listed)
    view, axis, shape = _arranged(view, choice)
    shape, length = (*shape[:axis], listed.size, *shape[axis + 1 :]), view.shape[axis]
    positions = device_copy.duplicate(listed, INT64)
    if listed.size:
        ends = (reductions.over_axes(end, positions) for end in ("min", "max"))
        least, most = (int(placement.to_host(end)) for end in ends)
        check_positions(least, most, choice.named_axis, length)
        if least < 0:
            from_end = elementwise.apply("less", positions, 0)
            wrapped = elementwise.apply("add", positions, length)
            positions = elementwise.apply("where", from_end, wrapped, positions)
    dtype = native(view.dtype)
    result = device_copy.empty(backend, shape, dtype, nearest_order(view.shape, view.strides))
    if result.size:
        backend.gather(result, placement.place(backend, view, dtype), axis, positions)
    return result


def assign(view: View, choice: Choice, value: Operand) -> None:
    view, axis, shape = _arranged(view, choice)
    if sliced := _as_slice(view, axis, choice.positions):
        views.store("assignment", sliced, value)
        return
    source = views.assigned_value("assignment", view, shape, value)
    if 0 in shape:
        return
    # As in NumPy, the last value for a position counts. On a GPU it would be any of them.
    positions, from_end = np.unique(choice.positions[::-1], return_index=True)
    if len(positions) < shape[axis]:
        kept = (*shape[:axis], len(positions), *shape[axis + 1 :])
        source = _gathered(source, axis, (shape[axis] - 1 - from_end).astype(np.int64), kept)
    else:
        positions = choice.positions
    source = device_copy.duplicate(source) if views_overlap(view, source) else source
    target = view if device_copy.is_plain(view) else device_copy.duplicate(view)
    backend_of(view).scatter(target, source, axis, _index_table(view, positions))
    device_copy.copy(view, target)
