"""Householder's reduction of one large Hermitian matrix to real tridiagonal form."""

from gpulinalg._backends.seam import describe
from gpulinalg._backends.seam.declarations import declare
from gpulinalg._backends.seam.jobs.needs import MAY_BE_REFUSED
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import DType


class SytrdJobs:
    """Only our kernels do this job, so a device offers nothing unless it runs them."""

    def offers_sytrd(self, dtype: DType, m: int, is_panel: bool) -> bool:
        """Tell if `sytrd` can take the last m columns: a panel of them, or else all."""
        return False

    def sytrd_message_bytes(self, dtype: DType, n: int) -> int:
        return 0

    @declare(describe.stack, updates="a d e tau w messages", needs_host=MAY_BE_REFUSED)
    def sytrd(
        self, a: View, first: int, d: View, e: View, tau: View, w: View | None, messages: View
    ) -> bool:
        """Reduce the columns from `first` on, or return False if the launch was refused.

        `a` is packed and column-major, and its lower triangle is in the safe range. The results are
        as in LAPACK, but `d` and `e` are doubles and each reflector's leading 1 is stored.
        With `w`, which has n rows, this reduces only one panel and writes its W, as latrd does.
        `messages` is scratch, which must be zero before the matrix's first column.
        """
        return False
