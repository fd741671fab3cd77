"""The Walk of walk.cuh, which maps an element's index to its offsets in several strided arrays."""

import itertools
from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from gpulinalg._backends.seam.descriptors import MAX_MERGED_AXES
from gpulinalg._base.layout import Axis


class Walks(NamedTuple):
    """A walk of `size` elements, and the offsets in the arrays at which to launch it."""

    scalars: tuple[int, ...]  # the members of the kernel's Walk, for `Packer.constants`
    size: int
    starts: tuple[tuple[int, ...], ...]


def no_axis(arrays: int = 3) -> Axis:
    return (0,) * (1 + arrays)


def walks(axes: Sequence[Axis], arrays: int = 3) -> Walks:
    """Put the innermost axes into a Walk, and leave any others to a loop of launches.

    The axes have a stride for each array, and the outermost is first.
    """
    looped, inner = axes[:-MAX_MERGED_AXES], axes[-MAX_MERGED_AXES:]
    size = prod(axis[0] for axis in inner)
    table = [*reversed(inner), *[no_axis(arrays)] * (MAX_MERGED_AXES - len(inner))]
    scalars = (size, len(inner), *itertools.chain.from_iterable(table))
    indices = itertools.product(*(range(axis[0]) for axis in looped))
    return Walks(scalars, size, tuple(_offsets(index, looped, arrays) for index in indices))


def _offsets(index: tuple[int, ...], axes: Sequence[Axis], arrays: int) -> tuple[int, ...]:
    offsets = [0] * arrays
    for position, (_, *strides) in zip(index, axes, strict=True):
        for array, stride in enumerate(strides):
            offsets[array] += position * stride
    return tuple(offsets)
