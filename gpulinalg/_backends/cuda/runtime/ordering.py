"""Orders the work on each block of memory across streams and threads."""

from collections.abc import Callable, Collection
from typing import Any, TypeVar

from gpulinalg._backends.cuda.runtime import borrowed
from gpulinalg._backends.cuda.runtime.streams import CudaQueue, clock
from gpulinalg._backends.seam.locks import Lockable, lock_all, unlock_all
from gpulinalg.errors import LibraryError

_MANY_STREAMS = 8
_Result = TypeVar("_Result")
_Parameters = TypeVar("_Parameters")


class Usage(Lockable):
    """The record of when each stream last used, and last wrote, a block of memory."""

    __slots__ = ("only", "uses", "writes")

    def __init__(self, creator: CudaQueue) -> None:
        super().__init__()
        moment = next(clock)
        self.uses = {creator: moment}
        self.writes = {creator: moment}
        self.only: CudaQueue | None = creator  # the stream that can use it without waiting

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


def in_order(
    queue: CudaQueue,
    written: Collection[Usage],
    read: Collection[Usage],
    work: Callable[..., _Result],
    *arguments: Any,
) -> _Result:
    """Call `work(queue, *arguments)`, ordered after other streams' work on the blocks.

    This is how work gets onto a stream. The blocks stay locked from the waits until the work is
    queued and recorded, so two threads cannot each miss the other. It is not a context manager,
    because Ctrl-C can skip an `__exit__`.
    """
    blocks = (*written, *read)
    entered = queue.context.enter_unless_current()
    try:
        lock_all(blocks)
        for usage in blocks:
            if usage.only is not queue:
                usage.prepare(queue, writing=usage in written)
        result = work(queue, *arguments)
        moment = next(clock)
        for usage in written:
            usage.writes[queue] = moment
        for usage in blocks:
            usage.uses[queue] = moment
            usage.lock.release()
        if borrowed.held:
            borrowed.give_back()
        return result
    except BaseException as error:
        _recover(error, queue, written, blocks)
        raise
    finally:
        if entered:
            queue.context.__exit__()


def _recover(
    error: BaseException, queue: CudaQueue, written: Collection[Usage], blocks: tuple[Usage, ...]
) -> None:
    """Record the use and unlock after an error, when some of the work may already be queued.

    Raise the cause in its place, if a library has only met an earlier fault.
    """
    for usage in blocks:
        if usage.lock.acquire(False):
            usage.uses[queue] = moment = next(clock)
            if usage in written:
                usage.writes[queue] = moment
            if usage.only is not queue:
                usage.only = None
    unlock_all(blocks)
    if type(error) is LibraryError and (cause := queue.context.diagnose(error)):
        raise cause from error


def product_in_order(
    queue: CudaQueue,
    written: Usage,
    left: Usage,
    right: Usage,
    launch: Callable[[CudaQueue, _Parameters], None],
    parameters: _Parameters,
) -> None:
    """Do `in_order` for a job with two inputs, in less host time if nothing needs a wait."""
    # `only` is checked again under the locks. Checking it now avoids taking them in vain.
    settled = written.only is left.only is right.only is queue
    if settled and not borrowed.held and queue.context.is_current():
        try:
            if (
                written.lock.acquire(False)
                and left.lock.acquire(False)
                and right.lock.acquire(False)
                and written.only is left.only is right.only is queue
            ):
                launch(queue, parameters)
                moment = written.writes[queue] = next(clock)
                written.uses[queue] = left.uses[queue] = right.uses[queue] = moment
                written.lock.release()
                left.lock.release()
                right.lock.release()
                return
            unlock_all((written, left, right))
        except BaseException as error:
            _recover(error, queue, (written,), (written, left, right))
            raise
    in_order(queue, (written,), (left, right), launch, parameters)
