"""eigh by our blocked reduction: in miniature on any device, and at its real sizes on a GPU."""

import emulated_sytrd
import emulated_tridiagonal
import numpy as np
import pytest
import scipy.linalg
from contention import assert_same_on_competing_streams
from judging import assert_sound

import gpulinalg as gl
from gpulinalg._backends.cuda.kernels import proofs
from gpulinalg._backends.cuda.kernels.sytrd import plan
from gpulinalg._base import tuning
from gpulinalg._ops.linalg import sytrd
from gpulinalg.conformance._engine import hard_matrices, matrices
from gpulinalg.conformance._engine.values import DTYPES

FLOAT64, COMPLEX128 = np.dtype(float), np.dtype(complex)
KERNELS = {"sytrd_panel.cu", "sytrd_rest.cu"}
MAX_RATIO = 10  # LAPACK's tests allow 50.
N = 70  # With four multiprocessors, this takes a panel and then the rest.


@pytest.fixture
def backend():
    return gl.empty(0)._view.backend


@pytest.fixture
def miniature(monkeypatch, backend, tmp_path_factory, without_teams):
    """Gives the large route every matrix, and a GPU of four multiprocessors."""
    gpu = emulated_sytrd.install(monkeypatch, backend, tmp_path_factory.getbasetemp(), 4)
    emulated_tridiagonal.install(monkeypatch, backend)
    monkeypatch.setattr(tuning, "large_eigh_pays", lambda *_: True)
    monkeypatch.setattr(tuning, "REFLECTORS_IN_A_PRODUCT", 32)
    if not sytrd.offers(backend, FLOAT64, 2):
        pytest.skip("needs fast FP64")
    return gpu


def profiled(*operands, **options):
    with gl.profile() as profile:
        result = gl.eigh(*operands, **options)
    return result, {call.routine for call in profile.calls}


def assert_eigenpairs(a, values, vectors):
    """Require LAPACK's two ratios, which are computed on the device in double precision."""
    n, eps, wide = len(a), np.finfo(a.dtype).eps, np.result_type(a.dtype, float)
    a, values, vectors = (gl.asarray(x).astype(wide) for x in (a, values, vectors))
    if largest := float(abs(a).max()):
        a, values = a / largest, values / largest

    def norm(x):
        return float(abs(x).sum(axis=0).max())

    assert norm(a @ vectors - vectors * values) <= MAX_RATIO * n * eps * norm(a)
    assert norm(vectors.T.conj() @ vectors - gl.eye(len(values))) <= MAX_RATIO * n * eps
    assert (np.diff(values.get().real) >= 0).all()


@pytest.mark.parametrize("dtype", [np.dtype("float32"), COMPLEX128], ids=str)
@pytest.mark.parametrize("program", [plan.panel_program, plan.rest_program])
def test_each_kernel_passes_its_proof(miniature, backend, program, dtype):
    if miniature:
        miniature.backwards = True
    assert proofs.run(program(dtype), backend) == ""


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_panel_and_the_rest(miniature, rng, dtype):
    a = matrices.hermitian(rng, (N, N), dtype, "normal")
    result, routines = profiled(np.where(np.tri(N, k=-1, dtype=bool), np.nan, a), lower=False)
    assert routines >= KERNELS
    assert_eigenpairs(a, *result)


@pytest.mark.parametrize("name", ["zeros", "ones", "dead rows", *hard_matrices.EXTREME])
def test_hard_matrices_in_miniature(miniature, name):
    a = hard_matrices.hermitian(name, N, COMPLEX128)
    assert_eigenpairs(a, *gl.eigh(a))


@pytest.mark.parametrize("shape", [(2, 2), (3, 3), (2, 5, 5), (34, 34)])
def test_small_sizes_and_batches(miniature, rng, shape):
    a = matrices.hermitian(rng, shape, COMPLEX128, "normal")
    b = matrices.definite(rng, shape, COMPLEX128, "well")
    assert_sound("eigh", a=a, b=b, lower=True, eigvals_only=False, subset_by_index=None)


def test_a_diagonal_keeps_its_bits(miniature):
    values = np.geomspace(1e-130, 1e130, N)
    assert np.array_equal(gl.eigh(np.diag(values[::-1])).eigenvalues, values)


