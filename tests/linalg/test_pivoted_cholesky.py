"""pivoted_cholesky, against LAPACK's pstrf."""

import numpy as np
import pytest
from scipy.linalg import get_lapack_funcs

import gpulinalg as gl
from gpulinalg.conformance._engine import hard_matrices as hard
from gpulinalg.conformance._engine.values import DTYPES, random

each_type = pytest.mark.parametrize("dtype", DTYPES, ids=str)


@pytest.fixture(params=["shared memory", "small memory", "global memory", "cpu"])
def route(request, monkeypatch, _fresh_plans):
    """The kernel, which is emulated if there is no GPU, and the CPU device."""
    if request.param == "cpu":
        with gl.device("cpu"):
            yield
        return
    pytest.importorskip("cuda.bindings")
    import emulator

    shared_bytes = {"small memory": 28 << 10, "global memory": 1 << 10}.get(request.param)
    emulator.install(monkeypatch, gl.empty(0)._view.backend, shared_bytes)
    yield


def host(x):
    return x.get() if isinstance(x, gl.Array) else x


def of_rank(rng, n, rank, dtype):
    factor = random(rng, (n, rank), np.result_type(dtype, np.float64))
    a = factor @ factor.conj().T
    return ((a + a.conj().T) / 2).astype(dtype)


def gaussian_kernel(n):
    points = np.random.default_rng(1).uniform(0, 30, n)
    return np.exp(-(np.subtract.outer(points, points) ** 2))


def by_lapack(a, tol=-1.0):
    factor, rows, rank, _ = get_lapack_funcs("pstrf", [a])(a, tol, lower=True)
    return np.tril(factor)[np.argsort(rows), :rank], rows - 1, rank


def assert_factor(a, result, tol=0.0):
    factor, piv, rank = map(host, result)
    n, eps = len(a), np.finfo(a.dtype).eps
    assert (factor.shape, factor.dtype, piv.dtype, type(rank)) == ((n, rank), a.dtype, "i4", int)
    assert sorted(piv) == list(range(n))
    pivots = factor[piv].diagonal()
    assert not np.triu(factor[piv], 1).any()
    assert (pivots.real > 0).all()
    assert not pivots.imag.any()
    assert (np.diff(pivots.real) <= 0).all()
    factor = factor.astype(np.result_type(a, np.float64))
    assert abs(factor @ factor.conj().T - a).max() <= tol + 8 * n * eps * abs(a).max()


@each_type
@pytest.mark.parametrize(("n", "rank"), [(1, 1), (9, 4), (70, 70), (140, 64), (170, 101)])
def test_the_result_is_lapacks(route, rng, dtype, n, rank):
    a = of_rank(rng, n, rank, dtype) + (np.eye(n, dtype=dtype) if n == rank else 0)
    found = gl.pivoted_cholesky(np.where(np.tri(n, dtype=bool), a, np.nan), tol=0.01)
    assert_factor(a, found)
    factor, piv, wanted = by_lapack(a, 0.01)
    assert found.rank == wanted == rank
    if np.finfo(dtype).bits == 64:  # In single precision, rounding may settle a near tie.
        assert np.array_equal(found.piv, piv)
        assert np.allclose(found.l, factor, 0, 1e-10)


def test_ties_fall_as_in_lapack(route):
    a = np.diag([1.0, 1, 4, 0, 1, 4, 0, 9, 1] * 20)
    for found, wanted in zip(gl.pivoted_cholesky(a), by_lapack(a), strict=True):
        assert np.array_equal(found, wanted)


@each_type
def test_the_default_tolerance_is_lapacks(route, dtype):
    tol = 8 * 4 * np.finfo(dtype).eps / 2
    a = np.diag([1, tol, 4, tol * 1.01, 0, 0, 0, 0]).astype(dtype)
    assert gl.pivoted_cholesky(a).rank == by_lapack(a)[2] == 3


@each_type
@pytest.mark.parametrize("n", [3, 21, pytest.param(150, marks=pytest.mark.slow)])
def test_hard_matrices(route, dtype, n):
    for name in hard.NAMES:
        a = hard.definite(name, n, dtype)
        assert_factor(a, gl.pivoted_cholesky(a))
        if name not in hard.EXTREME:
            factor = hard.general(name, n, n, np.result_type(dtype, np.float64))
            a = (factor @ factor.conj().T).astype(dtype)
            assert_factor(a, gl.pivoted_cholesky(a))


