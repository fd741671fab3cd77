"""For each entry point of each kernel, a public call that launches it and NumPy's answer."""

from unittest import mock

import numpy as np
import scipy.linalg
import scipy.sparse

import gpulinalg as gl
from gpulinalg._base import tuning
from gpulinalg._solvers.operators import Operator

_RNG = np.random.default_rng(0)
A = _RNG.standard_normal((70, 70))
DEFINITE, TALL = A @ A.T + 70 * np.eye(70), _RNG.standard_normal((100_000, 8))
LOWER, BATCH = np.tril(DEFINITE), _RNG.standard_normal((100, 8, 8))
LARGE = np.kron(A, DEFINITE[:4, :4]) / 100
ROWS = [5, 0, 2]
_DIVIDE_AND_CONQUER = (
    "find_segments divide find_roots find_z conquer sort leaf_vectors merge_vectors"
)


def _assigned(x, key, value):
    x[key] = value
    return x


def _sparse_product():
    x = gl.asarray(A)
    return Operator("", "a", scipy.sparse.csr_array(LOWER), 70).on(x._view.backend, x.dtype)(x)


def _is_singular(a):
    try:
        gl.trtri(a, lower=True)
    except gl.SingularMatrixError:
        return True
    return False


def _pair(function, *operands, numpy=None):
    """The same function on device arrays and on NumPy's."""
    ours = (gl.asarray(x) for x in operands)
    return function(*ours), (numpy or function)(*(x.copy() for x in operands))


def _inverse(n):
    return gl.trtri(LOWER[:n, :n], lower=True), np.linalg.inv(LOWER[:n, :n])


def _r_of(a, method="auto"):
    return abs(gl.qr(a, method=method).R), abs(np.linalg.qr(a).R)


def _large_eigh():
    """Diagonalise a Laplacian too large for shared memory, whose eigenvalues are known."""
    n = 70 if gl.current_device() == "cpu" else 2000
    a = 2 * np.eye(n) - np.eye(n, k=1) - np.eye(n, k=-1)
    values, vectors = gl.eigh(a)
    exact = 2 - 2 * np.cos(np.arange(1, n + 1) * np.pi / (n + 1))
    return np.append(values, vectors @ (values * vectors[7])), np.append(exact, a[7])


def _large_svd():
    """Decompose a matrix of differences, whose singular values are known."""
    n = 200
    a = np.eye(n) - np.eye(n, k=-1)
    u, s, vh = gl.svd(a)
    exact = 2 * np.cos(np.arange(1, n + 1) * np.pi / (2 * n + 1))
    return np.append(s, (u[7] * s) @ vh), np.append(exact, a[7])


def _modified_rotation():
    param = np.zeros(5)
    gl.blas.drotmg(*np.array([[8.0], [2.0], [1.0], [1.0]]), param)
    return param, np.array([0, 0, -1, 0.25, 0])


def _svd_in_panels():
    with mock.patch.object(tuning, "gebrd_panel_pays", return_value=True):
        return _large_svd()


def _factor(n):
    return _pair(gl.cholesky, DEFINITE[:n, :n], numpy=np.linalg.cholesky)


