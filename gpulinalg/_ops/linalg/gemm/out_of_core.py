"""Out-of-core products, whose host matrices do not fit the device.

This file decides when a product must be cut, and brings its operands into the form that
tile_plan.py plans for and tiles.py streams.
"""

from math import prod
from typing import NamedTuple

import numpy as np

from gpulinalg._backends.seam.protocol import Backend
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import DType
from gpulinalg._base.layout import Order, Shape, nearest_order, reshaped_strides, stored_size
from gpulinalg._base.out_of_memory import host_empty
from gpulinalg._ops.arrays import device_copy, matrices, placement, resident_copy
from gpulinalg._ops.checks import aliasing
from gpulinalg._ops.checks.operands import Operand
from gpulinalg._ops.linalg.gemm import tiles
from gpulinalg._ops.linalg.gemm.plan import Layout, natural_order
from gpulinalg._ops.linalg.gemm.tile_plan import A, B, Problem, Tiling, plan_tiles
from gpulinalg.errors import OutOfMemoryError

# With less room than this, tiles would be so small that the call would seem to hang.
MIN_ROOM = 1 << 20
_MAX_ROOM = 8 << 30  # More gains nothing.
# A smaller call is tried whole, because asking the driver for free memory would show in its time.
_MIN_CHECKED_BYTES = 64 << 20
_MAX_ELEMENTS = 2**42  # Only a broadcast view has more.


class Call(NamedTuple):
    routine: str
    backend: Backend
    dtype: DType
    shape: Shape  # of the result
    out: Operand | None
    to_host: bool  # whether the result is a new host array
    reads_out: bool
    product: tiles.TileProduct


def _needs_no_staging(operand: Operand, dtype: DType) -> bool:
    if not isinstance(operand, View) or operand.dtype != dtype or operand.conj:
        return False
    return matrices.can_compute_in(operand if operand.shape[1:] else _as_column(operand))


def _as_column(view: View) -> View:
    return view.window((*view.shape, 1, 1)[:2], (*view.strides, 0, 0)[:2])


def _copied_size(operand: Operand, dtype: DType) -> int:
    """Return a bound on the elements that an uncut product copies for this operand."""
    if _needs_no_staging(operand, dtype):
        return 0
    size = stored_size(operand.shape, operand.strides)
    is_by_rows = nearest_order(operand.shape, operand.strides) == "C"
    may_be_repacked = not all(operand.strides[-2:]) or (len(operand.shape) > 2 and not is_by_rows)
    return size * (2 if may_be_repacked or isinstance(operand, View) else 1)


def is_needed(call: Call, *inputs: Operand) -> bool:
    """Tell if the product must be cut into tiles. In doubt it is, since tiles cost little."""
    backend, dtype, shape, out = call.backend, call.dtype, call.shape, call.out
    if not call.to_host and np.ndarray not in map(type, (out, *inputs)):
        return False
    sizes = [operand.size for operand in inputs]
    most = 2 * (sum(sizes) + prod(shape)) * dtype.itemsize
    if (most < _MIN_CHECKED_BYTES and backend.limit_bytes is None) or max(sizes) > _MAX_ELEMENTS:
        return False
    copies_of_result = 2  # On its way to `out`, it may have to be transposed.
    if out is None:
        copies_of_result = 1
    elif _needs_no_staging(out, dtype):
        copies_of_result = any(aliasing.is_overwritten(operand, out) for operand in inputs)
    copied = sum(_copied_size(operand, dtype) for operand in inputs)
    nbytes = (copies_of_result * prod(shape) + copied) * dtype.itemsize
    room = backend.room_bytes()
    if room < min(nbytes, MIN_ROOM):
        backend.make_room()
        room = backend.room_bytes()
    return MIN_ROOM <= room < nbytes


def _with_axis(operand: Operand, position: int) -> Operand:
    if isinstance(operand, View):
        return matrices.with_axis(operand, position)
    return np.expand_dims(operand, position)


def _broadcast_batch(operand: Operand, batch: Shape) -> Operand:
    shape = (*batch, *operand.shape[-2:])
    if isinstance(operand, View):
        return device_copy.broadcast(operand, shape)
    return operand if operand.shape == shape else np.broadcast_to(operand, shape)


def _as_tall_matrix(operand: Operand) -> Operand | None:
    """View a batch as one tall matrix, or return None if its strides do not allow that."""
    shape = prod(operand.shape[:-1]), operand.shape[-1]
    strides = reshaped_strides(operand.shape, operand.strides, operand.dtype.itemsize, shape)
    if strides is None:
        return None
    return operand.window(shape, strides) if isinstance(operand, View) else operand.reshape(shape)


