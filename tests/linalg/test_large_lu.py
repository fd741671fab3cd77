"""lu_step.cu and the operations built on it. With no GPU, it is emulated."""

import numpy as np
import pytest
import scipy.linalg

pytest.importorskip("cuda.bindings")

import clusters
import emulator
from lu_checks import assert_factors, assert_solves, routines_of, well_conditioned
from wheels import require

import gpulinalg as gl
from gpulinalg._backends.cuda.kernels import proofs
from gpulinalg._backends.cuda.kernels.lu.steps import step_program
from gpulinalg._base import tuning
from gpulinalg.conformance import oracles
from gpulinalg.conformance._engine import hard_matrices as hard
from gpulinalg.conformance._engine.values import DTYPES, random

each_type = pytest.mark.parametrize("dtype", DTYPES, ids=str)
two_types = pytest.mark.parametrize("dtype", DTYPES[1:3], ids=str)


@pytest.fixture(autouse=True)
def steps(monkeypatch, device, without_teams):
    backend = gl.empty(0)._view.backend
    if device == "cpu":
        require(emulator._find_compiler, "g++ to emulate kernels")
        return clusters.install(monkeypatch, backend)
    if not backend.offers_lu_steps(DTYPES[1], 1, 8192):
        pytest.skip("needs thread block clusters")
    return None


@pytest.fixture(params=["one level", "two levels"])
def levels(request, monkeypatch):
    if request.param == "two levels":
        monkeypatch.setattr(tuning, "MAX_LU_STEP_NUMBERS", 0)
        monkeypatch.setattr(tuning, "LU_BLOCK", 64)


@two_types
def test_the_proof_passes_with_the_threads_reversed(steps, dtype):
    if steps is None:
        pytest.skip("a GPU has its own order")
    steps.backwards = True
    assert proofs.run(step_program(dtype), gl.empty(0)._view.backend) == ""
    assert steps.launched == {step_program(dtype)}


@two_types
@pytest.mark.parametrize(
    "shape", [(128, 128), (2, 97, 97), (600, 70), (2, 70, 150), (140, 1)], ids=str
)
def test_the_pivots_are_lapacks(levels, rng, dtype, shape):
    a = random(rng, shape, dtype)
    assert "lu_step.cu" in routines_of(gl.lu_factor, np.ones((140, 1), dtype))
    lu, piv = gl.lu_factor(a)
    for at in np.ndindex(shape[:-2]):
        assert_factors(a[at], lu[at], piv[at])
        assert np.array_equal(piv[at], scipy.linalg.lu_factor(a[at])[1])


def test_ties_go_to_the_first_row_even_across_blocks(rng):
    a = np.zeros((600, 40))
    for column in range(40):  # Each row has one element, so no other column changes.
        a[rng.permutation(15)[:6] * 40 + column, column] = rng.choice([-3, 3], 6)
    assert np.array_equal(gl.lu_factor(a).piv, scipy.linalg.lu_factor(a)[1])


@two_types
@pytest.mark.parametrize("sides", [1, 40])
@pytest.mark.parametrize("rides", [False, True])
def test_solutions(levels, monkeypatch, rng, dtype, sides, rides):
    if not rides:
        monkeypatch.setattr(tuning, "MAX_RIDING_BYTES", 0)
    a, b = random(rng, (101, 101), dtype), random(rng, (101, sides), dtype)
    with gl.profile() as profile:
        x = gl.solve(gl.asarray(a)[::-1].T.conj(), b)
    assert "lu_step.cu" in {call.routine for call in profile.calls}
    assert_solves(a[::-1].T.conj(), x, b)


def _meet_hard_matrices(rng, dtype, n):
    x = random(rng, (n, 2), dtype)
    for name in hard.NAMES:
        a = hard.general(name, n, n, dtype)
        assert_factors(a, *gl.lu_factor(a))
        a = hard.invertible(name, n, dtype)
        assert_solves(a, gl.solve(a, a @ x), a @ x)


