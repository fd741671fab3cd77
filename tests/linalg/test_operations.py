"""trsm, trmm, gram, norm, vdot and trace; and every operation on the kit's cases."""

import numpy as np
import pytest
from judging import assert_product

import gpulinalg as gl
from gpulinalg import conformance
from gpulinalg._base import tuning
from gpulinalg.conformance import oracles
from gpulinalg.conformance._engine.routines import ROUTINES
from gpulinalg.conformance._engine.values import DTYPES, random
from gpulinalg.conformance._families.trtri import triangles

# The others have files of their own.
CHECKED = [name for name in ROUTINES if "gemm" not in name and "trtri" not in name]
# Complex numbers show the most faults, such as a lost conjugate.
ONE_QUICK_TYPE = [pytest.param(x, marks=[pytest.mark.slow] * (x != "complex128")) for x in DTYPES]


@pytest.mark.parametrize("dtype", ONE_QUICK_TYPE, ids=str)
@pytest.mark.parametrize("routine", [x for x in CHECKED if not ROUTINES[x].in_blas_order])
def test_an_operation_conforms(routine, dtype):
    for method in ("auto", "vendor")[: 1 + ROUTINES[routine].has_methods]:
        report = conformance.check(routine, max_examples=60, dtypes=dtype, method=method)
        assert report.passed, report


@pytest.mark.parametrize("method", ["auto", "vendor"])
def test_a_singular_trsm_loses_nothing(put, method):
    a, b = put([[1.0, 2], [0, 0]]), put([[3.0], [4]])
    with pytest.raises(gl.SingularMatrixError, match=r"a\[1, 1\]") as caught:
        gl.trsm(a, b, lower=False, out=b, method=method)
    assert caught.value.index == 1
    assert gl.asarray(b).get().tolist() == [[3], [4]]
    x = gl.trsm(a, b, lower=False, unit_diagonal=True, method=method)
    assert gl.asarray(x).get().tolist() == [[-5], [4]]


@pytest.mark.parametrize("dtype", ["float64", "complex64"])
@pytest.mark.parametrize(
    ("n", "rows"),
    [
        (33, 20_000),
        (64, 100_001),
        (1100, 70),
        (600, 4096),
        (600, 4097),
        (513, 1),
        (1025, 64),
        (129, 32_769),
    ],
)
def test_trsm_on_each_path(rng, dtype, n, rows):
    a, b = triangles(rng, (n, n), np.dtype(dtype), False, False), random(rng, (rows, n), dtype)
    x = gl.trsm(gl.asarray(a), gl.asarray(b), lower=False, side="right", alpha=2).get()
    assert oracles.solution_ratio(x.T, np.triu(a).T, b.T, 2) < oracles.FACTOR_LIMIT


@pytest.mark.parametrize("routine", [gl.trsm, gl.trmm])
def test_out_may_be_the_triangle_or_a_shifted_right_side(rng, routine):
    a = np.tril(triangles(rng, (5, 5), np.dtype(float), True, False))
    wide = rng.standard_normal((5, 6))
    expected = routine(a, wide[:, :5], lower=True)
    ours_a, ours_wide = gl.asarray(a), gl.asarray(wide)
    routine(ours_a, ours_wide[:, :5], lower=True, out=ours_wide[:, 1:])
    routine(ours_a, wide[:, :5], lower=True, out=ours_a)
    assert np.allclose([ours_a.get(), ours_wide[:, 1:].get()], expected, rtol=1e-14, atol=1e-15)


@pytest.mark.parametrize("n", [tuning.MIN_HERK_WIDTH["c"] - 1, tuning.MIN_HERK_WIDTH["c"]])
@pytest.mark.parametrize("orders", ["CC", "CF", "FC"])
def test_a_wide_gram_reads_one_triangle_and_writes_both(rng, n, orders):
    a, c = random(rng, (5, n), "complex64", True), random(rng, (n, n), "complex64", True)
    out = gl.asarray(c).copy(orders[1])
    gl.gram(gl.asarray(a).copy(orders[0]), alpha=2, beta=-1, out=out)
    assert np.array_equal(out.get(), 2 * a.T.conj() @ a - oracles.hermitian(c, lower=True))


def test_gram_of_a_vector_and_into_its_own_input(rng):
    assert gl.gram([1j, 2]) == 5
    a = rng.standard_normal((6, 6))
    ours = gl.asarray(a)
    assert_product(gl.gram(ours, out=ours), a.T, a)


