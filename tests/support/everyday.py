"""What the tests of least squares, eigenproblems and matrix functions share."""

import numpy as np
import pytest

import gpulinalg as gl
from gpulinalg.conformance._engine import values

each_type = pytest.mark.parametrize("dtype", values.DTYPES, ids=str)


def normal(shape, dtype=float, seed=0):
    return values.random(np.random.default_rng(seed), shape, np.dtype(dtype))


def of_rank(shape, rank, dtype=float):
    """Return matrices of small integers, so that their rank is exact in every type."""
    *batch, m, n = shape
    left, right = normal((*batch, m, rank), dtype), normal((*batch, rank, n), dtype, seed=1)
    return np.round(4 * left) @ np.round(4 * right)


def host(x):
    return x.get() if isinstance(x, gl.Array) else x


def wide(x):
    x = np.asarray(host(x))
    return x.astype(np.result_type(x, float))


def adjoint(x):
    return x.mT.conj()


def assert_near(found, wanted, roundings, scale=None):
    """Require an error of at most that many eps of the result's type, times the largest element."""
    eps = np.finfo(found.dtype).eps
    found, wanted = wide(found), np.asarray(wanted)
    assert found.shape == wanted.shape
    scale = abs(wanted).max(initial=0) if scale is None else scale
    assert abs(found - wanted).max(initial=0) <= roundings * float(eps) * scale


def layouts_of(a):
    """Yield device views that equal `a`: by columns, strided, reversed and conjugated."""
    yield gl.asarray(a.mT.copy()).mT
    yield gl.asarray(np.repeat(a, 2, axis=-1))[..., ::2]
    yield gl.asarray(a[..., ::-1, :].copy())[..., ::-1, :]
    yield gl.asarray(a.conj()).conj()
    yield gl.asarray(adjoint(a).copy()).H


@pytest.fixture(params=["usual", "other"])
def routes(request, device):
    """Each test runs with the kernels of teams and without. The CPU device emulates them."""
    if request.param == "other":
        request.getfixturevalue("teams" if device == "cpu" else "without_teams")
