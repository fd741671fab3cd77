"""A strided window on device memory: what every layer above the bindings passes around."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from math import prod
from typing import Any

from gpulinalg._base.dtypes import BLAS_TYPES, DType
from gpulinalg._base.layout import Axis, Shape, Strides, alignment, extent, swap_last_two
from gpulinalg._base.overlap import Region


@dataclass(frozen=True, eq=False, slots=True)
class Signature:
    """Everything about a view that a plan can depend on.

    Equal views share one signature, so it hashes by identity.
    """

    backend: object
    shape: Shape
    strides: Strides
    conj: bool
    dtype: DType
    address: int  # modulo 16
    readonly: bool
    low: int  # With `high`, the extent of its bytes from its first element.
    high: int
    # The signatures of view[0], view[1] and so on, by their address modulo 16.
    rows: dict[int, Signature] = field(default_factory=dict)

    @property
    def is_computable(self) -> bool:
        """True if such a view is plain, of a BLAS type and not empty, as matrix kernels need."""
        size = self.dtype.itemsize
        aligned = alignment(self.address, self.shape, self.strides, size) == size
        return aligned and self.dtype in BLAS_TYPES and 0 not in self.shape


@lru_cache(maxsize=8192)
def _shared_signature(
    backend: object,
    shape: Shape,
    strides: Strides,
    conj: bool,
    dtype: DType,
    address: int,
    readonly: bool,
) -> Signature:
    low, high = extent(shape, strides, dtype.itemsize)
    return Signature(backend, shape, strides, conj, dtype, address, readonly, low, high)


def signature_of_new(backend: object, shape: Shape, strides: Strides, dtype: DType) -> Signature:
    """Return the signature that a newly allocated array will have."""
    return _shared_signature(backend, shape, strides, False, dtype, 0, False)


class Memory:
    """A block of device memory, kept alive until the device is done with it."""

    backend: object
    ptr: int
    # Another library's memory may alias any other; two allocations of ours never do.
    foreign = False
    counted = 0  # the bytes to subtract from the backend's `used_bytes` when this is dropped
    usage: Any = None  # the backend's own record of the work queued on it

    @property
    def whole(self) -> Memory:
        """The backend's own object, of which this may be a part."""
        return self


class View:
    """An immutable strided array. `conj` means that its values are the conjugates of the memory."""

    __slots__ = ("conj", "dtype", "memory", "ptr", "readonly", "shape", "signature", "strides")

    def __init__(
        self,
        memory: Memory,
        ptr: int,
        shape: Shape,
        strides: Strides,
        dtype: DType,
        conj: bool = False,
        readonly: bool = False,
    ) -> None:
        self.memory = memory
        self.ptr = ptr
        self.shape = shape
        self.strides = strides
        self.dtype = dtype
        self.conj = conj
        self.readonly = readonly
        self.signature: Signature | None = None  # until `find_signature` is called

    @property
    def backend(self) -> object:
        """The device that holds the memory. `protocol.backend_of` gives it with its type."""
        return self.memory.backend

    @property
    def size(self) -> int:
        return prod(self.shape)

    def find_signature(self) -> Signature:
        self.signature = signature = _shared_signature(
            self.memory.backend, self.shape, self.strides, self.conj, self.dtype, self.ptr & 15,
            self.readonly,
        )  # fmt: skip
        return signature

    @property
    def region(self) -> Region:
        return Region(self.ptr, self.shape, self.strides, self.dtype.itemsize)

    def window(self, shape: Shape, strides: Strides, offset: int = 0) -> View:
        ptr = self.ptr + offset
        return View(self.memory, ptr, shape, strides, self.dtype, self.conj, self.readonly)

    def row(self, index: int) -> View:
        """Return `view[index]` for a valid index, with its signature, which saves a search."""
        ptr, rows = (
            self.ptr + index * self.strides[0],
            (self.signature or self.find_signature()).rows,
        )
        if (known := rows.get(ptr & 15)) is None:
            first = self.window(self.shape[1:], self.strides[1:], ptr - self.ptr)
            known = rows[ptr & 15] = first.find_signature()
        view = View(
            self.memory, ptr, known.shape, known.strides, self.dtype, self.conj, self.readonly
        )
        view.signature = known
        return view

    def within(self, memory: Memory) -> View:
        """Return a view of the same bytes that is kept alive and ordered through `memory`."""
        return View(
            memory, self.ptr, self.shape, self.strides, self.dtype, self.conj, self.readonly
        )

    def retyped(self, dtype: DType, shape: Shape, strides: Strides, offset: int = 0) -> View:
        """Return a window that reads the same bytes as another type, without conjugation."""
        return View(self.memory, self.ptr + offset, shape, strides, dtype, False, self.readonly)

    def transposed(self) -> View:
        """Return the view with its last two axes swapped."""
        return self.window(swap_last_two(self.shape), swap_last_two(self.strides))

    def adjoint(self) -> View:
        return self.transposed().conjugated()

    def permuted(self, axes: Sequence[int]) -> View:
        shape = tuple(self.shape[axis] for axis in axes)
        strides = tuple(self.strides[axis] for axis in axes)
        return self.window(shape, strides)

    def conjugated(self) -> View:
        if self.dtype.kind != "c":
            return self
        return View(
            self.memory,
            self.ptr,
            self.shape,
            self.strides,
            self.dtype,
            not self.conj,
            self.readonly,
        )

    def frozen(self) -> View:
        return View(self.memory, self.ptr, self.shape, self.strides, self.dtype, self.conj, True)

    def diagonal(self, offset: int = 0) -> View:
        """Return a diagonal of the last two axes. A positive `offset` is above the main one."""
        row, column = max(-offset, 0), max(offset, 0)
        length = max(min(self.shape[-2] - row, self.shape[-1] - column), 0)
        down, across = self.strides[-2:]
        start = row * down + column * across if length else 0
        return self.window((*self.shape[:-2], length), (*self.strides[:-2], down + across), start)

    def stored_part(self, part: int) -> View:
        """Return the real (0) or imaginary (1) parts of a complex view, ignoring `conj`."""
        real = BLAS_TYPES[self.dtype].real
        return self.retyped(real, self.shape, self.strides, part * real.itemsize)


def each_shifted(loops: tuple[Axis, ...], *views: View) -> Iterator[tuple[View, ...]]:
    """Yield the views shifted to each index of some batch axes.

    Each axis in `loops` is a length, followed by a byte stride for each view.
    """
    for index in itertools.product(*(range(axis[0]) for axis in loops)):
        offsets = (
            sum(at * axis[which] for at, axis in zip(index, loops, strict=True))
            for which in range(1, len(views) + 1)
        )
        yield tuple(x.window(x.shape, x.strides, by) for x, by in zip(views, offsets, strict=True))
