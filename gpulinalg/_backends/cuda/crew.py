"""Helper threads that share out the pieces of a copy. NumPy's copy releases the GIL."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

from gpulinalg._backends.protocol import Transfer

# More threads than this only crowd the memory bus.
MOST_THREADS = 12
_Piece = TypeVar("_Piece")


def thread_count() -> int:
    """Of a crew, with the caller."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MOST_THREADS)


class Chore(Transfer, Generic[_Piece]):
    """Each thread that joins in calls `work` with an iterator of the pieces that fall to it.

    The thread that waits joins in too, so a chore ends even if no helper is free or can start.
    """

    def __init__(self, work: Callable[[Iterator[_Piece]], None], pieces: Iterable[_Piece]) -> None:
        self._work: Callable[[Iterator[_Piece]], None] | None = work
        self._left = deque(pieces)
        self._working: set[int] = set()
        self._changed = threading.Condition()
        self._errors: list[BaseException] = []
        self.size = len(self._left)

    def _taken(self) -> Iterator[_Piece]:
        while True:
            try:
                yield self._left.popleft()
            except IndexError:
                return

    def join_in(self) -> None:
        try:
            with self._changed:
                self._working.add(threading.get_ident())
            if self._left and self._work:
                self._work(self._taken())
        except BaseException as error:
            self._left.clear()
            self._errors.append(error)
        finally:
            with self._changed:
                self._working.discard(threading.get_ident())
                self._changed.notify_all()

    def finish(self) -> None:
        try:
            self.join_in()
        finally:
            self.abandon()
        if self._errors:
            try:
                raise self._errors[0]
            finally:
                self._errors.clear()  # Their tracebacks hold the arrays.

    def abandon(self) -> None:
        """Even after Ctrl-C, no helper touches the arrays once this is over."""
        self._left.clear()
        try:
            self._await_helpers()
        except BaseException:
            self._await_helpers()
            raise

    def _await_helpers(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._working <= {threading.get_ident()})
        self._work = None  # A helper's inbox may hold this chore for longer.


class Crew:
    """Daemon threads, because an executor refuses all work once the main thread has ended."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._inbox: SimpleQueue[Chore[Any]] = SimpleQueue()
        self._helpers = 0
        self._hiring = threading.Lock()

    def _serve(self) -> None:
        while True:
            self._inbox.get().join_in()

    def start(self, chore: Chore[Any]) -> None:
        wanted = min(chore.size, thread_count() - 1)
        with self._hiring:
            try:
                while self._helpers < wanted:
                    threading.Thread(target=self._serve, name=self._name, daemon=True).start()
                    self._helpers += 1
            except RuntimeError:
                pass  # The process is exiting, or at its limit of threads.
        for _ in range(min(wanted, self._helpers)):
            self._inbox.put(chore)
