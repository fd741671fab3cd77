"""Plans for the jobs that take a whole batch in one launch, with a team of threads for each matrix.

Such a call is mostly host time. So all that follows from the operands' signatures is cached, down
to the strides of the results.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple, Self

from gpulinalg._backends.seam.descriptors import Batched, Problem
from gpulinalg._backends.seam.protocol import Backend
from gpulinalg._backends.seam.view import Memory, Signature, View
from gpulinalg._base.dtypes import DType
from gpulinalg._base.layout import (
    Order,
    Shape,
    Strides,
    broadcast_strides,
    contiguous_strides,
    merged_axes,
    reshaped_strides,
    swap_last_two,
)
from gpulinalg._ops.arrays import device_copy
from gpulinalg._ops.arrays.matrices import element_strides

_ALIGNMENT = 256  # that of an allocation
_ABSENT = (0, 0, 0)  # the strides of an operand that is None


class Layout(NamedTuple):
    """The shape, strides and type of an operand."""

    shape: Shape
    strides: Strides
    dtype: DType

    @classmethod
    def of(cls, view: View | Signature) -> Self:
        return cls(view.shape, view.strides, view.dtype)

    @classmethod
    def packed(cls, shape: Shape, dtype: DType, order: Order = "C") -> Self:
        return cls(shape, contiguous_strides(shape, dtype.itemsize, order), dtype)

    @classmethod
    def of_result(cls, shape: Shape, dtype: DType) -> Self:
        """Lay out matrices as the vendor's routes do: one by columns, and a batch in C order."""
        return cls.packed(shape, dtype, "F" if len(shape) == 2 else "C")

    def transposed(self) -> Self:
        return self._replace(shape=swap_last_two(self.shape), strides=swap_last_two(self.strides))

    def as_columns(self) -> Self:
        """Take vectors as matrices with one column."""
        return self._replace(shape=(*self.shape, 1), strides=(*self.strides, 0))


def describe(
    problem: Problem,
    batch: Shape,
    operands: Sequence[Layout | None],
    conjugate: tuple[bool, ...] = (),
) -> Batched | None:
    """Return the descriptor of operands that broadcast to `batch`, if its axes merge into one."""
    given = [operand for operand in operands if operand]
    outer = [broadcast_strides(x.shape[:-2], x.strides[:-2], batch) or () for x in given]
    *loops, (count, *following) = merged_axes(batch, *outer) or [(1, *[0] * len(given))]
    if loops:
        return None
    to_next = iter(following)
    strides = (
        element_strides(next(to_next), x.strides, x.dtype) if x else _ABSENT for x in operands
    )
    return Batched(problem, count, tuple(strides), conjugate)


class Plan(NamedTuple):
    call: Batched
    results: tuple[tuple[Shape, Strides, DType, int], ...]  # with their bytes
    joint_bytes: int

    def allocate(self, backend: Backend) -> list[View]:
        views = []
        for shape, strides, dtype, nbytes in self.results:
            memory = backend.allocate(nbytes)
            views.append(View(memory, memory.ptr, shape, strides, dtype))
        return views

    def share(self, memory: Memory) -> list[View]:
        """Place the results in one block of `joint_bytes`, which saves host time."""
        views, address = [], memory.ptr
        for shape, strides, dtype, nbytes in self.results:
            views.append(View(memory, address, shape, strides, dtype))
            address += nbytes + -nbytes % _ALIGNMENT
        return views


def plan(call: Batched, *results: Layout | None) -> Plan:
    sized = tuple((*x, prod(x.shape) * x.dtype.itemsize) for x in results if x)
    *before, last = (nbytes for *_, nbytes in sized)
    return Plan(call, sized, sum(nbytes + -nbytes % _ALIGNMENT for nbytes in before) + last)


def plan_if_offered(backend: Backend, call: Batched | None, *results: Layout | None) -> Plan | None:
    return plan(call, *results) if call and backend.offers(call.problem) else None


@lru_cache(maxsize=4096)
def cached(planner: Callable[..., Any], *arguments: Hashable) -> Any:
    """Return what an operation's planner gives for these signatures and options."""
    return planner(*arguments)


def with_one_batch_axis(view: View) -> View:
    """Return the view if its batch axes merge in C order, and else a packed copy."""
    batch = view.shape[:-2]
    merges = reshaped_strides(batch, view.strides[:-2], view.dtype.itemsize, (prod(batch),))
    return view if merges is not None else device_copy.duplicate(view, order="C")
