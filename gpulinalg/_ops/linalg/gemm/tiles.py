"""Streaming the tiles of a product through a device that cannot hold its host matrices.

While one product of tiles is computed, the next one's tiles are uploaded and the last one's result
is downloaded.
"""

import itertools
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple, TypeAlias

from gpulinalg._backends.seam.protocol import AsyncCopies, Backend, nothing_to_wait_for
from gpulinalg._backends.seam.view import View
from gpulinalg._base import progress
from gpulinalg._base.dtypes import DType
from gpulinalg._base.layout import (
    Order,
    Shape,
    contiguous_strides,
    divide_up,
    nearest_order,
    spans,
    swap_last_two,
)
from gpulinalg._ops.arrays import device_copy, host_copy
from gpulinalg._ops.checks.operands import Box, Operand, part
from gpulinalg._ops.linalg.gemm.tile_plan import A, B, C, Problem, Tiling, adjoint_slots, slots

# Queues C = A B, given the three tiles and whether this is the first part of their sum.
# On a Hermitian diagonal, A is None.
TileProduct: TypeAlias = Callable[[Any, View, View, bool], None]


class _TileBoxes(NamedTuple):
    """Where the three tiles of one product lie, and whether it starts or ends their sum."""

    a: Box | None  # None on a Hermitian diagonal, where it is the adjoint of B's
    b: Box
    c: Box
    is_first: bool
    is_last: bool


def _result_tiles(problem: Problem, tiling: Tiling) -> Iterator[tuple[range, range]]:
    """Yield the rows and columns of each tile of C, in the order in which they are computed."""
    if tiling.stays == B:
        return ((i, j) for j in spans(problem.n, tiling.n) for i in spans(problem.m, tiling.m))
    return (
        (i, j)
        for i in spans(problem.m, tiling.m)
        for j in spans(i.stop if problem.hermitian else problem.n, tiling.n)
    )


def _tile_products(problem: Problem, tiling: Tiling) -> Iterator[_TileBoxes]:
    """Yield every product of tiles, in order."""
    for batch in itertools.product(*map(spans, problem.batch, tiling.batch)):
        for i, j in _result_tiles(problem, tiling):
            for k in spans(problem.k, tiling.k):
                a: Box | None = (*batch, i, k)
                if problem.hermitian:
                    a = None if i == j else (*batch, k, i)
                yield _TileBoxes(
                    a, (*batch, k, j), (*batch, i, j), k.start == 0, k.stop == problem.k
                )


def _count_tile_products(problem: Problem, tiling: Tiling) -> int:
    lengths, sides = ((*x.batch, x.m, x.n, x.k) for x in (problem, tiling))
    *others, down, across, along = (
        divide_up(x, side) for x, side in zip(lengths, sides, strict=True)
    )
    result_tiles = down * (down + 1) // 2 if problem.hermitian else down * across
    return prod(others) * along * result_tiles


@dataclass(eq=False)
class _Slot:
    """Room for one tile."""

    room: View
    tile: View
    box: Box = ()
    wait: Callable[[], None] = nothing_to_wait_for  # for its transfer

    def settled(self) -> View:
        """Wait for the slot's transfer, and return its tile."""
        self.wait()
        self.wait = nothing_to_wait_for
        return self.tile


