from unittest import mock

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given, settings
from hypothesis import strategies as st
from judging import assert_conforms, assert_inverse, assert_product

import gpulinalg as gl
from gpulinalg._backends.seam.descriptors import WIDEST_SOLVE
from gpulinalg._base import tuning
from gpulinalg._cli.demo_jobs import load_benzene
from gpulinalg._ops.linalg import substitution
from gpulinalg.conformance import strategies
from gpulinalg.conformance._engine.storage import host
from gpulinalg.conformance._engine.values import DTYPES, random
from gpulinalg.conformance._families.trtri import triangles
from gpulinalg.conformance.oracles import gaussian_kernel_factor, triangle

METHODS = ["auto", "vendor"]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("method", METHODS)
@given(data=st.data())
def test_any_case_conforms(dtype, method, data):
    assert_conforms(data.draw(strategies.trtri_cases(dtype, strict=True, on_device=None)), method)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("n", "lower", "unit"), [(248, True, True), (496, False, False), (745, True, False)]
)
def test_sizes_past_one_block(rng, dtype, method, n, lower, unit):
    a = triangles(rng, (n, n), dtype, lower, unit)
    result = gl.trtri(gl.asarray(a), lower=lower, unit_diagonal=unit, method=method)
    assert_inverse(result, a, lower, unit)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("n", [128, 496])
