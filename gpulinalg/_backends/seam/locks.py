"""Holding several blocks of memory at once. No context manager, since Ctrl-C can skip its end."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any


class Lockable:
    __slots__ = ("lock",)

    def __init__(self) -> None:
        self.lock = threading.RLock()


def lock_all(blocks: Sequence[Lockable]) -> None:
    for block in blocks:
        if not block.lock.acquire(False):
            unlock_all(blocks)
            for wanted in sorted(blocks, key=id):  # One order, so that threads cannot deadlock.
                wanted.lock.acquire()
            return


def unlock_all(blocks: Sequence[Lockable]) -> None:
    """Those that this thread holds."""
    for block in blocks:
        with suppress(RuntimeError):  # It does not hold this one, or no longer.
            while True:
                block.lock.release()


def try_lock(lock: Any, outcome: list[bool]) -> None:
    """Notes whether it got the lock, in one step that Ctrl-C cannot split."""
    outcome.extend(map(lock.acquire, [False]))
