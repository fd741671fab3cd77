"""Products whose host matrices do not fit the device: when that is, and how they become tiles."""

from math import prod
from typing import NamedTuple

import numpy as np

from gpulinalg._backends.protocol import Backend
from gpulinalg._backends.view import View
from gpulinalg._dtypes import DType
from gpulinalg._exhaustion import host_empty
from gpulinalg._layout import Order, Shape, nearest_order
from gpulinalg._ops import copies, matrices, tiles, transfers
from gpulinalg._ops.operands import Operand, region
from gpulinalg._ops.product_plan import Layout, natural_order
from gpulinalg._ops.tile_plan import A, Problem, Tiling, plan_tiles
from gpulinalg._overlap import may_overlap

# With less room, tiles would be so small that the call would seem to hang. More gains nothing.
LEAST_ROOM, _MOST_ROOM = 1 << 20, 8 << 30
_ALWAYS_TRIED = 64 << 20  # Asking the driver for its free memory would show in a smaller call.
_MOST_ELEMENTS = 2**42  # Only a broadcast view has more.


def _uploaded_size(operand: Operand) -> int:
    if isinstance(operand, View):
        return 0
    batch = zip(operand.shape[:-2], operand.strides, strict=False)
    return prod(length for length, stride in batch if stride) * prod(operand.shape[-2:])


def is_needed(
    backend: Backend, dtype: DType, shape: Shape, out: Operand | None, *inputs: Operand
) -> bool:
    """`shape` is the result's."""
    uploaded = sum(map(_uploaded_size, inputs))
    nbytes = (uploaded + prod(shape) * (not isinstance(out, View))) * dtype.itemsize
    if nbytes < _ALWAYS_TRIED and backend.limit_bytes is None:
        return False
    if not (uploaded or isinstance(out, np.ndarray)) or any(
        x.size > _MOST_ELEMENTS for x in inputs
    ):
        return False
    return LEAST_ROOM <= backend.room_bytes() < nbytes


def _with_axis(operand: Operand, position: int) -> Operand:
    if isinstance(operand, View):
        return matrices.with_axis(operand, position)
    return np.expand_dims(operand, position)


def _in_batch(operand: Operand, batch: Shape) -> Operand:
    shape = (*batch, *operand.shape[-2:])
    if isinstance(operand, View):
        return copies.broadcast(operand, shape)
    return operand if operand.shape == shape else np.broadcast_to(operand, shape)


def _is_spoilt(operand: Operand, which: int, c: Operand, problem: Problem, tiling: Tiling) -> bool:
    """Whether an early tile of C would overwrite what a later one reads of A or B."""
    uncut = tiling.n == problem.n if which == A else tiling.m == problem.m
    if uncut and tiling.k == problem.k and region(operand) == region(c):
        return False  # As in X = X S, each tile needs only the one that it replaces.
    return may_overlap(region(operand), region(c))


def _new(backend: Backend, shape: Shape, dtype: DType, order: Order, on_host: bool) -> Operand:
    if on_host:
        return host_empty(shape, dtype, order)
    return copies.empty(backend, shape, dtype, order)


def _assign(target: Operand, source: Operand) -> None:
    if isinstance(target, View) or isinstance(source, View):
        transfers.assign(target, source)
    else:
        target[...] = source


class Call(NamedTuple):
    routine: str
    backend: Backend
    dtype: DType
    shape: Shape  # of the result
    out: Operand | None
    to_host: bool  # if there is no `out`
    reads_out: bool
    product: tiles.Product


def multiply(call: Call, a: Operand | None, b: Operand) -> Operand:
    """With no `a`, that is the adjoint of `b`. The shapes are valid and not empty."""
    hermitian, out = a is None, call.out
    row, column = len((b if a is None else a).shape) == 1, len(b.shape) == 1
    b = _with_axis(b, -1) if column else b
    a = b if a is None else _with_axis(a, -2) if row else a
    if out is None:
        order = natural_order(Layout(a.shape, a.strides), Layout(b.shape, b.strides))
        out = _new(call.backend, call.shape, call.dtype, order, call.to_host)
    c = _with_axis(out, -1) if column else out
    c = _with_axis(c, -2) if row else c
    a, b = (_in_batch(operand, c.shape[:-2]) for operand in (a, b))

    if isinstance(out, np.ndarray):
        transfers.check_before_write(out)
    problem, tiling = _plan(call, a, b, c, hermitian)
    target = c
    if any(_is_spoilt(x, which, c, problem, tiling) for which, x in enumerate((a, b))):
        order = nearest_order(c.shape, c.strides)
        target = _new(call.backend, c.shape, call.dtype, order, isinstance(c, np.ndarray))
        if call.reads_out:
            _assign(target, c)
        problem, tiling = _plan(call, a, b, target, hermitian)
    arguments = call.dtype, problem, tiling, call.product
    tiles.stream(call.routine, call.backend, (a, b, target), *arguments)
    if target is not c:
        _assign(c, target)
    if isinstance(out, np.ndarray):
        transfers.update_mirrors(out)
    return out


def _plan(
    call: Call, a: Operand, b: Operand, c: Operand, hermitian: bool
) -> tuple[Problem, Tiling]:
    *batch, m, n = c.shape
    on_host = not isinstance(a, View), not isinstance(b, View), not isinstance(c, View)
    sizes = tuple(batch), m, n, b.shape[-2], call.dtype.itemsize
    problem = Problem(*sizes, on_host, call.reads_out, hermitian)
    room = max(call.backend.room_bytes(), LEAST_ROOM)
    # The rest is for the workspace, and for the pool's rounding.
    return problem, plan_tiles(problem, min(room - room // 16, _MOST_ROOM))
