"""cholesky, eigh, qr, solve, inv and svd, beyond the kit's cases."""

import pickle
from functools import partial

import numpy as np
import pytest
import scipy.linalg
from judging import assert_sound
from operations import BATCHED, operands

import gpulinalg as gl
from gpulinalg._base import tuning
from gpulinalg._bindings import cusolver
from gpulinalg._cli.demo_jobs import load_benzene
from gpulinalg._ops.linalg.scaling import safe_range
from gpulinalg.conformance import oracles
from gpulinalg.conformance._engine import matrices
from gpulinalg.conformance._engine.storage import host
from gpulinalg.conformance._engine.values import DTYPES, random

METHODS = pytest.mark.parametrize("method", ["auto", "vendor"])


@METHODS
def test_cholesky_reads_one_triangle(put, method):
    factor = gl.cholesky(put([[4, np.nan], [2, 2]]), method=method)
    assert host(factor).tolist() == [[2, 0], [1, 1]]


@METHODS
@pytest.mark.parametrize(("value", "index"), [(np.nan, 0), (np.inf, 0), (0, 0), (1, 1)])
def test_a_failed_cholesky_loses_nothing(put, method, value, index):
    a = put(np.full((2, 2), value, float))
    with pytest.raises(gl.NotPositiveDefiniteError, match=f"row {index}") as caught:
        gl.cholesky(a, out=a, method=method)
    assert (caught.value.index, caught.value.batch_index) == (index, None)
    assert np.array_equal(host(a), np.full((2, 2), value), equal_nan=True)


@METHODS
@pytest.mark.parametrize("n", [5, 70])
@pytest.mark.parametrize("value", [9.0, np.nan, np.inf])
def test_cholesky_names_the_matrix_and_the_row(method, n, value):
    a = np.tile(np.eye(n), (2, 3, 1, 1))
    a[1, 1, n - 2, 1] = a[1, 2, 2, 1] = value
    with pytest.raises(gl.NotPositiveDefiniteError, match=r"a\[1, 1\]") as caught:
        gl.cholesky(gl.asarray(a), method=method)
    assert (caught.value.index, caught.value.batch_index) == (n - 2, (1, 1))


@pytest.mark.parametrize(("dtype", "lower"), [("float64", True), ("complex64", False)])
@pytest.mark.parametrize("n", [1100, 1101, 1701])
def test_a_cholesky_on_both_sides_of_its_panels(rng, monkeypatch, dtype, lower, n):
    monkeypatch.setattr(tuning, "MAX_ONE_LAUNCH_CHOLESKY", {"f": 1100, "c": 1100})
    monkeypatch.setattr(tuning, "CHOLESKY_TAIL", 600)
    a = oracles.hermitian(random(rng, (n, n), dtype), lower=True) + np.diag(np.full(n, n, dtype))
    assert_sound("cholesky", a=matrices.one_triangle(a, lower), lower=lower, out=None)
    a[37, 37] = -1
    with pytest.raises(gl.NotPositiveDefiniteError) as caught:
        gl.cholesky(a, lower=lower)
    assert caught.value.index == 37


@pytest.mark.parametrize(("count", "n"), [(70_001, 3), (1001, 16), (300, 40)])
def test_long_batches(rng, count, n):
    a = matrices.definite(rng, (count, n, n), DTYPES[1], "well")
    assert_sound("cholesky", a=a, lower=True, out=None)
    assert_sound("solve", a=a, b=rng.standard_normal((count, n, 2)))
    assert_sound("eigh", a=a, b=None, lower=True, eigvals_only=False, subset_by_index=None)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize(("count", "n"), [(11, 65), (100, 128), (17, 512)])
@pytest.mark.usefixtures("both_routes")
def test_long_batches_whose_solves_use_the_vendors_workspace(device, rng, dtype, count, n):
    count = count if device != "cpu" else 2
    a, b = (random(rng, (count, n, columns), dtype, False) for columns in (n, 3))
    assert_sound("solve", a=a, b=b)
    assert_sound("inv", a=a)


@pytest.mark.gpu
@pytest.mark.parametrize("name", BATCHED)
@pytest.mark.parametrize(("count", "n"), [(70, 65), (40, 130)])
def test_every_operation_on_a_long_batch_of_middling_matrices(name, count, n):
    a, b = operands(n, complex if n % 2 else float, (count,))
    assert BATCHED[name].is_right(BATCHED[name].call(gl.asarray(a), gl.asarray(b)), a, b)


