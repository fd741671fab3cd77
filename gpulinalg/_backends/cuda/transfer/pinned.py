"""Pinned buffers, which a GPU reads and writes at the speed of the bus. All GPUs share them."""

import threading
import weakref
from collections import deque
from functools import partial

import numpy as np

from gpulinalg._backends.cuda.runtime.driver import Context, Finalized, check, cu
from gpulinalg._backends.cuda.runtime.streams import Event
from gpulinalg._base.dtypes import HostArray

BUFFER_BYTES = 6 << 20
MAX_PINNED_BYTES = 512 << 20


class _Pinned(Finalized):
    def __init__(self, context: Context, address: int) -> None:
        self._address = address
        memory = {"data": (address, False), "shape": (BUFFER_BYTES,), "typestr": "|u1"}
        self.__array_interface__ = {"version": 3, **memory}
        self.context = context

    def release(self) -> None:
        assert self.context is not None
        self.context.between_captures(partial(check, cu.cuMemFreeHost, self._address))


_pinned: weakref.WeakSet[_Pinned] = weakref.WeakSet()
_pinning = threading.Lock()


def pinned_bytes() -> int:
    return len(_pinned) * BUFFER_BYTES


def _pin(context: Context) -> HostArray | None:
    with _pinning:
        if pinned_bytes() + BUFFER_BYTES > MAX_PINNED_BYTES:
            return None
        status, address = cu.cuMemHostAlloc(BUFFER_BYTES, cu.CU_MEMHOSTALLOC_PORTABLE)
        if status:
            return None
        _pinned.add(memory := _Pinned(context, int(address)))
        return np.asarray(memory)


class Buffer:
    """A staging buffer, which holds one piece of a transfer at a time."""

    def __init__(self, array: HostArray) -> None:
        self.array = array
        self.address: int = array.ctypes.data
        self._events: dict[Context, Event] = {}

    def event(self, context: Context) -> Event:
        if context not in self._events:
            self._events[context] = Event(context)
        return self._events[context]


_idle: deque[Buffer] = deque()


def take(context: Context, needed: bool) -> Buffer | None:
    """Return an idle or newly pinned buffer.

    If no more can be pinned, return None, or a slower pageable buffer if one is `needed`.
    """
    try:
        return _idle.pop()
    except IndexError:
        array = _pin(context)
    if array is None and needed:
        array = np.empty(BUFFER_BYTES, np.uint8)
    return None if array is None else Buffer(array)


def give_back(buffers: list[Buffer]) -> None:
    _idle.extend(buffer for buffer in buffers if not buffer.array.flags.owndata)


def free_idle() -> None:
    _idle.clear()
