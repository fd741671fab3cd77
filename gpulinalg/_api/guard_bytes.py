"""Guard bytes on both sides of an allocation, which show a write that strayed from it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import Memory, View
from gpulinalg._ops.arrays import device_copy

GUARD_BYTES = 16384
# The guard pattern is not a NaN, because arithmetic on a NaN can write the same bits back.
_GUARD = 0xA5
_WHOLE_GUARD = bytes([_GUARD]) * GUARD_BYTES
_NAN = 0xFF  # Repeated, this byte is a NaN in every floating-point type.


class GuardedMemory(Memory):
    """The memory between the guards, which reports each use and each export of its address.

    It has no finalizer, so a weak reference sees it die while the allocation is still valid.
    """

    def __init__(
        self, whole: Memory, on_use: Callable[[], None], hand_over: Callable[[], None]
    ) -> None:
        self.backend, self.ptr = backend_of(whole), whole.ptr + GUARD_BYTES
        self._whole, self._on_use, self._hand_over = whole, on_use, hand_over

    @property
    def usage(self) -> Any:
        """The allocation's usage. Every job that runs on the memory reads this."""
        self._on_use()
        return self._whole.usage

    @property
    def whole(self) -> Memory:
        """The allocation. An export or a CUDA graph reads this, then uses the memory unseen."""
        self._hand_over()
        return self._whole


class Guards:
    """The guards around the middle `nbytes` of `whole`. `owner` names that for a message."""

    def __init__(self, whole: Memory, nbytes: int, owner: str) -> None:
        def part(offset: int, count: int) -> View:
            return View(whole, whole.ptr + offset, (count,), (1,), np.dtype("uint8"))

        self._owner = owner
        self._front, self._back = part(0, GUARD_BYTES), part(GUARD_BYTES + nbytes, GUARD_BYTES)
        device_copy.fill(part(0, nbytes + 2 * GUARD_BYTES), _GUARD)
        device_copy.fill(part(GUARD_BYTES, nbytes), _NAN)

    def damage(self) -> list[str]:
        """Describe what was overwritten, and restore the guards so that it is reported once."""
        found = []
        seen = np.empty(GUARD_BYTES, np.uint8)
        for guard, side in ((self._front, "before the start"), (self._back, "past the end")):
            backend_of(guard).download(seen, guard)
            if seen.tobytes() != _WHOLE_GUARD:
                device_copy.fill(guard, _GUARD)
                outwards = seen[::-1] if guard is self._front else seen
                reach = np.flatnonzero(outwards != _GUARD)[-1] + 1
                extent = f"{'at least' if reach > GUARD_BYTES - 16 else 'up to'} {reach:,} bytes"
                found.append(f"{extent} {side} of {self._owner}")
        return found
