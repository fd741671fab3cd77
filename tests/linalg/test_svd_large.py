"""The SVD by our own reduction: in miniature on any device, and at its real sizes on a GPU."""

from functools import partial

import numpy as np
import pytest
import scipy.linalg

pytest.importorskip("cuda.bindings")

import emulated_svd
from contention import assert_same_on_competing_streams
from judging import assert_sound

import gpulinalg as gl
from gpulinalg._backends.cuda.kernels.eigh.tridiagonal import BIDIAGONAL_PROGRAM
from gpulinalg._backends.cuda.kernels.jit.trial import Trial
from gpulinalg._backends.cuda.kernels.proofs import PROOFS
from gpulinalg._backends.cuda.kernels.svd.panel_plan import panel_program
from gpulinalg._backends.cuda.kernels.svd.plan import gebrd_program
from gpulinalg._base import tuning
from gpulinalg._ops.linalg import gebrd
from gpulinalg._ops.linalg.scaling import safe_range
from gpulinalg.conformance._engine import hard_matrices
from gpulinalg.conformance._engine.routes import FEW
from gpulinalg.conformance._engine.values import DTYPES, random

FLOAT64 = np.dtype(float)
KERNELS = {"gebrd.cu", "bidiagonal.cu"}
MAX_RATIO = 5  # The kit allows 30.


@pytest.fixture
def backend():
    return gl.empty(0)._view.backend


@pytest.fixture
def shrink(monkeypatch, backend, tmp_path_factory, without_teams):
    """Gives our route every matrix, and a GPU of so many multiprocessors and so much memory."""
    monkeypatch.setattr(tuning, "MIN_DIRECT_SVD", 2)
    monkeypatch.setattr(tuning, "MIN_GEBRD_TILE", 4)
    monkeypatch.setattr(tuning, "GEBRD_STEPS", 5)

    def install(multiprocessors, shared_bytes=None):
        folder = tmp_path_factory.getbasetemp()
        kernel = emulated_svd.install(monkeypatch, backend, folder, multiprocessors, shared_bytes)
        if not backend.offers_tridiagonal(2, True):
            pytest.skip("needs fast FP64")
        return kernel

    return install


@pytest.fixture
def miniature(shrink):
    return shrink(4)


@pytest.fixture(params=["unblocked", "in panels"])
def either(request, monkeypatch, miniature):
    if request.param == "in panels":
        emulated_svd.take_panels(monkeypatch, 4)
    return miniature


def profiled(a, **options):
    with gl.profile() as profile:
        result = gl.svd(a, **options)
    return result, [call.routine for call in profile.calls]


def ratios(a, u, s, vh):
    """Return LAPACK's three ratios, which are computed on the device in double precision."""
    unit, wide, k = max(a.shape) * np.finfo(a.dtype).eps, np.result_type(a.dtype, float), len(s)
    a, u, s, vh = (gl.asarray(x).astype(wide) for x in (a, u, s, vh))
    top = float(abs(a).max()) or 1
    a, s = a / top, s / top

    def norm(x):
        return float(abs(x).sum(axis=0).max())

    errors = [norm(q.T.conj() @ q - gl.eye(q.shape[1])) for q in (u, vh.T)]
    return np.array([norm((u[:, :k] * s) @ vh[:k] - a) / (norm(a) or 1), *errors]) / unit


def assert_decomposed(a, *kernels, **options):
    """Require our route alone, with no second try by the vendor. Return the values."""
    (u, s, vh), routines = profiled(a, **options)
    assert {*KERNELS, *kernels}.issubset(routines)
    assert not any("gesvd" in name or "gesdd" in name for name in routines)
    assert ratios(a, u, s, vh).max() < MAX_RATIO
    assert (np.diff(s) <= 0).all()
    assert s[-1] >= 0
    return s


@pytest.mark.parametrize("name", hard_matrices.NAMES)
def test_hard_matrices(either, name):
    assert_decomposed(hard_matrices.general(name, 17, 17, FLOAT64))
    if name in (*FEW, *hard_matrices.EXTREME):
        assert_decomposed(hard_matrices.general(name, 14, 11, np.dtype("complex64")))


@pytest.mark.parametrize(
    ("dtype", "shape"),
    [("f8", (2, 2)), ("c8", (3, 2)), ("c16", (9, 13)), ("f4", (2, 8, 7)), ("f8", (41, 5))],
)
def test_shapes_and_modes(either, rng, dtype, shape):
    a = random(rng, shape, dtype)
    for full, vectors in ((True, True), (False, True), (False, False)):
        assert_sound("svd", a=a, full_matrices=full, compute_uv=vectors)


