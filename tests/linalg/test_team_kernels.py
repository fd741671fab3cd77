"""The kernels that give each matrix a team of threads, through the public calls.

With no GPU they are emulated.
"""

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given, settings
from hypothesis import strategies as st
from judging import assert_conforms, assert_sound

import gpulinalg as gl
from gpulinalg._array.array import wrap
from gpulinalg._base import tuning
from gpulinalg._ops.linalg import lu_small
from gpulinalg.conformance import oracles, strategies
from gpulinalg.conformance._engine import hard_matrices as hard
from gpulinalg.conformance._engine.values import DTYPES, random

pytestmark = pytest.mark.usefixtures("teams")
EIGH = {"b": None, "lower": True, "eigvals_only": False, "subset_by_index": None}
THIN = {"full_matrices": False, "compute_uv": True}
CALLS = {
    "qr": gl.qr,
    "svd": gl.svd,
    "eigh": gl.eigh,
    "inv": lambda a: [gl.inv(a)],
    "solve": lambda a: [gl.solve(a, np.ones(a.shape[-1], a.dtype))],
}


@pytest.fixture(autouse=True)
def _eigh_by_qr_iteration(monkeypatch):
    """Short batches would take eigh_block.cu, which has its own tests."""
    monkeypatch.setattr(tuning, "small_eigh_pays", lambda count, n: n <= 32)


def routines_of(call, *operands, **options):
    with gl.profile() as profile:
        call(*operands, **options)
    return [each.routine for each in profile.calls]


def hard_stack(build, *arguments, repeats=1):
    return np.stack([build(name, *arguments) for name in hard.NAMES * repeats])


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("n", [1, 2, 3, 8, 13, 32, pytest.param(47, marks=pytest.mark.slow)])
def test_hard_matrices(dtype, n):
    for m in (n, n + n // 2 + 1):
        a = hard_stack(hard.general, m, n, dtype)
        assert_sound("qr", a=a)
        assert_sound("svd", a=a.mT, full_matrices=True, compute_uv=True)
    assert_sound("qr", a=a.mT)
    assert_sound("svd", a=a, full_matrices=False, compute_uv=False)
    assert_sound("eigh", a=hard_stack(hard.hermitian, n, dtype), **EIGH)
    a = hard_stack(hard.invertible, n, dtype)
    assert_sound("inv", a=a)
    assert_sound("solve", a=a, b=a @ random(np.random.default_rng(0), (n, 3), dtype))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("teams", "dtype"), [(3500 * x.itemsize, x) for x in DTYPES], indirect=["teams"], ids=str
)
def test_hard_matrices_past_shared_memory(teams, dtype):
    for m, n in ((70, 70), (390, 19), (65, 90)):
        a = hard_stack(hard.general, m, n, dtype)
        assert_sound("qr", a=a)
        assert "qr_panel.cu" in routines_of(gl.qr, a)
    for m, n in ((70, 66), (200, 20)):
        a = hard_stack(hard.general, m, n, dtype)
        assert_sound("svd", a=a, **THIN)
        assert routines_of(gl.svd, a[:4], full_matrices=False).count("svd_small.cu") == 1
    a = hard_stack(hard.invertible, 70, dtype)
    assert_sound("inv", a=a)
    assert_sound("solve", a=a, b=a @ random(np.random.default_rng(0), (70, 3), dtype))
    assert "lu_panel.cu" in routines_of(gl.inv, a)


@pytest.mark.slow
@pytest.mark.parametrize("name", [*CALLS, "trsm"])
@settings(max_examples=40)
@given(data=st.data(), dtype=st.sampled_from(DTYPES))
def test_any_layout(name, data, dtype):
    assert_conforms(data.draw(strategies.cases(name, dtype, strict=True, on_device=None)))


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("shape", [(5, 5), (300, 3, 3), (4, 5, 12, 12), (64, 33, 33)])
def test_a_batch_is_one_launch(rng, put, name, shape):
    a = put(random(rng, shape, "float32"))
    (routine,) = routines_of(CALLS[name], a)
    assert routine.endswith(("_small.cu", "_tiny.cu", "_block.cu"))


