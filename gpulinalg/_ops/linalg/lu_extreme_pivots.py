"""A fallback for complex matrices whose LU pivots are very large or very small.

cuBLAS's batched LU squares a complex pivot, and is silently wrong if that overflows or underflows.
Such matrices are rare, so LAPACK solves them again on the host.
"""

import numpy as np

from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import DType
from gpulinalg._ops.arrays import device_copy, placement


def _largest_safe(dtype: DType) -> float:
    return float(np.finfo(dtype).tiny ** -0.5) / 4


def are_all_safe(stack: View) -> bool:
    """Tell if every pivot and its reciprocal can be squared. A zero or a NaN counts as unsafe."""
    backend = backend_of(stack)
    pivots = stack.diagonal().transposed()
    both = device_copy.workspace(backend, pivots.shape, pivots.dtype)
    backend.combine("/", both, np.ones((), pivots.dtype), pivots)
    # p + 1/p is large if either term is, so one bound tests both.
    backend.combine("+", both, both, pivots)
    return backend.load(both, both, None, (-1, _largest_safe(pivots.dtype) / 2))


def solve_again(a: View, b: View | None, factors: View, x: View) -> None:
    """Replace the factors and solutions of the finite matrices that have an unsafe pivot."""
    from scipy.linalg import get_lapack_funcs

    originals = np.broadcast_to(placement.to_host(a), factors.shape)
    found = placement.to_host(factors)
    most = _largest_safe(a.dtype)
    sizes = abs(found.diagonal(0, -2, -1))
    # A zero is unsafe too: the search for a pivot overlooks elements whose squares underflow.
    is_safe = ((1 / most < sizes) & (sizes < most)).all(axis=-1)
    chosen = np.argwhere(~is_safe & np.isfinite(originals).all(axis=(-2, -1)))
    if not chosen.size:
        return
    sides = np.broadcast_to(placement.to_host(b) if b else np.eye(x.shape[-1]), x.shape)
    solutions = placement.to_host(x)
    getrf, getrs = get_lapack_funcs(("getrf", "getrs"), [found])
    for at in map(tuple, chosen):
        found[at], rows, _ = getrf(originals[at])
        solutions[at], _ = getrs(found[at], rows, sides[at])
    placement.upload(factors, found)
    placement.upload(x, solutions)