@pytest.mark.gpu
@pytest.mark.usefixtures("vendors_eigh")
@pytest.mark.parametrize(
    ("dtype", "n", "least"),
    [("complex64", 128, 2), ("float32", 256, 2), ("float64", 129, 6), ("complex128", 257, 8)],
)
def test_eigh_on_both_sides_of_its_shortest_batch(rng, dtype, n, least):
    is_offered = cusolver.LIBRARY.version >= cusolver.SYEV_BATCHED_SINCE
    for count in (least - 1, least):
        a = matrices.definite(rng, (count, n, n), np.dtype(dtype), "well")
        for only in (False, True):
            assert_sound("eigh", a=a, b=None, lower=True, eigvals_only=only, subset_by_index=None)
        with gl.profile() as profile:
            gl.eigh(a)
        routine = cusolver.syev_batched if is_offered and count == least else cusolver.syevd
        assert routine.run.name in [call.routine for call in profile.calls]


def test_benzene(put):
    overlap, fock = load_benzene()
    expected = scipy.linalg.eigh(fock, overlap, eigvals_only=True)
    inverse = gl.trtri(gl.cholesky(put(overlap)), lower=True)
    by_hand = gl.eigh(gl.gemm(gl.gemm(inverse, fock), inverse.T), eigvals_only=True)
    values, vectors = map(host, gl.eigh(put(fock), put(overlap)))
    assert round(values[0], 3) == -11.238
    assert abs(host(by_hand) - expected).max() < 1e-9
    assert abs(values - expected).max() < 1e-9
    assert abs(vectors.T @ overlap @ vectors - np.eye(414)).max() < 1e-9


def test_eigh_broadcasts_a_against_b(rng):
    a = matrices.hermitian(rng, (2, 1, 4, 4), DTYPES[1], "normal")
    b = matrices.definite(rng, (3, 4, 4), DTYPES[1], "well")
    values, vectors = gl.eigh(a, b)
    assert values.shape == (2, 3, 4)
    assert oracles.eigenpair_ratio(values, vectors, a, b) < oracles.FACTOR_LIMIT


def test_eigh_says_that_it_is_b_which_is_indefinite():
    with pytest.raises(gl.NotPositiveDefiniteError, match="eigh: b is not"):
        gl.eigh(np.eye(2), np.diag([1, -1]))


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("call", [gl.eigh, gl.svd, partial(gl.svd, compute_uv=False)])
@pytest.mark.usefixtures("both_routes")
def test_no_iteration_starts_on_nan_or_inf(call, value):
    a = np.tile(np.eye(40), (3, 1, 1))
    a[2, 30, 7] = value
    with pytest.raises(gl.ConvergenceError, match=r"a\[2\] holds NaN or Inf") as caught:
        call(a)
    assert caught.value.batch_index == (2,)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("rows", [6, tuning.MIN_CHOLESKY_QR_ROWS])
@pytest.mark.usefixtures("both_routes")
def test_qr_carries_nan(rng, rows, value):
    a = rng.standard_normal((rows, 3))
    a[4, 1] = value
    q, r = gl.qr(a)
    assert np.isnan(q[:, 1]).all()
    assert np.isnan(r[1, 1])
    with pytest.raises(gl.ConvergenceError):
        gl.svd(a, full_matrices=False)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("shape", [(2, 5, 5), (1, 300, 300), (70, 5, 5)])
@pytest.mark.usefixtures("both_routes")
def test_solve_and_inv_carry_nan_in_their_own_matrix(shape, value):
    a = np.broadcast_to(np.eye(shape[-1]), shape).copy()
    a[-1, 3, 1] = value
    for x in (gl.inv(a), gl.solve(a, np.eye(shape[-1]))):
        assert np.isnan(x[-1]).any(axis=0).all()
        assert np.array_equal(x[:-1], a[:-1])


@pytest.mark.parametrize("count", [2, 70])
@pytest.mark.parametrize("n", [3, 200])
@pytest.mark.usefixtures("both_routes")
def test_a_singular_matrix_is_named(count, n):
    a = np.tile(np.eye(n), (count, 1, 1))
    a[1, :, 2] = a[1, :, 0]
    for call in (gl.inv, partial(gl.solve, b=np.ones((4, 1, n, 1)))):
        with pytest.raises(gl.SingularMatrixError, match=r"a\[1\] is singular") as caught:
            call(gl.asarray(a))
        assert (caught.value.index, caught.value.batch_index) == (2, (1,))


