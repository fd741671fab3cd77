"""Pinned buffers, which a GPU reads and writes at the speed of the bus. All GPUs share them."""

import threading
import weakref
from collections import deque

import numpy as np

from gpulinalg._backends.cuda.driver import Context, Finalized, check, cu
from gpulinalg._backends.cuda.streams import Event
from gpulinalg._dtypes import HostArray

LANE_BYTES = 4 << 20
MOST_PINNED_BYTES = 512 << 20


class _Pinned(Finalized):
    def __init__(self, context: Context, address: int) -> None:
        self._address = address
        memory = {"data": (address, False), "shape": (LANE_BYTES,), "typestr": "|u1"}
        self.__array_interface__ = {"version": 3, **memory}
        self.context = context

    def release(self) -> None:
        check(cu.cuMemFreeHost, self._address)


_pinned: weakref.WeakSet[_Pinned] = weakref.WeakSet()
_pinning = threading.Lock()


def pinned_bytes() -> int:
    return len(_pinned) * LANE_BYTES


def _pin(context: Context) -> HostArray | None:
    with _pinning:
        if pinned_bytes() + LANE_BYTES > MOST_PINNED_BYTES:
            return None
        status, address = cu.cuMemHostAlloc(LANE_BYTES, cu.CU_MEMHOSTALLOC_PORTABLE)
        if status:
            return None
        _pinned.add(memory := _Pinned(context, int(address)))
        return np.asarray(memory)


class Lane:
    """A buffer, for one piece at a time."""

    def __init__(self, buffer: HostArray) -> None:
        self.buffer = buffer
        self.address: int = buffer.ctypes.data
        self._events: dict[Context, Event] = {}

    def event(self, context: Context) -> Event:
        if context not in self._events:
            self._events[context] = Event(context)
        return self._events[context]


_idle: deque[Lane] = deque()


def take(context: Context, needed: bool) -> Lane | None:
    """If no more can be pinned, one that is `needed` is ordinary memory: slower, but as right."""
    try:
        return _idle.pop()
    except IndexError:
        buffer = _pin(context)
    if buffer is None and needed:
        buffer = np.empty(LANE_BYTES, np.uint8)
    return None if buffer is None else Lane(buffer)


def give_back(lanes: list[Lane]) -> None:
    _idle.extend(lane for lane in lanes if not lane.buffer.flags.owndata)


def free_idle() -> None:
    _idle.clear()
