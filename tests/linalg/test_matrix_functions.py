"""expm, polar and matrix_power, against SciPy, NumPy and known answers."""

import itertools
from unittest import mock

import numpy as np
import pytest
import scipy.linalg
from everyday import adjoint, assert_near, each_type, host, layouts_of, normal, of_rank, wide
from everyday import routes as routes

import gpulinalg as gl
from gpulinalg._ops.linalg import expm
from gpulinalg.conformance._engine import hard_matrices

pytestmark = pytest.mark.usefixtures("routes")


def exact_expm(a):
    """Sum the series in extended precision. SciPy's own errors reach thousands of eps."""
    halvings = max(int(np.frexp(abs(a).sum(-1).max())[1]) + 2, 0)
    a = a.astype(np.result_type(a, np.longdouble)) / 2**halvings
    x = term = np.eye(a.shape[-1])
    for k in range(1, 15):
        term = term @ a / k
        x = x + term
    return np.linalg.matrix_power(x, 2**halvings)


@each_type
@pytest.mark.parametrize(
    "shape", [(1, 1), (2, 2), (5, 7, 3, 3), (9, 9), (2, 33, 33), (72, 72)], ids=str
)
@pytest.mark.parametrize("size", [1e-9, 0.5, 20])
def test_expm_of_random_matrices(dtype, shape, size):
    a = normal(shape, dtype) * (size / shape[-1] ** 0.5)
    found = gl.expm(gl.asarray(a)).get()
    assert found.dtype == dtype
    for at in np.ndindex(shape[:-2]):
        assert_near(found[at], exact_expm(a[at]), 8 * max(size, 1))


@each_type
def test_expm_of_hard_matrices(dtype):
    for name in set(hard_matrices.NAMES) - {"near overflow", "graded over the range"}:
        a = hard_matrices.general(name, 12, 12, dtype)
        size = np.linalg.norm(wide(a), 2)
        assert_near(gl.expm(a), exact_expm(a), 8 * max(size, 1))


@each_type
@pytest.mark.parametrize("coupling", [1e3, 1e8, 1e12])
def test_a_large_block_off_the_diagonal_does_not_overscale(dtype, coupling):
    first, second = normal((2, 3, 3), dtype) / 2
    a = np.block([[first, np.ones_like(first)], [0 * first, second]])
    wanted = exact_expm(a)
    a[:3, 3:] *= coupling
    found = gl.expm(a)
    found[:3, 3:] /= coupling
    assert_near(found, wanted, 30)


@each_type
@pytest.mark.parametrize("rate", [1e3, 1e7, 1e30])
def test_a_stiff_triangle_keeps_its_slow_part(dtype, rate):
    a = np.array([[-rate, rate], [0, -1]], dtype)
    wanted = np.array([[0, np.exp(-1) * rate / (rate - 1)], [0, np.exp(-1)]])
    assert_near(gl.expm([a, a.T]), [wanted, wanted.T], 20)
    assert_near(gl.expm(np.array([[-60]], dtype)), [[np.exp(-60)]], 4)


@each_type
def test_a_decay_whose_powers_overflow_gives_zero(dtype):
    a = np.array([[-2, 1], [1, -2]], dtype) * (np.finfo(dtype).max / 4)
    assert not gl.expm(a).any()


def test_expm_of_a_skew_hermitian_matrix_is_unitary():
    a = normal((20, 20), complex)
    u = gl.expm(100 * (a - adjoint(a)))
    assert_near(adjoint(u) @ u, np.eye(20), 3000)
    assert_near(gl.expm(np.diag([1000j, 1])), np.diag(np.exp([1000j, 1])), 4)


@each_type
@pytest.mark.parametrize("n", [3, 10])
def test_each_matrix_has_its_own_scaling_and_changes_no_bit_of_the_others(dtype, n):
    a = normal((12, n, n), dtype)
    a[2], a[4], a[6] = np.triu(3 * a[2]), a[4] / 100, np.tril(a[6]) / 100
    before = gl.expm(a)
    a[1], a[3], a[5] = -1e20 * np.eye(n) + 1, np.triu(a[3]) - 500 * np.eye(n), 0
    a[7, 0, 0], a[9, 1, 2] = np.nan, -np.inf
    after = gl.expm(a)
    assert np.array_equal(before[::2], after[::2])
    assert np.array_equal(after[5], np.eye(n))
    assert not after[1].any()
    assert np.isnan(after[[7, 9]]).all()