@pytest.mark.parametrize("dtype", ["float64", "complex64"])
@pytest.mark.parametrize("n", [tuning.MIN_LU_BY_OUR_SOLVES - 1, tuning.MIN_LU_BY_OUR_SOLVES, 1030])
def test_solve_and_inv_on_both_sides_of_our_substitution(rng, dtype, n):
    a = random(rng, (n, n), dtype)
    for shape in [(n,), (n, 3), (2, n, 1)]:
        assert_sound("solve", a=a, b=random(rng, shape, dtype))
    assert_sound("inv", a=a)


@pytest.mark.usefixtures("vendors_eigh")
@pytest.mark.parametrize("scale", [1, 1e-250])
def test_svd_starts_again_if_the_quick_routine_falls_short(rng, monkeypatch, scale):
    backend = gl.empty(0)._view.backend
    quick = backend.gesvdp
    monkeypatch.setitem(vars(backend), "gesvdp", lambda *views: quick(*views) and False)
    a = random(rng, (2, 40, 30), complex) * scale
    assert_sound("svd", a=a, full_matrices=True, compute_uv=True)


@pytest.mark.usefixtures("vendors_eigh")
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("shape", [(5, 5), (3, 20, 20), (170, 170)])
def test_the_vendor_copes_at_both_ends_of_the_unscaled_range(rng, dtype, shape):
    a = matrices.hermitian(rng, shape, dtype, "normal")
    least, most = safe_range(dtype)
    for scaled in (a * (2 * least), a / abs(a).max() * (0.99 * most)):
        assert_sound("eigh", a=scaled, b=None, lower=True, eigvals_only=False, subset_by_index=None)
        assert_sound("svd", a=scaled, full_matrices=True, compute_uv=True)
        assert_sound("qr", a=scaled)


@pytest.mark.usefixtures("both_routes")
def test_scaling_down_keeps_small_elements():
    assert gl.qr([[1, 1e200], [0, 1e-200]]).R[1, 1] == 1e-200
    assert gl.svd(np.diag([1e200, 1e-200]), compute_uv=False)[1] == pytest.approx(1e-200, 1e-14, 0)
    assert gl.svd(np.full((tuning.MIN_CHOLESKY_QR_ROWS, 1), 1e307), compute_uv=False) == np.inf


@pytest.mark.parametrize("shape", [(5, 5), (300, 300), (70, 5, 5)])
@pytest.mark.usefixtures("both_routes")
def test_a_matrix_of_nothing_but_nan(shape):
    for sides in (np.ones(shape[-1]), np.eye(shape[-1])):
        assert np.isnan(gl.solve(np.full(shape, np.nan), sides)).all()


def test_results_pickle_under_public_names():
    for result in (gl.eigh([[2]]), gl.qr([[2]]), gl.svd([[2]])):
        assert b"_factorisations" not in pickle.dumps(result)
        assert pickle.loads(pickle.dumps(result)) == result


@pytest.mark.usefixtures("both_routes")
def test_one_matrix_with_very_many_right_sides(rng):
    a = matrices.general(rng, (3, 3), DTYPES[1], "normal")
    assert_sound("solve", a=a, b=rng.standard_normal((300_001, 3, 1)))


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize("digits", range(0, 21, 2))
def test_a_tall_qr_is_right_at_any_conditioning(rng, dtype, digits):
    left, right = (np.linalg.qr(random(rng, (m, 12), dtype)).Q for m in (17_000, 12))
    assert_sound("qr", a=((left * np.logspace(0, -digits, 12)) @ right).astype(dtype))


@pytest.mark.parametrize(
    "make",
    [
        np.zeros,
        np.ones,
        lambda shape: np.eye(*shape)[::-1] * [1e-300, 1, 1e300, 1],
        lambda shape: np.vander(np.linspace(0, 1, shape[0]), shape[1]) + 1e6,
        lambda shape: np.full(shape, 1e305) + np.eye(*shape) * 1e305,
    ],
)
@pytest.mark.usefixtures("both_routes")
def test_awkward_tall_blocks(make):
    assert_sound("qr", a=make((17_000, 4)))


@pytest.mark.parametrize("rows", [14_699, 14_700])
def test_qr_on_both_sides_of_its_widest_block(rng, rows):
    assert_sound("qr", a=matrices.general(rng, (rows, 70), DTYPES[1], "graded"))


@pytest.mark.parametrize("shape", [(300, 200), (200, 300)])
@pytest.mark.parametrize("kind", ["normal", "ill", "low rank"])
def test_a_mid_sized_svd(rng, shape, kind):
    a = matrices.general(rng, shape, DTYPES[1], kind)
    for full, vectors in ((True, True), (False, True), (False, False)):
        assert_sound("svd", a=a, full_matrices=full, compute_uv=vectors)


