"""lstsq, pinv, matrix_rank and cond, against NumPy."""

import pickle

import numpy as np
import pytest
from everyday import adjoint, assert_near, each_type, host, layouts_of, normal, of_rank, wide
from everyday import routes as routes

import gpulinalg as gl
from gpulinalg._array.array import wrap
from gpulinalg._ops.linalg import least_squares_tall
from gpulinalg.conformance._engine import hard_matrices

pytestmark = pytest.mark.usefixtures("routes")
SHAPES = [(1, 1), (7, 7), (30, 5), (5, 30), (300, 20), (70, 66), (600, 50), (5000, 6)]


@each_type
@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("is_deficient", [False, True])
def test_lstsq_is_numpys_at_any_shape_and_rank(dtype, shape, is_deficient):
    a = of_rank(shape, min(shape) // 2, dtype) if is_deficient else normal(shape, dtype)
    if not is_deficient:
        a += 30 * np.eye(*shape, dtype=dtype)
    for b in (normal(shape[:1], dtype, 2), normal((shape[0], 3), dtype, 2)):
        found, wanted = gl.lstsq(gl.asarray(a), b), np.linalg.lstsq(wide(a), wide(b))
        assert found.solution.dtype == dtype
        assert found.residuals.dtype == found.singular_values.dtype == a.real.dtype
        assert int(found.rank) == wanted[2]
        for at in (0, 1, 3):
            assert_near(found[at], wanted[at], 1000)


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((2, 3, 9, 4), (2, 3, 9, 2)), ((3, 4, 9), (4,)), ((9, 4), (3, 9, 2)),
        ((2, 1, 9, 4), (3, 9, 1)), ((3, 700, 17), (700, 2)), ((200, 17), (1, 200, 2)),
        ((200, 17), (2, 200, 30)),
    ],
)  # fmt: skip
def test_a_batch_has_residuals_and_a_rank_for_every_matrix(put, a_shape, b_shape):
    a, b = normal(a_shape, complex), normal(b_shape, seed=1)
    a.reshape(-1, *a_shape[-2:])[0, 1:, -1] = a.reshape(-1, *a_shape[-2:])[0, 1:, 0]
    a.reshape(-1, *a_shape[-2:])[0, 0] = 0
    x, residuals, rank, s = found = gl.lstsq(put(a), b)
    assert {type(each) for each in found} == {type(put(a))}
    columns = b if b.ndim > 1 else b[:, None]
    wanted = np.linalg.pinv(a, rtol=1e-12) @ columns
    batch = wanted.shape[:-2]
    assert_near(x, wanted if b.ndim > 1 else wanted[..., 0], 1000)
    assert_near(residuals, (abs(a @ wanted - columns) ** 2).sum(-2), 1000, (b**2).sum())
    assert np.array_equal(host(rank), np.broadcast_to(np.linalg.matrix_rank(a), batch))
    assert_near(s, np.broadcast_to(np.linalg.svdvals(a), (*batch, min(a_shape[-2:]))), 100)


@pytest.mark.parametrize("dtype", [np.dtype("float32"), np.dtype("complex128")], ids=str)
@pytest.mark.parametrize("shape", [(12, 12), (140, 17), (9, 20)], ids=str)
def test_hard_matrices_get_the_least_residual_and_their_pseudo_inverse(dtype, shape):
    eps, norm = float(np.finfo(dtype).eps), np.linalg.norm
    for name in hard_matrices.NAMES:
        a = hard_matrices.general(name, *shape, dtype)
        size = float(abs(a).max()) or 1
        b = (wide(a) @ normal(shape[1:], dtype) / 8).astype(dtype)
        x = wide(gl.lstsq(a, b).solution)
        unit, allowed = wide(a) / size, 10 * max(shape) * eps
        assert norm(unit @ x - wide(b) / size) <= allowed * norm(unit) * max(norm(x), 1), name
        assert norm(x) <= 2 * norm(normal(shape[1:], dtype)) / 8, name
        inverse = wide(gl.pinv(a, rtol=1e-3)) * size
        assert norm(unit @ inverse @ unit - unit, 2) <= (1e-3 + 1e3 * allowed) * norm(unit, 2), name
        assert norm(inverse @ unit @ inverse - inverse) <= 1e3 * allowed * norm(inverse), name