USES = {
    "arithmetic.cu apply": lambda: _pair(lambda x: x + x, A),
    "batched_product.cu multiply": lambda: _pair(lambda x: x @ x, BATCH),
    "cholesky_block.cu factor": lambda: _factor(40),
    "cholesky_small.cu factor": lambda: _factor(8),
    "cumsum.cu chunk_sums": lambda: _pair(lambda x: abs(x).cumsum(), TALL),
    "cumsum.cu scan": lambda: _pair(lambda x: x.cumsum(0), A),
    "cholesky_tiles.cu factor": lambda: _pair(
        gl.cholesky, LARGE @ LARGE.T + np.eye(280), numpy=np.linalg.cholesky
    ),
    "eig_small.cu eig": lambda: (np.sort(gl.eigvals(BATCH)), np.sort(np.linalg.eigvals(BATCH))),
    "sytrd_panel.cu reduce_panel": _large_eigh,
    "sytrd_rest.cu reduce_rest": _large_eigh,
    **{f"tridiagonal.cu {name}": _large_eigh for name in _DIVIDE_AND_CONQUER.split()},
    "eigh.cu eigh": lambda: (gl.eigh(LARGE).eigenvalues, np.linalg.eigvalsh(LARGE)),
    "eigh_block.cu eigh": lambda: (gl.eigh(DEFINITE).eigenvalues, np.linalg.eigvalsh(DEFINITE)),
    "eigh_small.cu eigh": lambda: (gl.eigh(BATCH).eigenvalues, np.linalg.eigvalsh(BATCH)),
    "elementwise.cu copy": lambda: _pair(lambda x: x[::2, ::3].copy(), A),
    "elementwise.cu transpose": lambda: _pair(lambda x: x.T.copy("C"), A),
    "elementwise.cu gather": lambda: _pair(lambda x: x[ROWS], A),
    "elementwise.cu scatter": lambda: _pair(lambda x: _assigned(x, ROWS, LOWER[:3]), A),
    "elementwise.cu fill": lambda: _pair(lambda x: _assigned(x, np.s_[:, ::2], 3), A),
    "elementwise.cu scale": lambda: (gl.gemm(A, A, alpha=0, beta=2, out=gl.asarray(A)), 2 * A),
    "elementwise.cu keep_triangle": lambda: (
        gl.cholesky(DEFINITE, method="vendor"),
        np.linalg.cholesky(DEFINITE),
    ),
    "elementwise.cu mirror": lambda: (gl.gram(A, method="vendor"), A.T @ A),
    "exchange_rows.cu exchange": lambda: (gl.lu_solve(gl.lu_factor(LARGE), LARGE), np.eye(280)),
    "few_sides.cu solve": lambda: (
        gl.trsm(np.tri(350), TALL[:350], lower=True),
        np.diff(TALL[:350], axis=0, prepend=0),
    ),
    "getrs_small.cu solve": lambda: (gl.lu_solve(gl.lu_factor(A), A), np.eye(70)),
    "lu_finish.cu finish": lambda: (
        gl.slogdet(LARGE).logabsdet,
        np.linalg.slogdet(LARGE).logabsdet,
    ),
    "pivoted_panel.cu factor": lambda: (gl.gram(gl.pivoted_cholesky(DEFINITE).l.T), DEFINITE),
    "expm_small.cu expm": lambda: (gl.expm(BATCH), scipy.linalg.expm(BATCH)),
    "loading.cu load": _large_svd,
    "lu_panel.cu factor": lambda: _pair(gl.inv, np.stack([LARGE] * 65), numpy=np.linalg.inv),
    "lu_small.cu solve": lambda: _pair(gl.inv, A, numpy=np.linalg.inv),
    "lu_step.cu step": lambda: _pair(gl.inv, LARGE[:200, :200], numpy=np.linalg.inv),
    "lu_tiny.cu solve": lambda: _pair(gl.inv, BATCH, numpy=np.linalg.inv),
    "lstsq_small.cu lstsq": lambda: (gl.lstsq(A[:, :9], A)[0], np.linalg.lstsq(A[:, :9], A)[0]),
    "qr_blocks.cu qr": lambda: (gl.lstsq(TALL, TALL[:, :2])[0], np.eye(8, 2)),
    "qr_complete.cu qr": lambda: (np.matmul(*gl.qr(A[:, :9], mode="complete")), A[:, :9]),
    "qr_columns.cu balance": lambda: _r_of(LARGE, "vendor"),
    "qr_columns.cu extract": lambda: _r_of(LARGE, "vendor"),
    "qr_panel.cu qr": lambda: _r_of(TALL.reshape(20, 2500, 16)),
    "qr_pipeline.cu factor": lambda: _r_of(LARGE),
    "qr_pipeline.cu form_q": lambda: (np.matmul(*gl.qr(A)), A),
    "qr_small.cu qr": lambda: _r_of(A[:, :9]),
    "reduce.cu reduce": lambda: _pair(gl.norm, A, numpy=np.linalg.norm),
    "reduce.cu finish": lambda: _pair(gl.norm, TALL, numpy=np.linalg.norm),
    "row_order.cu follow": lambda: _pair(
        gl.solve, LARGE, np.stack([LARGE] * 2), numpy=np.linalg.solve
    ),
    "small_product.cu multiply": lambda: _pair(lambda x: x @ x, BATCH[0]),
    "rotmg.cu find_rotation": _modified_rotation,
    "sparse.cu multiply": lambda: (_sparse_product(), LOWER @ A),
    "gebrd.cu reduce": _large_svd,
    "gebrd_panel.cu reduce_panel": _svd_in_panels,
    **{f"bidiagonal.cu {x}": _large_svd for x in f"{_DIVIDE_AND_CONQUER} pose refine".split()},
    "svd_small.cu svd": lambda: (gl.svd(BATCH).S, np.linalg.svdvals(BATCH)),
    "tall_apply.cu apply": lambda: _pair(lambda x, s: x @ s, TALL, BATCH[0]),
    "tall_inner.cu partial_sums": lambda: _pair(lambda x: x.T @ x, TALL),
    "tall_inner.cu finish": lambda: _pair(lambda x: x.T @ x, TALL),
    "tall_solve.cu solve": lambda: (
        gl.trsm(LOWER[:8, :8], TALL, lower=True, side="right"),
        TALL @ np.linalg.inv(LOWER[:8, :8]),
    ),
    "tiled_product.cu multiply": lambda: _pair(lambda x: x @ x, LARGE),
    "tiny_product.cu multiply": lambda: _pair(lambda x: x @ x, BATCH[:, :3, :3]),
    "triangular_small.cu invert": lambda: _inverse(8),
    "triangular_solve.cu solve": lambda: _inverse(70),
    "trsm_small.cu solve": lambda: _pair(
        lambda a, b: gl.trsm(a, b, lower=True), LOWER[:40, :40], A[:40], numpy=np.linalg.solve
    ),
    "triangular_zeros.cu find_zero": lambda: (_is_singular(gl.asarray(np.tril(BATCH, -1))), True),
}


def is_right(entry):
    ours, numpys = USES[entry]()
    ours = ours.get() if isinstance(ours, gl.Array) else ours
    return np.allclose(ours, numpys, 1e-9, 1e-9)
