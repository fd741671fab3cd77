"""Streams and events."""

import itertools
import weakref
from typing import Any

from gpulinalg._backends.cuda.runtime import borrowed
from gpulinalg._backends.cuda.runtime.driver import Context, Finalized, check, cu
from gpulinalg._backends.seam.protocol import Queue
from gpulinalg._base.tracing import Stopwatch
from gpulinalg.errors import DeviceError

LEGACY_STREAM = 1

# A logical clock, which orders the moments at which work was queued and waits were placed.
clock = itertools.count(1)


class Event(Finalized):
    def __init__(self, context: Context, timed: bool = False) -> None:
        flags = 0 if timed else int(cu.CUevent_flags.CU_EVENT_DISABLE_TIMING)
        self.handle = check(cu.cuEventCreate, flags)
        self.context = context

    def record(self, stream: Any) -> "Event":
        check(cu.cuEventRecord, self.handle, stream)
        return self

    def is_pending(self) -> bool:
        return bool(cu.cuEventQuery(self.handle)[0] == cu.CUresult.CUDA_ERROR_NOT_READY)

    def synchronize(self) -> None:
        check(cu.cuEventSynchronize, self.handle)

    def release(self) -> None:
        check(cu.cuEventDestroy, self.handle)


class _StreamStopwatch(Stopwatch):
    """A pair of events that times work on a stream. The host waits only when it reads the time."""

    def __init__(self, context: Context, stream: Any) -> None:
        self._context, self._stream = context, stream
        with context:
            self._first, self._last = Event(context, timed=True), Event(context, timed=True)

    def start(self) -> None:
        with self._context:
            self._first.record(self._stream)

    def stop(self) -> None:
        with self._context:
            self._last.record(self._stream)

    def seconds(self) -> float:
        """Return the elapsed time, or NaN after a fault, so that the profile can still be read."""
        try:
            with self._context:
                self._last.synchronize()
                ms = check(cu.cuEventElapsedTime, self._first.handle, self._last.handle)
        except DeviceError:
            return float("nan")
        return float(ms) / 1e3


class OwnStream(Finalized):
    def __init__(self, context: Context) -> None:
        flags = int(cu.CUstream_flags.CU_STREAM_NON_BLOCKING)
        self.stream = check(cu.cuStreamCreate, flags)
        self.context = context

    def release(self) -> None:
        check(cu.cuStreamDestroy, self.stream)


class CudaQueue(Queue):
    """A stream, kept alive through `owner`. Only `synchronize` makes the context current itself."""

    def __init__(self, context: Context, handle: int, owner: object = None) -> None:
        self.context = context
        self.handle = handle
        self.stream = cu.CUstream(handle)
        # Some wrappers of a stream do not own it, so the first and the latest are both kept.
        self._first_owner = self.owner = owner
        self._followed: weakref.WeakKeyDictionary[CudaQueue, int] = weakref.WeakKeyDictionary()

    @property
    def protocol_handle(self) -> int:
        """The handle for DLPack and the CUDA array interface, where the default stream is 1.

        Both protocols forbid 0.
        """
        return self.handle or LEGACY_STREAM

    def synchronize(self) -> None:
        with self.context:
            owners = {} if self.handle else borrowed.gathered[self.context.ordinal].copy()
            check(cu.cuStreamSynchronize, self.stream)
            borrowed.drop_gathered(self.context.ordinal, owners)
            borrowed.give_back()

    def stopwatch(self) -> Stopwatch:
        return _StreamStopwatch(self.context, self.stream)

    def is_busy(self) -> bool:
        return bool(cu.cuStreamQuery(self.stream)[0] == cu.CUresult.CUDA_ERROR_NOT_READY)

    def is_capturing(self) -> bool:
        return bool(self.handle and check(cu.cuStreamIsCapturing, self.stream))

    def wait_for(self, stream: Any) -> None:
        """Make later work on this stream wait for all that is now queued on `stream`."""
        event = Event(self.context).record(stream)
        check(cu.cuStreamWaitEvent, self.stream, event.handle, 0)

    def wait_for_device(self) -> None:
        """Make later work on this stream wait for all that is now queued on any stream.

        This ends any stream capture under way in the context, so no finalizer may call it.
        """
        if self.context.driver_version < 12050:
            check(cu.cuCtxSynchronize)
            return
        event = Event(self.context)
        check(cu.cuCtxRecordEvent, self.context.handle, event.handle)
        check(cu.cuStreamWaitEvent, self.stream, event.handle, 0)

    def has_followed(self, history: dict["CudaQueue", int]) -> bool:
        followed = self._followed
        return all(other is self or followed.get(other, 0) > at for other, at in history.items())

    def follow(self, history: dict["CudaQueue", int]) -> None:
        """Wait for the work in `history` that this stream has not yet waited for."""
        for other, moment in history.copy().items():
            if other is not self and self._followed.get(other, 0) < moment:
                now = next(clock)
                self.wait_for(other.stream)
                self._followed[other] = now
