"""lobpcg's constraints and callback."""

import warnings

import numpy as np
import pytest
import scipy.linalg
from everyday import adjoint, each_type, host, normal, wide

import gpulinalg as gl

N = 60


def problem(dtype=float):
    a, b = normal((2, N, N), dtype) / 20
    levels = np.diag(np.arange(1, N + 1)).astype(dtype)
    return (
        levels + a + adjoint(a),
        np.eye(N, dtype=dtype) + b @ adjoint(b),
        normal((N, 3), dtype, 1),
    )


@each_type
@pytest.mark.parametrize("has_b", [False, True])
def test_known_eigenvectors_as_constraints_give_the_next(put, dtype, has_b):
    a, b, x = problem(dtype)
    values, vectors = scipy.linalg.eigh(wide(a), wide(b) if has_b else None)
    y = vectors[:, [0, 1, 2, 3, 1]].astype(dtype)  # One is repeated, and x starts inside them.
    x[:, 0] = y[:, 0]
    given, tol = put(y.copy()), 3000 * np.finfo(dtype).eps
    found = gl.lobpcg(
        a, x, largest=False, b=b if has_b else None, constraints=given, tol=tol, maxiter=500
    )
    assert type(found.eigenvectors) is type(given)
    assert np.array_equal(host(given), y)
    assert np.allclose(host(found.eigenvalues), values[4:7], 0, tol)
    assert abs(adjoint(b @ y if has_b else y) @ wide(found.eigenvectors)).max() < tol / 10


def test_any_constraints_give_the_eigenpairs_of_the_projected_problem():
    a, b, x = problem()
    y = normal((N, 5), complex, 2)
    found = gl.lobpcg(a, x, largest=True, b=b, constraints=y, tol=1e-9, preconditioner=np.eye(N))
    free = scipy.linalg.null_space(adjoint(b @ y))
    wanted = scipy.linalg.eigvalsh(adjoint(free) @ a @ free, adjoint(free) @ b @ free)
    assert found.converged
    assert np.allclose(found.eigenvalues, wanted[:-4:-1], 1e-12)


@pytest.mark.parametrize("columns", [0, 2])
def test_constraints_that_span_nothing_change_nothing(columns):
    a, _, x = problem()
    plain = gl.lobpcg(a, x, largest=True, tol=1e-8)
    found = gl.lobpcg(a, x, largest=True, tol=1e-8, constraints=np.zeros((N, columns)))
    assert np.array_equal(found.eigenvectors, plain.eigenvectors)


def test_the_callback_sees_each_iteration_once_and_cannot_disturb_it():
    a, _, x = problem()
    seen = []

    def callback(state):
        v = state.eigenvectors.get()
        norms = np.linalg.norm(a @ v - v * state.eigenvalues, axis=0)
        assert np.allclose(norms, state.residual_norms, 0, 1e-11)
        seen.append(state.iterations)
        state.eigenvectors[...] = state.eigenvalues[...] = state.residual_norms[...] = 0
        return seen  # Only True stops it.

    found = gl.lobpcg(a, x, largest=True, tol=1e-8, callback=callback)
    assert seen == list(range(1, found.iterations + 1))
    assert np.array_equal(found.eigenvectors, gl.lobpcg(a, x, largest=True, tol=1e-8).eigenvectors)


@pytest.mark.parametrize("kind", [bool, np.bool_, lambda answer: gl.asarray(answer, dtype=bool)])
def test_the_callback_can_stop_it_with_no_warning(kind):
    a, _, x = problem()
    with warnings.catch_warnings(action="error"):
        found = gl.lobpcg(a, x, largest=True, callback=lambda state: kind(state.iterations == 3))
    assert (found.iterations, found.converged) == (3, False)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("constraints", np.ones(N)), ("constraints", np.ones((2, N))),
        ("constraints", np.eye(N, N - 2)), ("constraints", np.full((N, 1), np.nan)),
        ("callback", 3),
    ],
)  # fmt: skip
def test_bad_options_are_named(name, value):
    a, _, x = problem()
    with pytest.raises(gl.ArgumentError) as caught:
        gl.lobpcg(a, x, largest=True, **{name: value})
    assert caught.value.argument == name
