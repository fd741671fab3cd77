"""Pinned buffers, which a GPU reads and writes at the speed of the bus. All GPUs share them."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from gpulinalg._backends.cuda.driver import Context, Finalized, check, cu
from gpulinalg._backends.cuda.streams import OwnStream
from gpulinalg._dtypes import HostArray

LANE_BYTES = 4 << 20
MOST_LANES = 64


class _Pinned(Finalized):
    def __init__(self, context: Context, address: int) -> None:
        self._address = address
        memory = {"data": (address, False), "shape": (LANE_BYTES,), "typestr": "|u1"}
        self.__array_interface__ = {"version": 3, **memory}
        self.context = context

    def release(self) -> None:
        check(cu.cuMemFreeHost, self._address)


class Lane:
    """A buffer and its streams, for one thread at a time."""

    def __init__(self, context: Context) -> None:
        status, address = cu.cuMemHostAlloc(LANE_BYTES, cu.CU_MEMHOSTALLOC_PORTABLE)
        # If the system will pin no more, ordinary memory is slower but just as right.
        self.buffer: HostArray = (
            np.empty(LANE_BYTES, np.uint8) if status else np.asarray(_Pinned(context, int(address)))
        )
        self.address: int = self.buffer.ctypes.data
        self._streams: dict[Context, OwnStream] = {}

    def stream(self, context: Context) -> Any:
        if context not in self._streams:
            self._streams[context] = OwnStream(context)
        return self._streams[context].stream


_idle: deque[Lane] = deque()
_permits = threading.Semaphore(MOST_LANES)


@contextmanager
def borrow(context: Context) -> Iterator[Lane]:
    with _permits:
        try:
            lane = _idle.pop()
        except IndexError:
            lane = Lane(context)
        try:
            yield lane
        finally:
            _idle.append(lane)


def free_idle() -> None:
    _idle.clear()
