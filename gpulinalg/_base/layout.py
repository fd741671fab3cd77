"""Arithmetic on shapes and byte strides. Nothing here touches memory."""

import itertools
from collections.abc import Iterator, Sequence
from functools import lru_cache, reduce
from math import prod
from operator import or_
from typing import Literal, NamedTuple, TypeAlias, TypeVar

MAX_AXES = 32
_Entry = TypeVar("_Entry")
Shape: TypeAlias = tuple[int, ...]
Strides: TypeAlias = tuple[int, ...]
Order: TypeAlias = Literal["C", "F"]
# A length, then that axis's stride in each of several arrays.
Axis: TypeAlias = tuple[int, ...]


@lru_cache(maxsize=1024)
def contiguous_strides(shape: Shape, itemsize: int, order: Order) -> Strides:
    lengths = shape if order == "F" else shape[::-1]
    strides = []
    for length in lengths:
        strides.append(itemsize)
        itemsize *= max(length, 1)
    return tuple(strides if order == "F" else strides[::-1])


def swap_last_two(axes: tuple[_Entry, ...]) -> tuple[_Entry, ...]:
    return (*axes[:-2], axes[-1], axes[-2])


def is_contiguous(shape: Shape, strides: Strides, itemsize: int, order: Order) -> bool:
    wanted = contiguous_strides(shape, itemsize, order)
    return 0 in shape or all(
        n == 1 or have == want for n, have, want in zip(shape, strides, wanted, strict=True)
    )


@lru_cache(maxsize=1024)
def nearest_order(shape: Shape, strides: Strides) -> Order:
    """Return "C" or "F", whichever makes a packed copy read the source more nearly in order."""
    used = [abs(stride) for n, stride in zip(shape, strides, strict=True) if n > 1 and stride]
    is_increasing = used == sorted(set(used))
    return "F" if len(used) > 1 and is_increasing else "C"


def stored_size(shape: Shape, strides: Strides) -> int:
    """Count the elements of a batch of matrices. A broadcast matrix counts once."""
    batch = zip(shape[:-2], strides[:-2], strict=True)
    return prod(n for n, stride in batch if stride) * prod(shape[-2:])


def extent(shape: Shape, strides: Strides, itemsize: int) -> tuple[int, int]:
    """Return the byte range [low, high) of a non-empty array, relative to its first element."""
    spans = [(n - 1) * stride for n, stride in zip(shape, strides, strict=True)]
    return sum(min(span, 0) for span in spans), sum(max(span, 0) for span in spans) + itemsize


@lru_cache(maxsize=1024)
def _stride_bits(shape: Shape, strides: Strides) -> int:
    return reduce(or_, (stride for n, stride in zip(shape, strides, strict=True) if n > 1), 0)


def alignment(ptr: int, shape: Shape, strides: Strides, most: int) -> int:
    """Return the largest power of two, up to `most`, that divides every element's address."""
    bits = ptr | most | _stride_bits(shape, strides)
    return bits & -bits


@lru_cache(maxsize=1024)
def leading_dimension(shape: Shape, strides: Strides, itemsize: int, order: Order) -> int | None:
    """Return the ld with which BLAS can address the last two axes in `order`, or None.

    An axis of length 1 has an arbitrary stride, which must not be trusted.
    """
    inner, outer = (-2, -1) if order == "F" else (-1, -2)
    if shape[inner] > 1 and strides[inner] != itemsize:
        return None
    if shape[outer] == 1:
        return shape[inner]
    ld, remainder = divmod(strides[outer], itemsize)
    return ld if ld >= shape[inner] and not remainder else None


@lru_cache(maxsize=1024)
def stored_order(shape: Shape, strides: Strides, itemsize: int) -> tuple[Order, int] | None:
    """Return the order and the ld with which BLAS can address the last two axes, or None."""
    orders: tuple[Order, Order] = ("C", "F")
    for order in orders:
        if ld := leading_dimension(shape, strides, itemsize, order):
            return order, ld
    return None


