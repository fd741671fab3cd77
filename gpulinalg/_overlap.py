"""Whether strided regions share bytes. Nothing here reads memory."""

from functools import lru_cache
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from gpulinalg._layout import Shape, Strides, extent

# The exact question is NP-hard. Blocks of one matrix need a handful of steps.
_MAX_WORK = 100_000


class Region(NamedTuple):
    ptr: int
    shape: Shape
    strides: Strides
    itemsize: int


def may_overlap(first: Region, second: Region) -> bool:
    """Exact, except that a case too hard to settle quickly counts as an overlap."""
    if 0 in first.shape or 0 in second.shape:
        return False
    low, high = (first.ptr + end for end in extent(*first[1:]))
    other_low, other_high = (second.ptr + end for end in extent(*second[1:]))
    if high <= other_low or other_high <= low:
        return False
    # Printing a stand-in array would crash the process, so none is ever bound to a name.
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
    """Whether two different indices address a common byte."""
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
