"""Each code path of our kernels once, and small enough for compute-sanitizer."""

import itertools

import emulated_svd
import emulated_sytrd
import numpy as np
import pytest
import scipy.sparse
from judging import assert_inverse, assert_product, assert_sound

import gpulinalg as gl
from gpulinalg._base import tuning
from gpulinalg._solvers.operators import Operator
from gpulinalg.conformance import oracles
from gpulinalg.conformance._engine.matrices import definite, hermitian
from gpulinalg.conformance._engine.storage import GuardedArray, Storage
from gpulinalg.conformance._engine.values import DTYPES, random
from gpulinalg.conformance._families.trtri import triangles

PACKED_C, PACKED_F = Storage(order="C"), Storage(order="F")
SLICED_C, SLICED_F = Storage(order="C", margins=(0, 1)), Storage(order="F", margins=(1, 1))
VARIANTS = [
    ("float64", 1, 1, PACKED_C, Storage(margins=(1, 0)), 3),
    ("float64", 2, 3, PACKED_F, PACKED_F, 1),
    ("float64", 8, 7, PACKED_C, SLICED_C, 0),
    ("float64", 18, 21, PACKED_C, PACKED_F, 2),
    ("float64", 32, 32, PACKED_C, PACKED_C, 576),
    ("float64", 31, 29, PACKED_F, SLICED_F, 37),
    ("float64", 19, 32, SLICED_F, PACKED_F, 1100),
    ("float64", 1, 9, PACKED_C, PACKED_F, 1),
    ("float64", 2, 16, PACKED_F, PACKED_F, 0),
    ("float32", 1, 8, PACKED_C, PACKED_F, 3),
    ("float32", 5, 12, SLICED_F, PACKED_C, 5),
    ("float32", 32, 25, SLICED_C, PACKED_C, 0),
    ("complex64", 3, 9, PACKED_F, PACKED_F, 7),
    ("complex128", 1, 2, SLICED_C, PACKED_C, 1),
    ("complex128", 16, 15, PACKED_F, PACKED_C, 9),
]


def by(kernel, *arguments):
    return pytest.param(*arguments, marks=pytest.mark.kernels(kernel))


@pytest.mark.parametrize(("dtype", "p", "q", "x_storage", "y_storage", "extra_rows"), VARIANTS)
@pytest.mark.kernels("tall_inner.cu", "tall_apply.cu")
def test_tall_products(rng, dtype, p, q, x_storage, y_storage, extra_rows):
    rows = tuning.MIN_TALL_ROWS + extra_rows
    x, y, s = (random(rng, shape, dtype, True) for shape in [(rows, p), (rows, q), (p, q)])
    ours_x, ours_y = GuardedArray(x, x_storage), GuardedArray(y, y_storage)
    assert np.array_equal((ours_x.view.H @ ours_y.view).get(), x.conj().T @ y)
    for beta, expected in [(2, 2 * y - x @ s), (0, -x @ s)]:
        gl.gemm(ours_x.view, s, alpha=-1, beta=beta, out=ours_y.view)
        assert np.array_equal(ours_y.view.get(), expected)
    assert ours_y.padding_is_untouched()


@pytest.mark.parametrize(("rows", "width", "order"), [(60_001, 31, "F"), (400_001, 7, "C")])
@pytest.mark.kernels("tall_inner.cu")
def test_blocks_that_reuse_their_buffers(rng, rows, width, order):
    x = np.asarray(random(rng, (rows, width), float, True), order=order)
    ours = gl.asarray(x)
    assert np.array_equal((ours.T @ ours[:, 1:]).get(), x.T @ x[:, 1:])


@pytest.mark.parametrize(
    ("dtype", "shape", "lower", "unit", "order"),
    [
        by("triangular_small.cu", "float64", (19, 16, 16), True, False, "C"),
        by("triangular_small.cu", "float32", (11, 11), False, True, "F"),
        by("triangular_small.cu", "complex128", (5, 7, 7), False, False, "C"),
        by("triangular_solve.cu", "float64", (2, 33, 33), False, False, "C"),
        by("triangular_solve.cu", "complex64", (77, 77), True, True, "F"),
        by("triangular_solve.cu", "complex128", (200, 200), False, False, "F"),
        by("triangular_solve.cu", "float64", (1029, 1029), False, False, "C"),
    ],
)
def test_triangular_inverses(rng, dtype, shape, lower, unit, order):
    a = np.asarray(triangles(rng, shape, np.dtype(dtype), lower, unit), order=order)
    assert_inverse(gl.trtri(gl.asarray(a), lower=lower, unit_diagonal=unit), a, lower, unit)


