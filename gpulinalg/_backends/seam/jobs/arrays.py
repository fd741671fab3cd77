"""Copies, arithmetic and reductions."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from gpulinalg._backends.seam import describe
from gpulinalg._backends.seam.declarations import declare
from gpulinalg._backends.seam.functions import MAX_OPERANDS, OPERATORS
from gpulinalg._backends.seam.view import Memory, View
from gpulinalg._base.dtypes import HostArray

# A view of the target's shape, or a 0-d host array of the type that the function computes in.
Elements: TypeAlias = View | HostArray
# Takes the target and the operands. Of a view it reads only the address and the memory, and in
# place of a 0-d host array it takes a number, and raises OverflowError or struct.error if
# that does not fit.
PreparedApply: TypeAlias = Callable[..., None]
# Takes the target, a and b, and reads only their addresses and memory.
PreparedReduce: TypeAlias = Callable[[View, View, View], None]


def _layout_like(example: Elements) -> Callable[[Any], Any]:
    """Return a function that gives an operand of a prepared call the form of `example`."""
    if isinstance(example, View):
        shape, strides = example.shape, example.strides
        return lambda view: view.window(shape, strides)
    dtype = example.dtype
    return np.errstate(all="ignore")(lambda number: np.array(number, dtype))


class ArrayJobs(ABC):
    """Jobs on views of any strides. A source is disjoint from its target, or is the same view."""

    @abstractmethod
    def allocate(self, nbytes: int) -> Memory: ...

    def prepare_allocate(self, nbytes: int) -> Callable[[], Memory]:
        """Return `allocate` for one size. Call it only while no profile or capture is watching."""
        return partial(self.allocate, nbytes)

    @declare(describe.elements, writes="target", reads="source", has_host_fallback=True)
    @abstractmethod
    def copy(self, target: View, source: View) -> None:
        """Copy between views of one shape, converting the type."""

    def prepare_copy(self, target: View, source: View) -> Callable[[View, View], None]:
        """Return `copy` for any views of these types and layouts, as `prepare_apply` does."""
        return lambda target, source: self.copy(target, source)

    @declare(describe.elements, writes="target", has_host_fallback=True)
    @abstractmethod
    def fill(self, target: View, value: HostArray) -> None:
        """Write the bytes of a 0-d array of the target's type to every element."""

    def prepare_fill(self, target: View, value: HostArray) -> Callable[[View], None]:
        """Return `fill` with this value, for any view of this type and layout."""
        return lambda target: self.fill(target, value)

    @declare(describe.elements, updates="target", has_host_fallback=True)
    @abstractmethod
    def scale(self, target: View, factor: complex) -> None:
        """Multiply the stored values by a number."""

    @declare(describe.elements, updates="target", has_host_fallback=True)
    @abstractmethod
    def keep_triangle(self, target: View, lower: bool, unit: bool) -> None:
        """Zero the other triangle of the last two axes, and write ones on a unit diagonal."""

    @declare(describe.elements, updates="target", has_host_fallback=True)
    @abstractmethod
    def mirror(self, target: View) -> None:
        """Make the last two axes Hermitian, from their lower triangle."""

    @declare(describe.apply, writes="target", reads="a b c", has_host_fallback=True)
    @abstractmethod
    def apply(
        self, name: str, target: View, a: Elements, b: Elements | None, c: Elements | None
    ) -> None:
        """Apply a function of the table in functions.py. Operands that it lacks are None."""

    def combine(self, operator: str, target: View, left: Elements, right: Elements) -> None:
        """Apply "+", "-", "*" or "/"."""
        self.apply(OPERATORS[operator], target, left, right, None)

    def prepare_apply(self, name: str, target: View, *operands: Elements) -> PreparedApply:
        """Return `apply` for any operands of these types, layouts and conjugations.

        Call it only while no profile or capture is watching.
        """
        forms, absent = list(map(_layout_like, operands)), [None] * (MAX_OPERANDS - len(operands))

        def run(target: View, *given: Any) -> None:
            formed: list[Any] = [form(x) for form, x in zip(forms, given, strict=True)]
            self.apply(name, target, *formed, *absent)

        return run

    @declare(describe.elements, writes="target", reads="source indices", has_host_fallback=True)
    @abstractmethod
    def gather(self, target: View, source: View, axis: int, indices: View) -> None:
        """Copy the positions of an axis that a packed int64 vector lists. The types are equal."""

    @declare(describe.elements, updates="target", reads="source indices", has_host_fallback=True)
    @abstractmethod
    def scatter(self, target: View, source: View, axis: int, indices: View) -> None:
        """Do the reverse of `gather`. No index may come twice."""

    @declare(
        describe.reduce, writes="target", reads="a b", needs_workspace=True, has_host_fallback=True
    )
    @abstractmethod
    def reduce(self, kind: str, target: View, a: View, b: View, ddof: float = 0) -> None:
        """Reduce the axes that follow the target's, by a row of totals.py. `b` is like `a`."""

    def prepare_reduce(
        self, kind: str, target: View, a: View, b: View, ddof: float
    ) -> PreparedReduce:
        """Return `reduce` for any views of these types and layouts, as `prepare_apply` does."""
        forms = list(map(_layout_like, (target, a, b)))

        def run(*given: View) -> None:
            target, a, b = (form(x) for form, x in zip(forms, given, strict=True))
            self.reduce(kind, target, a, b, ddof)

        return run

    @declare(
        describe.elements, writes="target", reads="a", needs_workspace=True, has_host_fallback=True
    )
    @abstractmethod
    def cumsum(self, target: View, a: View) -> None:
        """Write the running sums along the last axis. The target is apart, and not conjugated."""

    @declare(
        describe.sparse_product,
        writes="target",
        reads="starts indices values x",
        has_host_fallback=True,
    )
    @abstractmethod
    def sparse_product(
        self, target: View, starts: View, indices: View, values: View, x: View
    ) -> None:
        """Multiply a valid CSR matrix, in packed vectors, by an unconjugated matrix of its type."""
