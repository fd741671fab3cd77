import pickle
import warnings

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
import scipy.sparse.linalg

import gpulinalg as gl
from gpulinalg.conformance._engine import matrices
from gpulinalg.conformance._engine.storage import host
from gpulinalg.conformance._engine.values import DTYPES, random


def laplacian(n, dimensions=1):
    line = scipy.sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (n, n))
    return (line if dimensions == 1 else scipy.sparse.kronsum(line, line)).tocsr()


def with_spectrum(rng, values, dtype=float):
    vectors = np.linalg.qr(random(rng, (len(values),) * 2, dtype)).Q
    return ((vectors * values) @ vectors.T.conj()).astype(dtype)


def assert_solved(result, a, largest, tol, b=None):
    values, vectors = host(result.eigenvalues), host(result.eigenvectors)
    images, k = vectors if b is None else b @ vectors, len(values)
    rounding = 100 * np.finfo(values.dtype).eps
    assert result.converged
    expected = scipy.linalg.eigh(a, b, eigvals_only=True)[:: -1 if largest else 1]
    assert abs(values - expected[:k]).max() <= tol
    assert abs(vectors.T.conj() @ images - np.eye(k)).max() < rounding
    norms = np.linalg.norm(a @ vectors - images * values, axis=0)
    assert host(result.residual_norms).max() <= tol
    assert abs(host(result.residual_norms) - norms).max() < rounding * abs(expected).max()


@pytest.mark.parametrize("largest", [False, True])
@pytest.mark.parametrize("form", ["csr", "coo", "dense", "callable"])
def test_a_laplacian_with_double_eigenvalues(rng, largest, form):
    a, x = laplacian(14, 2), rng.standard_normal((196, 6))
    dense = a.toarray()
    given = {"dense": dense, "callable": gl.asarray(dense).__matmul__}.get(form, a)
    result = gl.lobpcg(a.tocoo() if form == "coo" else given, x, largest=largest, tol=1e-9)
    assert_solved(result, dense, largest, 1e-9)
    assert type(result.eigenvectors) is np.ndarray


@pytest.mark.parametrize("largest", [False, True])
def test_it_keeps_pace_with_scipy(rng, largest):
    a, x = laplacian(20, 2), rng.standard_normal((400, 4))
    values, _, history = scipy.sparse.linalg.lobpcg(
        a, x.copy(), largest=largest, tol=1e-7, maxiter=500, retResidualNormsHistory=True
    )
    result = gl.lobpcg(a, x, largest=largest, tol=1e-7, maxiter=500)
    assert abs(result.eigenvalues - values).max() < 1e-11
    assert result.iterations <= 1.2 * len(history)


@pytest.mark.parametrize("gap", [0, 1e-12, 1e-6])
@pytest.mark.parametrize("k", [3, 5])
def test_a_cluster_that_the_block_cuts_or_holds(rng, gap, k):
    a = with_spectrum(rng, np.r_[1 + gap * np.arange(5), np.linspace(2, 10, 95)])
    result = gl.lobpcg(
        a, rng.standard_normal((100, k)), largest=False, tol=1e-5 if k == 3 else 1e-10
    )
    assert_solved(result, a, False, 1e-5 if k == 3 else 1e-10)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("sparse", [False, True])
def test_a_generalised_problem_on_the_device(rng, dtype, sparse):
    a = with_spectrum(rng, np.linspace(-3, 3, 60) ** 3 / 9, dtype)
    b, tol = matrices.definite(rng, (60, 60), dtype, "well"), 1000 * np.finfo(dtype).eps
    form = scipy.sparse.csr_array if sparse else gl.asarray
    x = gl.asarray(random(rng, (60, 4), dtype))
    result = gl.lobpcg(form(a), x, b=form(b), largest=True, tol=tol)
    assert (type(result.eigenvalues), result.eigenvectors.dtype) == (gl.Array, dtype)
    assert_solved(result, a, True, tol, b)


@pytest.mark.parametrize("form", ["sparse", "dense", "in place"])
def test_a_preconditioner_saves_iterations(rng, form):
    a = laplacian(300) + scipy.sparse.diags(np.arange(300.0) ** 2)
    inverse, x = scipy.sparse.diags(1 / a.diagonal()), rng.standard_normal((300, 3))
    forms = {"sparse": inverse, "dense": inverse.toarray()}
    forms["in place"] = lambda block: block.__itruediv__(a.diagonal()[:, None])
    result = gl.lobpcg(a, x, largest=False, preconditioner=forms[form], tol=1e-8)
    assert_solved(result, a.toarray(), False, 1e-8)
    assert result.iterations < 30


def test_converged_columns_leave_the_block(rng):
    a, widths = gl.asarray(np.diag(np.r_[1000, 100, np.linspace(5, 0, 98)])), []
    result = gl.lobpcg(
        lambda block: widths.append(block.shape[1]) or a @ block,
        rng.standard_normal((100, 3)),
        largest=True,
        tol=1e-8,
    )
    assert result.converged
    assert widths.count(1) > len(widths) / 2


@pytest.mark.parametrize("start", [np.zeros, np.ones, lambda shape: np.full(shape, 1e-200)])
def test_a_start_without_rank(start):
    a = laplacian(30).toarray()
    assert_solved(gl.lobpcg(a, start((30, 4)), largest=False, tol=1e-9), a, False, 1e-9)


@pytest.mark.parametrize(("n", "k"), [(1, 1), (4, 4), (5, 3), (7, 3), (10, 4)])
def test_a_basis_that_would_outgrow_the_space(rng, n, k):
    a = with_spectrum(rng, np.arange(n) + 1.0)
    assert_solved(gl.lobpcg(a, rng.random((n, k)), largest=False, tol=1e-11), a, False, 1e-11)