def broadcast_shape(first: Shape, second: Shape) -> Shape | None:
    """Return the shape that both broadcast to, or None if there is none.

    NumPy's own function will not do, because it also refuses a result that is merely huge.
    """
    pairs = list(itertools.zip_longest(first[::-1], second[::-1], fillvalue=1))
    if any(one != other and 1 not in (one, other) for one, other in pairs):
        return None
    return tuple(other if one == 1 else one for one, other in reversed(pairs))


def broadcast_strides(shape: Shape, strides: Strides, target: Shape) -> Strides | None:
    """Return the strides that repeat an array to `target`, or None if it does not broadcast."""
    added = len(target) - len(shape)
    if added < 0 or any(n not in (1, want) for n, want in zip(shape, target[added:], strict=True)):
        return None
    return (0,) * added + tuple(0 if n == 1 else s for n, s in zip(shape, strides, strict=True))


def _fuse(axes: Sequence[Axis]) -> list[Axis]:
    """Drop axes of length 1, and join neighbours that every array walks as one."""
    fused: list[Axis] = []
    for length, *strides in axes:
        if length == 1:
            continue
        if fused and fused[-1][1:] == tuple(length * stride for stride in strides):
            length *= fused.pop()[0]
        fused.append((length, *strides))
    return fused


@lru_cache(maxsize=1024)
def merged_axes(shape: Shape, *strides: Strides) -> tuple[Axis, ...]:
    """Return the fewest axes that walk several arrays together.

    They are sorted by their strides in the first array, the largest first.
    """
    axes = sorted(zip(shape, *strides, strict=True), key=lambda axis: -abs(axis[1]))
    return tuple(_fuse(axes))


def reshaped_strides(
    shape: Shape, strides: Strides, itemsize: int, target: Shape
) -> Strides | None:
    """Return the strides of a C-order reshape to `target`, or None if that needs a copy."""
    if prod(shape) <= 1:
        return contiguous_strides(target, itemsize, "C")
    runs = _fuse(list(zip(shape, strides, strict=True)))
    left, stride = runs.pop()
    result = []
    for length in reversed(target):
        if left == 1 and runs:
            left, stride = runs.pop()
        if left % length:
            return None
        result.append(stride)
        left //= length
        stride *= length
    return tuple(reversed(result))


LONGEST_PITCH = 2**31 - 1  # the largest pitch, in bytes, that a GPU's copy engine takes


class Runs(NamedTuple):
    """A pitched copy: `number` runs of `nbytes`, which start `pitch` bytes apart."""

    number: int
    nbytes: int
    pitch: int


@lru_cache(maxsize=1024)
def runs(shape: Shape, strides: Strides, itemsize: int) -> Runs | None:
    """Describe a non-empty array, in C order, as one linear or pitched copy, or return None."""
    axes = _fuse(list(zip(shape, strides, strict=True)))
    nbytes = itemsize
    if axes and axes[-1][1] == itemsize:  # The innermost axis is contiguous.
        nbytes *= axes.pop()[0]
    number, pitch = axes.pop() if axes else (1, nbytes)
    return None if axes or pitch < nbytes else Runs(number, nbytes, pitch)


def spans(length: int, side: int) -> Iterator[range]:
    """Cut `range(length)` into consecutive ranges of up to `side` positions."""
    return (range(start, min(start + side, length)) for start in range(0, length, side))


class Piece(NamedTuple):
    key: tuple[int | slice, ...]
    shape: Shape
    offset: int  # in bytes


def pieces(shape: Shape, strides: Strides, most: int) -> Iterator[Piece]:
    """Cut a non-empty array into boxes of up to `most` elements, in C order."""
    axis = next(axis for axis in range(len(shape)) if prod(shape[axis + 1 :]) <= most)
    longest_cut = most // prod(shape[axis + 1 :])
    count = divide_up(shape[axis], longest_cut)
    cuts = spans(shape[axis], divide_up(shape[axis], count))
    for outer, cut in itertools.product(itertools.product(*map(range, shape[:axis])), cuts):
        offset = sum(at * stride for at, stride in zip((*outer, cut.start), strides, strict=False))
        yield Piece((*outer, slice(cut.start, cut.stop)), (len(cut), *shape[axis + 1 :]), offset)


def divide_up(total: int, each: int) -> int:
    """Count the blocks or tiles of size `each` that cover `total`."""
    return (total + each - 1) // each
