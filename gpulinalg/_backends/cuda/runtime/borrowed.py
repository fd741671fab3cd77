"""Other libraries' arrays that we have dropped, but that queued work still uses.

Their library would reuse the memory at once, so each is held until its event has passed.
"""

import threading
from collections import deque
from typing import Any, NamedTuple

from gpulinalg._backends.seam.locks import try_lock

# A host that runs far ahead of the GPU must not hoard a loop's temporaries. Past these, it waits.
_MAX_HELD, _MAX_BYTES = 64, 256 << 20
_ONE_CALL = 3


class Held(NamedTuple):
    done: Any  # an Event
    owner: object
    nbytes: int


held: deque[Held] = deque()
_giving_back = threading.Lock()


def _too_many() -> bool:
    count = len(held)
    return count > _MAX_HELD or (
        count > _ONE_CALL and sum(entry.nbytes for entry in held.copy()) > _MAX_BYTES
    )


def give_back() -> None:
    """Drop those whose work is done, oldest first."""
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