def _fold_batch(a: Operand, b: Operand, c: Operand) -> tuple[Operand, Operand, Operand]:
    """Turn a batch that shares one B into one tall product, so that B is uploaded only once."""
    if len(c.shape) == 2 or any(b.strides[:-2]):
        return a, b, c
    tall_a, tall_c = _as_tall_matrix(a), _as_tall_matrix(c)
    if tall_a is None or tall_c is None:
        return a, b, c
    if isinstance(b, View):
        return tall_a, b.window(b.shape[-2:], b.strides[-2:]), tall_c
    first = (0,) * (len(b.shape) - 2)
    return tall_a, b[first], tall_c


def _new(backend: Backend, shape: Shape, dtype: DType, order: Order, on_host: bool) -> Operand:
    if on_host:
        return host_empty(shape, dtype, order)
    try:
        return device_copy.empty(backend, shape, dtype, order)
    except OutOfMemoryError as error:
        error.add_note(
            "A result on the device must fit it whole. One on the host, as out, need not."
        )
        raise


def _assign(target: Operand, source: Operand) -> None:
    if isinstance(target, View) or isinstance(source, View):
        placement.assign(target, source)
    else:
        target[...] = source


def multiply(call: Call, a: Operand | None, b: Operand) -> Operand:
    """Compute the product in tiles. If `a` is None, it is the adjoint of `b`.

    The shapes must be valid and not empty.
    """
    hermitian = a is None
    out = call.out
    if isinstance(out, np.ndarray) and resident_copy.touching(out):
        # `out` is resident, and its device copy must be updated from the whole result.
        order = nearest_order(out.shape, out.strides)
        whole = device_copy.empty(call.backend, call.shape, call.dtype, order)
        if call.reads_out:
            placement.assign(whole, out)
        placement.assign(out, multiply(call._replace(out=whole), a, b))
        return out
    column = len(b.shape) == 1
    row = column if a is None else len(a.shape) == 1
    if column:
        b = _with_axis(b, -1)
    if a is None:
        a = b
    elif row:
        a = _with_axis(a, -2)
    if out is None:
        order = natural_order(Layout(a.shape, a.strides), Layout(b.shape, b.strides))
        out = _new(call.backend, call.shape, call.dtype, order, call.to_host)
    c = _with_axis(out, -1) if column else out
    c = _with_axis(c, -2) if row else c
    a, b = (_broadcast_batch(operand, c.shape[:-2]) for operand in (a, b))
    if not hermitian:
        a, b, c = _fold_batch(a, b, c)

    target = c
    planned = _plan(call, a, b, c, hermitian)
    if planned is None:  # C overlaps an operand, so compute in a new array.
        order = nearest_order(c.shape, c.strides)
        target = _new(call.backend, c.shape, call.dtype, order, isinstance(c, np.ndarray))
        if call.reads_out:
            _assign(target, c)
        planned = _plan(call, a, b, target, hermitian)
    assert planned is not None
    tiles.stream(call.routine, call.backend, (a, b, target), call.dtype, *planned, call.product)
    if target is not c:
        _assign(c, target)
    return out


def _plan(
    call: Call, a: Operand, b: Operand, c: Operand, hermitian: bool
) -> tuple[Problem, Tiling] | None:
    """Plan the tiles. Return None if an early tile of C would overwrite what a later one reads."""
    overlapping = {
        which: operand for which, operand in ((A, a), (B, b)) if aliasing.is_overwritten(operand, c)
    }
    if len(overlapping) > 1 or not all(
        aliasing.is_overwritten_line_by_line(operand, c, -1 if which == A else -2)
        for which, operand in overlapping.items()
    ):
        return None
    stage_a, stage_b, stage_c = (not _needs_no_staging(x, call.dtype) for x in (a, b, c))
    is_crossed = hermitian and tiles.order_of_tiles(b) != tiles.order_of_tiles(c)
    staged = stage_a, stage_b, stage_c or is_crossed or bool(overlapping)
    *batch, m, n = c.shape
    sizes = tuple(batch), m, n, b.shape[-2], call.dtype.itemsize
    replaced = next(iter(overlapping), None)
    fresh_order = tiles.order_of_tiles(c) if call.to_host and call.out is None else None
    problem = Problem(*sizes, staged, call.reads_out, hermitian, replaced, fresh_order)
    room = max(call.backend.room_bytes(), MIN_ROOM)
    # The rest is for the workspace, and for the pool's rounding.
    tiling = plan_tiles(problem, min(room - room // 16, _MAX_ROOM))
    return (problem, tiling) if tiling else None
