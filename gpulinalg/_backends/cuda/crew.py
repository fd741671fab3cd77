"""Helper threads that share out the pieces of a copy. NumPy's copy releases the GIL.

What a thread does between two pieces holds the GIL and finds the caches cold, so it is kept short.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from queue import SimpleQueue
from typing import TypeAlias

from gpulinalg._backends.protocol import Transfer

MOST_THREADS = 16
Work: TypeAlias = Callable[[], None]


def thread_count() -> int:
    """With the caller."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MOST_THREADS)


class Chore(Transfer):
    """The thread that waits for it works on it too, so it ends even if no helper is free.

    A helper calls `settle` before its piece, unless that was the last thing that it settled for.
    """

    def __init__(self, pieces: Iterable[Work], settle: Work) -> None:
        self.settle = settle
        self._left = deque(pieces)
        self._busy: list[None] = []  # an entry for each helper at work
        self._endings: SimpleQueue[None] = SimpleQueue()
        self._errors: list[BaseException] = []

    def __len__(self) -> int:
        return len(self._left)

    def _do_a_piece(self) -> None:
        try:
            piece = self._left.popleft()
        except IndexError:
            return
        piece()

    def help(self, settled: Work | None) -> Work | None:
        """Returns what the helper is then settled for."""
        self._busy.append(None)
        try:
            if settled != self.settle:
                self.settle()
            self._do_a_piece()
            return self.settle
        except BaseException as error:
            self._left.clear()
            self._errors.append(error)
            return None
        finally:
            self._busy.pop()
            if not self._left:
                self._endings.put(None)

    def finish(self) -> None:
        try:
            while self._left:
                self._do_a_piece()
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
        while self._busy:
            self._endings.get()


class _Gate:
    """Keeps one helper waiting, so that the others stay free for other chores."""

    def __init__(self, wait: Work, release: Work) -> None:
        self._wait, self._release = wait, release

    def help(self, settled: Work | None) -> Work | None:
        with suppress(Exception):  # The chore's owner waits too, and gets the error itself.
            self._wait()
            self._release()
        return settled


class Crew:
    """Daemon threads, because an executor refuses all work once the main thread has ended."""

    def __init__(self) -> None:
        self._tasks: deque[Chore | _Gate] = deque()  # A chore stands once for each piece.
        self._tickets: SimpleQueue[None] = SimpleQueue()  # one for each task
        self._helpers = 0
        self._hiring = threading.Lock()

    def _serve(self) -> None:
        settled = None
        while True:
            self._tickets.get()
            settled = self._tasks.popleft().help(settled)

    def _hire(self, wanted: int) -> None:
        # RuntimeError: the process is exiting, or at its limit of threads.
        with self._hiring, suppress(RuntimeError):
            while self._helpers < wanted:
                threading.Thread(target=self._serve, name="gpulinalg copy", daemon=True).start()
                self._helpers += 1

    def _post(self, tasks: list[Chore] | list[_Gate], first: bool) -> None:
        if self._helpers:
            (self._tasks.extendleft if first else self._tasks.extend)(tasks)
            for _ in tasks:
                self._tickets.put(None)

    def start(self, chore: Chore, after: Work | None = None) -> None:
        """Behind the other chores; or, once `after` has returned, ahead of them."""
        self._hire(thread_count() - 1)
        if after is None:
            self._post([chore] * len(chore), first=False)
        else:
            self._post([_Gate(after, lambda: self._post([chore] * len(chore), True))], first=True)
