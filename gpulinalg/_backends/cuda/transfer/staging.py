"""Large transfers, in pieces through pinned buffers.

The driver moves pageable memory on one thread, at a fraction of the bus's speed. Here helpers
gather, convert and scatter the pieces, while the calling thread sends them, both ways at once.
"""

from collections import deque
from typing import Any, NamedTuple

import numpy as np

from gpulinalg._backends.cuda.runtime.driver import Context, cu
from gpulinalg._backends.cuda.runtime.streams import CudaQueue, Event, OwnStream
from gpulinalg._backends.cuda.transfer import pinned
from gpulinalg._backends.cuda.transfer.copy_threads import Copier, assign
from gpulinalg._backends.cuda.transfer.direct import is_pinned, runs_of, send
from gpulinalg._backends.cuda.transfer.pinned import Buffer
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import HostArray
from gpulinalg._base.layout import Piece, pieces
from gpulinalg._base.same_bytes import have_same_bytes

# Each piece costs the calling thread 70 us or more, so pieces fill a buffer if they can.
MIN_PIECE_BYTES, MAX_PIECE_BYTES = 1 << 20, pinned.BUFFER_BYTES
_MIN_PIECES = 8
_SPARE_BUFFERS = 8  # in addition to one for each helper, to keep the bus busy while they copy


def lone_piece_bytes(nbytes: int) -> int:
    """Return the piece size for a transfer that must keep the helpers busy by itself."""
    return min(max(nbytes // _MIN_PIECES, MIN_PIECE_BYTES), MAX_PIECE_BYTES)


class Bus:
    """A GPU's two copy streams, one for each direction. They never wait for other streams."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self._streams = {to_device: OwnStream(context) for to_device in (True, False)}
        # Reuse events, because Python would ignore a Ctrl-C that landed in an event's finalizer.
        self.spare_events: list[Event] = []

    def stream(self, to_device: bool) -> Any:
        return self._streams[to_device].stream

    def take_event(self) -> Event:
        try:
            return self.spare_events.pop()
        except IndexError:
            return Event(self.context)


class Transfer:
    """One array's transfer, which starts after the work that is now on the queue."""

    def __init__(
        self,
        queue: CudaQueue,
        bus: Bus,
        view: View,
        host: HostArray,
        to_device: bool,
        piece_bytes: int,
    ) -> None:
        self._bus = bus
        self.view, self.host, self.to_device = view, host, to_device
        self.needs_no_buffer = is_pinned(view, host)
        self.awaited: Event | None = bus.take_event().record(queue.stream)
        max_elements = piece_bytes // view.dtype.itemsize
        self.unstarted = deque(pieces(view.shape, view.strides, max_elements))
        self.unfinished = len(self.unstarted)

    def may_start(self) -> bool:
        if awaited := self.awaited:
            if awaited.is_pending():
                return False
            self.awaited = None
            self._bus.spare_events.append(awaited)
        return True

    def deliver(self, host: HostArray, staged: HostArray) -> None:
        """Take a piece that has been downloaded. A helper calls this."""
        assign(host, staged)


class Comparison(Transfer):
    """A download that is compared with its host array, and writes nothing."""

    def __init__(
        self, queue: CudaQueue, bus: Bus, view: View, host: HostArray, piece_bytes: int
    ) -> None:
        super().__init__(queue, bus, view, host, False, piece_bytes)
        self.needs_no_buffer, self.is_same = False, True

    def deliver(self, host: HostArray, staged: HostArray) -> None:
        if not have_same_bytes(host, staged):
            self.is_same = False


class _PieceCopy(NamedTuple):
    transfer: Transfer
    piece: Piece
    buffer: Buffer

    def host_and_staged(self) -> tuple[HostArray, HostArray]:
        host = self.transfer.host[self.piece.key]
        return host, np.ndarray(host.shape, self.transfer.view.dtype, self.buffer.array)


class Stager:
    """One thread's staged transfers, which advance only while it waits for one of them.

    The context must be current.
    """

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._copier: Copier[_PieceCopy] = Copier()
        self._pending: dict[bool, deque[Transfer]] = {False: deque(), True: deque()}
        self._uploaded_last = False
        self._on_bus: deque[tuple[_PieceCopy, Event]] = deque()
        self._max_buffers = self._copier.helpers + _SPARE_BUFFERS
        self._taken: list[Buffer] = []
        self._free: list[Buffer] = []

    def add(self, transfer: Transfer) -> Transfer:
        self._pending[transfer.to_device].append(transfer)
        return transfer

    def finish(self, transfer: Transfer) -> None:
        while transfer.unfinished:
            if self._start_a_piece():
                continue
            if self._copier.has_news() or (self._copier.unreported and not self._on_bus):
                self._after_copy(self._copier.next_ended())
            elif self._on_bus:
                self._after_bus(*self._on_bus.popleft())
            elif awaited := self._pending[transfer.to_device][0].awaited:
                awaited.synchronize()

    def close(self) -> None:
        """Stop the unfinished transfers where they are, and give the buffers back."""
        self._copier.abandon()
        if len(self._free) < len(self._taken):
            for to_device in (True, False):
                cu.cuStreamSynchronize(self._bus.stream(to_device))
        taken, self._taken = self._taken, []
        pinned.give_back(taken)

    def _has_free_buffer(self) -> bool:
        if not self._free and len(self._taken) < self._max_buffers:
            if buffer := pinned.take(self._bus.context, needed=not self._taken):
                self._taken.append(buffer)
                self._free.append(buffer)
            else:
                self._max_buffers = len(self._taken)
        return bool(self._free)

    def _start_a_piece(self) -> bool:
        """Start the next piece, alternating the two directions. Return False if none can start."""
        for to_device in (not self._uploaded_last, self._uploaded_last):
            pending = self._pending[to_device]
            if pending and self._has_free_buffer() and pending[0].may_start():
                break
        else:
            return False
        move = _PieceCopy(pending[0], pending[0].unstarted.popleft(), self._free.pop())
        if not pending[0].unstarted:
            pending.popleft()
        self._uploaded_last = to_device
        if to_device and not move.transfer.needs_no_buffer:
            host, staged = move.host_and_staged()
            self._copier.start(staged, host, move)
        else:
            self._send(move)
        return True

    def _send(self, move: _PieceCopy) -> None:
        transfer, piece, buffer = move
        view, stream = transfer.view, self._bus.stream(transfer.to_device)
        host = transfer.host[piece.key].ctypes.data if transfer.needs_no_buffer else buffer.address
        send(stream, view.ptr + piece.offset, host, runs_of(view, piece.shape), transfer.to_device)
        self._on_bus.append((move, buffer.event(self._bus.context).record(stream)))

    def _after_copy(self, move: _PieceCopy) -> None:
        if move.transfer.to_device:
            self._send(move)
        else:
            self._end(move)

    def _after_bus(self, move: _PieceCopy, arrived: Event) -> None:
        arrived.synchronize()
        if move.transfer.to_device or move.transfer.needs_no_buffer:
            self._end(move)
        else:
            self._copier.start(*move.host_and_staged(), move, move.transfer.deliver)

    def _end(self, move: _PieceCopy) -> None:
        move.transfer.unfinished -= 1
        self._free.append(move.buffer)
