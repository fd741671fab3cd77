"""The SVD of A from the eigenpairs of the Jordan-Wielandt matrix [[0, A], [A^H, 0]].

Each singular value s gives that matrix the eigenvalues s and -s, with vectors (u, v) and (u, -v).
The other eigenvalues are zero, and their vectors (u, 0) complete a full U.
"""

from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base import tuning
from gpulinalg._ops.arrays import device_copy, matrices
from gpulinalg._ops.linalg import gram, trsm
from gpulinalg._ops.linalg.triangular_blas import Flags
from gpulinalg._routines.lapack import POTRF

# Below this share of the largest singular value, the vectors of s and of -s are not told apart.
_MIN_RATIO = 2.0**-40


def decompose(a: View, s: View, u: View | None, v: View) -> bool:
    """Find the SVD of one matrix, or return False if it needs another method.

    The matrix must be in the safe range and not wide. With no `u`, only the values are found.
    """
    backend = backend_of(a)
    m, n = a.shape
    if m > tuning.MAX_AUGMENTED_ASPECT * n or not backend.eigh_launches(a.dtype, m + n):
        return False
    augmented = device_copy.workspace(backend, (m + n, m + n), a.dtype)
    values = device_copy.workspace(backend, (1, m + n), s.dtype)
    device_copy.fill(augmented, 0)
    device_copy.copy(matrices.block(augmented, range(m, m + n), range(m)), a.adjoint())
    if not backend.eigh_kernel(matrices.as_stack(augmented), values, u is not None):
        return False
    device_copy.copy(matrices.as_stack(s, 1), _descending(values, n))
    if _is_nearly_singular(s):
        return False
    if u is None:
        return True
    top = matrices.block(augmented, range(m), range(m + n))
    bottom = matrices.block(augmented, range(m, m + n), range(m + n))
    return _orthonormalise(u, top) and _orthonormalise(v, bottom)


def _descending(view: View, count: int) -> View:
    """Return a view of the last `count` positions of the last axis, in reverse."""
    *shape, length = view.shape
    *strides, stride = view.strides
    return view.window((*shape, count), (*strides, -stride), (length - 1) * stride)


def _is_nearly_singular(s: View) -> bool:
    """Compare the smallest value with the largest on the device, so that nothing is downloaded."""
    backend = backend_of(s)
    ratio = device_copy.workspace(backend, (1, 1), s.dtype)
    largest, smallest = (s.window((1, 1), (0, 0), at * s.strides[0]) for at in (0, s.size - 1))
    backend.combine("/", ratio, smallest, largest)
    return not backend.load(ratio, ratio, None, (_MIN_RATIO, 2))


def _orthonormalise(q: View, halves: View) -> bool:
    """Fill `q` with the orthonormalised halves of the eigenvectors, and return whether it could.

    The halves for s_i and s_j overlap by about eps s_1 / (s_i + s_j). A triangular correction moves
    only the vector of the smaller value, so A changes by eps s_1.
    """
    device_copy.copy(q, _descending(halves, q.shape[1]))
    backend, k = backend_of(q), q.shape[1]
    factor = device_copy.workspace(backend, (k, k), q.dtype)
    gram.gram(q, 1.0, 0.0, factor, "auto")
    if backend.call(POTRF[q.dtype], "L", k, factor, k):
        return False
    trsm.solve_from_right(1.0, factor.adjoint(), q, q, Flags(lower=False, unit=False))
    return True
