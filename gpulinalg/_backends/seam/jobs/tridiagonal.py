"""The steps of divide and conquer on a real symmetric tridiagonal or upper bidiagonal matrix."""

from typing import Any, NamedTuple, Self

from gpulinalg._backends.seam import describe
from gpulinalg._backends.seam.declarations import declare
from gpulinalg._backends.seam.view import View
from gpulinalg._base.layout import divide_up

_MAX_LEAF = 32  # A warp holds one row of a leaf.


class MergeTree(NamedTuple):
    """How n rows are halved. Level s has 2^s parts, and the parts of `leaf_level` are the leaves.

    The matrix is padded with uncoupled rows to `size`, so that all leaves are equal.
    """

    n: int
    size: int
    leaf_level: int
    is_bidiagonal: bool = False  # The values and vectors are then the singular ones.
    is_left: bool = False  # Which singular vectors the jobs write.

    @classmethod
    def of(cls, n: int, is_bidiagonal: bool = False) -> Self:
        level = max((divide_up(n, _MAX_LEAF) - 1).bit_length(), 1)
        return cls(n, divide_up(n, 1 << level) << level, level, is_bidiagonal)

    @property
    def levels(self) -> int:
        """Count the levels of merges, which go on under the leaves to single rows."""
        return (self.size - 1).bit_length()

    @property
    def record_length(self) -> int:
        """Count the doubles in which tridiagonal.cu records the merges."""
        return (4 + 8 * self.levels) * self.size


def _describe_tree(tree: MergeTree, *_: object) -> tuple[dict[str, Any], int]:
    return {"n": tree.n, "dtype": "float64"}, 0


class TridiagonalJobs:
    """Only a GPU has these jobs. Their operands are packed float64, and column-major."""

    def offers_tridiagonal(self, n: int, is_bidiagonal: bool = False) -> bool:
        """Tell if the jobs can be used for n rows. Callers must ask first."""
        return False

    @declare(_describe_tree, reads="d e", writes="values record")
    def tridiagonal_values(
        self, tree: MergeTree, d: View, e: View, values: View, record: View
    ) -> None:
        """Find the eigenvalues in ascending order, and record the merges for the other two jobs.

        NaN or Inf in the diagonal `d` or the off-diagonal `e` gives NaN among the values.
        """
        raise NotImplementedError

    @declare(describe.elements, writes="target", reads="record")
    def leaf_vectors(self, target: View, tree: MergeTree, record: View) -> None:
        """Write the eigenvectors of the leaves, one leaf under the other."""
        raise NotImplementedError

    @declare(describe.elements, writes="target", reads="record")
    def merge_vectors(
        self, target: View, tree: MergeTree, record: View, level: int, corner: tuple[int, int]
    ) -> None:
        """Write the eigenvectors of a level's merges, one under the other, in their halves' bases.

        Level 0 has its columns in the order of the values, and `target` may be a block of it.
        `corner` is the row and the column at which that starts.
        """
        raise NotImplementedError