@pytest.mark.slow
@each_type
def test_hard_matrices(rng, dtype):
    _meet_hard_matrices(rng, dtype, 99)


@pytest.mark.gpu
@each_type
def test_hard_matrices_in_a_cluster(levels, rng, dtype):
    _meet_hard_matrices(rng, dtype, 270)


@pytest.mark.gpu
@pytest.mark.slow
@each_type
@pytest.mark.parametrize("name", hard.NAMES)
def test_hard_matrices_large_enough_for_two_levels(rng, dtype, name):
    n = 2051 if dtype.kind == "c" else 2851
    a = hard.general(name, n, n, dtype)
    assert "lu_step.cu" in routines_of(gl.lu_factor, a)
    assert_factors(a, *gl.lu_factor(a))
    a = hard.invertible(name, n, dtype)
    if name == "Kahan":  # Its inverse overflows at this size, so a block of it is repeated.
        a = np.kron(np.eye(n // 250 + 1, dtype=dtype), a[:250, :250])[:n, :n]
    b = a @ random(rng, (n, 2), dtype)
    assert oracles.solution_ratio(gl.solve(a, b), a, b) < oracles.FACTOR_LIMIT
    assert oracles.inverse_ratio(gl.inv(a), a) < oracles.INVERSE_LIMIT


@two_types
def test_a_bad_matrix_changes_no_bit_of_the_others(rng, dtype):
    a = random(rng, (5, 100, 100), dtype)
    before = gl.lu_factor(a)
    a[1, :, 41], a[2, 0, -1], a[3, -1, 0] = 0, np.nan, np.inf
    lu, piv = gl.lu_factor(a)
    assert np.array_equal(lu[::4], before.lu[::4])
    assert_factors(a[1], lu[1], piv[1])
    assert np.isnan(lu[2:4]).all()
    assert (piv[2:4] == np.arange(100)).all()
    with pytest.raises(gl.SingularMatrixError) as caught:
        gl.solve(a[:3], np.ones(100, dtype))
    assert (caught.value.batch_index, caught.value.index) == ((1,), 41)
    x = gl.solve(a[3:], np.ones(100, dtype))
    assert np.isnan(x[0]).all()
    assert_solves(a[4], x[1], np.ones(100))


@each_type
def test_a_repeated_row_cancels_exactly(rng, dtype):
    a = random(rng, (100, 100), dtype)
    a[77] = a[5]
    assert gl.slogdet(a).sign == 0


@two_types
def test_subnormal_pivots_are_divided_by(dtype):
    unit = np.finfo(dtype).tiny / 1024
    a = np.kron(np.eye(50), [[1, 3], [2, 1]]).astype(dtype) * unit
    wanted = np.kron(np.eye(50), [[2 * unit, unit], [0.5, 2.5 * unit]])
    assert np.array_equal(gl.lu_factor(a).lu, wanted)


@pytest.mark.gpu
@each_type
@pytest.mark.parametrize("n", [1039, 2300, 4500])
def test_large_systems_give_the_same_bits_from_run_to_run(rng, dtype, n):
    a, b = (gl.asarray(random(rng, shape, dtype)) for shape in ((n, n), (n, 3)))
    x = gl.solve(a, b)
    assert gl.norm(a @ x - b) <= n**0.5 * np.finfo(dtype).eps * gl.norm(a) * gl.norm(x)
    assert all((gl.solve(a, b) == x).all() for _ in range(5))


@pytest.mark.gpu
def test_streams_factor_side_by_side(rng):
    a = gl.asarray(well_conditioned(rng, (1500, 1500), "float64"))
    wanted, found = gl.lu_factor(a).lu, []
    for _ in range(8):
        with gl.stream(gl.Stream()):
            found.append(gl.lu_factor(a).lu)
    assert all((each == wanted).all() for each in found)