@pytest.mark.parametrize(
    ("dtype", "count", "m", "n", "k"),
    [
        by("batched_product.cu", "float64", tuning.MIN_PRODUCT_BATCH + 1, 8, 8, 8),
        by("batched_product.cu", "float64", tuning.MIN_PRODUCT_BATCH + 1, 23, 17, 20),
        by("batched_product.cu", "float32", tuning.MIN_PRODUCT_BATCH + 1, 7, 5, 9),
        by("tiny_product.cu", "float32", tuning.MIN_PRODUCT_BATCH + 1, 3, 1, 9),
        by("tiny_product.cu", "complex128", 1001, 4, 5, 3),
        by("batched_product.cu", "complex128", tuning.MIN_PRODUCT_BATCH + 1, 9, 5, 16),
        by("small_product.cu", "float64", 1, 32, 32, 32),
        by("small_product.cu", "float32", 3, 17, 1, 70),
        by("small_product.cu", "complex64", 1, 1, 1, 1),
        by("small_product.cu", "complex128", 2, 9, 41, 33),
        by("tiled_product.cu", "float64", 1, 257, 190, 301),
        by("tiled_product.cu", "float32", 3, 1, 5, 700),
        by("tiled_product.cu", "complex64", 300, 33, 17, 9),
        by("tiled_product.cu", "complex128", 2, 70, 49, 133),
    ],
)
def test_small_products(rng, dtype, count, m, n, k):
    a, b, c = (random(rng, shape, dtype, True) for shape in [(count, k, m), (k, n), (count, m, n)])
    out = GuardedArray(c, Storage(margins=(0, 1, 1)))
    gl.gemm(gl.asarray(a).H, b, alpha=-1, beta=2, out=out.view)
    assert np.array_equal(out.view.get(), 2 * c - a.mT.conj() @ b)
    assert out.padding_is_untouched()


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.kernels("fill", "scale", "keep_triangle", "copy")
def test_element_wise_jobs(rng, dtype):
    values = random(rng, (3, 37, 37), dtype, True)
    x = gl.asarray(values)
    x[:, ::2] = values[:, ::2] = 5
    gl.gemm(x, x, alpha=0, beta=3, out=x.mT)
    x._view.backend.keep_triangle(x._view, True, True)
    expected = 3 * np.tril(values, -1) + np.eye(37)
    assert np.array_equal(x.H[::-1].astype(complex).get(), expected.mT.conj()[::-1])


def test_staged_transfers_and_a_graph(rng):
    values = random(rng, (1600, 701), float, True)
    whole, out = gl.zeros((1600, 703)), gl.empty((9, 9))
    whole[:, 1:-1] = values
    run = gl.capture(lambda: gl.gemm(whole[:9, 1:10], whole[:9, 1:10] @ whole[:9, 1:10], out=out))
    assert np.array_equal(run().get(), np.linalg.matrix_power(values[:9, :9], 3))
    assert np.array_equal(whole[:, 1:-1].get(), values)


@pytest.mark.parametrize(
    ("dtype", "shape", "lower", "order"),
    [
        by("cholesky_small.cu", "float64", (19, 16, 16), True, "C"),
        by("cholesky_small.cu", "float32", (3, 3), False, "F"),
        by("cholesky_small.cu", "complex128", (5, 27, 27), False, "C"),
        by("cholesky_block.cu", "float64", (2, 33, 33), True, "C"),
        by("cholesky_block.cu", "complex128", (16, 128, 128), False, "C"),
        by("cholesky_block.cu", "float32", (200, 50, 50), True, "C"),
        by("cholesky_block.cu", "complex64", (47, 47), True, "F"),
        by("cholesky_tiles.cu", "complex64", (2, 141, 141), True, "F"),
        by("cholesky_tiles.cu", "float64", (200, 200), False, "C"),
    ],
)
def test_cholesky_factors(rng, dtype, shape, lower, order):
    a = definite(rng, shape, np.dtype(dtype), "well")
    factor = gl.cholesky(gl.asarray(a).copy(order), lower=lower).get()
    left = factor if lower else factor.mT.conj()
    assert oracles.factor_ratio(a, left, left.mT.conj()) < oracles.FACTOR_LIMIT


