"""The way back of the large eigh and SVD, which applies reflectors in wide groups."""

from unittest import mock

import numpy as np
import pytest

import gpulinalg as gl
from gpulinalg._base import tuning
from gpulinalg._ops.linalg import ormqr, products
from gpulinalg.conformance._engine.values import DTYPES, random


def applied(v, tau, z):
    v, tau, z = (gl.asarray(np.asfortranarray(x)) for x in (v, tau, z))
    ormqr.apply_reflectors(v._view, tau._view, z._view)
    return z.get()


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize(("m", "count"), [(23, 19), (101, 43)])
def test_it_multiplies_by_q(monkeypatch, rng, dtype, m, count):
    monkeypatch.setattr(tuning, "REFLECTORS_IN_A_PRODUCT", 8)
    monkeypatch.setattr(ormqr, "_REFLECTORS_FOR_EACH_PIECE", 8)
    a, z = random(rng, (m, count), dtype), random(rng, (m, 5), dtype)
    transposed, tau = np.linalg.qr(a, "raw")
    v = transposed.T
    np.fill_diagonal(v, 1)
    expected = np.linalg.qr(a, "complete").Q @ z
    assert np.allclose(applied(v, tau, z), expected, 0, 50 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize(("m", "count", "max_ratio"), [(531, 120, 2), (700, 650, 5)])
def test_reflectors_of_equal_elements_stay_orthogonal(dtype, m, count, max_ratio):
    """The first case needs an exact V^H V. The second has several groups, and needs V T^H first."""
    roots = np.sqrt(m - np.arange(count))
    v = np.tri(m, count, -1) / (1 + roots) + np.eye(m, count)
    if dtype.kind == "c":
        v = np.where(np.tri(m, count, -1), v * (0.6 + 0.8j), v)
    q = applied(v.astype(dtype), (1 + 1 / roots).astype(dtype), np.eye(m, dtype=dtype))
    q = q.astype(np.result_type(dtype, float))
    assert np.linalg.norm(q.T.conj() @ q - np.eye(m), 1) < max_ratio * m * np.finfo(dtype).eps


@pytest.mark.parametrize(("m", "count", "longest"), [(1000, 999, 256), (3000, 600, 1024)])
def test_many_reflectors_take_short_sums(m, count, longest):
    """The host's BLAS cuts sums itself. Only the checkerboards on a GPU show what long ones do."""
    with mock.patch.object(products, "gemm", wraps=products.gemm) as gemm:
        applied(np.eye(m, count), np.zeros(count), np.ones((m, 2)))
    assert max(call.args[0].shape[-1] for call in gemm.call_args_list) == longest
