"""The jobs that a device computes. `protocol.Backend` adds memory, streams and transfers to them.

Each is declared here once, with what it reads, writes and needs. Callers have already dealt with
empty shapes, alpha=0, alignment, byte order and overlap.
"""

from abc import ABC, abstractmethod
from typing import Any

from gpulinalg._backends.seam import describe
from gpulinalg._backends.seam.declarations import REPORTS_TO_HOST, NeedsHost, declare
from gpulinalg._backends.seam.descriptors import (
    Batched,
    Factor,
    Gemm,
    Method,
    Operator,
    PivotCheck,
    PreparedCombine,
    PreparedGemm,
    Problem,
    Reduction,
    Solve,
)
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import DType, HostArray
from gpulinalg._base.layout import Shape
from gpulinalg._routines.family import Routine

_FINDS_ZERO = NeedsHost(
    "must tell the host if a matrix is singular",
    "Invert the matrix beforehand, and multiply by the inverse",
)
_FINDS_BAD_PIVOT = NeedsHost(
    "must tell the host if a matrix is not positive definite", "Factor it beforehand"
)
_FINDS_NAN = NeedsHost("must tell the host if a matrix holds NaN or Inf")
_MAY_LOSE_RANK = NeedsHost("may have to tell the host that a matrix has lost rank")
_MAY_BE_REFUSED = NeedsHost("must tell the host if its launch was refused")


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

    @declare(describe.solve, writes="x", reads="a b")
    @abstractmethod
    def solve(self, call: Solve, alpha: complex, a: View, b: View, x: View) -> None:
        """Solve X A = alpha B by substitution. `b` may be `x`, and may have any strides."""

    @declare(describe.diagonals, reads="a", needs_host=_FINDS_ZERO)
    @abstractmethod
    def find_zero(self, call: Solve, a: View) -> PivotCheck:
        """Start a search for a zero on the diagonals of `a`, which may have any strides."""

    @declare(describe.factor, writes="x", reads="a", needs_host=_FINDS_BAD_PIVOT)
    @abstractmethod
    def factor(self, call: Factor, a: View, x: View) -> PivotCheck:
        """Start a Cholesky factorisation. `a` may be `x`, and may have any strides.

        The check that it returns is reliable only if the matrices are square.
        """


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
        needs_host=_MAY_LOSE_RANK,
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
        needs_host=_MAY_LOSE_RANK,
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
        """Form Q from a stack that has a reflector for each column."""

    @declare(
        describe.elements,
        writes="target",
        reads="source",
        needs_host=_FINDS_NAN,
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

    @declare(describe.stack, updates="a", writes="values", needs_host=_MAY_BE_REFUSED)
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

    @declare(describe.batched, reads="a", writes="q r", needs_host=_MAY_LOSE_RANK)
    def small_qr(self, call: Batched, a: View, q: View, r: View) -> None:
        """Find the reduced QR factors, with a diagonal of R that is real and not negative."""
        raise NotImplementedError

    @declare(describe.batched, updates="a", writes="v w", needs_host=_MAY_LOSE_RANK)
    def qr_panel(self, call: Batched, a: View, v: View, w: View) -> None:
        """Factor balanced panels that are not wide. R replaces their top, and Q is I - W V^H."""
        raise NotImplementedError

    @declare(describe.batched, reads="a", writes="values vectors", needs_host=_FINDS_NAN)
    def small_eigh(self, call: Batched, a: View, values: View, vectors: View | None) -> PivotCheck:
        """Diagonalise from the lower triangles. `vectors` may be `a`.

        The check tells if a matrix was not finite or did not converge.
        """
        raise NotImplementedError

    @declare(describe.batched, reads="a", writes="values u vh", needs_host=_FINDS_NAN)
    def small_svd(
        self, call: Batched, a: View, values: View, u: View | None, vh: View | None
    ) -> PivotCheck:
        """Decompose matrices that are not wide. The check is that of `small_eigh`."""
        raise NotImplementedError

    @declare(describe.batched, reads="a b", writes="x factors pivots", needs_host=_FINDS_ZERO)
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

    @declare(describe.batched, updates="a pivots", needs_host=_FINDS_ZERO)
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

    @declare(describe.batched_solve, reads="a b", writes="x", needs_host=_FINDS_ZERO)
    def checked_trsm(self, call: Batched, a: View, b: View, x: View) -> PivotCheck:
        """Do as `small_trsm`, and check for a zero on the diagonals."""
        raise NotImplementedError
