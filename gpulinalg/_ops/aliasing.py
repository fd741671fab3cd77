"""How an operand shares memory with a result that is written a part at a time."""

import mmap
import os

import numpy as np

from gpulinalg._ops.operands import Operand, region
from gpulinalg._overlap import Region, may_overlap, overlaps_itself


def _file_mapping(operand: Operand) -> tuple[os.PathLike[str] | str, int] | None:
    """The file behind a numpy.memmap or a view of one, and the address that its start has."""
    owner: object = operand
    while (base := getattr(owner, "base", None)) is not None and not isinstance(base, mmap.mmap):
        owner = base
    if isinstance(owner, np.memmap) and owner.filename:
        return owner.filename, owner.ctypes.data - owner.offset
    return None


def _region_beside(operand: Operand, out: Operand) -> Region:
    """If the two are mappings of one file, the operand as it would lie in that of `out`."""
    found, own, other = region(operand), _file_mapping(operand), _file_mapping(out)
    if not (own and other):
        return found
    try:
        is_one_file = os.path.samefile(own[0], other[0])
    except OSError:  # A mapping outlives its file's name.
        is_one_file = own[0] == other[0]
    return found._replace(ptr=found.ptr - own[1] + other[1]) if is_one_file else found


def is_overwritten(operand: Operand, out: Operand) -> bool:
    return may_overlap(_region_beside(operand, out), region(out))


def is_overwritten_line_by_line(operand: Operand, out: Operand, axis: int) -> bool:
    """Whether each line of `out` along `axis` can touch only the same line of the operand.

    That holds if both are ranges of the lines of one larger array. They have equal other axes.
    """
    one, other = _region_beside(operand, out), region(out)
    shape, strides = list(other.shape), list(other.strides)
    strides[axis] = step = (other if shape[axis] > 1 else one).strides[axis]
    offset, misfit = divmod(one.ptr - other.ptr, step) if step else (0, one.ptr - other.ptr)
    shape[axis] = max(shape[axis], offset + one.shape[axis]) - min(offset, 0)
    axes = zip(one.shape, one.strides, strides, strict=True)
    is_alike = all(length == 1 or own == common for length, own, common in axes)
    if misfit or not is_alike or one.itemsize != other.itemsize:
        return False
    return not overlaps_itself(tuple(shape), tuple(strides), other.itemsize)