@pytest.mark.parametrize("name", CALLS)
def test_batch_axes_that_do_not_merge(rng, name):
    host = random(rng, (4, 5, 6, 6), "complex128")
    found = CALLS[name](gl.asarray(host)[::-1, :3].H)
    wanted = CALLS[name](host[::-1, :3].mT.conj().copy())
    assert all(np.allclose(x.get(), y, 1e-12, 1e-12) for x, y in zip(found, wanted, strict=True))


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("n", [3, 7, 20, 40])
def test_an_odd_matrix_changes_no_bit_of_the_others(rng, name, n):
    a = random(rng, (70, n, n), "float64")
    before = CALLS[name](a)
    a[5] *= 1e-310
    a[6] *= np.geomspace(1e300, 1e-300, n)
    if name not in ("eigh", "svd"):
        a[8, -1, 0], a[9, -1, -1] = np.nan, np.inf
    after, others = CALLS[name](a), np.r_[:5, 7, 10:70]
    assert all(np.array_equal(x[others], y[others]) for x, y in zip(before, after, strict=True))
    if name in ("inv", "solve"):
        assert np.isnan(after[0][8:10]).all()


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize(
    ("teams", "m", "n", "bad"),
    [(None, 9, 6, 3), (28 << 10, 150, 70, 5), (28 << 10, 150, 70, 40)],
    indirect=["teams"],
)
def test_nan_in_qr_reaches_only_what_depends_on_it(teams, rng, dtype, m, n, bad):
    a = random(rng, (4, m, n), dtype)
    before = gl.qr(a)
    a[1, 7, bad] = np.inf
    q, r = gl.qr(a)
    assert np.isnan(q[1, :, bad:]).all()
    assert np.isnan(r[1].diagonal()[bad:]).all()
    assert not np.tril(r, -1).any()
    for found, wanted in zip((q, r), before, strict=True):
        assert np.array_equal(found[..., :bad], wanted[..., :bad])


def test_qr_takes_negative_zero_as_zero():
    assert np.array_equal(gl.qr(-np.zeros((3, 3))).Q, np.eye(3))


@pytest.mark.parametrize("name", ["eigh", "svd"])
def test_a_matrix_that_is_not_finite_is_named(rng, put, name):
    a = random(rng, (40, 3, 4, 4), "complex64")
    a[17, 2, 3, 1] = a[30, 0, 0, 0] = np.nan
    with pytest.raises(gl.ConvergenceError, match=r"a\[17, 2\] holds NaN") as caught:
        CALLS[name](put(a))
    assert caught.value.batch_index == (17, 2)


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize(
    ("teams", "n"), [(None, 4), (None, 19), (None, 40), (28 << 10, 90)], indirect=["teams"]
)
def test_a_singular_matrix_is_named_with_its_column(teams, rng, put, dtype, n):
    a = random(rng, (3, 2, n, n), dtype)
    a[0, 0, 0, 0] = np.nan
    a[1, 1, :, 2] = a[2, 0, :, 1] = 0
    for call in (gl.inv, lambda a: gl.solve(a, np.ones((2, 1, 1, n, 2), dtype))):
        with pytest.raises(gl.SingularMatrixError, match=r"a\[1, 1\] is singular") as caught:
            call(put(a))
        assert (caught.value.batch_index, caught.value.index) == ((1, 1), 2)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("n", [2, 11, 35])
def test_a_repeated_row_is_singular(rng, dtype, n):
    for _ in range(10):
        a = random(rng, (n, n), dtype)
        a[-1] = a[0]
        with pytest.raises(gl.SingularMatrixError):
            gl.inv(a)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("n", [3, 35])
def test_pivots_of_any_size(rng, dtype, n):
    limits, unit = np.finfo(dtype), 1 + 1j if dtype.kind == "c" else 1
    for size in (limits.smallest_subnormal * 64, limits.max / 2):
        a = (np.eye(n)[::-1] * unit * size).astype(dtype)
        assert np.allclose(gl.solve(a, a / 2), np.eye(n) / 2, 0, 4 * limits.eps)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("n", [1, 35])
