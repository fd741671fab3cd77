"""The computing jobs of the seam. `protocol.Backend` adds memory, streams and transfers to them.

Callers have already settled empty shapes, alpha=0, alignment, byte order and overlap.
"""

from abc import ABC, abstractmethod

from gpulinalg._backends.seam.descriptors import (
    Factor,
    Gemm,
    Herk,
    Method,
    Operator,
    PivotCheck,
    PreparedGemm,
    Reduction,
    Solve,
    Triangle,
    TriangularCall,
)
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import DType, HostArray
from gpulinalg._base.layout import Shape


class ArrayJobs(ABC):
    """On views of any strides. A source is apart from its target, or element-wise the same."""

    @abstractmethod
    def copy(self, target: View, source: View) -> None:
        """Equal shapes, and any types."""

    @abstractmethod
    def fill(self, target: View, value: HostArray) -> None:
        """Write the bytes of a 0-d array of the target's type to every element."""

    @abstractmethod
    def scale(self, target: View, factor: complex) -> None:
        """Multiply the stored values."""

    @abstractmethod
    def keep_triangle(self, target: View, lower: bool, unit: bool) -> None:
        """Zero the other triangle of the last two axes, and write ones on a unit diagonal."""

    @abstractmethod
    def mirror(self, target: View) -> None:
        """Make the last two axes Hermitian, from their lower triangle."""

    @abstractmethod
    def combine(
        self, operator: Operator, target: View, left: View | HostArray, right: View | HostArray
    ) -> None:
        """In the operands' common type. Each has the target's shape, or is a 0-d host array."""

    @abstractmethod
    def gather(self, target: View, source: View, axis: int, indices: View) -> None:
        """One type. `indices` is a packed int64 vector of valid positions on the source's axis."""

    @abstractmethod
    def scatter(self, target: View, source: View, axis: int, indices: View) -> None:
        """The reverse of `gather`, with no index twice."""

    @abstractmethod
    def reduce(self, kind: Reduction, target: View, a: View, b: View) -> None:
        """Over the axes that follow the target's. `b` is like `a`, and only "dot" reads it."""

    @abstractmethod
    def sparse_product(
        self, target: View, starts: View, indices: View, values: View, x: View
    ) -> None:
        """A valid CSR matrix, in packed vectors, times an unconjugated matrix of its type."""


class MatrixJobs(ABC):
    """On matrices that BLAS can address, which the descriptions give. `conj` is not looked at."""

    has_matrix_kernels: bool  # whether its hardware suits `solve`, `find_zero` and `factor`
    largest_size = 2**63 - 1  # of a dimension or a leading dimension

    @abstractmethod
    def obstacle_to(self, method: Method, dtype: DType, shape: Shape) -> str | None:
        """Why an opt-in method cannot give a result of that shape here, if it cannot."""

    @abstractmethod
    def gemm(
        self, call: Gemm, alpha: complex, a: View, b: View, beta: complex, c: View, method: Method
    ) -> None: ...

    def require_sound_solve(self, dtype: DType, shape: Shape) -> None:  # noqa: B027
        """Raises if a known defect would spoil a solution of that shape."""

    def prepare_gemm(self, call: Gemm, method: Method) -> PreparedGemm:
        """`gemm` for many calls alike. What it returns is not for use while anything watches."""
        return lambda alpha, a, b, beta, c: self.gemm(call, alpha, a, b, beta, c, method)

    @abstractmethod
    def herk(self, call: Herk, alpha: float, a: View, beta: float, c: View) -> None:
        """The vendor's herk, or syrk for a real type."""

    @abstractmethod
    def trsm(self, call: TriangularCall, alpha: complex, a: View, b: View) -> None:
        """The vendor's, in place."""

    @abstractmethod
    def trmm(self, call: TriangularCall, alpha: complex, a: View, b: View) -> None:
        """The vendor's, in place."""

    def offers_solve(self, job: Solve) -> bool:
        """Whether the job's own kernel can be used. Ask first, as before the next two jobs."""
        return self.has_matrix_kernels

    def offers_find_zero(self, job: Solve) -> bool:
        return self.has_matrix_kernels

    def offers_factor(self, job: Factor) -> bool:
        return self.has_matrix_kernels

    @abstractmethod
    def solve(self, job: Solve, alpha: complex, a: View, b: View, x: View) -> None:
        """By substitution. `b` may be `x`, and may have any strides."""

    @abstractmethod
    def find_zero(self, job: Solve, a: View) -> PivotCheck:
        """Starts a search of A's diagonals. `a` may have any strides."""

    @abstractmethod
    def factor(self, job: Factor, a: View, x: View) -> PivotCheck:
        """`a` may be `x`, and may have any strides. Only a square job's verdict is good."""


class LapackJobs(ABC):
    """The vendor's routines, in place. A stack is packed, and each matrix in it column-major."""

    # Whether `syevd` and `gesvdp` are known to report success on wrong results.
    needs_result_checks = False

    @abstractmethod
    def trtri(self, triangle: Triangle, a: View) -> int:
        """Returns LAPACK's info."""

    @abstractmethod
    def potrf(self, triangle: Triangle, a: View) -> int:
        """Returns LAPACK's info, which may miss a NaN."""

    @abstractmethod
    def getrf(self, a: View, pivots: View) -> None:
        """On a stack. `pivots` has an int64 for each row, in a form that is the backend's own."""

    @abstractmethod
    def row_order(self, order: View, pivots: View) -> None:
        """From LAPACK's pivots of a stack of one, the row that `getrf` has moved to each place."""

    @abstractmethod
    def getrs(self, a: View, pivots: View, b: View) -> None:
        """On stacks of one length."""

    @abstractmethod
    def geqrf(self, a: View, tau: View) -> None:
        """On a stack."""

    @abstractmethod
    def orgqr(self, a: View, tau: View) -> None:
        """On a stack, with a reflector for each column."""

    @abstractmethod
    def load(
        self, target: View, source: View, lower: bool | None, bounds: tuple[float, float]
    ) -> bool:
        """Copies one plain matrix, as Hermitian from a triangle unless `lower` is None.

        Returns whether its largest real or imaginary part lies between the bounds.
        """

    def has_quick_eigh(self, dtype: DType, n: int, count: int = 1) -> bool:
        """Whether `eigh_kernel` takes such a stack, and is faster on it than `syevd`."""
        return False

    def eigh_kernel(self, a: View, values: View, vectors: bool) -> bool:
        """Do as `syevd` by our kernel, in doubles. If it cannot run, return False at once."""
        return False

    @abstractmethod
    def syevd(self, a: View, values: View, vectors: bool) -> HostArray:
        """On a finite stack, from its lower triangles. Returns each matrix's info."""

    @abstractmethod
    def gesvd(self, a: View, s: View, u: View | None, vh: View | None) -> int:
        """On one finite matrix that is not wide, and which it destroys. Returns LAPACK's info."""

    @abstractmethod
    def gesvdp(self, a: View, s: View, u: View, v: View) -> bool:
        """Like `gesvd`, but it gives V, and returns whether it claims full accuracy."""
