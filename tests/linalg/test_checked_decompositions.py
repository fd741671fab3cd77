"""eigh and svd check what the vendor's routines return, and redo what is wrong."""

import numpy as np
import pytest
import scipy.linalg
from judging import assert_sound

import gpulinalg as gl
from gpulinalg._backends.seam.view import View
from gpulinalg._ops.arrays import placement
from gpulinalg._ops.linalg import eigh_routes
from gpulinalg.conformance._engine import matrices
from gpulinalg.conformance._engine.values import DTYPES


def assert_diagonalised(a, b=None):
    for only in (False, True):
        assert_sound("eigh", a=a, b=b, lower=True, eigvals_only=only, subset_by_index=None)


def assert_decomposed(a):
    for full, vectors in ((True, True), (False, True), (False, False)):
        assert_sound("svd", a=a, full_matrices=full, compute_uv=vectors)


def graded_gram(rng):
    g = rng.standard_normal((1200, 10)) * np.logspace(0, -6, 1200)[:, None]
    g[::5] = 0
    return (g @ g.T).astype(np.float32)


def batch_with_a_graded_matrix(rng):
    a = matrices.hermitian(rng, (600, 16, 16), np.dtype(complex), "normal")
    grades = np.logspace(0, -150, 16)
    a[311] *= np.outer(grades, grades)
    return a


def tight_clusters(rng):
    """A tridiagonal matrix, too large for our kernel, whose eigenvalues agree to rounding."""
    couplings = np.diag(10.0 ** rng.uniform(-17, -13, 1099), 1)
    return np.diag(1 + np.arange(1100) % 2) + couplings + couplings.T


HARD_FOR_THE_VENDOR = {
    "a batch of ones": lambda rng: np.ones((600, 16, 16)),
    "checkerboards": lambda rng: np.tile(np.indices((16, 16)).sum(0) % 2, (600, 1, 1)).astype("f"),
    "a graded matrix in a batch": batch_with_a_graded_matrix,
    "a graded Gram matrix": graded_gram,
    "tight clusters": tight_clusters,
}


@pytest.mark.parametrize("name", HARD_FOR_THE_VENDOR)
@pytest.mark.usefixtures("both_routes")
def test_eigh_of_what_cusolver_gets_wrong(rng, name):
    a = HARD_FOR_THE_VENDOR[name](rng)
    assert_diagonalised(a)
    assert (np.diff(gl.eigh(a).eigenvalues) >= 0).all()


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("n", [24, 100])
@pytest.mark.usefixtures("both_routes")
def test_svd_of_what_cusolver_gets_wrong(n, dtype):
    for a in (np.vander(np.linspace(0, 1, n)), np.eye(n, k=1), np.ones((n, n))):
        assert_decomposed(a.astype(dtype))


def spoil(view, fault):
    values = placement.to_host(view)
    fault(values)
    placement.upload(view, values)


def nudge(x):
    """By ten times the limit on LAPACK's ratios, in one element of the last matrix."""
    x[(-1,) * x.ndim] += 300 * x.shape[-1] * np.finfo(x.dtype).eps * max(abs(x).max(), 1)


def swap_ends(x):
    x[..., [0, -1]] = x[..., [-1, 0]]


def poison(x):
    x[(-1,) * x.ndim] = np.nan


def negate(x):
    x[..., -1] *= -1


def stretch(x):
    x[..., 0] *= 1.01


# Each has a fault for the values and one for the vectors.
FAULTS = {
    "a wrong value": (nudge, None),
    "a wrong vector": (None, nudge),
    "a long vector": (None, stretch),
    "a negated pair": (negate, negate),
    "NaN": (poison, None),
    "the wrong order": (swap_ends, swap_ends),
}


@pytest.fixture
def backend(monkeypatch, vendors_eigh):
    found = gl.empty(0)._view.backend
    monkeypatch.setitem(vars(found), "needs_result_checks", True)
    return found