@each_type
@pytest.mark.parametrize("shape", [(6, 6), (3, 9, 4), (3, 4, 9)], ids=str)
@pytest.mark.parametrize("side", ["right", "left"])
def test_polar_is_scipys(put, dtype, shape, side):
    a = normal(shape, dtype) + 5 * np.eye(*shape[-2:], dtype=dtype)
    u, p = gl.polar(put(a), side=side)
    assert u.dtype == p.dtype == dtype
    assert np.array_equal(host(p), adjoint(host(p)))
    for at in np.ndindex(shape[:-2]):
        for found, wanted in zip((u, p), scipy.linalg.polar(wide(a[at]), side), strict=True):
            assert_near(host(found)[at], wanted, 100)


@each_type
def test_polar_of_hard_matrices(dtype):
    named = [hard_matrices.general(name, 10, 8, dtype) for name in hard_matrices.NAMES]
    a = np.stack([*named, of_rank((10, 8), 2, dtype)])
    u, p = gl.polar(a)
    assert_near(adjoint(u) @ u, np.broadcast_to(np.eye(8), p.shape), 100)
    for at, matrix in enumerate(a):
        assert_near(u[at] @ p[at], matrix, 200)


@each_type
@pytest.mark.parametrize("power", [0, 1, 2, 3, 13, -1, -6, np.int8(4)])
def test_matrix_power_is_numpys(put, dtype, power):
    a = normal((2, 5, 5), dtype) / 8 + np.eye(5, dtype=dtype)
    given = put(a.copy())
    found = gl.matrix_power(given, power)
    assert found.dtype == dtype
    assert_near(found, np.linalg.matrix_power(wide(a), int(power)), 100)
    found[...] = 0
    assert np.array_equal(host(given), a)


def test_any_layout_gives_the_same_and_is_left_unchanged():
    for a in (normal((4, 4), complex), np.triu(3 * normal((2, 3, 4, 4), complex))):
        for view in layouts_of(a):
            assert_near(gl.expm(view), scipy.linalg.expm(a), 3000)
            assert_near(gl.matrix_power(view, 3), a @ a @ a, 30)
            u, p = gl.polar(view, side="left")
            assert_near(p @ u, a, 100)
            assert np.array_equal(view.get(), a)


@pytest.mark.parametrize("shape", [(0, 0), (0, 3, 3), (2, 0, 0)], ids=str)
def test_empty_shapes(shape):
    a = np.ones(shape, int)
    for found in (gl.expm(a), *gl.polar(a), *(gl.matrix_power(a, n) for n in (-1, 0, 3))):
        assert (found.shape, found.dtype) == (shape, float)
    assert np.array_equal(gl.polar(np.ones((0, 2))).p, np.zeros((2, 2)))


def test_bad_input_is_named():
    a = np.ones((2, 3))
    for call, argument in (
        (lambda: gl.expm(a), "a"),
        (lambda: gl.polar(a[0]), "a"),
        (lambda: gl.polar(a, side="up"), "side"),
        (lambda: gl.matrix_power(a, 2), "a"),
        (lambda: gl.matrix_power(a @ a.T, 0.5), "n"),
    ):
        with pytest.raises(gl.ArgumentError) as caught:
            call()
        assert caught.value.argument == argument
    with pytest.raises(gl.SingularMatrixError, match=r"^matrix_power: a\[1\] is singular"):
        gl.matrix_power([np.eye(2), a @ a.T], -2)
    with pytest.raises(gl.ConvergenceError, match=r"^polar: a holds NaN"):
        gl.polar(a * np.nan)


@each_type
def test_expm_saves_the_same_squarings_whether_or_not_it_measures_them(rng, dtype):
    dense, shear = rng.standard_normal((30, 30)), np.eye(30) + 1e4 * np.eye(30, k=29)
    shapes = dense, abs(dense), np.triu(dense), shear, np.eye(30, k=1)
    measured = []
    for matrix, size in itertools.product(shapes, np.geomspace(1e-3, 30, 12)):
        powers = gl.full((4, 1, 30, 30), size * matrix, dtype)._view
        norms, least_sums, _ = expm._raise_and_measure(powers)
        wanted = expm._halvings(norms, expm._left_out(powers), expm._degree(powers.dtype))
        with mock.patch.object(expm, "_left_out", wraps=expm._left_out) as left_out:
            assert expm._choose_halvings(powers, norms, least_sums) == wanted
        measured.append(left_out.called)
    assert any(measured)
    assert not all(measured)
