"""Tests of whether writing a result in parts would overwrite an operand that is still needed."""

import mmap
import os
from contextlib import suppress

import numpy as np

from gpulinalg._base.overlap import Region, may_overlap, overlaps_itself
from gpulinalg._ops.checks.operands import Operand, region


def _mapping(operand: Operand) -> np.memmap | None:
    """Return the whole numpy.memmap, if the operand is one or a view of one."""
    owner: object = operand
    while (base := getattr(owner, "base", None)) is not None and not isinstance(base, mmap.mmap):
        owner = base
    return owner if isinstance(owner, np.memmap) and base is not None else None


def _files_at(*addresses: int) -> list[tuple[bytes, ...]]:
    """Return the device and inode mapped at each address, if the system lists its mappings."""
    found = []
    with suppress(OSError), open("/proc/self/maps", "rb") as mappings:
        for line in mappings:
            span, _, _, *file = line.split()[:5]
            first, end = (int(address, 16) for address in span.split(b"-"))
            found += [tuple(file) for address in addresses if first <= address < end]
    return found


def _is_one_file(own: np.memmap, other: np.memmap) -> bool:
    # A mapped file may have been renamed or deleted, so its name is the last resort.
    if len(files := _files_at(own.ctypes.data, other.ctypes.data)) == 2:
        return files[0] == files[1]
    if not (own.filename and other.filename):
        return False
    try:
        return os.path.samefile(own.filename, other.filename)
    except OSError:
        return own.filename == other.filename


def _comparable_region(operand: Operand, out: Operand) -> Region:
    """Return the operand's region, moved into the mapping of `out` if both map one file."""
    found = region(operand)
    own, other = _mapping(operand), _mapping(out)
    if own is None or other is None or own is other or not _is_one_file(own, other):
        return found
    shift = (other.ctypes.data - other.offset) - (own.ctypes.data - own.offset)
    return found._replace(ptr=found.ptr + shift)


def is_overwritten(operand: Operand, out: Operand) -> bool:
    return may_overlap(_comparable_region(operand, out), region(out))


def is_overwritten_line_by_line(operand: Operand, out: Operand, axis: int) -> bool:
    """Tell if each row or column of `out` can overwrite only the same one of the operand.

    The lines run along `axis`, and the other axes must have equal lengths. It holds if both are
    slices along `axis` of one larger array.
    """
    one, other = _comparable_region(operand, out), region(out)
    shape, strides = list(other.shape), list(other.strides)
    stride = other.strides[axis] if shape[axis] > 1 else one.strides[axis]
    strides[axis] = stride
    distance = one.ptr - other.ptr
    offset, misfit = divmod(distance, stride) if stride else (0, distance)
    shape[axis] = max(shape[axis], offset + one.shape[axis]) - min(offset, 0)
    axes = zip(one.shape, one.strides, strides, strict=True)
    is_alike = all(length == 1 or own == common for length, own, common in axes)
    if misfit or not is_alike or one.itemsize != other.itemsize:
        return False
    return not overlaps_itself(tuple(shape), tuple(strides), other.itemsize)