def test_a_quotient_just_under_the_largest_number(put, dtype, n):
    pivot = 0.75 + 0.625j if dtype.kind == "c" else 0.75
    wanted = np.full(n, np.finfo(dtype).max * 0.875, dtype)
    a, b = put((np.eye(n) * pivot).astype(dtype)), put(wanted * pivot)
    for x in (gl.solve(a, b), gl.trsm(a, b, lower=True)):
        assert np.allclose(gl.asarray(x).get() / 2, wanted / 2, 8 * np.finfo(dtype).eps, 0)


@pytest.mark.parametrize("size", [1e200, 1e-200])
def test_a_batch_of_solves_applies_alpha_first(put, size):
    a, b = np.tile(np.eye(3) * size, (64, 1, 1)), np.full((3, 1), 1 / size)
    x = gl.trsm(put(a), put(b), lower=True, alpha=size)
    assert np.allclose(gl.asarray(x).get(), 1 / size, 1e-15, 0)


def test_one_team_does_not_form_a_large_u(rng):
    assert "svd_small.cu" not in routines_of(gl.svd, random(rng, (1300, 3), "float32"))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("n", [1, 4, 7, 16, 29, 50])
def test_the_factors_and_pivots_are_lapacks(rng, dtype, n):
    a = random(rng, (3, n, n), dtype)
    a[2] = np.sign(a[2].real) + n * np.eye(n)[::-1] * (
        np.arange(n) > 0
    )  # Its first pivot is a tie.
    solved = lu_small.solve(gl.asarray(a)._view, None, keeps_factors=True)
    for matrix, factors, pivots in zip(
        a, wrap(solved.factors).get(), wrap(solved.pivots).get(), strict=True
    ):
        wanted, from_zero = scipy.linalg.lu_factor(matrix)
        assert np.array_equal(pivots, from_zero)
        assert abs(factors - wanted).max() <= 1000 * n * np.finfo(dtype).eps


@pytest.mark.parametrize(("n", "sides"), [(3, 5000), (20, 700), (40, 333)])
def test_one_matrix_with_many_right_sides(rng, n, sides):
    assert_sound("solve", a=random(rng, (n, n), "float64"), b=random(rng, (n, sides), "float64"))


@pytest.mark.parametrize("name", CALLS)
def test_the_same_bits_from_run_to_run(teams, rng, name):
    a = random(rng, (64, 35, 35), "complex64")
    first = CALLS[name](a)
    teams.reverse_the_threads()
    assert all(map(np.array_equal, first, CALLS[name](a)))


@pytest.mark.parametrize("flip", [1, -1])
def test_svd_keeps_the_small_values_of_a_graded_bidiagonal(flip):
    sizes = np.geomspace(1, 1e-200, 20)[::flip]
    a = np.diag(sizes) + np.diag(sizes[1:] if flip > 0 else sizes[:-1], 1)
    wanted = scipy.linalg.svd(a, compute_uv=False, lapack_driver="gesvd")
    assert np.allclose(gl.svd(a).S, wanted, 1e-13, 0)


@pytest.mark.parametrize("scale", [1e-100, 1e-300])
def test_eigh_solves_each_block_on_its_own_scale(rng, scale):
    b = random(rng, (9, 9), "complex128")
    b = b @ b.conj().T + np.eye(9)
    values = np.linalg.eigvalsh(b)
    for blocks in ((scale * b, b), (b, scale * b)):
        found = gl.eigh(scipy.linalg.block_diag(*blocks)).eigenvalues
        assert np.allclose(found, [*scale * values, *values], 1e-12, 0)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_iterations_converge_on_bands_of_any_sizes(rng, dtype):
    n, reach = 9, np.finfo(dtype).maxexp - 8
    exponents = rng.uniform(-1, 1, (2, 300, n)) * rng.uniform(0, reach, (300, 1))
    diagonals, couplings = rng.choice([-1, 0, 1, 1], (2, 300, n)) * np.exp2(exponents)
    a = (diagonals[..., None] * np.eye(n) + couplings[..., None] * np.eye(n, k=1)).astype(dtype)
    assert_sound("svd", a=a, **THIN)
    # LAPACK's eigenvalues are wrong for some of these, so it cannot be the judge.
    values, vectors = gl.eigh(a.mT)
    assert oracles.eigenpair_ratio(values, vectors, a + np.triu(a, 1).mT) < oracles.FACTOR_LIMIT
    assert oracles.orthogonality_ratio(vectors) < oracles.FACTOR_LIMIT
    assert routines_of(gl.svd, a) + routines_of(gl.eigh, a.mT) == ["svd_small.cu", "eigh_small.cu"]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("n", [2, 9, 40])
