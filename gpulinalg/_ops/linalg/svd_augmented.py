"""The SVD of A from the Hermitian matrix [[0, A], [A^H, 0]].

Each singular value s gives that matrix the eigenvalues s and -s, with vectors (u, v) and (u, -v).
The other eigenvalues are zero, and their vectors (u, 0) complete a full U.
"""

from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base import tuning
from gpulinalg._ops.arrays import device_copy, matrices
from gpulinalg._ops.linalg import qr

# Below this share of the largest singular value, the vectors of s and of -s are not told apart.
_MIN_RATIO = 2.0**-40


def decompose(a: View, s: View, u: View | None, v: View) -> bool:
    """Of one matrix in the safe range that is not wide. False if it needs another method.

    With no `u`, it finds the values alone.
    """
    backend, (m, n) = backend_of(a), a.shape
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
    top, bottom = (matrices.block(augmented, x, range(m + n)) for x in (range(m), range(m, m + n)))
    return _orthonormalise(u, top) and _orthonormalise(v, bottom)


def _descending(view: View, count: int) -> View:
    """So many from the end of the last axis, backwards."""
    (*shape, length), (*strides, step) = view.shape, view.strides
    return view.window((*shape, count), (*strides, -step), (length - 1) * step)


def _is_nearly_singular(s: View) -> bool:
    """Judged on the device, so that nothing is downloaded."""
    ratio = device_copy.workspace(backend_of(s), (1, 1), s.dtype)
    largest, smallest = (s.window((1, 1), (0, 0), at * s.strides[0]) for at in (0, s.size - 1))
    backend_of(s).combine("/", ratio, smallest, largest)
    return not backend_of(s).load(ratio, ratio, None, (_MIN_RATIO, 2))


def _orthonormalise(q: View, halves: View) -> bool:
    """The halves of the eigenvectors for s_i and s_j overlap by about eps s_1 / (s_i + s_j).

    A triangular correction moves only the vector of the smaller value, so A changes by eps s_1.
    """
    device_copy.copy(q, _descending(halves, q.shape[1]))
    return qr.orthonormalise(q, lower=True) is not None