def test_a_preconditioner_that_loses_rank(rng):
    a, x = with_spectrum(rng, np.arange(40.0)), rng.standard_normal((40, 3))
    result = gl.lobpcg(a, x, largest=True, preconditioner=lambda block: block * 0, tol=1e-9)
    assert_solved(result, a, True, 1e-9)


@pytest.mark.parametrize(("dtype", "penalty", "tol"), [("f8", 1e20, 1e-9), ("f4", 1e8, 1e-5)])
def test_a_penalty_boundary_condition(rng, dtype, penalty, tol):
    a = laplacian(200).toarray().astype(dtype)
    a[0, 0] = a[-1, -1] = penalty
    x = rng.standard_normal((200, 4), dtype)
    result = gl.lobpcg(a, x, largest=False, preconditioner=np.linalg.inv(a), tol=tol)
    assert result.converged
    assert abs(result.eigenvalues - np.linalg.eigvalsh(laplacian(198).toarray())[:4]).max() < tol


def test_a_default_tolerance_that_means_nothing_is_told(rng):
    with pytest.warns(RuntimeWarning, match="no right digit"):
        gl.lobpcg(1e-9 * laplacian(200), rng.standard_normal((200, 2)), largest=False)


def test_a_host_operator_is_told_how_to_be_wrapped(rng):
    a, x = scipy.sparse.linalg.aslinearoperator(laplacian(20)), rng.random((20, 2))
    with pytest.raises(TypeError, match=r"lambda block: operator\(block.get"):
        gl.lobpcg(a, x, largest=True)
    result = gl.lobpcg(lambda block: a(block.get()), x, largest=True)
    assert pickle.loads(pickle.dumps(result)).converged


def test_a_tolerance_under_rounding_keeps_the_answer(rng):
    a = laplacian(40).toarray()
    with pytest.warns(RuntimeWarning, match="not converged"):
        result = gl.lobpcg(a, rng.random((40, 3)), largest=False, tol=0, maxiter=400)
    assert not result.converged
    assert abs(result.eigenvalues - np.linalg.eigvalsh(a)[:3]).max() < 1e-14


def test_only_small_things_leave_the_device(rng):
    a, x = laplacian(20_000), gl.asarray(rng.standard_normal((20_000, 8)))
    with gl.profile() as p, pytest.warns(RuntimeWarning, match="after 5 iterations") as caught:
        result = gl.lobpcg(a, x, largest=True, maxiter=5, tol=1e-9)
    assert (result.converged, result.iterations, caught[0].filename) == (False, 5, __file__)
    assert p.bytes_to_host < 20_000 * 8
    assert p.bytes_to_device < 1.2 * (a.data.nbytes + a.indices.nbytes + a.indptr.nbytes)


def test_the_progress_bar(rng, capsys):
    gl.lobpcg(laplacian(20), rng.random((20, 2)), largest=True, progress=True)
    printed = capsys.readouterr()
    assert printed.out == ""
    assert "2 of 2 converged" in printed.err


@pytest.mark.gpu
def test_a_cupy_matrix_and_callable(rng):
    cupy, sparse = pytest.importorskip("cupy"), pytest.importorskip("cupyx.scipy.sparse")
    a = laplacian(50)
    theirs, x = sparse.csr_matrix(a), rng.random((50, 2))
    for operator in (theirs, lambda block: theirs @ cupy.from_dlpack(block)):
        assert_solved(gl.lobpcg(operator, x, largest=True, tol=1e-9), a.toarray(), True, 1e-9)


def damaged():
    matrix = laplacian(9)
    matrix.indices[3] = 9
    return matrix


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"x": np.ones(9)}, gl.ArgumentError, "n x k"),
        ({"x": np.ones((9, 10))}, gl.ArgumentError, "k from 1 to n"),
        ({"a": np.eye(8)}, gl.ArgumentError, r"must have shape \(9, 9\)"),
        ({"b": laplacian(8)}, gl.ArgumentError, "b has shape"),
        ({"a": damaged()}, gl.ArgumentError, "damaged"),
        ({"a": lambda block: block[1:]}, gl.ArgumentError, "what a returned"),
        ({"preconditioner": lambda block: None}, gl.ArgumentError, "returned None"),
        ({"a": lambda block: block * 1j}, gl.DTypeError, "complex x"),
        ({"tol": -1}, gl.ArgumentError, "tol"),
        ({"maxiter": -1}, gl.ArgumentError, "maxiter"),
        ({"largest": "LM"}, gl.ArgumentError, "True or False"),
        ({"b": -np.eye(9)}, gl.NotPositiveDefiniteError, "b is not"),
        ({"b": np.zeros((9, 9))}, gl.NotPositiveDefiniteError, "b is not"),
        ({"a": np.full((9, 9), np.nan)}, gl.ConvergenceError, "NaN or Inf"),
        ({"x": np.full((9, 2), np.inf)}, gl.ConvergenceError, "NaN or Inf"),
    ],
)
def test_bad_input(rng, options, error, words):
    usual = {"a": laplacian(9), "x": rng.random((9, 2)), "largest": True}
    with pytest.raises(error, match=words):
        gl.lobpcg(**usual | options)


def test_a_matrix_that_is_not_hermitian_does_not_converge(rng):
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = gl.lobpcg(rng.standard_normal((30, 30)), rng.random((30, 2)), largest=True)
    assert not result.converged
    assert "Hermitian" in str(caught[0].message)