@pytest.mark.parametrize(
    ("dtype", "rows", "n", "lower", "storage"),
    [
        by("tall_solve.cu", "float64", tuning.MIN_TALL_ROWS + 3, 8, False, PACKED_C),
        by("tall_solve.cu", "float32", tuning.MIN_TALL_ROWS + 1, 3, True, SLICED_F),
        by("tall_solve.cu", "float64", tuning.MIN_TALL_ROWS, 32, True, PACKED_F),
        by("tall_solve.cu", "complex128", tuning.MIN_TALL_ROWS + 65, 19, False, SLICED_C),
        by("triangular_solve.cu", "complex64", 11, 70, True, SLICED_C),
        by("few_sides.cu", "complex64", 5, 225, True, SLICED_C),
        by("few_sides.cu", "float64", 1, 1030, False, PACKED_F),
    ],
)
def test_triangular_solves_and_gram(rng, dtype, rows, n, lower, storage):
    a, b = (
        triangles(rng, (n, n), np.dtype(dtype), lower, False),
        random(rng, (rows, n), dtype, True),
    )
    x = GuardedArray(b, storage)
    assert np.array_equal(gl.gram(x.view).get(), b.T.conj() @ b)
    gl.trsm(a, x.view, lower=lower, side="right", alpha=2, out=x.view)
    ratio = oracles.solution_ratio(x.view.T, oracles.triangle(a, lower=lower).T, b.T, 2)
    assert ratio < oracles.FACTOR_LIMIT
    assert x.padding_is_untouched()


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize("shape", [(9001, 7), (67, 130), (3, 5)])
@pytest.mark.kernels("arithmetic.cu", "gather", "scatter", "reduce.cu")
def test_glue_and_reductions(rng, dtype, shape):
    values = random(rng, shape, dtype, True)
    x = gl.asarray(values)
    y = x.copy("F") * x[0] - 1
    y[:, [4, 0, 1]] = x[:, [2, 3, 0]]
    expected = values * values[0] - 1
    expected[:, [4, 0, 1]] = values[:, [2, 3, 0]]
    assert gl.vdot(x, y) == np.vdot(values, expected)
    for array, axis in itertools.product((x, x.T), (0, 1)):
        assert np.allclose(gl.norm(array, axis=axis).get(), np.linalg.norm(array.get(), axis=axis))


@pytest.mark.parametrize(
    ("dtype", "density"), [("float64", 0.02), ("complex64", 0.2), ("float32", 1)]
)
@pytest.mark.parametrize("order", "CF")
@pytest.mark.kernels("sparse.cu")
def test_sparse_products(rng, dtype, density, order):
    dense = random(rng, (203, 203), dtype, True) * (rng.random((203, 203)) < density)
    x = gl.asarray(random(rng, (203, 11), dtype, True)).copy(order)
    apply = Operator("", "a", scipy.sparse.csr_array(dense), 203).on(x._view.backend, x.dtype)
    assert np.array_equal(apply(x).get(), dense @ x.get())


@pytest.mark.parametrize(
    ("dtype", "shape"),
    [
        by("batched_product.cu", "complex64", (tuning.MIN_PRODUCT_BATCH + 1, 5, 13)),
        by("tiny_product.cu", "complex64", (tuning.MIN_PRODUCT_BATCH + 1, 5, 3)),
        by("batched_product.cu", "float64", (tuning.MIN_PRODUCT_BATCH, 24, 17)),
        by("small_product.cu", "complex128", (3, 70, 29)),
        by("tiled_product.cu", "float32", (700, 45)),
        by("tiled_product.cu", "complex64", (19, 1301)),
        by("tiled_product.cu", "float64", (500, 35, 33)),
    ],
)
def test_gram_matrices_in_one_launch(rng, dtype, shape):
    a = random(rng, shape, dtype)
    found = gl.gram(gl.asarray(a)).get()
    assert np.array_equal(found, found.mT.conj())
    assert_product(found, a.mT.conj(), a)


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.kernels("loading.cu", "row_order.cu")
def test_the_kernels_beside_the_vendors_factorisations(rng, dtype):
    values = random(rng, (45, 45), dtype)
    source, work = gl.asarray(values).H, gl.empty((45, 45), dtype, order="F")
    backend = work._view.backend
    assert backend.load(work._view, source._view, False, (1, 9))
    assert np.array_equal(work.get(), oracles.hermitian(source, lower=False))
    assert not any(backend.load(work._view, source._view, None, x) for x in ((0, 1), (9, 99)))

    pivots, wanted = rng.integers(range(300), 300), np.arange(300)
    for row, other in enumerate(pivots):
        wanted[[row, other]] = wanted[[other, row]]
    order = gl.empty(300, "int64")
    backend.row_order(order._view, gl.asarray(pivots[None] + 1)._view)
    assert np.array_equal(order.get(), wanted)


