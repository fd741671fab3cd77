"""numpy.linalg on Arrays has NumPy's conventions, results and errors."""

import pickle

import numpy as np
import pytest
from numpy import linalg
from twins import INEXACT, assert_same, twins

import gpulinalg as gl

pytestmark = pytest.mark.parametrize("dtype", INEXACT)


@pytest.fixture
def random(rng, dtype):
    def make(*shape):
        values = rng.standard_normal(shape)
        if "complex" in dtype:
            values = values + 1j * rng.standard_normal(shape)
        return values.astype(dtype)

    return make


@pytest.fixture
def close(dtype):
    tolerance = 300 * float(np.finfo(dtype).eps)
    return lambda found, wanted: assert_same(found, wanted, tolerance, tolerance)


@pytest.fixture
def same_call(close):
    """Runs a call with its first argument on the device, and any other left on the host."""

    def compare(function, a, *others, **options):
        found = function(gl.asarray(a), *others, **options)
        close(found, function(a, *others, **options))

    return compare


def shifted(a):
    return a + 6 * np.eye(a.shape[-1], dtype=a.dtype)


@pytest.mark.parametrize("shape", [(4, 4), (2, 3, 3), (0, 0), (0, 2, 2)])
def test_square_matrices(random, same_call, close, shape):
    a, n = shifted(random(*shape)) / 6, shape[-1]
    for function in (linalg.inv, linalg.det, linalg.slogdet, linalg.svdvals):
        same_call(function, a)
    for power in (-2, 0, 1, 3):
        same_call(linalg.matrix_power, a, power)
    for b in (random(n), random(n, 2), random(*shape)):
        same_call(linalg.solve, a, b)
        close(linalg.solve(a, gl.asarray(b)), linalg.solve(a, b))


def test_each_triangle_is_read_as_numpy_reads_it(random, same_call, close):
    a = shifted(random(2, 4, 4) / 2)  # Its two triangles give different matrices.
    a[..., range(4), range(4)] = a.diagonal(0, 1, 2).real
    same_call(linalg.cholesky, a)
    same_call(linalg.cholesky, a, upper=True)
    same_call(linalg.svd, a, compute_uv=False, hermitian=True)
    same_call(linalg.pinv, a, hermitian=True)
    for uplo in "LUu":
        same_call(linalg.eigvalsh, a, uplo)
        found, wanted = linalg.eigh(gl.asarray(a), UPLO=uplo), linalg.eigh(a, UPLO=uplo)
        close(found.eigenvalues, wanted.eigenvalues)
        rebuilt = [v * w[..., None, :] @ v.conj().mT for w, v in (found, wanted)]
        close(*rebuilt)
    assert linalg.matrix_rank(gl.asarray(np.triu(np.ones_like(a[0]), 1)), hermitian=True) == 0


@pytest.mark.parametrize("shape", [(5, 3), (3, 5), (2, 4, 3), (0, 3)])
def test_qr_and_svd(random, close, shape):
    a = random(*shape)
    x, k = gl.asarray(a), min(shape[-2:])
    for mode in ("reduced", "complete"):
        found, wanted = linalg.qr(x, mode), linalg.qr(a, mode)
        assert (found._fields, found.Q.shape) == (wanted._fields, wanted.Q.shape)
        close(abs(found.R), abs(wanted.R))
        close(found.Q @ found.R, a)
    close(abs(linalg.qr(x, mode="r")), abs(linalg.qr(a, mode="r")))
    for full in (True, False):
        found, wanted = linalg.svd(x, full), linalg.svd(a, full)
        assert found._fields == wanted._fields
        assert [part.shape for part in found] == [part.shape for part in wanted]
        close(found.U[..., :k] * found.S[..., None, :] @ found.Vh[..., :k, :], a)


@pytest.mark.parametrize("values", [[[1, 2], [3, 4]], [[1, -2], [2, 1]]])
def test_eig_is_real_when_numpys_is(close, dtype, values):
    a, x = twins(np.array(values, dtype))
    found, wanted = linalg.eig(x), linalg.eig(a)
    assert [part.dtype for part in found] == [part.dtype for part in wanted]
    close(x @ found.eigenvectors, (found.eigenvectors * found.eigenvalues).get())
    close(linalg.eigvals(x).prod(), linalg.eigvals(a).prod())


