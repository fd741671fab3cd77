"""Which routine finds the SVD of one matrix, and what takes over if that fails."""

from collections.abc import Callable

import numpy as np

from gpulinalg._backends.seam.view import View
from gpulinalg._ops.arrays import device_copy, matrices, placement
from gpulinalg._ops.linalg import residuals, svd_augmented


def decompose_quickly(
    a: View, s: View, u: View, v: View, vectors: bool, reload: Callable[[], None]
) -> bool:
    """As `decompose`, but by the quick routines first. They need room for the vectors anyway."""
    if svd_augmented.decompose(a, s, u if vectors else None, v) or _by_polar_decomposition(
        a, s, u, v
    ):
        return True
    reload()
    if not vectors:
        return decompose(a, s, None, None, reload)
    vh = matrices.column_major(a.backend, v.shape, v.dtype)
    converged = decompose(a, s, u, vh, reload)
    device_copy.copy(v.adjoint(), vh)
    return converged


def _by_polar_decomposition(a: View, s: View, u: View, v: View) -> bool:
    """cuSOLVER's can report success on a wrong result for an ill-conditioned matrix."""
    check = residuals.SvdCheck(a) if a.backend.needs_result_checks else None
    if not a.backend.gesvdp(a, s, u, v):
        return False
    if check is None:
        return True
    is_right, values = check.judge(u, s, v)
    # Values far under the rounding error show a graded matrix. QR iteration often keeps theirs.
    is_graded = (values > 0) & (values < values[0] * np.finfo(s.dtype).eps ** 2)
    return is_right and not is_graded.any()


def decompose(
    a: View, s: View, u: View | None, vh: View | None, reload: Callable[[], None]
) -> bool:
    """By QR iteration, and return whether it converged.

    `a` is in the safe range and not wide. It is destroyed, and `reload` writes it again.
    """
    if not matrices.failure_in("svd", a.backend.gesvd(a, s, u, vh)):
        return True
    reload()
    try:
        found = np.linalg.svd(placement.to_host(a), bool(u and u.shape[0] == u.shape[1]))
    except np.linalg.LinAlgError:
        return False
    for target, factor in zip((u, s, vh), found, strict=True):
        if target:
            placement.upload(target, factor)
    return True
