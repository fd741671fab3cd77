"""Other libraries' arrays that we have dropped, but that queued work still uses.

Their library would reuse the memory at once, so each is held until its event has completed.
"""

import threading
from collections import defaultdict, deque
from typing import Any, NamedTuple

from gpulinalg._backends.seam.locks import try_lock

# Past these limits the host waits, so that it cannot pile up a loop's temporaries ahead of the GPU.
_MAX_HELD, _MAX_BYTES = 64, 256 << 20
_OPERANDS_OF_ONE_CALL = 3  # This many may be held whatever their size.
# This many small arrays may be held with no event.
SMALL_BYTES, MAX_GATHERED = 1 << 20, 32


class Held(NamedTuple):
    done: Any  # an Event
    owner: object
    nbytes: int


held: deque[Held] = deque()
# For each GPU, small arrays that only its default stream may still use, by when they were dropped.
gathered: defaultdict[int, dict[int, object]] = defaultdict(dict)
_giving_back = threading.Lock()


def drop_gathered(ordinal: int, covered: dict[int, object]) -> None:
    """Drop a copy of a GPU's gathered arrays, which a later wait or event has covered."""
    for moment in covered:
        gathered[ordinal].pop(moment, None)


def _too_many() -> bool:
    count = len(held)
    return count > _MAX_HELD or (
        count > _OPERANDS_OF_ONE_CALL and sum(entry.nbytes for entry in held.copy()) > _MAX_BYTES
    )


def give_back() -> None:
    """Drop the held arrays whose work is done, oldest first. Wait if too many are held."""
    got: list[bool] = []
    try:
        try_lock(_giving_back, got)
        while held and got[0]:
            if held[0].done.is_pending():
                if not _too_many():
                    return
                held[0].done.synchronize()
            held.popleft()
    finally:
        if got == [True]:
            _giving_back.release()
