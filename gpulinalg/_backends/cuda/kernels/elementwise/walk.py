"""The Walk of walk.cuh, which maps an element's index to its offsets in three strided arrays."""

import itertools
from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from gpulinalg._backends.seam.descriptors import MAX_MERGED_AXES
from gpulinalg._base.layout import Axis

# A length, and a stride in each of the three arrays.
NO_AXIS: Axis = (0, 0, 0, 0)


class Walks(NamedTuple):
    """A walk of `size` elements, and the offsets in the three arrays at which to launch it."""

    scalars: tuple[int, ...]  # the members of the kernel's Walk, for `Packer.constants`
    size: int
    starts: tuple[tuple[int, ...], ...]


def walks(axes: Sequence[Axis]) -> Walks:
    """Put the innermost axes into a Walk, and leave any others to a loop of launches.

    The axes have three strides each, and the outermost is first.
    """
    looped, inner = axes[:-MAX_MERGED_AXES], axes[-MAX_MERGED_AXES:]
    size = prod(axis[0] for axis in inner)
    table = [*reversed(inner), *[NO_AXIS] * (MAX_MERGED_AXES - len(inner))]
    scalars = (size, len(inner), *itertools.chain.from_iterable(table))
    indices = itertools.product(*(range(axis[0]) for axis in looped))
    return Walks(scalars, size, tuple(_offsets(index, looped) for index in indices))


def _offsets(index: tuple[int, ...], axes: Sequence[Axis]) -> tuple[int, ...]:
    offsets = [0, 0, 0]
    for position, (_, *strides) in zip(index, axes, strict=True):
        for array, stride in enumerate(strides):
            offsets[array] += position * stride
    return tuple(offsets)