@pytest.mark.parametrize("call", [gl.cholesky, gl.eigh, gl.qr, gl.inv, gl.svd, gl.gram, gl.norm])
def test_the_same_input_gives_the_same_bits_and_passes_debug(rng, call):
    def bits():
        result = call(a)
        return [x.get().tobytes() for x in (result if isinstance(result, tuple) else [result])]

    a = gl.asarray(matrices.definite(rng, (301, 301), DTYPES[1], "well"))
    first = bits()
    with gl.debug():
        assert bits() == first == bits()


def test_nothing_large_leaves_the_device(rng):
    x = gl.asarray(rng.standard_normal((20_000, 6)))
    with gl.profile() as p:
        u, s, vh = gl.svd(x, full_matrices=False)
    assert p.bytes_to_host + p.bytes_to_device < 4000
    assert gl.norm(u * s @ vh - x) < 1e-11


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
@pytest.mark.parametrize("power", [-0.8, -0.51, -0.45, 0.45, 0.51, 0.8])
@pytest.mark.parametrize(("count", "n"), [(1, 24), (40, 3), (40, 24), (3, 70), (2, 300)])
@pytest.mark.usefixtures("both_routes")
def test_complex_pivots_whose_squares_leave_the_range(rng, dtype, power, count, n):
    a = (rng.standard_normal((count, n, n)) * (1 + 2j) + n * np.eye(n)).astype(dtype)
    inverse, scale = gl.inv(a), 2.0 ** round(power * np.finfo(dtype).maxexp)
    a[-1] *= scale
    found, tolerance = gl.inv(a), 30 * np.finfo(dtype).eps * abs(inverse).max()
    assert np.array_equal(found[:-1], inverse[:-1])
    assert abs(found[-1] * scale - inverse[-1]).max() < tolerance
    assert abs(gl.solve(a, a[..., :2]) - np.eye(n, 2)).max() < 100 * np.finfo(dtype).eps


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
@pytest.mark.usefixtures("both_routes")
def test_a_tiny_complex_column_is_not_taken_for_zero(dtype):
    tiny = float(np.finfo(dtype).tiny) ** 0.7
    a = np.tile(np.array([[0, 1], [tiny * 1j, 0]], dtype), (100, 1, 1))
    assert np.allclose(gl.solve(a, a), np.eye(2))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("shape", [(300, 200), (2, 100, 130)])
@pytest.mark.usefixtures("both_routes")
def test_q_of_a_matrix_of_ones_is_orthogonal(dtype, shape):
    assert_sound("qr", a=np.ones(shape, dtype))


@pytest.mark.gpu
def test_cuda_12s_refusal_of_a_large_eigh_is_explained(monkeypatch, vendors_eigh):
    from gpulinalg._backends.cuda.vendor import stacks

    def refuse(routine, *_):
        raise cusolver.LIBRARY.error(routine.query.name, 3)

    monkeypatch.setattr(stacks, "_workspace_bytes", refuse)
    monkeypatch.setattr(stacks, "_LARGEST_SURE_SYEVD", 5)
    monkeypatch.setitem(vars(cusolver.LIBRARY), "version", (11, 7, 5))
    with pytest.raises(gl.ArgumentError, match=r"known defect in cuSOLVER 11\.7\.5.*25,000"):
        gl.eigh(np.eye(6))


@pytest.mark.gpu
def test_cusolvers_host_workspace_is_pinned():
    from gpulinalg._backends.cuda.runtime.driver import check, cu
    from gpulinalg._backends.cuda.vendor import stacks

    queue = gl.empty(0)._view.backend.thread.queue
    with queue.context, stacks.host_workspace(queue, 60_000) as address:
        assert check(cu.cuMemHostGetFlags, address) & cu.CU_MEMHOSTALLOC_PORTABLE


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("shape", [(600, 70), (260, 130)])
@pytest.mark.usefixtures("without_teams")  # or else the pipeline takes them
def test_two_rounds_of_cholesky_qr_are_right_or_give_way(rng, dtype, shape):
    u, _, vh = np.linalg.svd(random(rng, shape, dtype), full_matrices=False)
    limits = np.finfo(dtype)
    for power in (0.1, 0.4, 0.47, 0.5, 0.53, 0.6, 1):  # They stop working near 1 / sqrt(eps).
        a = ((u * np.geomspace(1, float(limits.eps) ** power, shape[1])) @ vh).astype(dtype)
        assert_sound("qr", a=a)
    for scale in (limits.tiny**0.5, limits.tiny**0.5 / 1000, limits.max**0.5):
        assert_sound("qr", a=(u * np.geomspace(1, scale, shape[1])).astype(dtype))
