"""The Walk of walk.cuh. Pure."""

import itertools
import struct
from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from gpulinalg._backends.seam.descriptors import MAX_MERGED_AXES
from gpulinalg._base.layout import Axis

_WALK = struct.Struct(f"qq{4 * MAX_MERGED_AXES}q")
WALK = f"{_WALK.size}s"  # as a field of a kernel's parameters


class Walks(NamedTuple):
    """A walk of `size` elements, and the offsets in the three arrays at which to launch it."""

    packed: bytes
    size: int
    starts: tuple[tuple[int, ...], ...]


def walks(axes: Sequence[Axis]) -> Walks:
    """The axes have three strides each, and the outermost is first."""
    looped, inner = axes[:-MAX_MERGED_AXES], axes[-MAX_MERGED_AXES:]
    size = prod(axis[0] for axis in inner)
    table = [number for axis in reversed(inner) for number in axis]
    table += [0] * (4 * MAX_MERGED_AXES - len(table))
    starts = tuple(
        tuple(sum(at * axis[x] for at, axis in zip(index, looped, strict=True)) for x in (1, 2, 3))
        for index in itertools.product(*(range(axis[0]) for axis in looped))
    )
    return Walks(_WALK.pack(size, len(inner), *table), size, starts)
