"""Tests of whether strided regions share bytes. Nothing here reads memory."""

from bisect import bisect_left, insort
from functools import lru_cache
from itertools import count
from types import SimpleNamespace
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from gpulinalg._base.layout import Shape, Strides, extent

# The exact question is NP-hard. Blocks of one matrix need only a few iterations.
_MAX_WORK = 100_000
_Item = TypeVar("_Item")


class Region(NamedTuple):
    ptr: int
    shape: Shape
    strides: Strides
    itemsize: int


def _bounds(region: Region) -> tuple[int, int]:
    low, high = extent(*region[1:])
    return region.ptr + low, region.ptr + high


def may_overlap(first: Region, second: Region) -> bool:
    """Tell if two regions share a byte. A case too hard to settle quickly counts as an overlap."""
    if 0 in first.shape or 0 in second.shape:
        return False
    (low, high), (other_low, other_high) = _bounds(first), _bounds(second)
    if high <= other_low or other_high <= low:
        return False
    # These arrays point at memory that the host may not read. None is bound to a name, because a
    # debugger or a traceback that printed one would crash the process.
    try:
        return bool(
            np.shares_memory(
                np.asarray(_interface(first)),
                np.asarray(_interface(second)),
                max_work=_MAX_WORK,  # type: ignore[arg-type]
            )
        )
    except (np.exceptions.TooHardError, OverflowError):
        return True


def triangle_may_overlap(square: Region, lower: bool, other: Region) -> bool:
    """Do as `may_overlap` for one triangle of a square, with its diagonal."""
    if not may_overlap(square, other):
        return False
    n, (down, across) = square.shape[0], square.strides
    if n == 1:
        return True

    def block(row: int, column: int, shape: Shape) -> Region:
        return square._replace(ptr=square.ptr + row * down + column * across, shape=shape)

    # A triangle is a rectangle between two smaller triangles.
    half, rest = n // 2, n - n // 2
    rectangle = block(half, 0, (rest, half)) if lower else block(0, half, (half, rest))
    corners = block(0, 0, (half, half)), block(half, half, (rest, rest))
    return may_overlap(rectangle, other) or any(
        triangle_may_overlap(x, lower, other) for x in corners
    )


def _interface(region: Region) -> SimpleNamespace:
    return SimpleNamespace(
        __array_interface__={
            "version": 3,
            "data": (region.ptr, True),
            "shape": region.shape,
            "strides": region.strides,
            "typestr": f"|S{region.itemsize}",  # A void type here crashes NumPy 2.1.
        }
    )


@lru_cache(maxsize=1024)
def overlaps_itself(shape: Shape, strides: Strides, itemsize: int) -> bool:
    """Tell if two different indices address a common byte."""
    if 0 in shape:
        return False
    # Two such indices first differ on some axis, and a shift moves the lower one to 0 there.
    base = 1 << 60
    return any(
        may_overlap(
            Region(base, shape[axis + 1 :], strides[axis + 1 :], itemsize),
            Region(
                base + strides[axis], (length - 1, *shape[axis + 1 :]), strides[axis:], itemsize
            ),
        )
        for axis, length in enumerate(shape)
    )


class RegionIndex(Generic[_Item]):
    """An index of items by address, to find those near a region without scanning them all."""

    def __init__(self) -> None:
        # An entry is (lowest address, serial number, end address, item).
        self._entries: dict[_Item, tuple[int, int, int, _Item]] = {}
        # The sorted entries for each bit length of a span. That bounds how far back to search.
        self._by_span: dict[int, list[tuple[int, int, int, _Item]]] = {}
        self._numbers = count()

    def __len__(self) -> int:
        return len(self._entries)

    def add(self, item: _Item, region: Region) -> None:
        """Add a new item, whose region must not be empty."""
        low, high = _bounds(region)
        self._entries[item] = entry = low, next(self._numbers), high, item
        insort(self._by_span.setdefault((high - low).bit_length(), []), entry)

    def discard(self, item: _Item) -> None:
        if entry := self._entries.pop(item, None):
            low, number, high, _ = entry
            bits = (high - low).bit_length()
            entries = self._by_span.get(bits, [])
            start = bisect_left(entries, (low, number))
            del entries[start : bisect_left(entries, (low, number + 1))]
            if not entries:
                self._by_span.pop(bits, None)

    def near(self, region: Region) -> list[_Item]:
        """Return the items whose span of addresses meets the region's, the oldest first."""
        if 0 in region.shape:
            return []
        low, high = _bounds(region)
        found = {}
        for bits, entries in self._by_span.items():
            start = bisect_left(entries, (low - (1 << bits),))
            stop = bisect_left(entries, (high,))
            found.update(
                {number: item for _, number, end, item in entries[start:stop] if end > low}
            )
        return [found[number] for number in sorted(found)]