@each_type
@pytest.mark.parametrize("shape", [(3, 3), (30, 11)], ids=str)
def test_the_singular_values_of_hard_matrices(dtype, shape):
    a = np.stack([hard_matrices.general(name, *shape, dtype) for name in hard_matrices.NAMES])
    found = gl.lstsq(a, normal(shape[:1], dtype))
    assert (np.diff(found.singular_values) <= 0).all()
    for values, wanted in zip(found.singular_values, np.linalg.svdvals(wide(a)), strict=True):
        assert_near(values, wanted, 30)


@each_type
@pytest.mark.parametrize(("of_a", "of_b"), [(1, 1), (-1, -1), (1, 0.4), (-0.5, 0.4)])
def test_any_scale_gives_the_scaled_solution(dtype, of_a, of_b):
    a, b = normal((9, 3), dtype), normal((9, 2), dtype, 1)
    a_scale, b_scale = (2.0 ** int(x * (np.finfo(dtype).maxexp - 20)) for x in (of_a, of_b))
    found = gl.lstsq(a * a_scale, b * b_scale)
    assert_near(found.solution, np.linalg.lstsq(wide(a), wide(b))[0] * (b_scale / a_scale), 50)


@pytest.mark.parametrize("shape", [(6, 8, 3), (4, 1100, 4)], ids=str)
def test_a_deficient_matrix_changes_no_bit_of_its_neighbours(shape):
    a, b = normal(shape), normal((*shape[:2], 2), seed=1)
    before = gl.lstsq(a, b)
    a[1, :, 1], a[3] = a[1, :, 0], 0
    after = gl.lstsq(a, b)
    assert after.rank[1:4].tolist() == [shape[2] - 1, shape[2], 0]
    assert_near(after.solution, np.linalg.pinv(a, rtol=1e-10) @ b, 100)
    for old, new in zip(before, after, strict=True):
        assert np.array_equal(old[::2], new[::2])


@pytest.mark.parametrize("column", ["zero", "repeated"])
def test_a_tall_dependent_basis_gets_the_solution_of_least_norm(column):
    a, b = normal((9001, 5)), normal((9001, 2), seed=1)
    a[:, 3] = 0 if column == "zero" else a[:, 1]
    found = gl.lstsq(a, b)
    assert found.rank == 4
    assert_near(found.solution, np.linalg.lstsq(a, b)[0], 1000)


def tall_matrix(name, m, dtype):
    if name != "one-hot":
        return hard_matrices.general(name, m, 9, dtype)
    groups = np.arange(m)[:, None]  # Its rounding errors lie in its own span.
    return np.hstack([groups >= 0, groups % 3 == range(3), groups % 5 == range(5)]).astype(dtype)


@each_type
@pytest.mark.parametrize("name", [*hard_matrices.NAMES, "one-hot"])
def test_cholesky_qr_reduces_a_tall_problem_of_any_rank(dtype, name):
    # A pivot that is only rounding error can make a column of Q too long, and Householder's QR
    # then takes over. That is rare, and which matrix meets it depends on the BLAS.
    heights = (600, 601) if (name, dtype) == ("low rank", "complex64") else (600,)
    for m in heights:
        a, b = tall_matrix(name, m, dtype), normal((2, m, 2), dtype, 3)
        if reduced := least_squares_tall.reduce(gl.asarray(a)._view, gl.asarray(b)._view):
            break
    if not reduced:
        assert name == "zeros" or name in hard_matrices.EXTREME or name.startswith("graded")
        return
    r, projected = (wide(wrap(x)) for x in reduced)
    allowed, a = 30 * np.finfo(dtype).eps * np.linalg.norm(wide(a), 2), wide(a)
    assert abs(np.linalg.svdvals(r) - np.linalg.svdvals(a)).max() <= allowed
    assert abs(adjoint(r) @ projected - adjoint(a) @ b).max() <= allowed * m**0.5


