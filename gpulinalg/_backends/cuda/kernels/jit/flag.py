"""How a kernel tells the host what it found."""

import ctypes
import threading
from functools import cached_property, partial

from gpulinalg._backends.cuda.runtime.driver import Context, Finalized, check, cu
from gpulinalg._backends.cuda.runtime.streams import CudaQueue, Event

_POLLS = 4000  # about 0.2 ms, past which a wait in the driver costs little more


class Flag(Finalized):
    """Two ints in pinned memory, which a kernel writes and the host reads with no copy."""

    def __init__(self, context: Context) -> None:
        context.do_set_aside()
        self._written = Event(context)
        self._queue: CudaQueue | None = None  # to wait for, in place of the event
        self.address = int(check(cu.cuMemAllocHost, 8))
        self.number = ctypes.c_int64.from_address(self.address)
        self.is_awaited = True
        self.context = self._context = context

    def clear(self) -> None:
        """Zero both ints, before a launch that may set them."""
        # A call that was interrupted may have left a kernel that is still to write.
        if not self.is_awaited:
            self._wait()
        self.number.value, self.is_awaited = 0, False

    def mark(self, queue: CudaQueue) -> None:
        """Note that the kernel has been launched. The wait will not cover work that follows it."""
        self._written.record(queue.stream)

    def mark_last(self, queue: CudaQueue) -> None:
        """Do as `mark` in less host time, but let the wait cover all the queue's work."""
        self._queue = queue

    def _wait(self) -> None:
        if self._queue is None:
            self._written.synchronize()
        else:
            check(cu.cuStreamSynchronize, self._queue.stream)
            self._queue = None

    def value(self) -> int:
        """Wait for the kernel, and return both ints as one 64-bit number."""
        entered = self._context.enter_unless_current()
        try:
            self._wait()
        finally:
            if entered:
                self._context.__exit__()
        self.is_awaited = True
        return self.number.value

    def first_value(self) -> int:
        """Return the number as soon as it is not 0, for a kernel that writes it once, and early."""
        number = self.number
        for _ in range(_POLLS):
            if number.value:
                self._queue, self.is_awaited = None, True
                return number.value
        return self.value()

    def is_set(self) -> bool:
        return bool(self.value())

    def release(self) -> None:
        self._context.set_aside(partial(check, cu.cuMemFreeHost, self.address))


class ThreadFlag(threading.local):
    """One flag for each host thread, allocated at its first use."""

    def __init__(self, context: Context) -> None:
        self._context = context

    @cached_property
    def flag(self) -> Flag:
        return Flag(self._context)
