"""Ordering the work on each block of memory across streams and threads."""

import threading
from typing import Any

from gpulinalg._backends.cuda import borrowed
from gpulinalg._backends.cuda.driver import cu, fault_among
from gpulinalg._backends.cuda.streams import CudaQueue, clock
from gpulinalg.errors import LibraryError

_MANY_STREAMS = 8


class Usage:
    """When each stream last used, and last wrote, a block of memory."""

    __slots__ = ("lock", "uses", "writes")

    def __init__(self, creator: CudaQueue) -> None:
        moment = next(clock)
        self.uses = {creator: moment}
        self.writes = {creator: moment}
        self.lock = threading.RLock()

    def prepare(self, queue: CudaQueue, *, writing: bool) -> None:
        """Make `queue` wait for the other streams. Readers never wait for readers."""
        # A long-lived array must not keep every stream that ever touched it.
        if len(self.uses) >= _MANY_STREAMS and queue not in self.uses:
            for idle in [other for other in self.uses if not other.is_busy()]:
                del self.uses[idle]
                self.writes.pop(idle, None)
        queue.follow(self.uses if writing else self.writes)


class Job:
    """The one way onto a stream: `with Job(queue, written, *read):`, each a block's Usage.

    The blocks are locked from the waits until the work is queued and noted, so two threads cannot
    each miss the other.
    """

    __slots__ = ("_blocks", "_entered", "_queue", "_written")

    def __init__(self, queue: CudaQueue, written: Usage | None, *read: Usage) -> None:
        self._queue = queue
        self._written = written
        self._blocks = read if written is None else (written, *read)

    def __enter__(self) -> CudaQueue:
        queue = self._queue
        locked: list[Usage] = []
        self._entered = queue.context.enter_unless_current()
        try:
            for usage in self._blocks:
                if not usage.lock.acquire(False):
                    self._wait_for_locks(locked)
                    break
                locked.append(usage)
            for usage in locked:
                if len(usage.uses) > 1 or queue not in usage.uses:
                    usage.prepare(queue, writing=usage is self._written)
        except BaseException:
            for usage in locked:
                usage.lock.release()
            if self._entered:
                queue.context.__exit__()
            raise
        return queue

    def _wait_for_locks(self, locked: list[Usage]) -> None:
        """In one global order, so that threads cannot deadlock."""
        while locked:
            locked.pop().lock.release()
        for usage in sorted(self._blocks, key=id):
            usage.lock.acquire()
            locked.append(usage)

    def __exit__(self, kind: Any, error: BaseException | None, traceback: object) -> None:
        queue, moment = self._queue, next(clock)
        if self._written is not None:
            self._written.writes[queue] = moment
        for usage in self._blocks:
            usage.uses[queue] = moment
            usage.lock.release()
        try:
            # A library reports an earlier kernel's fault under a status of its own.
            if kind is LibraryError and (fault := fault_among(*cu.cuCtxSynchronize())):
                raise fault from error
            if borrowed.held:
                borrowed.give_back()
        finally:
            if self._entered:
                queue.context.__exit__()
