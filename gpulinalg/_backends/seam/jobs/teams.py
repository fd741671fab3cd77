"""The jobs of the kernels of teams."""

from abc import ABC, abstractmethod
from functools import partial

from gpulinalg._backends.seam import describe
from gpulinalg._backends.seam.declarations import NeedsHost, declare
from gpulinalg._backends.seam.descriptors import (
    Batched,
    PivotCheck,
    PreparedLu,
    Problem,
    RankCheck,
)
from gpulinalg._backends.seam.jobs.needs import FINDS_NAN, FINDS_ZERO, MAY_LOSE_RANK
from gpulinalg._backends.seam.view import View

# Only a large matrix does, but what can be captured does not depend on the size.
_MAY_NEED_GETRF = NeedsHost("may run the vendor's LU, which reports to the host")
_CHECKS_FACTORS = FINDS_ZERO._replace(reason="must tell the host if the factors are singular")
_MAY_NEED_NORMS = NeedsHost("may have to tell the host the norms of a matrix's powers")
_FINDS_RANK = NeedsHost("must tell the host the rank")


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
    def small_qr(self, call: Batched, a: View, q: View | None, r: View) -> None:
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

    @declare(describe.batched, reads="a", writes="values vectors", needs_host=FINDS_NAN)
    def small_eig(self, call: Batched, a: View, values: View, vectors: View | None) -> PivotCheck:
        """Find the complex eigenpairs of general matrices. The check is that of `small_eigh`."""
        raise NotImplementedError

    @declare(describe.batched, reads="a", writes="q r", needs_host=MAY_LOSE_RANK)
    def complete_qr(self, call: Batched, a: View, q: View, r: View) -> None:
        """Do as `small_qr` for tall matrices, with a square Q."""
        raise NotImplementedError

    def offers_pipelined_qr(self, call: Batched) -> bool:
        return False

    @declare(describe.batched, reads="a", writes="q r", needs_host=MAY_LOSE_RANK)
    def pipelined_qr(self, call: Batched, a: View, q: View | None, r: View) -> None:
        """Do as `small_qr` or `complete_qr`, with many blocks for each matrix."""
        raise NotImplementedError

    @declare(describe.batched, reads="a b", writes="stacked", needs_host=MAY_LOSE_RANK)
    def qr_blocks(self, call: Batched, a: View, b: View | None, stacked: View) -> None:
        """Stack the Rs of the blocks of rows of [A B], as qr_blocks.cu says."""
        raise NotImplementedError

    @declare(describe.batched, reads="a b", writes="x residuals ranks values", needs_host=FINDS_NAN)
    def small_lstsq(
        self, call: Batched, a: View, b: View, x: View, residuals: View, ranks: View, values: View
    ) -> PivotCheck:
        """Solve least-squares problems of full rank. The check tells if any other got rank -1."""
        raise NotImplementedError

    @declare(describe.batched, reads="a", writes="x", needs_host=_MAY_NEED_NORMS)
    def small_expm(self, call: Batched, a: View, x: View) -> None:
        """Find the exponentials. A matrix that is not finite gives NaN."""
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

        The factors and the pivots, if wanted, are those of `small_lu`. The check tells if a finite
        matrix has a zero pivot.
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

    @declare(
        describe.batched,
        reads="a",
        writes="factors pivots signs logarithms",
        needs_host=_MAY_NEED_GETRF,
    )
    def small_lu(
        self,
        call: Batched,
        a: View,
        factors: View | None,
        pivots: View | None,
        signs: View | None,
        logarithms: View | None,
    ) -> None:
        """Find the LU factors with their int32 pivots, which count from 0, or the determinants.

        With no `logarithms`, `signs` gets the determinants themselves. A matrix that is not finite
        gives NaN, and pivots that exchange nothing.
        """
        raise NotImplementedError

    def prepare_small_lu(self, call: Batched) -> PreparedLu:
        """Return `small_lu` bound to a descriptor, for results that share one block of memory.

        Profiles and captures do not see its calls.
        """
        return partial(self.small_lu, call)

    @declare(describe.batched_solve, reads="a pivots b", writes="x", needs_host=_CHECKS_FACTORS)
    def small_getrs(
        self, call: Batched, a: View, pivots: View | None, b: View, x: View
    ) -> PivotCheck:
        """Solve with LU factors, or with lower Cholesky factors if there are no pivots.

        The check is that of `exchange_rows`.
        """
        raise NotImplementedError


class FactorJobs(ABC):
    """Jobs of teams that take any size, and that every device has. Callers need not ask first.

    The operands are plain, and have the descriptor's strides and its whole batch.
    """

    # Whether `getrf` may take cuBLAS's batched routine, whose pivots are not LAPACK's int64 ones.
    has_batched_getrf = False

    @declare(
        describe.batched,
        updates="factors",
        reads="rows nans",
        writes="pivots signs logarithms",
        needs_host=_MAY_NEED_GETRF,
        has_host_fallback=True,
    )
    @abstractmethod
    def finish_lu(
        self,
        call: Batched,
        factors: View,
        rows: View,
        nans: View,
        pivots: View | None,
        signs: View | None,
        logarithms: View | None,
    ) -> None:
        """Give the results of `small_lu`, from LAPACK's factors and its pivots in int64 `rows`.

        `nans` is 0 for each matrix that was finite.
        """

    @declare(
        describe.batched_solve,
        reads="diagonal pivots b",
        writes="x",
        needs_host=_CHECKS_FACTORS,
        has_host_fallback=True,
    )
    @abstractmethod
    def exchange_rows(
        self, call: Batched, diagonal: View, pivots: View | None, b: View, x: View
    ) -> PivotCheck:
        """Copy `b` with the exchanges of any int32 pivots, which a transposed call undoes.

        The check tells if `diagonal` has a zero, or if some pivot k is not from k to n - 1.
        """

    @declare(
        describe.batched,
        reads="a tolerance",
        updates="panel remaining rows",
        needs_host=_FINDS_RANK,
        has_host_fallback=True,
    )
    @abstractmethod
    def pivoted_panel(
        self,
        call: Batched,
        a: View,
        tolerance: View | None,
        panel: View,
        remaining: View,
        rows: View,
        reports: bool,
    ) -> RankCheck:
        """Find the next columns of one pivoted Cholesky factor, as pivoted_panel.cu says.

        It does nothing if an earlier panel has met the tolerance, or has failed. The check is
        valid only if it `reports`.
        """
