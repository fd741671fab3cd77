"""Locks several blocks of memory at once.

There is no context manager, because Ctrl-C can skip its `__exit__`.
"""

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
            for wanted in sorted(blocks, key=id):  # A fixed order prevents deadlock.
                wanted.lock.acquire()
            return


def unlock_all(blocks: Sequence[Lockable]) -> None:
    """Release every lock that this thread holds on the blocks, however often it was taken."""
    for block in blocks:
        with suppress(RuntimeError):  # This thread does not hold the lock, or no longer.
            while True:
                block.lock.release()


def try_lock(lock: Any, outcome: list[bool]) -> None:
    """Try the lock, and append to `outcome` whether it was acquired.

    Both happen inside one C call, so that Ctrl-C cannot come between them.
    """
    outcome.extend(map(lock.acquire, [False]))
