"""Helper threads that copy between host arrays. NumPy's copy releases the GIL.

Between two copies a helper holds the GIL and has cold caches, so it does nothing but copy. If the
helpers also called the driver, they would spend their time waiting for the GIL.
"""

import os
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Generic, TypeAlias, TypeVar

import numpy as np

from gpulinalg._base.dtypes import HostArray

MAX_HELPERS = 15
_Tag = TypeVar("_Tag")
_Work: TypeAlias = Callable[[HostArray, HostArray], None]

_inbox: SimpleQueue[Callable[[], None]] = SimpleQueue()
_helpers: list[threading.Thread] = []
_start_lock = threading.Lock()


def assign(target: HostArray, source: HostArray) -> None:
    target[...] = source


def _serve() -> None:
    np.seterr(all="ignore")
    while True:
        _inbox.get()()


def _start_helpers() -> int:
    """Start any helper threads that are missing, and return how many there are.

    They are daemon threads, because an executor refuses all work once the main thread has ended.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    # RuntimeError: the process is exiting, or at its limit of threads.
    with _start_lock, suppress(RuntimeError):
        while len(_helpers) < min(cores or 1, MAX_HELPERS):
            helper = threading.Thread(target=_serve, name="gpulinalg copy", daemon=True)
            helper.start()
            _helpers.append(helper)
    return len(_helpers)


class Copier(Generic[_Tag]):
    """One calling thread's host copies. With no helper threads, it does each synchronously."""

    def __init__(self) -> None:
        self.helpers = _start_helpers()
        self.unreported = 0
        self._waiting: deque[tuple[HostArray, HostArray, _Tag, _Work]] = deque()
        self._busy: list[None] = []  # an entry for each helper at work
        self._ended: SimpleQueue[_Tag | BaseException] = SimpleQueue()

    def start(self, target: HostArray, source: HostArray, tag: _Tag, work: _Work = assign) -> None:
        self.unreported += 1
        self._waiting.append((target, source, tag, work))
        if self.helpers:
            _inbox.put(self._copy)
        else:
            with np.errstate(all="ignore"):
                self._copy()

    def _copy(self) -> None:
        self._busy.append(None)
        try:
            target, source, tag, work = self._waiting.popleft()
            work(target, source)
            del target, source, work  # The user may expect these to be freed once it ends.
            self._ended.put(tag)
        except BaseException as error:
            # Its traceback would hold this copier, and so the arrays, until a garbage collection.
            self._ended.put(error.with_traceback(None))
        finally:
            self._busy.pop()

    def has_news(self) -> bool:
        return not self._ended.empty()

    def next_ended(self) -> _Tag:
        """Wait for a copy to end, and return its tag or raise its error."""
        ended = self._ended.get()
        self.unreported -= 1
        if isinstance(ended, BaseException):
            raise ended
        return ended

    def abandon(self) -> None:
        """Drop the waiting copies, and wait until no helper is touching the arrays."""
        self._waiting.clear()
        while self._busy:
            time.sleep(1e-4)
