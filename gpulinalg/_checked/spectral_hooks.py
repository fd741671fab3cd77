"""The eigenproblems and the SVD. Their input is scaled and refused if it is not finite."""

from collections.abc import Callable
from functools import partial

from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import HostArray
from gpulinalg._checked.call import Call, Hook
from gpulinalg._ops.arrays import device_copy, matrices
from gpulinalg._ops.linalg import cholesky, eig, eigh_routes, scaling, svd
from gpulinalg._routines import lapack
from gpulinalg._routines.blas3 import TRMM, TRSM
from gpulinalg._routines.family import Family


def _diagonalise(call: Call, load: Callable[[View], HostArray | None]) -> int:
    """Solve the problem that `load` writes to a square, and put any eigenvectors in A."""
    a, w, jobz = call.get("a w jobz")
    work = matrices.column_major(call.backend, a.shape, a.dtype)
    scale = load(work)
    if eigh_routes.diagonalise(work, w, jobz == "V", load, vendor_first=True) is not None:
        return 1
    if scale is not None:
        scaling.multiply(w, scale)
    if jobz == "V":
        device_copy.copy(a, work)
    return 0


def _heevd(call: Call) -> int:
    a, uplo = call.get("a uplo")
    return _diagonalise(call, partial(scaling.load, call.routine.name, source=a, lower=uplo == "L"))


def _hegvd(call: Call) -> int:
    """Reduce to a standard problem with B = L L^H, as LAPACK's sygst does."""
    a, b, itype, jobz, uplo, n = call.get("a b itype jobz uplo n")
    cholesky.factor_in_place(call.routine.name, "b", b, uplo == "L")
    as_l, as_l_adjoint = ("N", "C") if uplo == "L" else ("C", "N")

    def apply(family: Family, side: str, op: str, target: View) -> None:
        call.run(family, side=side, transa=op, diag="N", m=n, alpha=1.0, a=b, b=target)

    def load(work: View) -> HostArray | None:
        matrices.load_hermitian(work, a, uplo == "L")
        if itype == 1:
            apply(TRSM, "L", as_l, work)
            apply(TRSM, "R", as_l_adjoint, work)
        else:
            apply(TRMM, "L", as_l_adjoint, work)
            apply(TRMM, "R", as_l, work)
        call.backend.mirror(work)  # Rounding leaves the two triangles unlike.
        return scaling.balance(call.routine.name, work, "holds NaN or Inf, or overflows with b")

    info = _diagonalise(call, load)
    if jobz == "V" and not info:
        if itype == 3:
            apply(TRMM, "L", as_l, a)
        else:
            apply(TRSM, "L", as_l_adjoint, a)
    return info


def _gesvd(call: Call) -> int:
    a, s, jobu, jobvt, m, n = call.get("a s jobu jobvt m n")
    tall, long_job = (a, jobu) if m >= n else (a.adjoint(), jobvt)
    rows, columns = tall.shape
    work = matrices.column_major(call.backend, tall.shape, a.dtype)
    load = partial(scaling.load, call.routine.name, work, tall)
    scale, left, right = load(), None, None
    if (jobu, jobvt) != ("N", "N"):
        width = rows if long_job == "A" else columns
        left = matrices.column_major(call.backend, (rows, width), a.dtype)
        right = matrices.column_major(call.backend, (columns, columns), a.dtype)
    if not svd.by_qr_iteration(work, s, left, right, load):
        return 1
    if scale is not None:
        scaling.multiply(s, scale)
    if left and right:
        u, vt = (left, right) if m >= n else (right.adjoint(), left.adjoint())
        for name, job, factor in (("u", jobu, u), ("vt", jobvt, vt)):
            if job != "N":
                target = a if job == "O" else call.arguments[name]
                device_copy.copy(matrices.block(target, *map(range, factor.shape)), factor)
    return 0


def _complex_geev(call: Call) -> int:
    a, w = call.get("a w")
    scale = eig.scale_for_geev(call.routine.name, a)
    info = int(call.run())
    if scale is not None:
        scaling.multiply(w, scale)
    return info


def _real_geev(call: Call) -> int:
    a, wr, wi, n = call.get("a wr wi n")
    scale = scaling.balance(call.routine.name, a)
    both = device_copy.empty(call.backend, (2, n), a.dtype)  # cuSOLVER writes them as one array.
    real, imaginary = (
        both.window((n,), both.strides[1:], at * n * a.dtype.itemsize) for at in (0, 1)
    )
    info = int(call.run(wr=real, wi=imaginary))
    if scale is not None:
        scaling.multiply(both, scale)
    device_copy.copy(wr, real)
    device_copy.copy(wi, imaginary)
    return info


HOOKS: dict[Family, Hook] = {
    lapack.HEEVD: _heevd,
    lapack.HEGVD: _hegvd,
    lapack.GESVD: _gesvd,
    lapack.REAL_GEEV: _real_geev,
    lapack.COMPLEX_GEEV: _complex_geev,
}
