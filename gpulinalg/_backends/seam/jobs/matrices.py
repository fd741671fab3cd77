"""Products, triangular solves, Cholesky factors and the routines of the table."""

from abc import ABC, abstractmethod
from typing import Any

from gpulinalg._backends.seam import describe
from gpulinalg._backends.seam.declarations import declare
from gpulinalg._backends.seam.descriptors import (
    Factor,
    Gemm,
    Method,
    PivotCheck,
    PreparedGemm,
    Solve,
)
from gpulinalg._backends.seam.jobs.needs import (
    FINDS_BAD_PIVOT,
    FINDS_ZERO,
)
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import DType
from gpulinalg._base.layout import Shape
from gpulinalg._routines.family import Routine


class MatrixJobs(ABC):
    """Jobs on matrices that BLAS can address. They follow their descriptors, and ignore `conj`."""

    has_matrix_kernels: bool  # whether its hardware suits `solve`, `find_zero` and `factor`
    largest_size = 2**63 - 1  # of a dimension or a leading dimension

    @abstractmethod
    def obstacle_to(self, method: Method, dtype: DType, shape: Shape) -> str | None:
        """Say why an opt-in method cannot give a result of that shape here, if it cannot."""

    @declare(describe.gemm, updates="c", reads="a b")
    @abstractmethod
    def gemm(
        self, call: Gemm, alpha: complex, a: View, b: View, beta: complex, c: View, method: Method
    ) -> None:
        """Multiply by the vendor's routine, or with method="auto" perhaps by a kernel of ours."""

    def can_mirror(self, call: Gemm) -> bool:
        """Tell if `gemm` with method="auto" takes this product with `mirrors` set."""
        return False

    def require_sound_solve(self, dtype: DType, shape: Shape) -> None:  # noqa: B027
        """Raise if a known defect would spoil a solution of that shape."""

    def prepare_gemm(self, call: Gemm, method: Method) -> PreparedGemm:
        """Return `gemm` bound to a descriptor, for repeated calls.

        Profiles and captures do not see those calls.
        """
        return lambda alpha, a, b, beta, c: self.gemm(call, alpha, a, b, beta, c, method)

    @abstractmethod
    def call(self, routine: Routine, *arguments: Any) -> Any:
        """Run the vendor's routine of the table, and return its value or LAPACK's info.

        The arguments are in the reference order, with flags in upper case and a view at the start
        of each buffer, or None if that is not referenced. The table says what it reads and writes.
        gemm has a job of its own, and geev's `wi` must directly follow its `wr`.
        """

    def offers_solve(self, call: Solve) -> bool:
        """Tell if the kernel of `solve` can be used for this call. Callers must ask first."""
        return self.has_matrix_kernels

    def offers_find_zero(self, call: Solve) -> bool:
        """Tell if the kernel of `find_zero` can be used for this call."""
        return self.has_matrix_kernels

    def offers_factor(self, call: Factor) -> bool:
        """Tell if the kernel of `factor` can be used for this call."""
        return self.has_matrix_kernels

    @declare(describe.solve, writes="x", reads="a b", needs_workspace=True)
    @abstractmethod
    def solve(self, call: Solve, alpha: complex, a: View, b: View, x: View) -> None:
        """Solve X A = alpha B by substitution. `b` may be `x`, and may have any strides."""

    @declare(describe.solve, writes="x", reads="a b", needs_host=FINDS_ZERO)
    @abstractmethod
    def checked_solve(self, call: Solve, a: View, b: View, x: View) -> PivotCheck:
        """Do `find_zero`, and `solve` with an alpha of 1. Both must be offered."""

    @declare(describe.diagonals, reads="a", needs_host=FINDS_ZERO)
    @abstractmethod
    def find_zero(self, call: Solve, a: View) -> PivotCheck:
        """Start a search for a zero on the diagonals of `a`, which may have any strides."""

    @declare(describe.factor, writes="x", reads="a", needs_host=FINDS_BAD_PIVOT)
    @abstractmethod
    def factor(self, call: Factor, a: View, x: View) -> PivotCheck:
        """Start a Cholesky factorisation. `a` may be `x`, and may have any strides.

        The check that it returns is reliable only if the matrices are square.
        """
