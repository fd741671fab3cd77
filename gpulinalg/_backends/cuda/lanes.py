"""Pinned buffers, which a GPU reads and writes at the speed of the bus. All GPUs share them."""

import threading
import weakref
from collections import deque
from typing import Any

import numpy as np

from gpulinalg._backends.cuda.driver import Context, Finalized, check, cu
from gpulinalg._backends.cuda.streams import OwnStream
from gpulinalg._dtypes import HostArray

LANE_BYTES = 8 << 20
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


def _new_buffer(context: Context) -> HostArray:
    """If no more can be pinned, ordinary memory is slower but just as right."""
    with _pinning:
        if pinned_bytes() + LANE_BYTES <= MOST_PINNED_BYTES:
            status, address = cu.cuMemHostAlloc(LANE_BYTES, cu.CU_MEMHOSTALLOC_PORTABLE)
            if not status:
                _pinned.add(memory := _Pinned(context, int(address)))
                return np.asarray(memory)
    return np.empty(LANE_BYTES, np.uint8)


class Lane:
    """A buffer and its streams, for one thread at a time."""

    def __init__(self, context: Context) -> None:
        self.buffer = _new_buffer(context)
        self.address: int = self.buffer.ctypes.data
        self._streams: dict[Context, OwnStream] = {}

    def stream(self, context: Context) -> Any:
        if context not in self._streams:
            self._streams[context] = OwnStream(context)
        return self._streams[context].stream


idle: deque[Lane] = deque()


def take(context: Context) -> Lane:
    """Put it back in `idle` afterwards."""
    try:
        return idle.pop()
    except IndexError:
        return Lane(context)