@pytest.mark.parametrize(
    ("multiprocessors", "shape"), [(1, (70, 66)), (1, (600, 4)), (15, (64, 3))]
)
def test_tiles_that_take_several_passes_and_the_longest_grid(shrink, rng, multiprocessors, shape):
    shrink(multiprocessors)
    assert_decomposed(random(rng, shape, FLOAT64))


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_a_matrix_that_starts_in_global_memory(shrink, backend, rng, dtype):
    dtype = np.dtype(dtype)
    shrink(4, 256 + 830 * dtype.itemsize)
    assert backend.gebrd_needs(dtype, 37, 29).tile_bytes
    assert not backend.gebrd_needs(dtype, 27, 19).tile_bytes
    assert_decomposed(random(rng, (37, 29), dtype))


@pytest.mark.parametrize(
    ("multiprocessors", "dtype", "shape"),
    [(1, "c16", (531, 14)), (2, "f4", (45, 23)), (3, "c8", (32, 32)), (19, "f8", (11, 9))],
)
def test_panels_of_tall_columns_and_on_idle_blocks(
    shrink, monkeypatch, rng, multiprocessors, dtype, shape
):
    shrink(multiprocessors)
    emulated_svd.take_panels(monkeypatch, 4)
    a = random(rng, shape, dtype)
    assert_decomposed(a, "gebrd_panel.cu")


def test_panels_start_once_two_columns_fit_a_block(shrink, backend, monkeypatch, rng):
    shrink(2, 18_000)
    emulated_svd.take_panels(monkeypatch, 4)
    assert not backend.offers_gebrd_panel(FLOAT64, 80, 60)
    assert_decomposed(random(rng, (77, 60), FLOAT64), "gebrd_panel.cu")


def test_a_matrix_that_takes_no_panel_is_not_padded(shrink, backend, monkeypatch):
    shrink(2, 18_000)
    emulated_svd.take_panels(monkeypatch, 4)
    assert [gebrd._padded_rows(backend, FLOAT64, 77, n) for n in (60, 4)] == [80, 77]


def test_a_matrix_that_only_padding_makes_too_tall_takes_no_panel(
    shrink, backend, monkeypatch, rng
):
    shrink(2, 16_000)
    emulated_svd.take_panels(monkeypatch, 4)
    assert backend.offers_gebrd_panel(FLOAT64, 66, 7)
    assert not backend.offers_gebrd_panel(FLOAT64, 80, 7)
    a = random(rng, (65, 7), FLOAT64)
    assert_decomposed(a)
    assert "gebrd_panel.cu" not in profiled(a)[1]


def test_nearly_parallel_reflectors_stay_orthogonal(shrink, monkeypatch):
    shrink(2)
    emulated_svd.take_panels(monkeypatch, 32)
    assert_decomposed(hard_matrices.general("ones", 205, 200, np.dtype("complex64")))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_both_ends_of_the_unscaled_range(either, rng, dtype):
    a, (least, most) = random(rng, (12, 12), dtype), safe_range(dtype)
    for scaled in (a * (2 * least), a / abs(a).max() * (0.99 * most)):
        assert_decomposed(scaled)


BANDS = {
    "zeros": lambda rng, n: np.zeros((2, n)),
    "a shift": lambda rng, n: np.stack([np.zeros(n), np.ones(n)]),
    "holes": lambda rng, n: rng.standard_normal((2, n)) * (rng.random((2, n)) < 0.7),
    "one tiny value": lambda rng, n: np.stack([np.full(n, 0.1), np.ones(n)]),
    "a tight cluster": lambda rng, n: np.stack([np.ones(n), rng.standard_normal(n) * 1e-15]),
    "graded": lambda rng, n: rng.standard_normal((2, n)) * np.geomspace(1, 1e-200, n),
    "graded upwards": lambda rng, n: rng.standard_normal((2, n)) * np.geomspace(1e-200, 1, n),
}


@pytest.mark.parametrize("name", BANDS)
def test_a_bidiagonal_matrix_keeps_its_small_values(shrink, rng, name):
    shrink(1)
    d, e = BANDS[name](rng, 67)
    a = np.diag(d) + np.diag(e[1:], 1)
    assert np.allclose(assert_decomposed(a), np.linalg.svdvals(a), 1e-12, 0)


def test_each_diagonal_block_has_its_own_scale(either, rng):
    blocks = [random(rng, (6, 6), complex) * scale for scale in (1e130, 1, 1e-250)]
    expected = np.concatenate([*map(np.linalg.svdvals, blocks)])
    assert np.allclose(assert_decomposed(scipy.linalg.block_diag(*blocks)), expected, 1e-12, 0)
    values = np.geomspace(1, 1e-40, 24)
    assert np.array_equal(gl.svd(np.diag(values)).S, values)