@pytest.mark.parametrize("lower", [True, False])
@pytest.mark.parametrize("order", "CF")
def test_ill_conditioned_factor(dtype, n, lower, order):
    factor = gaussian_kernel_factor(n)
    a = np.array(factor if lower else factor.T, dtype, order=order)
    assert_inverse(gl.trtri(gl.asarray(a), lower=lower), a, lower)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize(
    ("shape", "lower", "unit", "order"),
    [
        ((WIDEST_SOLVE,) * 2, True, False, "F"),
        ((WIDEST_SOLVE + 1,) * 2, False, True, "C"),
        ((2, *[WIDEST_SOLVE + tuning.TRSM_BLOCK // 2 - 3] * 2), True, False, "F"),
    ],
)
def test_both_sides_of_the_widest_solve_in_place(rng, dtype, shape, lower, unit, order):
    a = np.asarray(triangles(rng, shape, dtype, lower, unit), order=order)
    ours = gl.asarray(a)
    gl.trtri(ours, lower=lower, unit_diagonal=unit, out=ours)
    assert_inverse(ours, a, lower, unit)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@settings(max_examples=settings().max_examples // 3)
@given(data=st.data())
def test_any_case_conforms_when_taken_in_blocks(dtype, data):
    case = data.draw(strategies.trtri_cases(dtype, strict=True, on_device=None))
    with (
        mock.patch.object(substitution, "WIDEST_SOLVE", 5),
        mock.patch.object(tuning, "TRSM_BLOCK", data.draw(st.integers(10, 70))),
    ):
        assert_conforms(case)


@settings(max_examples=settings().max_examples // 3)
@given(strategies.trtri_cases(strict=True, on_device=None))
def test_any_case_conforms_without_our_kernels(case):
    with mock.patch.object(gl.empty(0)._view.backend, "has_matrix_kernels", False):
        assert_conforms(case)


@pytest.mark.parametrize("lower", [True, False])
def test_a_large_ill_conditioned_factor(lower):
    factor = gaussian_kernel_factor(1500, 1e-11)
    a = factor if lower else factor.T
    inverse = gl.trtri(gl.asarray(a), lower=lower)
    assert_inverse(inverse, a, lower)


@pytest.mark.parametrize(("batch", "n"), [((70_001,), 3), ((3, 5, 7), 16), ((300,), 33)])
def test_batches(rng, batch, n):
    a = triangles(rng, (*batch, n, n), np.dtype(float), False, False)
    ours = gl.asarray(a)
    assert_inverse(gl.trtri(ours[::-1], lower=False), a[::-1], False)
    last = tuple(length - 1 for length in batch)
    ours[(*last, 2, 2)] = 0
    with pytest.raises(gl.SingularMatrixError) as caught:
        gl.trtri(ours[::-1], lower=False)
    assert (caught.value.index, caught.value.batch_index) == (2, (0, *last[1:]))


@pytest.mark.parametrize("n", [2, 40])
@pytest.mark.parametrize(("dtype", "scale"), [("c8", 2.0**100), ("c16", 2.0**-900)])
def test_a_complex_diagonal_near_the_ends_of_the_range(dtype, scale, n):
    inverse = gl.trtri((np.eye(n) * scale * (1 + 1j)).astype(dtype), lower=True)
    assert np.array_equal(inverse, np.eye(n) / scale * (0.5 - 0.5j))


@pytest.mark.parametrize("n", [20, 45])
@pytest.mark.parametrize("unit", [False, True])
def test_inf_spoils_no_zero_and_no_unit_diagonal(n, unit):
    a = np.tri(n)
    a[5, 2] = np.inf
    inverse = gl.trtri(a, lower=True, unit_diagonal=unit)
    assert not np.isfinite(inverse[5, 2])
    assert not np.triu(inverse, 1).any()
    assert not unit or np.all(inverse.diagonal() == 1)


@pytest.mark.parametrize("method", METHODS)
def test_benzene(method):
    overlap, fock = load_benzene()
    factor = scipy.linalg.cholesky(overlap, lower=True) + np.triu(overlap, 1)
    inverse = gl.trtri(gl.asarray(factor), lower=True, method=method)
    energies = np.linalg.eigvalsh((inverse @ fock @ inverse.T).get())
    assert energies[0] == pytest.approx(-11.238, abs=1e-3)
    assert abs(energies - scipy.linalg.eigh(fock, overlap, eigvals_only=True)).max() < 1e-9


@pytest.mark.parametrize("method", METHODS)
def test_singular_loses_nothing(put, method):
    a = put(np.array([[1.0, 2], [0, 0]]))
    with pytest.raises(gl.SingularMatrixError, match=r"a\[1, 1\]") as caught:
        gl.trtri(a, lower=False, out=a, method=method)
    assert (caught.value.index, caught.value.batch_index) == (1, None)
    assert np.array_equal(host(a), [[1, 2], [0, 0]])
    inverse = gl.trtri(a, lower=False, unit_diagonal=True, method=method)
    assert np.array_equal(host(inverse), [[1, -2], [0, 1]])


def test_singular_is_told_before_out_of_memory():
    a = gl.zeros((100, 100))
    gl.set_memory_limit(gl.memory_info().used + 1000)
    try:
        with pytest.raises(gl.SingularMatrixError):
            gl.trtri(a, lower=True)
    finally:
        gl.set_memory_limit(None)


def test_batch_axes_that_do_not_merge(rng):
    a = triangles(rng, (3, 5, 4, 4), np.dtype(float), True, False)
    ours = gl.asarray(a)[:, :4]
    assert_inverse(gl.trtri(ours, lower=True), a[:, :4], True)
    ours[2, 1, 3, 3] = 0
    with pytest.raises(gl.SingularMatrixError, match=r"a\[2, 1, 3, 3\]"):
        gl.trtri(ours, lower=True)


def test_the_first_singular_matrix_of_a_batch_is_named(put):
    a = np.ones((2, 3, 4, 4))
    a[1, 0, 2, 2] = a[1, 0, 3, 3] = a[1, 2, 0, 0] = -0.0
    with pytest.raises(gl.SingularMatrixError) as caught:
        gl.trtri(put(a), lower=True)
    assert (caught.value.index, caught.value.batch_index) == (2, (1, 0))


@pytest.mark.parametrize("method", METHODS)
def test_nan_is_carried_but_the_other_triangle_stays_zero(method):
    result = gl.trtri([[1, 0, 0], [np.nan, 1, 0], [1, 1, 1]], lower=True, method=method)
    assert np.isnan(result[1, 0])
    assert not np.triu(result, 1).any()


def test_integers_and_a_broadcast_batch(put):
    assert np.array_equal(host(gl.trtri(put([[2, 9], [4, 1]]), lower=True)), [[0.5, 0], [-2, 1]])
    batch = np.broadcast_to(2.0, (3, 2, 2))
    assert_inverse(gl.trtri(batch, lower=True), batch, True)


@pytest.mark.parametrize("order", "CF")
def test_the_left_residual_is_small_in_either_order(order):
    """X S X^T, the usual use of an inverse factor, needs X A near I."""
    factor = np.asarray(gaussian_kernel_factor(496), order=order)
    inverse = gl.trtri(factor, lower=True)
    bound = 496 * np.finfo(float).eps * (abs(inverse) @ abs(factor)).max()
    assert abs(inverse @ factor - np.eye(496)).max() < bound


@pytest.mark.parametrize(
    ("dtype", "batch", "rows", "n", "lower", "unit", "order"),
    [
        ("float64", (), 1, 5, True, False, "C"),
        ("float32", (3,), 70, 33, False, True, "C"),
        ("complex128", (), 9, 200, False, False, "F"),
        ("float64", (), 301, WIDEST_SOLVE + 9, True, False, "F"),
        ("complex64", (), 17, WIDEST_SOLVE + 1, False, False, "C"),
    ],
)
def test_the_solve_takes_any_right_side(rng, dtype, batch, rows, n, lower, unit, order):
    a = np.eye(n, dtype=dtype) + random(rng, (*batch, n, n), dtype, False) / (2 * n)
    b = random(rng, (*batch, rows, n), dtype, False)
    x = gl.asarray(b).copy(order)
    gl.trsm(gl.asarray(a), x, lower=lower, side="right", unit_diagonal=unit, out=x)
    assert_product(b, x.get(), triangle(a, lower=lower, unit_diagonal=unit))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("lower", [True, False])
@pytest.mark.kernels("triangular_solve.cu")
def test_more_rows_than_one_launch_solves_at_eight_a_block(dtype, lower):
    ones, expected = np.tri(1100, dtype=dtype), np.eye(1100) - np.eye(1100, k=-1)
    a, expected = (ones, expected) if lower else (ones.T, expected.T)
    assert np.array_equal(gl.trtri(a, lower=lower), expected)
    assert np.array_equal(gl.inv(a), expected)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("n", [33, 64, 200])
@pytest.mark.kernels("triangular_solve.cu")
def test_many_right_sides_of_several_panels(dtype, n):
    a, b = (np.eye(n) + np.tri(n, k=-1) / n).astype(dtype), np.ones((2000, n), dtype)
    x = gl.trsm(a, b, lower=True, side="right")
    assert abs(x @ a - b).max() < 30 * np.finfo(dtype).eps


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    ("dtype", "n", "sides"),
    [("float64", 520, 1), ("float32", 920, 3), ("complex128", 720, 7), ("complex64", 1090, 4)],
)
@pytest.mark.kernels("few_sides.cu")
def test_a_large_triangle_with_a_few_sides(rng, dtype, n, sides, order, side):
    a = np.tril(random(rng, (n, n), np.dtype(dtype)) / n + np.eye(n)).astype(dtype, order=order)
    shape = (n, sides) if side == "left" else (sides, n)
    b = random(rng, shape, np.dtype(dtype)).astype(dtype, order=order)
    for used, lower in ((gl.asarray(a), True), (gl.asarray(a).H, False)):
        x = gl.trsm(used, gl.asarray(b), lower=lower, side=side).get()
        product = used.get() @ x if side == "left" else x @ used.get()
        assert abs(product - b).max() < 30 * np.finfo(dtype).eps * abs(b).max()
    a[400, 400] = 0
    with pytest.raises(gl.SingularMatrixError) as caught:
        gl.trsm(gl.asarray(a), gl.asarray(b), lower=True, side=side)
    assert caught.value.index == 400


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.kernels("few_sides.cu")
def test_a_nan_with_every_bit_set_stays_in_its_own_side(dtype):
    """The kernel's blocks take such a word for one that has not yet been sent."""
    a, b = np.tri(330, dtype=dtype), np.ones((2, 330, 2), dtype)
    b[1, 40, 1:].view(np.uint8)[:] = 0xFF
    x = gl.trsm(gl.asarray(a), gl.asarray(b), lower=True).get()
    expected = np.broadcast_to(np.eye(330, 1), b.shape).copy()
    expected[1, 40:, 1] = np.nan
    assert np.array_equal(x, expected, equal_nan=True)


@pytest.mark.parametrize(("count", "n", "sides"), [(1, 400, 1), (3, 200, 90), (130, 140, 2)])
def test_a_zero_is_found_behind_a_long_queue(count, n, sides):
    a, b = gl.asarray(np.tile(np.tri(n), (count, 1, 1))), gl.ones((count, n, sides))
    busy = gl.ones((2000, 2000) if a.device != "cpu" else (2, 2))
    for place in (0, n - 1):
        a[-1, place, place] = 0
        for _ in range(5):
            busy @ busy
        with pytest.raises(gl.SingularMatrixError) as caught:
            gl.trsm(a, b, lower=True)
        assert (caught.value.batch_index, caught.value.index) == ((count - 1,), place)
        a[-1, place, place] = 1
        assert gl.trsm(a, b, lower=True).sum() == count * sides