@pytest.mark.parametrize("side", ["left", "right"])
def test_triangular_solves(rng, put, dtype, n, side):
    a = hard_stack(hard.lower_triangle, n, dtype, repeats=3)
    for lower, matrix in ((True, a), (False, a.mT.conj())):
        x = random(rng, (n, 3), dtype)
        b = matrix @ x if side == "left" else x.T @ matrix
        options = {"lower": lower, "side": side, "unit_diagonal": False}
        assert_sound("trsm", a=matrix, b=b, alpha=1, out=None, **options)
        assert_sound("trsm", a=matrix, b=b, alpha=-0.5, out=None, **options)
        assert "trsm_small.cu" in routines_of(gl.trsm, put(matrix), put(b), **options)
    a[40, 1, 1] = 0
    with pytest.raises(gl.SingularMatrixError, match=r"a\[40, 1, 1\] is zero"):
        gl.trsm(put(a), put(np.ones(n, dtype)), lower=True, side=side)


@pytest.mark.parametrize("teams", [14 << 10], indirect=True)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_wide_matrix_that_does_not_fit(teams, dtype):
    a = hard_stack(hard.general, 11, 400, dtype)
    assert_sound("qr", a=a)
    assert routines_of(gl.qr, a[0])[0] == "qr_small.cu"
    a[0, 3, 200] = np.inf
    assert np.flatnonzero(np.isnan(gl.qr(a[0]).R).all(axis=0)).tolist() == [200]


@pytest.mark.parametrize("teams", [14 << 10], indirect=True)
def test_a_lost_rank_in_panels_changes_no_bit_of_the_others(teams, rng):
    a = random(rng, (5, 150, 40), "float32")
    before = gl.qr(a)
    a[1], a[3, 0, 0] = 1, np.nan
    after = gl.qr(a)
    assert all(np.array_equal(x[::2], y[::2]) for x, y in zip(before, after, strict=True))
    assert oracles.orthogonality_ratio(after.Q[1]) < oracles.FACTOR_LIMIT


def test_a_generalised_problem_and_a_subset(rng):
    a, b = random(rng, (2, 20, 6, 6), "complex128")
    a, b = a + a.mT.conj(), b @ b.mT.conj() + np.eye(6)
    assert_sound("eigh", a=a, **EIGH | {"b": b, "subset_by_index": [1, 3]})
    assert "eigh_small.cu" in routines_of(gl.eigh, a, b)


@pytest.mark.parametrize("teams", [64 << 10], indirect=True)
def test_a_gpu_with_slow_doubles_takes_them_too(teams, monkeypatch, rng):
    backend = gl.empty(0)._view.backend
    monkeypatch.setitem(vars(backend), "has_matrix_kernels", False)
    monkeypatch.setattr(teams.loader, "offers_matrix_kernels", False, raising=False)
    a = random(rng, (5, 9, 9), "float32")
    assert all(routines_of(call, a)[0].endswith(".cu") for call in CALLS.values())


def test_new_shapes_soon_stop_compiling(teams, rng):
    for n in range(1, 33):
        for call in (gl.qr, gl.svd):
            call(random(rng, (n + n % 5, n), "float32"))
        gl.inv(np.eye(n, dtype="float32") + np.zeros((n % 3 + 1, 1, 1), "float32"))
    assert len(teams.programs()) <= 6