def test_the_order_of_the_threads_does_not_matter(device, either, rng):
    a = random(rng, (20, 17), FLOAT64)
    expected = gl.svd(a)
    if device == "cpu":
        either._loader.backwards = True
    assert all(map(np.array_equal, gl.svd(a), expected))


def test_the_values_alone_have_the_same_bits(miniature, rng):
    a = random(rng, (20, 17), FLOAT64)
    values, routines = profiled(a, compute_uv=False)
    assert np.array_equal(values, gl.svd(a).S)
    assert not any("gemm" in name for name in routines)


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_the_emulated_kernels_pass_their_proofs(device, miniature, monkeypatch, backend, dtype):
    if device != "cpu":
        pytest.skip("a GPU runs the proofs before any launch")
    monkeypatch.setattr(tuning, "MIN_GEBRD_TILE", 32)
    miniature._plan.cache_clear()
    programs = [gebrd_program(np.dtype(dtype), in_shared) for in_shared in (True, False)]
    for program in (*programs, panel_program(np.dtype(dtype)), BIDIAGONAL_PROGRAM):
        with gl.profile() as profile:
            PROOFS[program.file](Trial(backend), dict(program.macros))
        assert program.file in {call.routine for call in profile.calls}


def test_a_process_with_too_little_of_the_gpu_takes_the_vendor(either, rng):
    a = random(rng, (20, 17), FLOAT64)

    def too_large(plan, *problem):
        found = plan(*problem)
        return found and found._replace(launch=found.launch._replace(blocks=10**6))

    either._plan, either._panel_plan = (
        partial(too_large, plan) for plan in (either._plan, either._panel_plan)
    )
    assert_sound("svd", a=a, full_matrices=True, compute_uv=True)
    assert not KERNELS.intersection(profiled(a)[1])


@pytest.mark.parametrize(("dtype", "shape"), [("float64", (30, 30)), ("complex128", (32, 17))])
def test_it_needs_room_for_only_one_copy_and_downloads_nothing(
    miniature, baseline, rng, dtype, shape
):
    a = gl.asarray(random(rng, shape, dtype))
    expected = gl.svd(a)
    gl.set_memory_limit(gl.memory_info().used + a.nbytes + sum(x.nbytes for x in expected))
    with gl.profile() as profile:
        found = gl.svd(a)
    gl.set_memory_limit(None)
    assert profile.bytes_to_host == 0
    assert np.array_equal(found.U.get(), expected.U.get())


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("name", [*FEW, "Vandermonde", *hard_matrices.EXTREME])
def test_hard_matrices_on_all_blocks(fast_fp64, monkeypatch, dtype, name):
    assert_decomposed(a := hard_matrices.general(name, 531, 487, dtype))
    emulated_svd.take_panels(monkeypatch, tuning.GEBRD_PANEL_WIDTH)
    assert_decomposed(a, "gebrd_panel.cu")


@pytest.mark.gpu
@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "n"), [("f4", 3301), ("f8", 2351), ("c8", 2651), ("c16", 1901)])
@pytest.mark.parametrize("name", hard_matrices.NAMES)
def test_hard_matrices_large_enough_for_panels(fast_fp64, dtype, n, name):
    assert_decomposed(hard_matrices.general(name, n, n, np.dtype(dtype)), "gebrd_panel.cu")


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_matrices_past_shared_memory(fast_fp64, rng, dtype):
    a = random(rng, (3501, 3400) if dtype.itemsize == 4 else (2801, 2700), dtype)
    assert_decomposed(a, "gebrd_panel.cu", full_matrices=False)
    assert_decomposed(a[:, :7] @ a[:7], "gebrd_panel.cu")


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_large_matrices_whose_rows_repeat(fast_fp64, rng, dtype):
    """Their rounding errors repeat too, and give hundreds of nearly parallel reflectors."""
    n = 3901 if dtype.itemsize == 4 else 2851
    checkerboard = np.add.outer(range(n), range(n)) % 2
    for a in (checkerboard, np.tile(random(rng, (1, n), dtype), (n, 1))):
        assert_decomposed(a.astype(dtype), "gebrd_panel.cu")


@pytest.mark.gpu
@pytest.mark.parametrize("in_panels", [False, True])
def test_streams_that_each_want_the_whole_gpu(fast_fp64, monkeypatch, rng, in_panels):
    if in_panels:
        emulated_svd.take_panels(monkeypatch, tuning.GEBRD_PANEL_WIDTH)
    a = gl.asarray(random(rng, (500, 500), FLOAT64))
    assert_same_on_competing_streams(lambda a: gl.svd(a).U, a, threads=6, repeats=5)
