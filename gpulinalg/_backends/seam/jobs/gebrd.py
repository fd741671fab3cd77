"""Householder's reduction of one matrix to real upper bidiagonal form."""

from typing import NamedTuple

from gpulinalg._backends.seam import describe
from gpulinalg._backends.seam.declarations import declare
from gpulinalg._backends.seam.jobs.needs import MAY_BE_REFUSED
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import DType

PANEL_ALIGNMENT = 128  # in bytes


class GebrdNeeds(NamedTuple):
    message_bytes: int
    tile_bytes: int  # 0 if the matrix fits the GPU's shared memory


class GebrdJobs:
    """Only our kernels do these jobs, so a device offers nothing unless it runs them."""

    def gebrd_needs(self, dtype: DType, m: int, n: int) -> GebrdNeeds | None:
        """Return the scratch that `gebrd` needs, or None if it cannot take such a matrix."""
        return None

    @declare(
        describe.stack, updates="a bands taus messages", writes="tiles", needs_host=MAY_BE_REFUSED
    )
    def gebrd(
        self, a: View, steps: int, bands: View, taus: View, messages: View, tiles: View | None
    ) -> bool:
        """Reduce the first `steps` columns and rows, or return False if the launch was refused.

        `a` is column-major, not wide and in the safe range. It is left as in LAPACK, but with each
        reflector's leading 1. The two columns of `bands` get the diagonal and the superdiagonal as
        doubles, and those of `taus` get tauq and taup. `messages` must be zero.
        """
        return False

    def offers_gebrd_panel(self, dtype: DType, m: int, n: int) -> bool:
        return False

    def gebrd_panel_bytes(self, dtype: DType, m: int) -> int:
        """Return the scratch for `messages` that any panel of up to m rows needs."""
        return 0

    @declare(describe.stack, updates="a bands taus terms messages", needs_host=MAY_BE_REFUSED)
    def gebrd_panel(
        self, a: View, first: int, bands: View, taus: View, terms: View, messages: View
    ) -> bool:
        """Do as `gebrd` on one panel, but leave the rest of `a` without its update, as labrd does.

        That update is A - P Q^T. The two halves of `terms`, which has A's leading dimension, get P
        and Q. Each column of `a` starts and ends on a multiple of 16 bytes, and is read fastest on
        one of PANEL_ALIGNMENT. `first` counts the columns that are already reduced, and `messages`
        must be zero before a matrix's first panel.
        """
        return False