@pytest.mark.parametrize(
    ("dtype", "shape"),
    [
        ("float64", (37, 37)),
        ("complex64", (3, 9, 9)),
        ("float32", (1, 1)),
        ("complex128", (16, 16)),
    ],
)
@pytest.mark.kernels("eigh.cu")
@pytest.mark.usefixtures("without_teams")
def test_eigh(rng, dtype, shape):
    a = hermitian(rng, shape, np.dtype(dtype), "normal")
    values, vectors = gl.eigh(a)
    assert oracles.eigenpair_ratio(values, vectors, a, None) < oracles.FACTOR_LIMIT
    assert np.allclose(gl.eigh(a, eigvals_only=True), values, atol=1e-5)


@pytest.mark.parametrize(
    ("dtype", "shape"),
    [("float32", (2100, 27)), ("complex128", (2, 70, 45)), ("float64", (30, 75))],
)
@pytest.mark.kernels("qr_pipeline.cu")
def test_pipelined_qr(rng, dtype, shape):
    assert_sound("qr", a=random(rng, shape, dtype))


@pytest.mark.parametrize(("dtype", "n"), [("float32", 277), ("complex128", 163)])
@pytest.mark.kernels("lu_step.cu")
def test_blocked_lu(rng, dtype, n):
    assert_sound("inv", a=random(rng, (n, n), dtype))


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.kernels("sytrd_panel.cu", "sytrd_rest.cu", "tridiagonal.cu")
def test_large_eigh_on_four_multiprocessors(fast_fp64, without_teams, monkeypatch, rng, dtype):
    emulated_sytrd.install(monkeypatch, fast_fp64, None, 4)
    monkeypatch.setattr(tuning, "large_eigh_pays", lambda *_: True)
    a = hermitian(rng, (101, 101), np.dtype(dtype), "normal")
    assert oracles.eigenpair_ratio(*gl.eigh(a), a, None) < oracles.FACTOR_LIMIT


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.kernels("gebrd.cu", "bidiagonal.cu")
def test_large_svd_on_four_multiprocessors(fast_fp64, without_teams, monkeypatch, rng, dtype):
    """With so little shared memory, the tiles start in global memory."""
    emulated_svd.install(monkeypatch, fast_fp64, None, 4, 1700 * np.dtype(dtype).itemsize)
    monkeypatch.setattr(tuning, "GEBRD_STEPS", 20)
    assert_sound("svd", a=random(rng, (75, 67), dtype), full_matrices=True, compute_uv=True)


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.kernels("gebrd_panel.cu")
def test_panels_of_a_large_svd(fast_fp64, without_teams, monkeypatch, rng, dtype):
    emulated_svd.install(monkeypatch, fast_fp64, None, 4)
    emulated_svd.take_panels(monkeypatch, tuning.GEBRD_PANEL_WIDTH)
    assert_sound("svd", a=random(rng, (75, 67), dtype), full_matrices=True, compute_uv=True)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize(
    ("teams", "count", "n"), [(None, 3, 13), (None, 2, 70), (22 << 10, 12, 65)], indirect=["teams"]
)
def test_eigh_by_blocks(teams, rng, dtype, count, n):
    a = hermitian(rng, (count, n, n), np.dtype(dtype), "normal")
    assert oracles.eigenpair_ratio(*gl.eigh(a), a) < oracles.FACTOR_LIMIT
    assert "eigh_block.cu" in {program.file for program in teams.programs()}


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize(
    ("teams", "count", "n"),
    [(None, 700, 3), (None, 9, 7), (None, 9, 13), (None, 3, 30), (None, 1, 35), (22 << 10, 4, 75)],
    indirect=["teams"],
)
def test_teams(teams, rng, dtype, count, n):
    a = random(rng, (count, n + 2, n), dtype)
    assert_sound("qr", a=a)
    assert_sound("svd", a=a, full_matrices=True, compute_uv=True)
    assert_sound("inv", a=a[:, :n])
    options = {"lower": False, "side": "right", "alpha": 1, "unit_diagonal": False, "out": None}
    assert_sound("trsm", a=triangles(rng, (count, n, n), a.dtype, False, False), b=a, **options)
    a = hermitian(rng, (count, n, n), np.dtype(dtype), "normal")
    if n <= 32:
        assert_sound("eigh", a=a, b=None, lower=True, eigvals_only=False, subset_by_index=None)
