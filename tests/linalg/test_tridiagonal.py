"""Divide and conquer from global memory, on a GPU or emulated."""

import numpy as np
import pytest
import scipy.linalg

pytest.importorskip("cuda.bindings")

import emulated_tridiagonal

import gpulinalg as gl
from gpulinalg._backends.cuda.kernels import proofs
from gpulinalg._backends.cuda.kernels.eigh.tridiagonal import TRIDIAGONAL_PROGRAM
from gpulinalg._base.dtypes import FLOAT64
from gpulinalg._ops.arrays import placement
from gpulinalg._ops.linalg import tridiagonal

EPS = np.finfo(float).eps
MAX_RATIO = 2  # LAPACK's tests allow 50.


def drawn(i, seed=0):
    return np.random.default_rng(seed).standard_normal(len(i))


def with_spectrum(values):
    q = np.linalg.qr(np.random.default_rng(1).standard_normal((len(values),) * 2)).Q
    reduced = scipy.linalg.hessenberg((q * values) @ q.T)
    return np.diag(reduced), np.append(np.diag(reduced, -1), 0)


# Each gives the diagonal and the couplings from the indices of the rows.
HARD = {
    "random": lambda i: (drawn(i), drawn(i, 1)),
    "Gaussian ensemble": lambda i: (drawn(i), np.sqrt(len(i) - i) + drawn(i, 1) / 2),
    "zeros": lambda i: (0, 0),
    "identity": lambda i: (1, 0),
    "nearly the identity": lambda i: (1, 2 * EPS),
    "rank one": lambda i: (np.where(i < 2, 1, EPS * drawn(i)), np.where(i, EPS * drawn(i, 1), 1)),
    "Laplacian": lambda i: (2, -1),
    "Clement": lambda i: (0, np.sqrt((i + 1) * (len(i) - i - 1))),
    "Wilkinson": lambda i: (abs(i - len(i) // 2), 1),
    "glued Wilkinson": lambda i: (abs(i % 21 - 10), np.where(i % 21 < 20, 1, 1e-14)),
    "loosely glued Wilkinson": lambda i: (abs(i % 21 - 10), np.where(i % 21 < 20, 1, 1e-8)),
    "weakly coupled": lambda i: (i % 2, 10.0 ** -(i * 7 % 320)),
    "partly uncoupled": lambda i: (drawn(i), np.maximum(drawn(i, 1) + 1.5, 0)),
    "graded": lambda i: (np.geomspace(1e150, 1e-150, len(i)),) * 2,
    "graded upwards": lambda i: (np.geomspace(1e-40, 1, len(i)),) * 2,
    "of all scales": lambda i: (drawn(i) * 1e9 ** drawn(i, 1), drawn(i, 2) * 1e9 ** drawn(i, 3)),
}
# These take a dense reduction on the host, so they stay small.
SPECTRA = {
    "two clusters": lambda i: with_spectrum(i % 2 + EPS * i),
    "geometric": lambda i: with_spectrum(np.geomspace(1, 1e-30, len(i))),
}


def matrix(name, n):
    d, e = (np.broadcast_to(x, n) * 1.0 for x in (HARD | SPECTRA)[name](np.arange(n)))
    return d, e[:-1]


@pytest.fixture
def backend():
    return gl.empty(0)._view.backend


@pytest.fixture(autouse=True)
def emulated(monkeypatch, backend):
    gpu = emulated_tridiagonal.install(monkeypatch, backend)
    if not tridiagonal.offers(backend, 2):
        pytest.skip("needs fast FP64")
    return gpu


def solved(backend, d, e):
    return tridiagonal.Eigenproblem(*(placement.to_device(backend, x, FLOAT64) for x in (d, e)))


def eigenpairs(backend, d, e, chosen=None):
    problem = solved(backend, d, e)
    vectors = problem.vectors(range(len(d)) if chosen is None else chosen)
    return placement.to_host(problem.values), placement.to_host(vectors)


def ratios(d, e, values, vectors):
    """LAPACK's two, for the residual and for orthogonality."""
    residual = (d[:, None] - values) * vectors
    residual[1:] += e[:, None] * vectors[:-1]
    residual[:-1] += e[:, None] * vectors[1:]
    norm = (abs(d) + abs(np.append(e, 0)) + abs(np.append(0, e))).max() or 1
    errors = residual / norm, gl.gemm(vectors.T, vectors) - np.eye(len(values))
    return [np.linalg.norm(x, 1) / (len(d) * EPS) for x in errors]


def assert_diagonalised(backend, d, e):
    values, vectors = eigenpairs(backend, d, e)
    assert (np.diff(values) >= 0).all()
    assert np.max(ratios(d, e, values, vectors)) < MAX_RATIO


@pytest.mark.parametrize("name", HARD | SPECTRA)
def test_hard_matrices(backend, name):
    assert_diagonalised(backend, *matrix(name, 135))


@pytest.mark.gpu
@pytest.mark.parametrize("name", HARD)
def test_large_hard_matrices(backend, name):
    assert_diagonalised(backend, *matrix(name, 1501))


@pytest.mark.gpu
def test_the_values_at_the_largest_size(backend):
    n = 1 << 15
    assert tridiagonal.offers(backend, n)
    assert not tridiagonal.offers(backend, n + 1)
    values = placement.to_host(solved(backend, *matrix("Laplacian", n)).values)
    assert np.allclose(values, 2 - 2 * np.cos(np.pi * np.arange(1, n + 1) / (n + 1)), 0, 50 * EPS)


@pytest.mark.parametrize("n", [2, 3, 5, 32, 33, 64, 65, 128, 129, 257])
def test_sizes_around_the_widths_of_a_leaf(backend, n):
    assert_diagonalised(backend, *matrix("Gaussian ensemble", n))


@pytest.mark.parametrize("exponent", [-1030, -1000, 1021])
def test_a_power_of_two_changes_only_the_values_exponents(backend, exponent):
    d, e = np.arange(70.0) % 5, np.ones(69)
    values = eigenpairs(backend, d, e)[0]
    scaled = eigenpairs(backend, np.ldexp(d, exponent), np.ldexp(e, exponent))
    assert np.array_equal(scaled[0], np.ldexp(values, exponent))
    assert np.max(ratios(d, e, values, scaled[1])) < MAX_RATIO


def test_uncoupled_blocks_keep_their_own_scales_and_their_zeros(backend):
    d, e = matrix("Laplacian", 45)
    both = np.append(d * 1e-250, d * 1e250), np.concatenate([e * 1e-250, [0], e * 1e250])
    values, vectors = eigenpairs(backend, *both)
    exact = 2 - 2 * np.cos(np.pi * np.arange(1, 46) / 46)
    assert np.allclose(values.reshape(2, 45) / [[1e-250], [1e250]], exact, 0, 20 * EPS)
    assert not vectors[:45, 45:].any()
    assert not vectors[45:, :45].any()


@pytest.mark.parametrize("chosen", [range(0), range(1), range(30, 47), range(98, 99)], ids=str)
def test_some_of_the_vectors(backend, chosen):
    d, e = matrix("glued Wilkinson", 99)
    whole, some = eigenpairs(backend, d, e)[1], eigenpairs(backend, d, e, chosen)[1]
    assert some.shape == (99, len(chosen))
    assert np.allclose(some, whole[:, chosen], 0, 10 * EPS)


def test_the_same_bits_whatever_the_order_of_the_threads(emulated, backend):
    d, e = matrix("random", 100)
    first = eigenpairs(backend, d, e)
    if emulated:
        emulated.backwards = True
    assert all(map(np.array_equal, first, eigenpairs(backend, d, e)))


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("which", [0, 1], ids=["diagonal", "coupling"])
def test_what_is_not_finite_gives_nan(backend, bad, which):
    diagonals = matrix("random", 70)
    diagonals[which][[3, 40]] = bad
    assert np.isnan(eigenpairs(backend, *diagonals)[0]).any()


def test_the_proof_expects_the_right_answers(backend):
    assert proofs.run(TRIDIAGONAL_PROGRAM, backend) == ""
