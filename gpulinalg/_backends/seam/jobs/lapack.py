"""LU, QR, eigenproblems and SVDs of stacks."""

from abc import ABC, abstractmethod

from gpulinalg._backends.seam import describe
from gpulinalg._backends.seam.declarations import REPORTS_TO_HOST, declare
from gpulinalg._backends.seam.descriptors import (
    PivotCheck,
)
from gpulinalg._backends.seam.jobs.needs import (
    FINDS_NAN,
    MAY_BE_REFUSED,
    MAY_LOSE_RANK,
)
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import DType, HostArray


class LapackJobs(ABC):
    """Factorisations in place. A stack is a packed batch of column-major matrices, on one axis."""

    # Whether `syevd` and `gesvdp` are known to report success on wrong results.
    needs_result_checks = False

    @declare(describe.stack, updates="a", writes="pivots", needs_host=REPORTS_TO_HOST)
    @abstractmethod
    def getrf(self, a: View, pivots: View) -> None:
        """Find the LU factors of a stack.

        `pivots` has an int64 for each row, in a form that is the backend's own.
        """

    def offers_lu_steps(self, dtype: DType, count: int, rows: int) -> bool:
        return False

    @declare(describe.stack, updates="a pivots", needs_workspace=True)
    def lu_steps(self, a: View, pivots: View, own: range, reach: int) -> None:
        """Eliminate a stack's columns `own`, and write LAPACK's pivots for them as int64.

        Rows are exchanged in all columns, but only those before `reach` are updated. `own` starts
        at a multiple of 32, and ends at `reach` or at the last pivot.
        """
        raise NotImplementedError

    @declare(describe.elements, writes="order", reads="pivots", has_host_fallback=True)
    @abstractmethod
    def row_order(self, order: View, pivots: View) -> None:
        """Find the row that `getrf` has moved to each place, in a stack of one matrix."""

    @declare(describe.getrs, updates="b", reads="a pivots", needs_host=REPORTS_TO_HOST)
    @abstractmethod
    def getrs(self, a: View, pivots: View, b: View) -> None:
        """Solve with the results of `getrf`. The stacks have one length."""

    @declare(
        describe.elements,
        updates="a",
        writes="scales",
        needs_host=MAY_LOSE_RANK,
        has_host_fallback=True,
    )
    @abstractmethod
    def balance_columns(self, a: View, scales: View) -> None:
        """Divide each column of a stack by its scale, and write those to a packed array.

        A scale is 1 if the column's squares are safe, NaN if it is not finite, or a power of two.
        """

    @declare(
        describe.elements,
        reads="a scales",
        writes="r signs lost_rank",
        needs_host=MAY_LOSE_RANK,
        has_host_fallback=True,
    )
    @abstractmethod
    def extract_r(self, a: View, scales: View, r: View, signs: View, lost_rank: View) -> PivotCheck:
        """Copy R from a stack as `geqrf` leaves it, with its scales and with no negative diagonal.

        The results are packed, in C order. Q's columns must get the same `signs` as R's rows,
        which may be NaN from a column that was not finite on.
        `lost_rank` marks the diagonal elements under sqrt(eps) times their column's largest, and
        the check tells if there is one.
        """

    @declare(describe.stack, updates="a", writes="tau", needs_host=REPORTS_TO_HOST)
    @abstractmethod
    def geqrf(self, a: View, tau: View) -> None:
        """Find the Householder QR factorisation of a stack."""

    @declare(describe.stack, updates="a", reads="tau", needs_host=REPORTS_TO_HOST)
    @abstractmethod
    def orgqr(self, a: View, tau: View) -> None:
        """Form Q from a stack whose first columns hold the reflectors, one for each of `tau`."""

    @declare(
        describe.elements,
        writes="target",
        reads="source",
        needs_host=FINDS_NAN,
        has_host_fallback=True,
    )
    @abstractmethod
    def load(
        self, target: View, source: View, lower: bool | None, bounds: tuple[float, float]
    ) -> bool:
        """Copy one plain matrix, as Hermitian from a triangle unless `lower` is None.

        Return whether its largest real or imaginary part lies between the bounds.
        """

    def eigh_launches(self, dtype: DType, n: int, count: int = 1) -> int:
        """Count the launches that `eigh_kernel` needs for a stack, or return 0 if it cannot run."""
        return 0

    @declare(describe.stack, updates="a", writes="values", needs_host=MAY_BE_REFUSED)
    def eigh_kernel(self, a: View, values: View, vectors: bool) -> bool:
        """Do as `syevd` by our kernel, in doubles. If it cannot run, return False at once."""
        return False

    @declare(describe.stack, updates="a", writes="values", needs_host=REPORTS_TO_HOST)
    @abstractmethod
    def syevd(self, a: View, values: View, vectors: bool, batched: bool) -> HostArray:
        """Diagonalise a finite stack from its lower triangles, and return each matrix's info.

        `batched` asks for the vendor's batched routine, if it has one.
        """

    @declare(describe.stack, updates="a", writes="s u vh", needs_host=REPORTS_TO_HOST)
    @abstractmethod
    def gesvd(self, a: View, s: View, u: View | None, vh: View | None) -> int:
        """Find the SVD of one finite matrix by QR iteration, and return LAPACK's info.

        The matrix must not be wide, and is destroyed.
        """

    @declare(describe.stack, updates="a", writes="s u v", needs_host=REPORTS_TO_HOST)
    @abstractmethod
    def gesvdp(self, a: View, s: View, u: View, v: View) -> bool:
        """Do as `gesvd` by a faster method that gives V. Return whether it claims full accuracy."""
