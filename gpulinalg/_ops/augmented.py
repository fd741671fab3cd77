"""The SVD of A from the Hermitian matrix [[0, A], [A^H, 0]].

Each singular value s gives that matrix the eigenvalues s and -s, with vectors (u, v) and (u, -v).
The other eigenvalues are zero, and their vectors (u, 0) complete a full U.
"""

import numpy as np

from gpulinalg._backends.view import View
from gpulinalg._ops import cholesky, copies, gram, matrices, sided, transfers
from gpulinalg._ops.substitution import Flags

# A taller matrix would be mostly zeros once it is augmented.
_MOST_ROWS_A_COLUMN = 2
# Below this share of the largest singular value, the vectors of s and of -s are not told apart.
_LEAST_RATIO = 2.0**-40


def suits(a: View) -> bool:
    m, n = a.shape[-2:]
    return m <= _MOST_ROWS_A_COLUMN * n and a.backend.has_quick_eigh(a.dtype, m + n)


def decompose(a: View, s: View, u: View | None, v: View | None) -> bool:
    """Of one matrix that is in the safe range and not wide. False if it is too nearly singular."""
    backend, (m, n) = a.backend, a.shape
    work = matrices.column_major(backend, (m + n, m + n), a.dtype)
    values = copies.empty(backend, (m + n,), s.dtype)
    copies.fill(work, 0)
    copies.copy(matrices.block(work, range(m, m + n), range(m)), a.adjoint())
    infos = backend.syevd(matrices.as_stack(work), matrices.as_stack(values, 1), u is not None)
    copies.copy(s, _descending(values, n))
    sizes = transfers.to_host(s).astype(np.float64)
    # The vendor's routine, if it has had to step in, works in the precision of the type.
    is_apart = sizes[-1] > _LEAST_RATIO * sizes[0] and backend.has_quick_eigh(a.dtype, m + n)
    if infos.any() or not is_apart:
        return False
    if u and v:
        left, right = (matrices.block(work, x, range(m + n)) for x in (range(m), range(m, m + n)))
        _orthonormalise(u, _descending(left, u.shape[1]))
        _orthonormalise(v, _descending(right, n))
    return True


def _descending(view: View, count: int) -> View:
    """So many from the end of the last axis, backwards."""
    (*shape, length), (*strides, step) = view.shape, view.strides
    return view.window((*shape, count), (*strides, -step), (length - 1) * step)


def _orthonormalise(q: View, halves: View) -> None:
    """Halves i and j overlap by about eps s_1 / (s_i + s_j).

    A triangular correction moves only the vector of the smaller value, so A changes by eps s_1.
    """
    copies.copy(q, halves)
    overlap = gram.gram(q, 1.0, 0.0, None, "auto")
    assert isinstance(overlap, View)
    upper = cholesky.factor("svd", "the overlap of its vectors", overlap, lower=False)
    sided.solve_from_right(1.0, upper, q, q, Flags(lower=False, unit=False))
