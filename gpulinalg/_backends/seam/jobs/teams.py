"""The jobs of the kernels of teams."""

from gpulinalg._backends.seam import describe
from gpulinalg._backends.seam.declarations import declare
from gpulinalg._backends.seam.descriptors import (
    Batched,
    PivotCheck,
    Problem,
)
from gpulinalg._backends.seam.jobs.needs import FINDS_NAN, FINDS_ZERO, MAY_LOSE_RANK
from gpulinalg._backends.seam.view import View


class BatchedJobs:
    """Jobs in which a team of threads takes each matrix. Only a GPU has them.

    The operands are plain, and have the descriptor's strides. Callers must ask `offers` first.
    """

    def holds(self, problem: Problem) -> bool:
        """Tell if the problem fits the memory that it names. This compiles nothing."""
        return False

    def offers(self, problem: Problem) -> bool:
        """Tell if the problem fits, and its kernel can be used."""
        return False

    @declare(describe.batched, reads="a", writes="q r", needs_host=MAY_LOSE_RANK)
    def small_qr(self, call: Batched, a: View, q: View, r: View) -> None:
        """Find the reduced QR factors, with a diagonal of R that is real and not negative."""
        raise NotImplementedError

    @declare(describe.batched, updates="a", writes="v w", needs_host=MAY_LOSE_RANK)
    def qr_panel(self, call: Batched, a: View, v: View, w: View) -> None:
        """Factor balanced panels that are not wide. R replaces their top, and Q is I - W V^H."""
        raise NotImplementedError

    @declare(describe.batched, reads="a", writes="values vectors", needs_host=FINDS_NAN)
    def small_eigh(self, call: Batched, a: View, values: View, vectors: View | None) -> PivotCheck:
        """Diagonalise from the lower triangles. `vectors` may be `a`.

        The check tells if a matrix was not finite or did not converge.
        """
        raise NotImplementedError

    @declare(describe.batched, reads="a", writes="values u vh", needs_host=FINDS_NAN)
    def small_svd(
        self, call: Batched, a: View, values: View, u: View | None, vh: View | None
    ) -> PivotCheck:
        """Decompose matrices that are not wide. The check is that of `small_eigh`."""
        raise NotImplementedError

    @declare(describe.batched, reads="a b", writes="x factors pivots", needs_host=FINDS_ZERO)
    def small_solve(
        self,
        call: Batched,
        a: View,
        b: View | None,
        x: View,
        factors: View | None,
        pivots: View | None,
    ) -> PivotCheck:
        """Solve A X = B, or invert A if there is no `b`. A matrix that is not finite gives NaN.

        The factors and the int64 pivots, if wanted, are those of LAPACK's getrf. The check tells if
        a finite matrix has a zero pivot.
        """
        raise NotImplementedError

    @declare(describe.batched, updates="a pivots", needs_host=FINDS_ZERO)
    def lu_panel(self, call: Batched, a: View, pivots: View) -> None:
        """Do a step of blocked LU, all but its product. Both views begin at the panel's first row.

        The panel is factored, its rows are exchanged in all other columns, and the rows of U are
        solved for on its right.
        """
        raise NotImplementedError

    @declare(describe.batched_solve, reads="a b", writes="x")
    def small_trsm(self, call: Batched, a: View, b: View, x: View) -> None:
        """Solve A X = B for triangles. `b` may be `x`."""
        raise NotImplementedError

    @declare(describe.batched_solve, reads="a b", writes="x", needs_host=FINDS_ZERO)
    def checked_trsm(self, call: Batched, a: View, b: View, x: View) -> PivotCheck:
        """Do as `small_trsm`, and check for a zero on the diagonals."""
        raise NotImplementedError
