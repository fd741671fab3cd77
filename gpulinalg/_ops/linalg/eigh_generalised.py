"""The reduction of a generalised eigenproblem to a standard one, as LAPACK's hegst.

B is L L^H, and `kind` is LAPACK's type of problem.
"""

from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import HostArray
from gpulinalg._ops.arrays import device_copy, matrices, placement
from gpulinalg._ops.checks.operands import Operand
from gpulinalg._ops.linalg import cholesky, scaling, trsm
from gpulinalg._ops.linalg.products import product
from gpulinalg._ops.linalg.triangular_blas import Flags

_LOWER, _UPPER = Flags(lower=True, unit=False), Flags(lower=False, unit=False)


def factor(b: Operand, lower: bool, work: View) -> View:
    """Return L^H, with the type and the shape of `work`."""
    found = cholesky.factor("eigh", "b", placement.place(backend_of(work), b, work.dtype), lower)
    found = device_copy.broadcast(found, work.shape)
    return found.adjoint() if lower else found


def reduce(a: Operand, lower: bool, adjoint: View, kind: int, work: View) -> None:
    """Write L^-1 A L^-H to `work`, or L^H A L if `kind` is 2 or 3. `adjoint` is L^H."""
    matrices.load_hermitian(work, a, lower)
    if kind == 1:
        trsm.solve_from_left(adjoint.adjoint(), work, _LOWER)
        trsm.solve_from_right(1.0, adjoint, work, work, _UPPER)
    else:
        product(product(adjoint, work), adjoint.adjoint(), work)


def balance(kind: int, work: View) -> HostArray | None:
    """Scale a reduced problem into the safe range, and return the divisors."""
    backend_of(work).mirror(work)  # Rounding leaves the two triangles slightly different.
    step = "is divided out" if kind == 1 else "multiplies it"
    return scaling.balance("eigh", work, f"holds NaN or Inf, or overflows when b {step}")


def load(a: Operand, lower: bool, adjoint: View | None, kind: int, work: View) -> HostArray | None:
    """Write the standard problem to `work`, scaled into the safe range, and return the divisors."""
    if adjoint is None:
        return scaling.load("eigh", work, placement.place(backend_of(work), a, work.dtype), lower)
    reduce(a, lower, adjoint, kind, work)
    return balance(kind, work)


def transform_back(adjoint: View, kind: int, vectors: View) -> View:
    """Return the eigenvectors, given those of the standard problem, which may be overwritten."""
    if kind == 3:
        return product(adjoint.adjoint(), vectors)
    trsm.solve_from_left(adjoint, vectors, _UPPER)
    return vectors
