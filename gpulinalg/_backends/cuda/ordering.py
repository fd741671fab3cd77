"""Ordering the work on each block of memory across streams and threads."""

import threading
from collections.abc import Callable, Collection
from typing import Any

from gpulinalg._backends.cuda import borrowed
from gpulinalg._backends.cuda.driver import fault_among
from gpulinalg._backends.cuda.streams import CudaQueue, clock
from gpulinalg.errors import LibraryError

_MANY_STREAMS = 8


class Usage:
    """When each stream last used, and last wrote, a block of memory."""

    __slots__ = ("lock", "only", "uses", "writes")

    def __init__(self, creator: CudaQueue) -> None:
        moment = next(clock)
        self.uses = {creator: moment}
        self.writes = {creator: moment}
        self.only: CudaQueue | None = creator  # the stream that has no other to wait for
        self.lock = threading.RLock()

    def prepare(self, queue: CudaQueue, *, writing: bool) -> None:
        """Make `queue` wait for the other streams. Readers never wait for readers."""
        # A long-lived array must not keep every stream that ever touched it.
        if len(self.uses) >= _MANY_STREAMS and queue not in self.uses:
            for idle in [other for other in self.uses if not other.is_busy()]:
                del self.uses[idle]
                self.writes.pop(idle, None)
        self.only = None
        queue.follow(self.uses if writing else self.writes)
        if writing or queue.has_followed(self.uses):
            self.only = queue


class Job:
    """The way onto a stream: `with Job(queue, written, *read):`, each a block's Usage.

    The blocks are locked from the waits until the work is queued and noted, so two threads cannot
    each miss the other.
    """

    __slots__ = ("_blocks", "_entered", "_queue", "_written")

    def __init__(self, queue: CudaQueue, written: Usage | None, *read: Usage) -> None:
        self._queue = queue
        self._written: Collection[Usage] = () if written is None else (written,)
        self._blocks = read if written is None else (written, *read)

    @classmethod
    def writing_many(
        cls, queue: CudaQueue, written: frozenset[Usage], read: tuple[Usage, ...]
    ) -> "Job":
        job = cls(queue, None, *written, *read)
        job._written = written
        return job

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
                if usage.only is not queue:
                    usage.prepare(queue, writing=usage in self._written)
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
        for usage in self._written:
            usage.writes[queue] = moment
        for usage in self._blocks:
            usage.uses[queue] = moment
            usage.lock.release()
        try:
            # A library reports an earlier kernel's fault under a status of its own.
            if kind is LibraryError and (fault := fault_among(queue.context.status_when_drained())):
                raise fault from error
            if borrowed.held:
                borrowed.give_back()
        finally:
            if self._entered:
                queue.context.__exit__()


def launch_in_order(
    queue: CudaQueue,
    written: Usage,
    left: Usage,
    right: Usage,
    launch: Callable[[CudaQueue, int], None],
    job: int,
) -> None:
    """`launch(queue, job)` as in a Job, and far sooner if there is nothing to wait for."""
    if not borrowed.held and queue.context.is_current() and written.lock.acquire(False):
        has_left = has_right = False
        try:
            has_left = left.lock.acquire(False)
            has_right = right.lock.acquire(False)
            if has_left and has_right and written.only is left.only is right.only is queue:
                launch(queue, job)
                moment = written.writes[queue] = next(clock)
                written.uses[queue] = left.uses[queue] = right.uses[queue] = moment
                return
        finally:
            written.lock.release()
            if has_left:
                left.lock.release()
            if has_right:
                right.lock.release()
    with Job(queue, written, left, right):
        launch(queue, job)
