"""The factorisations and solves that cuSOLVER lacks, or that need more than a call to it."""

import numpy as np

from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import HostArray
from gpulinalg._checked.blas_hooks import refuse_zero_diagonal
from gpulinalg._checked.call import Call, Hook
from gpulinalg._ops.arrays import device_copy, matrices, placement
from gpulinalg._ops.linalg import cholesky, scaling, trtri
from gpulinalg._routines import lapack
from gpulinalg._routines.blas3 import TRSM
from gpulinalg._routines.family import Family
from gpulinalg._routines.parameters import PIVOT


def _has_right_sides(call: Call) -> bool:
    return bool(call.arguments["nrhs"])


def _potrf(call: Call) -> None:
    a, uplo = call.get("a uplo")
    cholesky.factor_in_place(call.routine.name, "a", a, uplo == "L")


def _posv(call: Call) -> int:
    _potrf(call)
    return int(call.run(lapack.POTRS)) if _has_right_sides(call) else 0


def _potri(call: Call) -> int:
    refuse_zero_diagonal(call, call.arguments["a"])
    return int(call.run())


def _trtri(call: Call) -> None:
    a, uplo, diag = call.get("a uplo diag")
    # cuSOLVER writes ones on a unit diagonal, where LAPACK leaves it alone.
    diagonal = device_copy.duplicate(a.diagonal()) if diag == "U" else None
    trtri.invert_in_place(call.routine.name, a, uplo == "L", diag == "U")
    if diagonal:
        device_copy.copy(a.diagonal(), diagonal)


def _trtrs(call: Call) -> None:
    a, trans, diag, n, nrhs = call.get("a trans diag n nrhs")
    if diag == "N":
        refuse_zero_diagonal(call, a)
    call.run(TRSM, side="L", transa=trans, m=n, n=nrhs, alpha=1.0)


def _getrf(call: Call) -> int:
    a, ipiv = call.get("a ipiv")
    if np.isfinite(scaling.largest(a, 0)):
        return int(call.run(lapack.GETRF, m=a.shape[0]))
    # cuSOLVER can drop a NaN, and its search among NaNs may find no row.
    device_copy.fill(a, np.nan)
    placement.upload(ipiv, np.arange(1, ipiv.size + 1))
    return 0


def _gesv(call: Call) -> int:
    info = _getrf(call)
    return int(call.run(lapack.GETRS, trans="N")) if not info and _has_right_sides(call) else info


def _getri(call: Call) -> int:
    a, n = call.get("a n")
    refuse_zero_diagonal(call, a)
    inverse = matrices.column_major(call.backend, a.shape, a.dtype)
    device_copy.fill_identity(inverse)
    info = int(call.run(lapack.GETRS, trans="N", nrhs=n, b=inverse))
    device_copy.copy(a, inverse)
    return info


def _ldl(call: Call) -> int:
    """Run sytrf or hetrf, and look for a zero in D, which cuSOLVER does not always report."""
    a, ipiv, uplo = call.get("a ipiv uplo")
    if info := int(call.run()):
        return info
    is_single = placement.to_host(ipiv) > 0  # A 2 x 2 block may have zeros on its diagonal.
    zeros = np.flatnonzero(is_single & (placement.to_host(a.diagonal()) == 0))
    # LAPACK reports the first that it meets, and takes an upper triangle from its end.
    return int(zeros[0 if uplo == "L" else -1]) + 1 if zeros.size else 0


def _laswp(call: Call) -> int:
    """Give the vendor forward exchanges from row 1. cuSOLVER strays outside A on some others."""
    a, ipiv, k1, k2, incx = call.get("a ipiv k1 k2 incx")
    if (k1, incx) == (1, 1):
        return int(call.run())
    partners = lapack.swapped_rows({**call.arguments, "ipiv": placement.to_host(ipiv)})
    exchanges = list(zip(range(k1 - 1, k2), (partners - 1).tolist(), strict=True))
    order = list(range(a.shape[0]))
    for row, other in exchanges if incx > 0 else reversed(exchanges):
        order[row], order[other] = order[other], order[row]
    forward = placement.to_device(call.backend, _pivots_for(order), PIVOT)
    return int(call.run(k1=1, k2=len(order), ipiv=forward, incx=1))


def _pivots_for(order: list[int]) -> HostArray:
    """Return the pivots whose forward exchanges bring row `order[i]` to place i."""
    pivots: list[int] = []
    for place, row in enumerate(order):
        while row < place:  # An earlier exchange has sent it further down.
            row = pivots[row]
        pivots.append(row)
    return np.array(pivots, PIVOT) + 1


