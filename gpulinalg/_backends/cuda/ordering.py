"""Ordering the work on each block of memory across streams and threads."""

import threading
from collections import deque
from typing import Any

from gpulinalg._backends.cuda.driver import cu, fault_among
from gpulinalg._backends.cuda.streams import CudaQueue, Event, clock
from gpulinalg.errors import LibraryError

_MANY_STREAMS = 8
_history_lock = threading.RLock()
_sweeping = threading.Lock()

# Other libraries' arrays that we have dropped, each held until its event has passed.
returns: deque[tuple[Event, object]] = deque()


class Usage:
    """When each stream last used, and last wrote, a block of memory."""

    __slots__ = ("uses", "writes")

    def __init__(self, creator: CudaQueue) -> None:
        moment = next(clock)
        self.uses = {creator: moment}
        self.writes = {creator: moment}

    def forget_idle_streams(self) -> None:
        """A long-lived array must not keep every stream that ever touched it."""
        for queue in [queue for queue in self.uses if not queue.is_busy()]:
            del self.uses[queue]
            self.writes.pop(queue, None)


class Job:
    """The one way onto a stream: `with Job(queue, written, *read):`, each a block of memory.

    It waits for earlier work on those blocks, though readers never wait for readers. The uses are
    noted after the work is queued, so a wait that another thread places later always covers it.
    """

    __slots__ = ("_blocks", "_queue", "_written")

    def __init__(self, queue: CudaQueue, written: Any, *read: Any) -> None:
        self._queue = queue
        self._written = written
        self._blocks = read if written is None else (written, *read)

    def __enter__(self) -> CudaQueue:
        queue = self._queue
        queue.context.__enter__()
        try:
            for memory in self._blocks:
                usage = memory.usage
                if len(usage.uses) > 1 or queue not in usage.uses:
                    queue.follow(usage.uses if memory is self._written else usage.writes)
            if returns:
                sweep_returns()
        except BaseException:
            queue.context.__exit__()
            raise
        return queue

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        queue = self._queue
        try:
            with _history_lock:
                moment = next(clock)
                for memory in self._blocks:
                    uses = memory.usage.uses
                    if queue not in uses and len(uses) >= _MANY_STREAMS:
                        memory.usage.forget_idle_streams()
                    uses[queue] = moment
                if self._written is not None:
                    self._written.usage.writes[queue] = moment
            # A library reports an earlier kernel's fault under a status of its own.
            if kind is LibraryError and (fault := fault_among(*cu.cuCtxSynchronize())):
                raise fault from error
        finally:
            queue.context.__exit__()


def sweep_returns() -> None:
    if not _sweeping.acquire(blocking=False):
        return
    try:
        # The first unfinished one ends the sweep, so that a long queue costs nothing.
        while returns and not returns[0][0].is_pending():
            returns.popleft()
    finally:
        _sweeping.release()
