"""Our eigensolver on the matrices that trouble divide and conquer."""

import itertools

import numpy as np
import pytest
import scipy.linalg
from contention import assert_same_on_competing_streams
from judging import assert_sound

import gpulinalg as gl
from gpulinalg._base import tuning
from gpulinalg._ops.linalg.scaling import safe_range
from gpulinalg.conformance._engine import matrices
from gpulinalg.conformance._engine.values import DTYPES

FLOAT64, EPS = np.dtype(float), np.finfo(float).eps


def tridiagonal(diagonal, couplings):
    couplings = np.broadcast_to(couplings, len(diagonal) - 1)
    return np.diag(diagonal * 1.0) + np.diag(couplings, 1) + np.diag(couplings, -1)


def with_spectrum(values):
    q = np.linalg.qr(np.random.default_rng(1).standard_normal((len(values),) * 2)).Q
    return (q * values) @ q.T


HARD = {
    "zeros": lambda i: np.zeros((len(i),) * 2),
    "ones": lambda i: np.ones((len(i),) * 2),
    "identity": lambda i: np.eye(len(i)),
    "Laplacian": lambda i: tridiagonal(i * 0 + 2, -1),
    "Wilkinson": lambda i: tridiagonal(abs(i - len(i) // 2), 1),
    "glued Wilkinson": lambda i: tridiagonal(abs(i % 21 - 10), np.where(i[1:] % 21, 1, 1e-14)),
    "Clement": lambda i: tridiagonal(i * 0, np.sqrt(i[1:] * (len(i) - i[1:]))),
    "weakly coupled": lambda i: tridiagonal(i % 2, 10.0 ** -(i[1:] * 7 % 320)),
    "graded": lambda i: tridiagonal(0.25**i, 0.25 ** i[1:]),
    "Hilbert": lambda i: scipy.linalg.hilbert(len(i)),
    "two clusters": lambda i: with_spectrum(i % 2 + EPS * i),
    "geometric": lambda i: with_spectrum(np.geomspace(1, 1e-30, len(i))),
}


def assert_diagonalised(a):
    for only in (False, True):
        assert_sound("eigh", a=a, b=None, lower=True, eigvals_only=only, subset_by_index=None)


def routines_of(call, a):
    with gl.profile() as profile:
        call(a)
    return {each.routine for each in profile.calls}


@pytest.fixture
def backend(fast_fp64, without_teams, monkeypatch):
    monkeypatch.setattr(tuning, "large_eigh_pays", lambda *_: False)
    assert fast_fp64.eigh_launches(FLOAT64, 2)
    return fast_fp64


def assert_hard_matrix_is_diagonalised(family, n):
    a, phases = HARD[family](np.arange(n)), np.exp(1j * np.arange(n))
    for matrix in (np.tril(a), np.tril(a * np.outer(phases, phases.conj()))):
        matrix = matrix + np.tril(matrix, -1).T.conj()
        np.fill_diagonal(matrix, a.diagonal())
        assert_diagonalised(matrix)
    # The kit's bound grows with n, which would hide a poor root.
    values, vectors = gl.eigh(a)
    size = np.linalg.norm(a, 2)
    assert abs(vectors.T @ vectors - np.eye(n)).max() < 100 * EPS
    assert abs(a @ vectors - vectors * values).max() <= 100 * EPS * size


@pytest.mark.kernels("eigh.cu")
@pytest.mark.parametrize("family", HARD)
@pytest.mark.parametrize("n", [2, 3, 8, 9, 65, 257, 600])
def test_hard_matrices(backend, family, n):
    assert_hard_matrix_is_diagonalised(family, n)


@pytest.mark.kernels("sytrd_rest.cu")
@pytest.mark.parametrize("family", HARD)
def test_the_large_route_is_as_accurate(fast_fp64, family):
    assert_hard_matrix_is_diagonalised(family, 600)


def test_a_diagonal_keeps_its_bits(backend):
    values = np.geomspace(1e-130, 1e130, 77)
    assert np.array_equal(gl.eigh(np.diag(values[::-1])).eigenvalues, values)


@pytest.mark.parametrize("pinned", [0, 4, 9])
@pytest.mark.parametrize("size", [1e40, 1e62, 1e130])
def test_a_huge_diagonal_element_leaves_the_other_values_accurate(backend, pinned, size):
    a = HARD["Laplacian"](np.arange(10))
    a[pinned, pinned] = size
    rest = np.delete(np.delete(a, pinned, 0), pinned, 1)
    assert np.allclose(gl.eigh(a).eigenvalues, [*np.linalg.eigvalsh(rest), size], 1e-13, 0)


@pytest.mark.parametrize("scale", [1e-100, 1e-170, 1e-300])
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_a_tiny_block_keeps_its_accuracy(backend, rng, dtype, scale):
    b = matrices.definite(rng, (12, 12), np.dtype(dtype), "well")
    values = np.linalg.eigvalsh(b)
    for blocks in ((scale * b, b), (b, scale * b)):
        found = gl.eigh(scipy.linalg.block_diag(*blocks)).eigenvalues
        assert np.allclose(found, [*scale * values, *values], 1e-13, 0)


def test_independent_blocks_stay_independent(backend, rng):
    sizes = {3: 1e-100, 6: 1, 13: 1e100}
    blocks = [matrices.definite(rng, (n, n), FLOAT64, "well") * x for n, x in sizes.items()]
    values, vectors = gl.eigh(scipy.linalg.block_diag(*blocks))
    assert np.allclose(values, np.concatenate([*map(np.linalg.eigvalsh, blocks)]), 1e-12, 0)
    assert not vectors[scipy.linalg.block_diag(*blocks) == 0].any()


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_both_ends_of_the_unscaled_range(backend, rng, dtype):
    a, (least, most) = matrices.hermitian(rng, (70, 70), dtype, "normal"), safe_range(dtype)
    for scaled in (a * (2 * least), a / abs(a).max() * (0.99 * most)):
        assert_diagonalised(scaled)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_both_sides_of_the_largest_matrix(backend, rng, dtype):
    past = next(n for n in itertools.count(1) if not backend.eigh_launches(dtype, n))
    for n in (past - 1, past):
        a = matrices.hermitian(rng, (n, n), dtype, "normal")
        assert_diagonalised(a)
        assert ("eigh.cu" in routines_of(gl.eigh, a)) == (n < past)


@pytest.mark.parametrize(("dtype", "n"), [("float32", 5), ("complex128", 40), ("float64", 300)])
def test_both_sides_of_the_longest_batch(backend, rng, dtype, n):
    dtype = np.dtype(dtype)
    launches = ((count, backend.eigh_launches(dtype, n, count)) for count in itertools.count(1))
    past = next(count for count, x in launches if not tuning.eigh_kernel_pays(dtype, n, x))
    for count in (past - 2, past - 1, past):
        a = matrices.hermitian(rng, (count, n, n), dtype, "normal")
        assert_diagonalised(a)
        assert ("eigh.cu" in routines_of(gl.eigh, a)) == (count < past)


def test_streams_that_each_want_the_whole_gpu(backend, rng):
    a = gl.asarray(matrices.hermitian(rng, (800, 800), FLOAT64, "normal"))
    assert_same_on_competing_streams(lambda a: gl.eigh(a).eigenvectors, a, threads=8, repeats=10)


def test_a_process_with_too_little_of_the_gpu_takes_the_vendor(backend, rng, monkeypatch):
    from gpulinalg._backends.cuda.kernels.jit.loader import Kernel

    launch = Kernel.launch_together
    monkeypatch.setattr(Kernel, "launch_together", lambda x, q, _, job: launch(x, q, 10**6, job))
    monkeypatch.setattr(backend._eigh, "_refused_blocks", np.inf)  # so that it is put back
    a = matrices.definite(rng, (50, 50), FLOAT64, "well")
    values = gl.eigh(a).eigenvalues
    assert np.allclose(values, np.linalg.eigvalsh(a), 1e-12, 0)
    assert backend.eigh_launches(FLOAT64, 40)
    assert not backend.eigh_launches(FLOAT64, 100)
