"""Householder QR with many blocks for each matrix. With no GPU, the kernel is emulated."""

import numpy as np
import pytest

pytest.importorskip("cuda.bindings")

import emulated_qr
from judging import assert_sound

import gpulinalg as gl
from gpulinalg._backends.cuda.kernels import proofs
from gpulinalg._backends.cuda.kernels.qr import pipeline
from gpulinalg._base import tuning
from gpulinalg._ops.linalg import batched
from gpulinalg.conformance._engine import hard_matrices as hard
from gpulinalg.conformance._engine.values import DTYPES, random

TOO_TALL = 2 * pipeline.MAX_ROWS + 2  # for one block, and no multiple of the tree's three


@pytest.fixture(autouse=True)
def _only_the_pipeline(monkeypatch, device, _fresh_plans):
    backend = gl.empty(0)._view.backend
    if backend.name == "cpu":
        emulated_qr.install(monkeypatch, backend)
    monkeypatch.setattr(tuning, "qr_pipeline_pays", lambda *_: True)


def routines_of(a, **options):
    a = gl.asarray(a)
    with gl.profile() as profile:
        gl.qr(a, **options)
    return {each.routine for each in profile.calls}


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize(("m", "n"), [(1, 1), (3, 1), (1, 6), (21, 21), (9, 22), (300, 14)])
def test_hard_matrices(dtype, m, n):
    a = np.stack([hard.general(name, m, n, dtype) for name in hard.NAMES])
    assert_sound("qr", a=a)
    assert routines_of(a) == {"qr_pipeline.cu"}


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize("name", hard.NAMES)
def test_hard_matrices_by_the_tree(dtype, name):
    assert_sound("qr", a=hard.general(name, TOO_TALL, 5, np.dtype(dtype)))


def test_more_leaves_than_the_root_can_take(monkeypatch):
    monkeypatch.setattr(pipeline, "MAX_ROWS", 40)
    a = np.ones((571, 7))
    assert_sound("qr", a=a)
    assert "qr_pipeline.cu" not in routines_of(a)


def test_a_batch_that_no_kernel_takes_is_not_packed_for_one(monkeypatch, rng):
    for rule in ("qr_pipeline_pays", "small_qr_pays"):
        monkeypatch.setattr(tuning, rule, lambda *_: False)
    monkeypatch.setattr(batched, "with_one_batch_axis", lambda _: pytest.fail("a needless copy"))
    a = random(rng, (3, 3, 6, 6), "float64")
    q, r = gl.qr(gl.asarray(a)[:, :2])
    assert np.allclose(q.get() @ r.get(), a[:, :2])


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("m", [200, TOO_TALL])
def test_the_scale_of_a_column_changes_no_bit_of_q(rng, dtype, m):
    limits = np.finfo(dtype)
    a = np.round(random(rng, (m, 6), dtype) * 8) / 8
    a[: m // 2, 2] /= 64  # The leaves of a tree then differ in scale.
    scales = np.ones(6, limits.dtype)
    # The norm of one column overflows, and another column is subnormal.
    scales[2], scales[4] = 2.0 ** (limits.maxexp - 3), 2.0 ** (limits.minexp - 10)
    (q, r), wanted = gl.qr(a * scales), gl.qr(a)
    assert np.array_equal(q, wanted.Q)
    assert r[2, 2] == np.inf
    assert np.array_equal(r[:, 5], wanted.R[:, 5])


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_the_proof_passes(dtype):
    assert proofs.run(pipeline.pipeline_program(dtype), gl.empty(0)._view.backend) == ""


@pytest.mark.parametrize("shape", [(40, 9), (2, 3, 13, 6), (7, 12)])
def test_the_modes_agree(rng, shape):
    a, k = random(rng, shape, "complex64"), min(shape[-2:])
    (q, r), (whole_q, whole_r) = gl.qr(a), gl.qr(a, mode="complete")
    assert np.array_equal(gl.qr(a, mode="r"), r)
    assert np.array_equal(whole_q[..., :k], q)
    assert np.array_equal(whole_r[..., :k, :], r)
    assert not whole_r[..., k:, :].any()
    assert np.allclose(whole_q.mT.conj() @ whole_q, np.eye(shape[-2]), atol=1e-5)
    assert routines_of(a, mode="r") == routines_of(a, mode="complete") == {"qr_pipeline.cu"}


@pytest.mark.parametrize("m", [30, TOO_TALL])
def test_strides_and_conjugates_change_no_bit(rng, m):
    host = random(rng, (7, 2 * m), "complex128")
    view, packed = gl.asarray(host)[::-1, ::2].H, host[::-1, ::2].T.conj().copy()
    for found, wanted in zip(gl.qr(view), gl.qr(packed), strict=True):
        assert np.array_equal(found.get(), wanted)
    assert routines_of(view) == {"qr_pipeline.cu"}


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize("is_tall", [False, True])
@pytest.mark.parametrize("bad", [0, 5, 8])
def test_nan_reaches_only_what_depends_on_it(rng, dtype, is_tall, bad):
    a = random(rng, (TOO_TALL if is_tall else 20, 10), dtype)
    before = gl.qr(a)
    # With all its bits set, it looks like a word that has not been sent.
    a[7, bad : bad + 1].view(np.uint8)[...] = 0xFF
    q, r = gl.qr(a)
    assert np.isnan(q[:, bad:]).all()
    assert np.isnan(r[: bad + 1, bad]).all()
    assert np.isnan(r.diagonal()[bad:]).all()
    assert not np.tril(r, -1).any()
    assert np.array_equal(q[:, :bad], before.Q[:, :bad])
    assert np.array_equal(r[:, :bad], before.R[:, :bad])
    if not is_tall:  # The tree mixes the rows of its blocks' Rs.
        assert np.array_equal(r[:bad, bad + 1 :], before.R[:bad, bad + 1 :])


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_rows_whose_squares_underflow_keep_their_digits(rng, dtype):
    limits = np.finfo(dtype)
    a, small = np.zeros((9, 7), dtype), random(rng, (8, 6), dtype)
    a[0], a[1:, 1:] = 1, small * (scale := 2.0 ** (limits.minexp + 20))
    found = gl.qr(a).R[1:, 1:] / scale
    assert np.allclose(found, gl.qr(small).R, rtol=0, atol=100 * limits.eps)


@pytest.mark.usefixtures("teams")
@pytest.mark.parametrize("dtype", ["float64", "complex64"])
@pytest.mark.parametrize(("sides", "rank"), [(1, 35), (1, 34), (3, 35)])
def test_least_squares(rng, dtype, sides, rank):
    a, b = random(rng, (90, 35), dtype), random(rng, (90, sides), dtype)
    a[:, rank:] = a[:, :1]
    with gl.profile() as profile:
        found = gl.lstsq(a, b)
    for ours, numpys in zip(found, np.linalg.lstsq(a, b), strict=True):
        np.testing.assert_allclose(ours, numpys, 0, 1000 * np.finfo(dtype).eps, strict=False)
    assert sides > 1 or "qr_pipeline.cu" in [each.routine for each in profile.calls]