@pytest.mark.parametrize("max_rank", [0, 1, 64, 129, 1000])
def test_max_rank_keeps_the_first_columns(route, rng, max_rank):
    a = of_rank(rng, 135, 200, "float64")
    factor, piv, rank = gl.pivoted_cholesky(a, max_rank=max_rank)
    wanted, rows, _ = by_lapack(a)
    assert rank == min(max_rank, 135)
    assert np.array_equal(piv[:rank], rows[:rank])
    assert np.allclose(factor, wanted[:, :rank])


def test_the_tolerance_bounds_the_error(route, put):
    a = gaussian_kernel(150)
    ranks = []
    for tol in (1.0, 1e-2, 1e-9):
        found = gl.pivoted_cholesky(put(a), tol=put(np.array(tol)))
        assert type(found.l) is type(found.piv) is type(put(a))
        assert_factor(a, found, tol)
        ranks.append(found.rank)
    assert ranks[0] == 0 < ranks[1] < 64 < ranks[2] < 150


@pytest.mark.parametrize("n", [6, 135])
def test_any_view(route, rng, n):
    a = of_rank(rng, n, n + 5, "complex128")
    spread = gl.asarray(a[::-1].repeat(2, axis=1))[::-1, ::2]
    for view in (gl.asarray(a).H, spread):
        assert_factor(a, gl.pivoted_cholesky(view))


def test_a_small_rank_is_one_launch_and_no_copy(teams, rng):
    a = gl.asarray(of_rank(rng, 1100, 3, "float32"))
    with gl.profile() as profile:
        found = gl.pivoted_cholesky(a, tol=1e-3)
    assert [each.routine for each in profile.calls].count("pivoted_panel.cu") == 1
    assert max(each.arguments.get("nbytes", 0) for each in profile.calls) <= 1100 * 3 * 4
    assert found.rank == 3
    assert_factor(a.get(), found)
    teams.reverse_the_threads()
    assert np.array_equal(found.l.get(), gl.pivoted_cholesky(a, tol=1e-3).l.get())


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("at", [(133, 133), (133, 100)])
def test_nan_and_inf_are_refused(route, bad, at):
    a = np.diag(np.arange(135.0, 0, -1))
    a[at] = bad
    with pytest.raises(gl.NotPositiveDefiniteError, match="row 133 holds NaN or Inf") as caught:
        gl.pivoted_cholesky(a)
    assert caught.value.index == 133


def test_an_indefinite_matrix_is_refused_unless_tol_covers_it(route):
    with pytest.raises(gl.NotPositiveDefiniteError, match="-3 is left of its diagonal element 1"):
        gl.pivoted_cholesky([[1, 2], [2, 1]])
    with pytest.raises(gl.NotPositiveDefiniteError):
        gl.pivoted_cholesky(-np.eye(3))
    noisy = np.diag([1, -1e-5, 1])
    with pytest.raises(gl.NotPositiveDefiniteError, match="pass a tol"):
        gl.pivoted_cholesky(noisy, max_rank=1)
    assert gl.pivoted_cholesky(noisy, tol=1e-4).rank == 2
    assert gl.pivoted_cholesky(np.diag([1, -1e-12, 1])).rank == 2


def test_empty_and_zero_matrices(route, put):
    for n in (0, 4):
        factor, piv, rank = gl.pivoted_cholesky(put(np.zeros((n, n))))
        assert (factor.shape, host(piv).tolist(), rank) == ((n, 0), list(range(n)), 0)


@pytest.mark.parametrize(
    ("shape", "options", "error", "message"),
    [
        ((2, 3, 3), {}, gl.ArgumentError, "not one square matrix"),
        ((2, 3), {}, gl.ArgumentError, "not one square matrix"),
        ((3, 3), {"tol": -1}, gl.ArgumentError, "None for the default"),
        ((3, 3), {"tol": np.nan}, gl.ArgumentError, "tol=nan"),
        ((3, 3), {"tol": 1j}, gl.DTypeError, "must be real"),
        ((3, 3), {"max_rank": -1}, gl.ArgumentError, "negative"),
        ((3, 3), {"max_rank": 1.5}, gl.ArgumentError, "not an integer"),
    ],
)
def test_refusals(shape, options, error, message):
    with pytest.raises(error, match=message):
        gl.pivoted_cholesky(np.ones(shape), **options)
