"""Guard bytes on both sides of an allocation, which show a write that strayed from it."""

import numpy as np

from gpulinalg._backends.view import Memory, View
from gpulinalg._ops import copies, transfers

GUARD_BYTES = 16384
# Not a NaN, because arithmetic on a NaN can write the same bits back.
_GUARD = 0xA5
_NAN = 0xFF  # in every floating-point type


class GuardedMemory(Memory):
    """The inner part of `whole`. `owner` says what it is, for a message.

    It has no finalizer, so a weak reference can never hand another thread memory that is going.
    """

    def __init__(self, whole: Memory, nbytes: int, owner: str) -> None:
        self.backend, self.usage, self.ptr = whole.backend, whole.usage, whole.ptr + GUARD_BYTES
        self._whole = whole
        self._nbytes = nbytes
        self._owner = owner
        copies.fill(self._bytes(-GUARD_BYTES, nbytes + 2 * GUARD_BYTES), _GUARD)
        copies.fill(self._bytes(0, nbytes), _NAN)

    @property
    def whole(self) -> Memory:
        return self._whole

    def _bytes(self, offset: int, count: int) -> View:
        return View(self, self.ptr + offset, (count,), (1,), np.dtype("uint8"))

    def damage(self) -> list[str]:
        """What was overwritten. The guards are then whole again, so each write is told once."""
        found = []
        for offset, side in ((-GUARD_BYTES, "before the start"), (self._nbytes, "past the end")):
            guard = self._bytes(offset, GUARD_BYTES)
            changed = transfers.to_host(guard) != _GUARD
            if changed.any():
                copies.fill(guard, _GUARD)
                reach = np.flatnonzero(changed[::-1] if offset < 0 else changed)[-1] + 1
                extent = f"{'at least' if reach > GUARD_BYTES - 16 else 'up to'} {reach:,} bytes"
                found.append(f"{extent} {side} of {self._owner}")
        return found