@pytest.mark.parametrize("shape", [(7, 3), (3, 7), (3, 3)])
@pytest.mark.parametrize("is_deficient", [False, True])
def test_least_squares(random, same_call, close, shape, is_deficient):
    a = random(*shape) + 4 * np.eye(*shape, dtype=np.float32)
    if is_deficient:
        a[:, 2] = a[:, 0]
        a[2] = a[0]
    for b in (random(shape[0]), random(shape[0], 2)):
        found, wanted = linalg.lstsq(gl.asarray(a), b, 1e-5), linalg.lstsq(a, b, 1e-5)
        assert found[2] == wanted[2]
        for at in (0, 1, 3):
            close(found[at], wanted[at])
    same_call(linalg.pinv, a, 1e-5)
    same_call(linalg.pinv, a, rtol=1e-5)
    assert linalg.matrix_rank(gl.asarray(a), rtol=1e-5) == linalg.matrix_rank(a, rtol=1e-5)


def test_the_default_cutoffs_are_numpys(dtype):
    eps = np.finfo(dtype).eps
    a, x = twins(np.diag([1] * 19 + [8 * eps]).astype(dtype))
    for options in ({}, {"rtol": None}):
        assert_same(linalg.pinv(x, **options), linalg.pinv(a, **options), rtol=1e-5)
    for rcond in (None, -1):
        assert linalg.lstsq(x, a[0], rcond)[2] == linalg.lstsq(a, a[0], rcond)[2]
    assert linalg.matrix_rank(x) == linalg.matrix_rank(a) == 19
    assert (linalg.matrix_rank(x[0]), linalg.matrix_rank(x[0, 1:])) == (1, 0)


@pytest.mark.parametrize("shape", [(6, 4), (4, 6)])
def test_the_default_cutoffs_find_the_rank_in_single_precision_too(rng, dtype, shape):
    a = rng.integers(-3, 4, (shape[0], 2)) @ rng.integers(-3, 4, (2, shape[1]))
    a = a.astype("complex64" if "complex" in dtype else "float32")
    b = np.ones(shape[0], a.dtype)
    assert_same(linalg.pinv(gl.asarray(a), 1e-12), linalg.pinv(a, 1e-12), atol=1e-6)
    assert_same(linalg.lstsq(gl.asarray(a), b)[0], linalg.lstsq(a, b)[0], atol=1e-6)


@pytest.mark.parametrize("p", [None, "fro", 1, -1, 2, -2, np.inf])
def test_cond(random, close, p):
    a = shifted(random(2, 3, 3))
    # Older NumPy gives a complex matrix a complex condition number. Ours is always real.
    close(linalg.cond(gl.asarray(a), p), linalg.cond(a, p).real)


def test_tensorsolve_and_tensorinv(random, same_call):
    a = shifted(random(6, 6))
    same_call(linalg.tensorsolve, a.reshape(6, 2, 3), random(6))
    same_call(linalg.tensorsolve, a.reshape(2, 3, 6).transpose(2, 0, 1), random(2, 3), axes=(0,))
    same_call(linalg.tensorinv, a.reshape(2, 3, 6))
    same_call(linalg.tensorinv, a.reshape(6, 3, 2), ind=1)


@pytest.mark.parametrize(
    "call",
    [
        linalg.inv,
        linalg.cholesky,
        lambda a: linalg.solve(a, a),
        lambda a: linalg.matrix_power(a, -1),
        lambda a: linalg.svd(a * np.nan),
        lambda a: linalg.eig(a * np.nan),
        lambda a: linalg.inv(a[:1]),
        lambda a: linalg.det(a[:1]),
        lambda a: linalg.eigh(a[0]),
        lambda a: linalg.qr(a[0]),
        lambda a: linalg.cond(a[:0]),
        lambda a: linalg.lstsq(a, a[:1]),
        lambda a: linalg.lstsq(a[None], a),
    ],
)
def test_a_script_can_catch_numpys_error(call, dtype):
    for a in twins(np.ones((2, 2), dtype)):
        with pytest.raises(linalg.LinAlgError) as caught:
            call(a)
    assert isinstance(caught.value, gl.Error)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
