"""Copies, arithmetic and reductions."""

from abc import ABC, abstractmethod

from gpulinalg._backends.seam import describe
from gpulinalg._backends.seam.declarations import declare
from gpulinalg._backends.seam.descriptors import (
    Operator,
    PreparedCombine,
    Reduction,
)
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import HostArray


class ArrayJobs(ABC):
    """Jobs on views of any strides. A source is disjoint from its target, or is the same view."""

    @declare(describe.elements, writes="target", reads="source", has_host_fallback=True)
    @abstractmethod
    def copy(self, target: View, source: View) -> None:
        """Copy between views of one shape, converting the type."""

    @declare(describe.elements, writes="target", has_host_fallback=True)
    @abstractmethod
    def fill(self, target: View, value: HostArray) -> None:
        """Write the bytes of a 0-d array of the target's type to every element."""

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

    @declare(describe.combine, writes="target", reads="left right", has_host_fallback=True)
    @abstractmethod
    def combine(
        self, operator: Operator, target: View, left: View | HostArray, right: View | HostArray
    ) -> None:
        """Apply an operator in the operands' common type.

        Each operand has the target's shape, or is a 0-d host array.
        """

    def prepare_combine(
        self, operator: Operator, target: View, left: View | HostArray, right: View | HostArray
    ) -> PreparedCombine:
        """Return `combine` for any operands of these types, layouts and conjugations.

        Profiles and captures do not see its calls.
        """
        return lambda *operands: self.combine(operator, *operands)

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
    def reduce(self, kind: Reduction, target: View, a: View, b: View) -> None:
        """Reduce the axes that follow the target's. `b` is like `a`, and only "dot" reads it."""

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