class _Feed:
    """The supplier of one matrix's tiles. The matrix has the product's batch axes.

    With no `rooms`, it is already on the device, and its tiles are views of it.
    """

    def __init__(self, whole: Operand, order: Order, rooms: list[View], is_read: bool) -> None:
        self._whole, self._order, self._is_read = whole, order, is_read
        self._slots = deque(_Slot(room, room) for room in rooms)  # the latest last

    def _distinct(self, box: Box) -> Box:
        """Cut the box to one matrix along each broadcast batch axis."""
        batch = zip(box[:-2], self._whole.strides, strict=False)
        return (*(span if stride else range(1) for span, stride in batch), *box[-2:])

    def _slot_of(self, box: Box) -> _Slot | None:
        distinct = self._distinct(box)
        return next((slot for slot in self._slots if slot.box == distinct), None)

    def _packed(self, room: View, shape: Shape) -> View:
        if self._order == "C":
            return room.window(shape, contiguous_strides(shape, room.dtype.itemsize, "C"))
        turned = swap_last_two(shape)
        strides = contiguous_strides(turned, room.dtype.itemsize, "C")
        return room.window(turned, strides).transposed()

    def request(self, async_copies: AsyncCopies, box: Box | None) -> None:
        """Give the tile a slot, and start its transfer unless it is there already."""
        if box is None or not self._slots:
            return
        slot = self._slot_of(box)
        if slot is None:
            slot = self._slots[0]
            slot.settled()
            slot.box = self._distinct(box)
            source = part(self._whole, slot.box)
            slot.tile = self._packed(slot.room, source.shape)
            if self._is_read:
                if isinstance(source, View):
                    device_copy.copy(slot.tile, source)
                else:
                    slot.wait = host_copy.start_upload(async_copies, slot.tile, source)
        self._slots.remove(slot)
        self._slots.append(slot)

    def request_ahead(self, async_copies: AsyncCopies, box: Box | None) -> None:
        """Request the next product's tile, while the current one's slot is still in use."""
        if self._is_read and len(self._slots) > 1:
            self.request(async_copies, box)

    def tile(self, box: Box) -> View:
        slot = self._slot_of(box)
        found = slot.settled() if slot else part(self._whole, box)
        assert isinstance(found, View)
        return device_copy.broadcast(found, tuple(map(len, box)))

    def send_back(self, async_copies: AsyncCopies, box: Box) -> None:
        if slot := self._slot_of(box):
            target = part(self._whole, box)
            if isinstance(target, View):
                device_copy.copy(target, slot.tile)
            else:
                slot.wait = host_copy.start_download(async_copies, target, slot.tile)

    def finish(self) -> None:
        for slot in self._slots:
            slot.settled()


def order_of_tiles(matrix: Operand) -> Order:
    return nearest_order(matrix.shape[-2:], matrix.strides[-2:])


def stream(
    routine: str,
    backend: Backend,
    matrices: tuple[Operand, Operand, Operand],
    dtype: DType,
    problem: Problem,
    tiling: Tiling,
    product: TileProduct,
) -> None:
    """Compute C tile by tile. `matrices` are A, B and C, or B, B and C if Hermitian."""

    def feed(which: int, shape: Shape, count: int, is_read: bool = True) -> _Feed:
        # BLAS can conjugate one operand only if all three lie in one order.
        like = B if problem.hermitian and dtype.kind == "c" else which
        rooms = [device_copy.empty(backend, (*tiling.batch, *shape), dtype) for _ in range(count)]
        return _Feed(matrices[which], order_of_tiles(matrices[like]), rooms, is_read)

    # All the room is taken first, so that running out leaves C as it was.
    m, n, k = tiling.m, tiling.n, tiling.k
    a = feed(A, (m, k), slots(problem, tiling, A))
    b = feed(B, (k, n), slots(problem, tiling, B))
    c = feed(C, (m, n), slots(problem, tiling, C), problem.reads_c)
    upper = feed(C, (n, m), adjoint_slots(problem, tiling), is_read=False)
    pairs = itertools.pairwise(itertools.chain(_tile_products(problem, tiling), [None]))
    with (
        backend.new_async_copies() as async_copies,
        progress.if_long(routine, _count_tile_products(problem, tiling)) as advance,
    ):
        for current, following in pairs:
            assert current is not None
            for each, box in ((a, current.a), (b, current.b), (c, current.c)):
                each.request(async_copies, box)
            left = a.tile(current.a) if current.a else None
            right = b.tile(current.b)
            result = c.tile(current.c)
            if following:  # A transfer starts behind the queued work, so these go first.
                for each, box in ((a, following.a), (b, following.b), (c, following.c)):
                    each.request_ahead(async_copies, box)
            left = left.adjoint() if left and problem.hermitian else left
            product(left, right, result, current.is_first)
            if current.is_last:
                c.send_back(async_copies, current.c)
            if current.is_last and problem.hermitian and left:
                across = swap_last_two(current.c)
                upper.request(async_copies, across)
                device_copy.copy(upper.tile(across), result.adjoint())
                upper.send_back(async_copies, across)
            advance()
        c.finish()
        upper.finish()
