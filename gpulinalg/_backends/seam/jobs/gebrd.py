"""Householder's reduction of one matrix to real upper bidiagonal form."""

from typing import NamedTuple

from gpulinalg._backends.seam import describe
from gpulinalg._backends.seam.declarations import declare
from gpulinalg._backends.seam.jobs.needs import MAY_BE_REFUSED
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import DType


class GebrdNeeds(NamedTuple):
    message_bytes: int
    tile_bytes: int  # 0 if the matrix fits the GPU's shared memory


class GebrdJobs:
    """Only our kernel does this job, so a device offers nothing unless it runs that."""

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
