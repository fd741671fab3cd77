"""Streaming the tiles of a product through a device that cannot hold its host matrices.

While one step is computed, the next one's tiles go up and the last one's come down.
"""

import itertools
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple, TypeAlias

from gpulinalg import _progress
from gpulinalg._backends.protocol import Backend, Courier, nothing_to_wait_for
from gpulinalg._backends.view import View
from gpulinalg._dtypes import DType
from gpulinalg._layout import Shape, contiguous_strides, nearest_order
from gpulinalg._ops import copies, transfers
from gpulinalg._ops.operands import Operand
from gpulinalg._ops.tile_plan import A, B, C, Problem, Tiling, slots

Box: TypeAlias = tuple[range, ...]
# Queues C = A B, given the three tiles and whether this is the first part of their sum.
# On a Hermitian diagonal, A is None.
Product: TypeAlias = Callable[[Any, View, View, bool], None]


class _Step(NamedTuple):
    a: Box | None  # None on a Hermitian diagonal, where it is the adjoint of B's
    b: Box
    c: Box
    is_first: bool
    is_last: bool


def _spans(length: int, side: int) -> Iterator[range]:
    return (range(start, min(start + side, length)) for start in range(0, length, side))


def _corners(problem: Problem, tiling: Tiling) -> Iterator[tuple[range, range]]:
    if tiling.stays == B:
        return ((i, j) for j in _spans(problem.n, tiling.n) for i in _spans(problem.m, tiling.m))
    return (
        (i, j)
        for i in _spans(problem.m, tiling.m)
        for j in _spans(i.stop if problem.hermitian else problem.n, tiling.n)
    )


def _steps(problem: Problem, tiling: Tiling) -> Iterator[_Step]:
    for batch in itertools.product(*map(_spans, problem.batch, tiling.batch)):
        for i, j in _corners(problem, tiling):
            for k in _spans(problem.k, tiling.k):
                a = (*batch, i, k) if not problem.hermitian else (*batch, k, i) if i != j else None
                yield _Step(a, (*batch, k, j), (*batch, i, j), k.start == 0, k.stop == problem.k)


def _count_steps(problem: Problem, tiling: Tiling) -> int:
    lengths, sides = ((*x.batch, x.m, x.n, x.k) for x in (problem, tiling))
    *others, down, across, along = (-(-x // side) for x, side in zip(lengths, sides, strict=True))
    return prod(others) * along * (down * (down + 1) // 2 if problem.hermitian else down * across)


def _part(whole: Operand, box: Box) -> Operand:
    if isinstance(whole, View):
        offset = sum(span.start * stride for span, stride in zip(box, whole.strides, strict=True))
        return whole.window(tuple(map(len, box)), whole.strides, offset)
    return whole[tuple(slice(span.start, span.stop) for span in box)]


@dataclass(eq=False)
class _Slot:
    """Room for one tile of a host matrix."""

    room: View
    tile: View
    box: Box = ()
    wait: Callable[[], None] = nothing_to_wait_for  # for its transfer

    def settled(self) -> View:
        self.wait()
        self.wait = nothing_to_wait_for
        return self.tile


class _Feed:
    """The tiles of one matrix, which has the product's batch axes."""

    def __init__(self, whole: Operand, rooms: list[View], is_read: bool = True) -> None:
        self._whole, self._is_read = whole, is_read
        self._slots = deque(_Slot(room, room) for room in rooms)  # the latest last

    def _distinct(self, box: Box) -> Box:
        batch = zip(box[:-2], self._whole.strides, strict=False)
        return (*(span if stride else range(1) for span, stride in batch), *box[-2:])

    def _slot_of(self, box: Box) -> _Slot | None:
        distinct = self._distinct(box)
        return next((slot for slot in self._slots if slot.box == distinct), None)

    def request(self, courier: Courier, box: Box | None, ahead: bool = False) -> None:
        """`ahead` is before the step at hand has been queued, when its slot cannot be had."""
        if box is None or len(self._slots) <= ahead or (ahead and not self._is_read):
            return
        slot = self._slot_of(box)
        if slot is None:
            slot = self._slots[0]
            slot.settled()
            slot.box = self._distinct(box)
            host = _part(self._whole, slot.box)
            order = nearest_order(host.shape, host.strides)
            strides = contiguous_strides(host.shape, slot.room.dtype.itemsize, order)
            slot.tile = slot.room.window(host.shape, strides)
            if self._is_read and not isinstance(host, View):
                slot.wait = transfers.start_upload(courier, slot.tile, host)
        self._slots.remove(slot)
        self._slots.append(slot)

    def tile(self, box: Box) -> View:
        slot = self._slot_of(box)
        found = slot.settled() if slot else _part(self._whole, box)
        assert isinstance(found, View)
        return copies.broadcast(found, tuple(map(len, box)))

    def send_back(self, courier: Courier, box: Box) -> None:
        host = _part(self._whole, box)
        if (slot := self._slot_of(box)) and not isinstance(host, View):
            slot.wait = transfers.start_download(courier, host, slot.tile)

    def finish(self) -> None:
        for slot in self._slots:
            slot.settled()


def stream(
    routine: str,
    backend: Backend,
    matrices: tuple[Operand, Operand, Operand],
    dtype: DType,
    problem: Problem,
    tiling: Tiling,
    product: Product,
) -> None:
    """If the problem is Hermitian, the first two matrices are both B."""

    def feed(which: int, shape: Shape) -> _Feed:
        count = slots(problem, tiling, which) if problem.on_host[which] else 0
        rooms = [copies.empty(backend, (*tiling.batch, *shape), dtype) for _ in range(count)]
        return _Feed(matrices[which], rooms, problem.reads_c or which != C)

    # All the room is taken first, so that running out leaves C as it was.
    _, m, n, k, _ = tiling
    a, b, c = feeds = feed(A, (m, k)), feed(B, (k, n)), feed(C, (m, n))
    steps = itertools.pairwise(itertools.chain(_steps(problem, tiling), [None]))
    with (
        backend.new_courier() as courier,
        _progress.if_long(routine, _count_steps(problem, tiling)) as advance,
    ):
        for step, following in steps:
            assert step is not None
            for each, box in zip(feeds, step[:3], strict=True):
                each.request(courier, box)
            right, result = b.tile(step.b), c.tile(step.c)
            left = a.tile(step.a) if step.a else None
            left = _adjoint(left) if left and problem.hermitian else left
            # A transfer starts behind the work that is queued, so these go before the product.
            for each, box in zip(feeds, following[:3] if following else (), strict=False):
                each.request(courier, box, ahead=True)
            product(left, right, result, step.is_first)
            if step.is_last:
                if problem.hermitian and step.a:
                    across = *step.c[:-2], step.c[-1], step.c[-2]
                    transfers.assign(_part(matrices[C], across), _adjoint(result))
                c.send_back(courier, step.c)
            advance()
        c.finish()


def _adjoint(view: View) -> View:
    return view.transposed().conjugated()
