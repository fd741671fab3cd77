"""What the tests of LU share: matrices, and bounds on the backward error."""

import numpy as np
from everyday import wide

import gpulinalg as gl
from gpulinalg.conformance._engine.values import random


def eps(dtype):
    return np.finfo(dtype).eps


def routines_of(call, *operands, **options):
    with gl.profile() as profile:
        call(*operands, **options)
    return [each.routine for each in profile.calls]


def well_conditioned(rng, shape, dtype):
    n = shape[-1]
    return (random(rng, shape, dtype) / (4 * n**0.5) + np.eye(n)[rng.permutation(n)]).astype(dtype)


def assert_solves(a, x, b):
    """Bound the backward error of each matrix."""
    allowed = 20 * a.shape[-1] * eps(x.dtype)
    a, x, b = wide(a), wide(x), wide(b)
    if b.ndim == 1:
        x, b = x[..., None], b[:, None]
    sizes = (abs(a) @ abs(x)).max(axis=(-2, -1))
    assert (abs(a @ x - b).max(axis=(-2, -1)) <= allowed * sizes).all()


def assert_factors(a, lu, piv):
    m, n = a.shape
    k, rows = min(m, n), np.arange(m)
    assert (piv.dtype, piv.shape, lu.dtype) == (np.int32, (k,), a.dtype)
    assert ((np.arange(k) <= piv) & (piv < m)).all()
    for step, other in enumerate(piv):
        rows[[step, other]] = rows[[other, step]]
    lower, upper = np.tril(wide(lu), -1)[:, :k] + np.eye(m, k), np.triu(wide(lu))[:k]
    assert abs(lower).max() <= 1.5
    sizes = (abs(lower) @ abs(upper)).max()
    assert abs(lower @ upper - a[rows]).max() <= 4 * (k + 2) * eps(a.dtype) * sizes
