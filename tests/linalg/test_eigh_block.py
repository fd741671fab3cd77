"""The eigensolver that gives each matrix a block of threads. With no GPU it is emulated."""

import numpy as np
import pytest
import scipy.linalg

import gpulinalg as gl
from gpulinalg._base import tuning
from gpulinalg._ops.linalg import eigh_generalised
from gpulinalg.conformance import oracles
from gpulinalg.conformance._engine import hard_matrices as hard
from gpulinalg.conformance._engine import matrices
from gpulinalg.conformance._engine.values import DTYPES

REAL_TYPES = [np.dtype("float32"), np.dtype("float64")]


@pytest.fixture(autouse=True)
def _at_every_size(teams, monkeypatch):
    monkeypatch.setattr(tuning, "small_eigh_pays", lambda *_: False)
    monkeypatch.setattr(tuning, "block_eigh_pays", lambda *_: True)


def eigh(a, **options):
    with gl.profile() as profile:
        result = gl.eigh(a, **options)
    assert [call.routine for call in profile.calls] == ["eigh_block.cu"]
    return result


def assert_diagonalised(a):
    values, vectors = eigh(a)
    assert (np.diff(values) >= 0).all()
    assert oracles.eigenpair_ratio(values, vectors, a) < 3
    assert oracles.orthogonality_ratio(vectors) < 5
    return values


def tridiagonal(diagonals, couplings):
    upper = couplings[..., None] * np.eye(diagonals.shape[-1], k=1)
    return diagonals[..., None] * np.eye(diagonals.shape[-1]) + upper + upper.mT


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("n", [1, 2, 5, 19, 33])
def test_hard_matrices(dtype, n):
    a = np.stack([hard.hermitian(name, n, dtype) for name in hard.NAMES])
    assert np.array_equal(assert_diagonalised(a), eigh(a, eigvals_only=True))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("teams", "dtype", "n"),
    [
        (None, "float64", 128),
        (None, "complex64", 65),
        (None, "float32", 161),
        (None, "complex128", 129),
        (64 << 10, "float64", 90),
    ],
    indirect=["teams"],
)
def test_large_matrices_in_shared_and_in_global_memory(teams, dtype, n):
    names = "normal", "ones", "clustered values", "glued Wilkinson", "graded over the range"
    assert_diagonalised(np.stack([hard.hermitian(name, n, np.dtype(dtype)) for name in names]))


@pytest.mark.parametrize("dtype", REAL_TYPES, ids=str)
def test_bands_of_any_sizes(rng, dtype):
    count, n, reach = 100, 23, np.finfo(dtype).maxexp - 8
    exponents = rng.uniform(-1, 1, (2, count, n)) * np.geomspace(1, reach, count)[:, None]
    diagonals, couplings = rng.choice([-1, 0, 1, 1], (2, count, n)) * np.exp2(exponents)
    diagonals[::3] = np.sign(diagonals[::3])  # so that many poles are equal
    assert_diagonalised(tridiagonal(diagonals, couplings).astype(dtype))


@pytest.mark.parametrize("dtype", REAL_TYPES, ids=str)
def test_a_diagonal_keeps_its_bits(dtype):
    values = np.geomspace(1e-18, 1e18, 37, dtype=dtype)
    assert np.array_equal(eigh(np.diag(values[::-1])).eigenvalues, values)


@pytest.mark.parametrize("dtype", REAL_TYPES, ids=str)
@pytest.mark.parametrize("size", [1e12, 1e20, 1e30])
def test_a_huge_diagonal_element_leaves_the_other_values_accurate(dtype, size):
    n = 20
    a = tridiagonal(2 + size * np.eye(n), -np.ones(n))  # Each matrix has it in another row.
    wanted = [np.linalg.eigvalsh(np.delete(np.delete(a[k], k, 0), k, 1)) for k in range(n)]
    found = eigh(a.astype(dtype)).eigenvalues[:, :-1]
    assert np.allclose(found, wanted, 0, 50 * np.finfo(dtype).eps + 1 / size)


def test_independent_blocks_stay_independent(rng):
    sizes = {11: 1e-200, 6: 1, 20: 1e100}
    blocks = [matrices.definite(rng, (n, n), DTYPES[3], "well") * x for n, x in sizes.items()]
    a = scipy.linalg.block_diag(*blocks)
    values, vectors = eigh(a)
    assert np.allclose(values, np.concatenate([*map(np.linalg.eigvalsh, blocks)]), 1e-12, 0)
    assert not vectors[a == 0].any()


def test_a_refused_generalised_problem_is_reduced_once(monkeypatch):
    reduce, calls = eigh_generalised.reduce, []
    monkeypatch.setattr(eigh_generalised, "reduce", lambda *x: calls.append(reduce(*x)))
    with pytest.raises(gl.ConvergenceError, match="overflows when b multiplies it"):
        gl.eigh(np.eye(3) * 1e200, np.eye(3) * 1e200, type=2)
    assert len(calls) == 1


def test_a_choice_by_value_names_a_matrix_that_is_not_finite(put):
    a = np.diag(np.arange(12.0))
    values, vectors = eigh(put(a), subset_by_value=(2, 5))
    assert gl.asarray(values).get().tolist() == [3, 4, 5]
    assert np.array_equal(abs(gl.asarray(vectors).get()), np.eye(12)[:, 3:6])
    a[7, 1] = np.nan
    with pytest.raises(gl.ConvergenceError, match="a holds NaN"):
        gl.eigh(put(a), subset_by_value=(2, 5))
