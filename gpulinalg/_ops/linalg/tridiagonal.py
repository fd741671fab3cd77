"""The eigenproblem of a large real symmetric tridiagonal matrix (stedc), in float64.

It is Cuppen's divide and conquer, with Gu and Eisenstat's eigenvectors. tridiagonal.cu finds the
eigenvalues in O(n^2) steps, and records each merge. The eigenvectors are a product with one block
diagonal factor for each level. Nothing is deflated, so the sizes are known beforehand, and the host
never waits.
"""

from gpulinalg._backends.seam.descriptors import Gemm
from gpulinalg._backends.seam.jobs.tridiagonal import MergeTree
from gpulinalg._backends.seam.protocol import Backend, backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import FLOAT64
from gpulinalg._ops.arrays import device_copy, matrices


def offers(backend: Backend, n: int) -> bool:
    return backend.offers_tridiagonal(n)


class Eigenproblem:
    """The eigenvalues of a matrix, and what it takes to form any of its eigenvectors.

    The diagonal `d` and the off-diagonal `e` are packed, of any scale, and are only read. If they
    hold NaN or Inf, there is NaN among the values. With `is_bidiagonal`, they are those of an upper
    bidiagonal matrix, and give its singular values and vectors (bdsdc).

    The results are workspaces, so copy them before they reach a user.
    """

    def __init__(self, d: View, e: View, is_bidiagonal: bool = False) -> None:
        self._backend = backend = backend_of(d)
        self._tree = tree = MergeTree.of(d.size, is_bidiagonal)
        self._record = self._matrix(tree.record_length, 1)
        self.values = self._matrix(tree.n, 1).window(d.shape, d.strides)  # ascending
        backend.tridiagonal_values(tree, d, e, self.values, self._record)

    def vectors(self, chosen: range, is_left: bool = False) -> View:
        """Return the eigenvectors of a run of the values, as a packed column-major matrix."""
        tree = self._tree._replace(is_left=is_left)
        n, size, leaf_level = tree.n, tree.size, tree.leaf_level
        if not chosen:
            return self._matrix(n, 0)
        parts = self._matrix(size, size >> leaf_level)
        self._backend.leaf_vectors(parts, tree, self._record)
        for level in range(leaf_level - 1, 0, -1):
            parts = self._merged(tree, parts, level)
        result = self._matrix(n, len(chosen))
        # The last merge leaves out the padding, and takes one half at a time to save memory.
        for rows in (range(size // 2), range(size // 2, n)):
            self._write_half(tree, result, parts, rows, chosen)
        return result

    def _matrix(self, rows: int, columns: int) -> View:
        return device_copy.workspace(self._backend, (rows, columns), FLOAT64)

    def _merged(self, tree: MergeTree, halves: View, level: int) -> View:
        """Return the eigenvectors of a level's parts, one under the other as their halves' are."""
        size, half = halves.shape
        factor, parts = self._matrix(size, 2 * half), self._matrix(size, 2 * half)
        self._backend.merge_vectors(factor, tree, self._record, level, (0, 0))
        batch = size // half, half, half, half
        call = Gemm(FLOAT64, "N", "N", half, 2 * half, half, size, size, size, *batch)
        self._backend.gemm(call, 1.0, halves, factor, 0.0, parts, "vendor")
        return parts

    def _write_half(
        self, tree: MergeTree, result: View, halves: View, rows: range, chosen: range
    ) -> None:
        half, width = len(rows), len(chosen)
        factor = self._matrix(half, width)
        self._backend.merge_vectors(factor, tree, self._record, 0, (rows.start, chosen.start))
        call = Gemm(FLOAT64, "N", "N", half, width, half, halves.shape[0], half, result.shape[0])
        own = matrices.block(halves, rows, range(half))
        target = matrices.block(result, rows, range(width))
        self._backend.gemm(call, 1.0, own, factor, 0.0, target, "vendor")