@pytest.mark.parametrize("scale", [1e-170, 1e-300])
def test_a_tiny_block_keeps_its_accuracy(miniature, rng, scale):
    b = matrices.definite(rng, (N // 2, N // 2), FLOAT64, "well")
    values = np.linalg.eigvalsh(b)
    for blocks in ((scale * b, b), (b, scale * b)):
        found = gl.eigh(scipy.linalg.block_diag(*blocks), eigvals_only=True)
        assert np.allclose(found, [*scale * values, *values], 1e-13, 0)


@pytest.mark.parametrize("scale", [1, 2.0**-600])
def test_subsets_are_those_of_the_whole(miniature, rng, scale):
    a = matrices.hermitian(rng, (20, 20), FLOAT64, "normal") * scale
    values, vectors = gl.eigh(a)
    assert np.array_equal(gl.eigh(a, eigvals_only=True), values)
    for subset in ({"subset_by_index": [3, 7]}, {"subset_by_value": values[[2, 7]]}):
        some_values, some_vectors = gl.eigh(a, **subset)
        assert np.array_equal(some_values, values[3:8])
        assert np.allclose(some_vectors, vectors[:, 3:8], 0, 1e-14)
    assert gl.eigh(a, subset_by_value=[values[-1], np.inf]).eigenvectors.shape == (20, 0)


@pytest.mark.parametrize("subset", [{"subset_by_index": [0, 2]}, {"subset_by_value": [-1, 2.5]}])
def test_a_subset_transforms_only_its_own_vectors(miniature, monkeypatch, subset):
    shapes = []
    monkeypatch.setattr(sytrd, "multiply_by_q", lambda reduced, z: shapes.append(z.shape))
    gl.eigh(np.diag(np.arange(9.0)), **subset)
    assert shapes == [(9, 3)]


def test_a_refused_launch_takes_another_route(miniature, backend, monkeypatch, rng):
    from gpulinalg._backends.cuda.kernels.jit.loader import Kernel

    a = matrices.hermitian(rng, (N, N), FLOAT64, "normal")
    assert sytrd.offers(backend, FLOAT64, N)
    # Only the last launch is refused, when a panel has already changed the matrix.
    kind = emulated_sytrd.Kernel if miniature else Kernel
    launch, granted = kind.launch_together, iter([True])
    monkeypatch.setattr(kind, "launch_together", lambda *x: next(granted, False) and launch(*x))
    monkeypatch.setitem(vars(backend), "eigh_launches", lambda *_: 0)
    assert_eigenpairs(a, *gl.eigh(a))
    assert not sytrd.offers(backend, FLOAT64, N)


@pytest.mark.parametrize("multiprocessors", [108, 114, 132, 148])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_plans_cover_the_matrix_and_leave_a_block_without_a_tile(multiprocessors, dtype):
    gpu = plan.Gpu(multiprocessors, 227 << 10)
    for m in range(1000, 6001, 125):
        launch, rows, bands, side, strips, height = plan.plan_panel(gpu, dtype, m)
        assert min(rows * launch.blocks, bands * side) >= m
        assert strips * height >= side
        assert bands * (bands + 1) // 2 < launch.blocks <= multiprocessors


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("n", [673, 1270, 1900, 4099])
def test_real_sizes(fast_fp64, rng, dtype, n):
    a = gl.asarray(matrices.hermitian(rng, (n, n), dtype, "normal"))
    (values, vectors), routines = profiled(a)
    assert "sytrd_rest.cu" in routines
    assert_eigenpairs(a, values, vectors)
    again = gl.eigh(a)
    assert (again.eigenvalues == values).all()
    assert (again.eigenvectors == vectors).all()


@pytest.mark.slow
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("name", hard_matrices.NAMES)
def test_hard_matrices(fast_fp64, dtype, name):
    a = hard_matrices.hermitian(name, 1500 if dtype.kind == "c" else 2100, dtype)
    result, routines = profiled(a)
    assert routines >= KERNELS
    assert_eigenpairs(a, *result)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_large_matrix_whose_rows_repeat(fast_fp64, dtype):
    """Its rounding errors repeat too, and give hundreds of nearly parallel reflectors."""
    checkerboard = (np.add.outer(range(2851), range(2851)) % 2).astype(dtype)
    result, routines = profiled(checkerboard)
    assert routines >= KERNELS
    assert_eigenpairs(checkerboard, *result)


def test_streams_that_each_want_the_whole_gpu(fast_fp64, rng):
    a = gl.asarray(matrices.hermitian(rng, (2100, 2100), FLOAT64, "normal"))
    assert_same_on_competing_streams(lambda a: gl.eigh(a).eigenvectors, a, threads=4, repeats=3)