def _householder_qr(call: Call, a: View, tau: View) -> int:
    """Run geqrf on columns whose squares stay in range, which cuSOLVER does not see to.

    Scaling a column by a power of two scales that column of R, and changes no reflector.
    """
    scales = scaling.scales_for(scaling.largest(a.transposed(), 1))
    if scales is not None:
        scaling.multiply(a, 1 / scales)
    info = int(call.run(lapack.GEQRF, m=a.shape[0], n=a.shape[1], a=a, tau=tau))
    if scales is not None:
        _scale_r(call, a, scales)
    return info


def _scale_r(call: Call, factors: View, scales: HostArray) -> None:
    """Multiply the upper triangle, and leave the reflectors under it."""
    r = device_copy.duplicate(factors)
    call.backend.keep_triangle(r, False, False)
    call.backend.combine("-", factors, factors, r)
    scaling.multiply(r, scales)
    call.backend.combine("+", factors, factors, r)


def _geqrf(call: Call) -> int:
    return _householder_qr(call, *call.get("a tau"))


def _orgqr(call: Call) -> int:
    if call.arguments["k"]:
        return int(call.run())
    device_copy.fill_identity(call.arguments["a"])
    return 0


def _into_safe_range(view: View) -> HostArray:
    """Divide by a power of two if need be, and return that divisor."""
    largest = scaling.largest(view, 0)
    if (scale := scaling.scales_for(largest)) is None:
        return np.ones_like(largest)
    scaling.multiply(view, np.asarray(1 / scale))
    return scale


def _gels(call: Call) -> int:
    """Solve by the QR factors of whichever of A and A^H is tall, with A and B in a safe range."""
    a, b, trans, m, n, nrhs = call.get("a b trans m n nrhs")
    if min(m, n) == 0 or scaling.largest(a, 0) == 0:  # LAPACK gives zeros for these.
        device_copy.fill(b, 0)
        return 0
    tall = a if m >= n else device_copy.duplicate(a.adjoint(), order="F")
    tau, a_scale = device_copy.empty(call.backend, tall.shape[1:], a.dtype), _into_safe_range(tall)
    info = _householder_qr(call, tall, tau)
    if not (diagonal := placement.to_host(tall.diagonal())).all():
        info = int(np.argmin(diagonal != 0)) + 1
    if not info:
        equations, unknowns = (m, n) if trans == "N" else (n, m)
        b_scale = _into_safe_range(matrices.block(b, range(equations), range(nrhs)))
        info = _solve_by_qr(call, tall, tau, is_least_squares=(m >= n) == (trans == "N"))
        if a_scale != 1 or b_scale != 1:
            # The quotient of the scales may be out of range, so its root is applied twice.
            exponent = np.frexp(b_scale)[1] - np.frexp(a_scale)[1]
            for half in (exponent // 2, exponent - exponent // 2):
                x = matrices.block(b, range(unknowns), range(nrhs))
                scaling.multiply(x, np.asarray(np.ldexp(np.ones_like(a_scale), half)))
            scaling.multiply(matrices.block(b, range(unknowns, max(m, n)), range(nrhs)), b_scale)
    if a_scale != 1:
        _scale_r(call, tall, a_scale)
    if tall is not a:  # LAPACK stores the LQ factors of A as the adjoint of these.
        device_copy.copy(a.adjoint(), tall)
    return info


def _solve_by_qr(call: Call, tall: View, tau: View, is_least_squares: bool) -> int:
    """Overwrite B with the least-squares solution for Q R, or the least-norm one for (Q R)^H."""
    (b, nrhs), (rows, columns) = call.get("b nrhs"), tall.shape
    adjoint = "C" if b.dtype.kind == "c" else "T"

    def apply_q(op: str) -> int:
        sizes = {"m": rows, "n": nrhs, "k": columns}
        return int(call.run(lapack.ORMQR, side="L", trans=op, **sizes, a=tall, tau=tau, c=b))

    def solve_r(op: str) -> None:
        flags = {"side": "L", "uplo": "U", "transa": op, "diag": "N"}
        call.run(TRSM, **flags, m=columns, n=nrhs, alpha=1.0, a=tall)

    if is_least_squares:
        info = apply_q(adjoint)
        solve_r("N")
        return info
    solve_r(adjoint)
    device_copy.fill(matrices.block(b, range(columns, rows), range(nrhs)), 0)
    return apply_q("N")


HOOKS: dict[Family, Hook] = {
    lapack.POTRF: _potrf,
    lapack.POSV: _posv,
    lapack.POTRI: _potri,
    lapack.TRTRI: _trtri,
    lapack.TRTRS: _trtrs,
    lapack.GETRF: _getrf,
    lapack.GESV: _gesv,
    lapack.GETRI: _getri,
    lapack.LASWP: _laswp,
    lapack.GEQRF: _geqrf,
    lapack.ORGQR: _orgqr,
    lapack.GELS: _gels,
    lapack.SYTRF: _ldl,
    lapack.HETRF: _ldl,
}