@pytest.mark.gpu
def test_tall_blocks_take_our_kernels(rng):
    x = gl.asarray(rng.standard_normal((300_000, 8)))  # too tall for the pipeline
    with gl.profile() as p:
        gl.qr(x)
    routines = {call.routine for call in p.calls}
    assert {"tall_inner.cu", "tall_solve.cu"} <= routines
    assert not any("cublas" in name or "cusolver" in name for name in routines)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_norm_stays_in_range(dtype):
    limits = np.finfo(dtype)
    for scale in (limits.max / 8, limits.tiny, limits.smallest_subnormal):
        assert np.allclose(gl.norm(np.array([3, 4], dtype) * scale), 5 * scale, 4 * limits.eps, 0)
    assert gl.norm(np.array([limits.max / 2, 1, limits.tiny], dtype)) == limits.max / 2
    assert gl.norm(np.full(4, limits.max, dtype)) == np.inf


@pytest.mark.parametrize("others", [1.0, 1e-300, 1e300])
def test_norm_carries_nan_and_inf(others):
    rows = np.array([[np.nan, others], [np.inf, others], [np.inf, np.nan], [0, 0]])
    assert np.array_equal(gl.norm(rows, axis=1), [np.nan, np.inf, np.nan, 0], equal_nan=True)


@pytest.mark.parametrize("axis", [None, 0, -1, (0, 2), (6, 1, 3), ()])
def test_norm_over_many_axes(rng, axis):
    values = rng.standard_normal((4,) * 7)
    key = (slice(None, None, -2), slice(1, 4)) * 3
    expected = np.sqrt(np.square(values[key]).sum(axis))
    assert np.allclose(gl.norm(gl.asarray(values)[key], axis=axis).get(), expected, 1e-14, 0)


def test_trace_of_a_host_matrix_moves_only_its_diagonal():
    with gl.profile() as p:
        assert gl.trace(np.ones((300, 400))) == 300
    assert p.bytes_to_device == 300 * 8


SQUARE, WIDE = np.eye(3), np.ones((3, 4))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: gl.trsm(WIDE, SQUARE, lower=True), "not square"),
        (lambda: gl.trsm(SQUARE, WIDE.T, lower=True), "3 rows, or may be meant transposed"),
        (lambda: gl.trmm(SQUARE, WIDE, lower=True, side="right"), "3 columns"),
        (lambda: gl.trsm(SQUARE, WIDE, lower=True, side="L"), "'left' or 'right'"),
        (lambda: gl.trmm(SQUARE, WIDE, lower="U"), "True or False"),
        (lambda: gl.trsm(np.ones((2, 3, 3)), np.ones((4, 3, 1)), lower=True), "do not broadcast"),
        (lambda: gl.gram(WIDE, beta=1), "there is no out"),
        (lambda: gl.gram(WIDE, alpha=1j), "must be real"),
        (lambda: gl.gram(WIDE, out=np.empty((3, 3))), r"shape \(4, 4\)"),
        (lambda: gl.norm(WIDE, axis=2), "out of range"),
        (lambda: gl.norm(WIDE, axis=(0, -2)), "twice"),
        (lambda: gl.vdot(SQUARE, WIDE), "9 elements"),
        (lambda: gl.trace([1, 2]), "not a matrix"),
        (lambda: gl.norm(["a"]), "norm: a"),
        (lambda: gl.cholesky(WIDE), "not square"),
        (lambda: gl.eigh(SQUARE, np.eye(4)), "b must be 3 x 3"),
        (lambda: gl.eigh(SQUARE, subset_by_index=[1, 3]), "last <= 2"),
        (lambda: gl.eigh(SQUARE, subset_by_index=2), "not a pair"),
        (lambda: gl.eigh(SQUARE, subset_by_index=[0, [1]]), "not an integer"),
        (lambda: gl.qr([1, 2]), "not a matrix"),
        (lambda: gl.qr(WIDE, method="fast"), "'auto' or 'vendor'"),
        (lambda: gl.solve(SQUARE, [1, 2]), "3 elements"),
        (lambda: gl.inv(WIDE), "not square"),
        (lambda: gl.svd(1.0), "not a matrix"),
    ],
)
def test_refusals(call, words):
    with pytest.raises((gl.ArgumentError, gl.DTypeError), match=words):
        call()