def plant(monkeypatch, backend, job, fault, is_wrong=lambda: True):
    """Every job of these takes the matrices, then the values, and perhaps U and V."""
    right = getattr(backend, job)

    def wrong(a, values, *rest):
        info = right(a, values, *rest)
        vectors = [x for x in rest if isinstance(x, View)] or [a]
        if is_wrong():
            for spoiler, views in zip(FAULTS[fault], ([values], vectors), strict=True):
                for view in views[:1] if spoiler else ():
                    spoil(view, spoiler)
        return info

    monkeypatch.setitem(vars(backend), job, wrong)


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(
    ("dtype", "shape"), [("f8", (3, 3)), ("f4", (2, 3, 7, 7)), ("c16", (60, 60)), ("c8", (5, 9, 9))]
)
def test_a_wrong_eigh_is_redone(monkeypatch, backend, rng, fault, dtype, shape):
    plant(monkeypatch, backend, "syevd", fault)
    a = matrices.hermitian(rng, shape, np.dtype(dtype), "normal")
    assert_diagonalised(a)
    assert_diagonalised(a * np.finfo(dtype).max ** 0.9)
    assert_diagonalised(a, matrices.definite(rng, shape[-2:], a.dtype, "well"))
    assert (np.diff(gl.eigh(a).eigenvalues) >= 0).all()


def test_a_redone_matrix_changes_no_bit_of_the_others(monkeypatch, backend, rng):
    monkeypatch.setattr(eigh_routes, "MAX_BATCH_COUNT", 4)
    monkeypatch.setattr(eigh_routes, "WORKSPACE_BYTES", 0)
    a = matrices.hermitian(rng, (10, 6, 6), np.dtype(float), "normal")
    before, calls = gl.eigh(a), iter([True] * 3)
    plant(monkeypatch, backend, "syevd", "a wrong vector", lambda: next(calls, False))
    monkeypatch.setattr(eigh_routes, "_on_host", None)
    after, others = gl.eigh(a), [0, 1, 2, 4, 5, 6, 8]
    assert all(np.array_equal(x[others], y[others]) for x, y in zip(before, after, strict=True))
    assert np.allclose(abs(before.eigenvectors), abs(after.eigenvectors), 0, 1e-13)


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(
    ("dtype", "shape"), [("f8", (200, 170)), ("c8", (2, 30, 70)), ("c16", (30, 30))]
)
def test_a_wrong_svd_is_redone(monkeypatch, backend, rng, fault, dtype, shape):
    plant(monkeypatch, backend, "gesvdp", fault)
    a = matrices.general(rng, shape, np.dtype(dtype), "normal")
    assert_decomposed(a)
    assert_decomposed(a * np.finfo(dtype).max ** 0.9)


def diverge(monkeypatch, backend):
    right = backend.gesvd
    monkeypatch.setitem(vars(backend), "gesvd", lambda *job: right(*job) + 1)


@pytest.mark.parametrize("shape", [(5, 4), (2, 3, 7), (40, 30)])
def test_an_svd_that_does_not_converge_is_redone(monkeypatch, backend, rng, shape):
    plant(monkeypatch, backend, "gesvdp", "NaN")
    diverge(monkeypatch, backend)
    assert_decomposed(matrices.general(rng, shape, np.dtype(complex), "normal"))


def test_values_out_of_order_are_only_sorted(monkeypatch, backend, rng):
    a = matrices.hermitian(rng, (3, 6, 6), np.dtype(complex), "normal")
    before = gl.eigh(a)
    plant(monkeypatch, backend, "syevd", "the wrong order")
    monkeypatch.setattr(eigh_routes, "_by_kernel", None)
    assert all(map(np.array_equal, gl.eigh(a), before))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("n", [1, 2, 9, 40, 170])
def test_a_right_result_is_not_redone(monkeypatch, backend, rng, dtype, n):
    monkeypatch.setattr(eigh_routes, "_by_kernel", None)
    monkeypatch.setitem(vars(backend), "gesvd", None)
    assert_diagonalised(matrices.hermitian(rng, (400 // n, n, n), dtype, "normal"))
    if n >= 160:
        assert_decomposed(matrices.general(rng, (n + 3, n), dtype, "normal"))


def test_the_error_is_the_last_resort(monkeypatch, backend):
    def give_up(*_):
        raise np.linalg.LinAlgError

    a = np.stack([scipy.linalg.hilbert(4)] * 3)
    plant(monkeypatch, backend, "syevd", "NaN")
    diverge(monkeypatch, backend)
    for name in ("eigh", "svd"):
        monkeypatch.setattr(np.linalg, name, give_up)
    for call, index in ((gl.eigh, 2), (gl.svd, 0)):
        with pytest.raises(gl.ConvergenceError, match=rf"did not converge on a\[{index}\]"):
            call(a)
