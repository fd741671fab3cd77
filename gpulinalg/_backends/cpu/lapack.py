"""The CPU device's LAPACK jobs. Stacks go through SciPy's wrappers, which allocate workspace."""

from typing import Any

import numpy as np

from gpulinalg._backends.cpu import subnormal_pivots
from gpulinalg._backends.cpu.arrays import mirror, ordered, stored
from gpulinalg._backends.cpu.fortran import integer
from gpulinalg._backends.seam.descriptors import PivotCheck
from gpulinalg._backends.seam.jobs.lapack import LapackJobs
from gpulinalg._backends.seam.view import View
from gpulinalg._backends.seam.watching import watched
from gpulinalg._base.dtypes import BLAS_TYPES, HostArray
from gpulinalg._base.tracing import starting

_BLOCK_SIZE = 64  # A workspace of this many columns lets LAPACK take its blocked paths.


def _start_wrapper(family: str, matrix: View) -> Any:
    """Return SciPy's wrapper of a routine, after checking the sizes and telling profiles of it."""
    from scipy.linalg import lapack

    integer("m", max(matrix.shape[-2:]))
    name = BLAS_TYPES[matrix.dtype].letter + family
    starting(name)
    return getattr(lapack, name)


def _svd(driver: Any, a: View, s: View, u: View | None) -> HostArray | None:
    """Write the SVD's `s` and `u`, and return V^H, or None if the driver did not converge."""
    import scipy.linalg

    _start_wrapper(driver, a)
    options: dict[str, Any] = {"overwrite_a": True, "check_finite": False, "lapack_driver": driver}
    try:
        if u is None:
            stored(s)[...] = scipy.linalg.svd(stored(a), compute_uv=False, **options)
            return np.empty(0)
        full = u.shape[0] == u.shape[1]
        stored(u)[...], stored(s)[...], vh = scipy.linalg.svd(stored(a), full, **options)
    except np.linalg.LinAlgError:
        return None
    return np.asarray(vh)


def _largest_parts(stack: HostArray) -> HostArray:
    """Return the largest real or imaginary magnitude in each column."""
    return np.asarray(np.maximum(abs(stack.real).max(axis=1), abs(stack.imag).max(axis=1)))


class CpuLapackJobs(LapackJobs):
    @watched
    @ordered
    def getrf(self, a: View, pivots: View) -> None:
        getrf = _start_wrapper("getrf", a)
        stack, given = stored(a), stored(a).copy("K")
        for matrix, rows in zip(stack, stored(pivots), strict=True):
            matrix[...], from_zero, _ = getrf(matrix, overwrite_a=True)
            rows[...] = from_zero + 1  # as in LAPACK and cuSOLVER
        subnormal_pivots.mend(stack, stored(pivots), given)

    @watched
    @ordered
    def row_order(self, order: View, pivots: View) -> None:
        from scipy.linalg.lapack import dlaswp

        rows = np.arange(order.size, dtype=float)[:, None]
        # Clip, because cuSOLVER's pivot search may find no row in a column of NaNs.
        from_zero = (stored(pivots)[0] - 1).clip(0, order.size - 1)
        stored(order)[...] = dlaswp(rows, from_zero.astype(np.int32))[:, 0]

    @watched
    @ordered
    def getrs(self, a: View, pivots: View, b: View) -> None:
        getrs = _start_wrapper("getrs", b)
        for matrix, rows, rhs in zip(stored(a), stored(pivots), stored(b), strict=True):
            rhs[...], _ = getrs(matrix, rows.astype(np.int32) - 1, rhs, overwrite_b=True)

    @watched
    @ordered
    def balance_columns(self, a: View, scales: View) -> None:
        stack, limits = stored(a), np.finfo(a.dtype)
        largest = _largest_parts(stack)
        # The exponents up to this size are those of scaling.py's safe range.
        top = -limits.minexp // 2 - limits.nmant - 1
        exponents = np.where(largest == 0, 0, np.frexp(largest)[1] - 1)
        tiny = np.where(exponents < -top, np.maximum(exponents, limits.minexp), 0)
        powers = np.ldexp(1.0, np.where(exponents > top, exponents - top, tiny))
        stored(scales)[...] = np.where(np.isfinite(largest), powers, np.nan)
        if (stored(scales) != 1).any():
            stack *= 1 / stored(scales)[:, None]

    @watched
    @ordered
    def extract_r(self, a: View, scales: View, r: View, signs: View, lost_rank: View) -> PivotCheck:
        upper = np.triu(stored(a)[:, : r.shape[1]])
        diagonal = upper.diagonal(0, 1, 2).real
        stored(signs)[...] = np.where(diagonal < 0, -1, 1)
        stored(r)[...] = np.triu(upper * stored(signs)[..., None] * stored(scales)[:, None])
        noise = np.finfo(a.dtype).eps ** 0.5 * _largest_parts(upper)[:, : r.shape[1]]
        stored(lost_rank)[...] = is_noise = abs(diagonal) < noise
        return lambda: bool(is_noise.any())

    @watched
    @ordered
    def geqrf(self, a: View, tau: View) -> None:
        geqrf = _start_wrapper("geqrf", a)
        lwork = _BLOCK_SIZE * a.shape[-1]
        for matrix, factors in zip(stored(a), stored(tau), strict=True):
            matrix[...], factors[...], *_ = geqrf(matrix, lwork, overwrite_a=True)

    @watched
    @ordered
    def orgqr(self, a: View, tau: View) -> None:
        orgqr = _start_wrapper("ungqr" if a.dtype.kind == "c" else "orgqr", a)
        for matrix, factors in zip(stored(a), stored(tau), strict=True):
            matrix[...], *_ = orgqr(matrix, factors, _BLOCK_SIZE * a.shape[-1], overwrite_a=True)

    @watched
    @ordered
    def load(
        self, target: View, source: View, lower: bool | None, bounds: tuple[float, float]
    ) -> bool:
        matrix = stored(target)
        matrix[...] = stored(source).conj() if source.conj else stored(source)
        if lower is not None:
            mirror(matrix if lower else matrix.T)
        return bool(bounds[0] < np.max([abs(matrix.real), abs(matrix.imag)]) < bounds[1])

    @watched
    @ordered
    def syevd(self, a: View, values: View, vectors: bool, batched: bool) -> HostArray:
        syevd = _start_wrapper("heevd" if a.dtype.kind == "c" else "syevd", a)
        infos = np.zeros(a.shape[0], np.int32)
        for at, (matrix, found) in enumerate(zip(stored(a), stored(values), strict=True)):
            found[...], matrix[...], infos[at] = syevd(
                matrix, vectors, lower=True, overwrite_a=True
            )
        return infos

    @watched
    @ordered
    def gesvd(self, a: View, s: View, u: View | None, vh: View | None) -> int:
        found = _svd("gesvd", a, s, u)
        if found is not None and vh is not None:
            stored(vh)[...] = found
        return int(found is None)

    @watched
    @ordered
    def gesvdp(self, a: View, s: View, u: View, v: View) -> bool:
        found = _svd("gesdd", a, s, u)
        if found is not None:
            stored(v)[...] = found.conj().T
        return found is not None