def test_many_rows_in_single_precision_drop_no_sound_column():
    a = normal((200_000, 2), "f") * np.float32([1, 1e-3])
    found = gl.lstsq(a, a @ np.float32([1, 1000]))
    assert found.rank == 2
    assert np.allclose(found.solution, [1, 1000], 1e-3)
    assert np.allclose(wide(gl.pinv(a)) @ a, np.eye(2), 0, 0.01)


@pytest.mark.parametrize("rows", [2, 5000])
def test_a_norm_that_overflows_is_never_taken_for_rank_zero(put, rows):
    a = np.tile(np.float32([[1, 1], [1, -1]]) * np.float32(3e38), (rows // 2, 1))
    for function in (gl.pinv, gl.matrix_rank, gl.cond, gl.polar):
        with pytest.raises(gl.ConvergenceError, match="overflows") as caught:
            function(put(np.stack([a / 1e10, a])))
        assert caught.value.batch_index == (1,)
    with pytest.raises(gl.ConvergenceError, match="overflows"):
        gl.lstsq(put(abs(a)), a[:, 0])


def test_complex_singular_values_may_be_subnormal():
    a = np.array([[2, 1, 0], [1, 3j, 0]]) * 1e-310
    assert np.allclose(gl.lstsq(a, a[:, 0]).solution, [1, 0, 0], 0, 1e-10)


@pytest.mark.parametrize(("rcond", "rank"), [(None, 2), (1e-3, 1), (1e-30, 3), (-1, 2), (0, 2)])
def test_rcond(rcond, rank):
    a = np.diag([1, 1e-6, 1e-20])
    assert gl.lstsq(a, np.ones(3), rcond=rcond).rank == rank == np.linalg.lstsq(a, a, rcond)[2]


@pytest.mark.parametrize("shape", [(6, 3), (4200, 3), (300, 20)], ids=str)
def test_nan_in_a_right_side_stays_in_its_column(shape):
    a, b = normal(shape), normal((shape[0], 3), seed=1)
    a[:, 0] = 0
    wanted = np.linalg.lstsq(a, b)[0]
    b[2, 1] = np.nan
    x = gl.lstsq(a, b).solution
    assert np.isnan(x[1:, 1]).all()
    assert_near(x[:, ::2], wanted[:, ::2], 1000)


@pytest.mark.parametrize(("m", "n", "k"), [(0, 3, 2), (3, 0, 2), (0, 0, 1), (4, 2, 0)])
def test_empty_shapes(m, n, k):
    a, b = normal((m, n)), normal((m, k))
    found = gl.lstsq(a, b)
    assert np.array_equal(found.solution, np.zeros((n, k)))
    assert found.rank == gl.matrix_rank(a) == min(m, n)
    assert_near(found.residuals, (b**2).sum(0) if m > n else np.zeros(0), 10)
    assert gl.pinv(a).shape == (n, m)
    assert gl.lstsq(np.ones((0, 3, 2)), np.ones(3)).solution.shape == (0, 2)
    assert gl.cond(np.ones((0, 2, 2))).shape == gl.cond(np.ones((0, 2, 2)), 1).shape == (0,)


@pytest.mark.parametrize("shape", [(6, 4), (2, 4, 6), (200, 17)], ids=str)
def test_any_layout_gives_the_same_and_is_left_unchanged(shape):
    a, b = normal(shape, complex), normal((*shape[:-1], 2), complex, 1)
    for view, sides in zip(layouts_of(a), layouts_of(b), strict=True):
        assert_near(gl.lstsq(view, sides).solution, np.linalg.pinv(a) @ b, 1000)
        assert_near(gl.pinv(view), np.linalg.pinv(a), 1000)
        assert_near(gl.cond(view), np.linalg.cond(a), 1000)
        assert np.array_equal(view.get(), a)
        assert np.array_equal(sides.get(), b)


@each_type
@pytest.mark.parametrize("shape", [(8, 5), (3, 5, 8), (40, 40)], ids=str)
def test_pinv_and_the_rank_of_deficient_matrices(put, dtype, shape):
    a = of_rank(shape, 3, dtype)
    inverse, rank = gl.pinv(put(a)), gl.matrix_rank(put(a))
    assert inverse.dtype == dtype
    assert rank.dtype == np.int64
    assert_near(inverse, np.linalg.pinv(wide(a), rtol=1e-10), 300)
    assert np.array_equal(host(rank), np.full(shape[:-2], 3))
    assert_near(gl.pinv(put(adjoint(a))), adjoint(wide(inverse)), 300)


def test_tolerances_may_differ_over_a_batch(put):
    a, bounds = np.stack([np.diag([10.0, 1, 0.1])] * 3), [0.5, 0.05, 0.005]
    assert gl.matrix_rank(a, rtol=put(bounds)).tolist() == [1, 2, 3]
    assert gl.matrix_rank(a, tol=put(bounds)).tolist() == [2, 3, 3]
    assert gl.matrix_rank(a, tol=2).tolist() == [1, 1, 1]
    assert_near(gl.pinv(put(a), rtol=bounds), np.linalg.pinv(a, rtol=np.array(bounds)), 10)


def test_the_rank_of_a_vector_or_of_integers():
    assert [gl.matrix_rank(x) for x in ([0, 2], [0, 0], 3, [[1, 2], [2, 4]])] == [1, 0, 1, 1]


@each_type
@pytest.mark.parametrize("p", [None, 2, -2, 1, -1, np.inf, -np.inf, "fro", "nuc"])
def test_cond_is_numpys_and_a_singular_matrix_changes_no_other(put, dtype, p):
    a = normal((2, 3, 5, 5), dtype) + 6 * np.eye(5, dtype=dtype)
    found = host(gl.cond(put(a), p))
    assert found.dtype == a.real.dtype
    assert_near(found, np.linalg.cond(wide(a), p), 100)
    assert gl.cond(a[0, 0], p).shape == ()
    a[0, 1], a[1, 2] = 0, np.diag([1, 1, 0, 1, 1])
    found[0, 1], found[1, 2] = np.inf, 0 if p == -2 else np.inf
    assert np.array_equal(host(gl.cond(put(a), p)), found)
    assert gl.cond(a[0, 1], p) == np.inf


def test_cond_by_the_inverse_keeps_nan():
    a = np.array([[[1, np.nan], [0, 1]], [[1, np.inf], [0, 1]], [[0, 0], [0, 1]]])
    assert np.array_equal(gl.cond(a, 1), [np.nan, np.inf, np.inf], equal_nan=True)


@pytest.mark.parametrize("shape", [(3, 4, 4), (3, 200, 17)], ids=str)
def test_nan_in_a_matrix_is_refused_by_name(shape):
    a = normal(shape)
    a[1, 2, 2] = np.nan
    calls = {"lstsq": (a, a[0, :, 0]), "pinv": (a,), "matrix_rank": (a,), "cond": (a,)}
    for name, operands in calls.items():
        with pytest.raises(gl.ConvergenceError, match=rf"^{name}: a\[1\] holds NaN") as caught:
            getattr(gl, name)(*operands)
        assert caught.value.batch_index == (1,)


A = np.ones((3, 2))


@pytest.mark.parametrize(
    ("call", "argument"),
    [
        (lambda: gl.lstsq(A, np.ones(2)), "b"),
        (lambda: gl.lstsq(A, 1.0), "b"),
        (lambda: gl.lstsq(A[0], np.ones(2)), "a"),
        (lambda: gl.lstsq([A, A], [A, A, A]), "b"),
        (lambda: gl.lstsq(A, A, rcond=np.nan), "rcond"),
        (lambda: gl.pinv(A, rtol=-1), "rtol"),
        (lambda: gl.pinv(A, rtol=[1, 2]), "rtol"),
        (lambda: gl.matrix_rank(A, tol=1, rtol=1), "rtol"),
        (lambda: gl.cond(A, 1), "a"),
        (lambda: gl.cond(A, 3), "p"),
        (lambda: gl.cond(A, A), "p"),
        (lambda: gl.cond(A[:0]), "a"),
    ],
)
def test_bad_arguments_are_named(call, argument):
    with pytest.raises(gl.ArgumentError) as caught:
        call()
    assert caught.value.argument == argument


def test_the_result_pickles():
    assert pickle.loads(pickle.dumps(gl.lstsq(A, A))).rank == 1
