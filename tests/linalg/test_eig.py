"""eig and eigvals, against NumPy."""

import numpy as np
import pytest
import scipy.optimize
from everyday import adjoint, each_type, host, layouts_of, normal, wide
from everyday import routes as routes

import gpulinalg as gl
from gpulinalg._ops.arrays import device_copy
from gpulinalg._ops.linalg import eig
from gpulinalg.conformance._engine import hard_matrices

on_each_route = pytest.mark.usefixtures("routes")


def residual(a, values, vectors):
    """Return the largest residual norm of any matrix, in units of its n eps times its norm."""
    eps, n = float(np.finfo(a.dtype).eps), a.shape[-1]
    size = np.maximum(abs(wide(a)).max((-2, -1), keepdims=True), 1e-305)
    a, values, vectors = wide(a) / size, wide(values)[..., None, :] / size, wide(vectors)
    errors = np.linalg.norm(a @ vectors - vectors * values, axis=-2).max(-1)
    return (errors / np.maximum(np.linalg.norm(a, axis=(-2, -1)), 1)).max() / (n * eps)


def distance(found, wanted):
    """Return the largest distance between the eigenvalues, in their best pairing."""
    distances = abs(wide(found)[:, None] - wanted)
    return distances[scipy.optimize.linear_sum_assignment(distances)].max()


def check_form(a, values, vectors):
    assert values.dtype == vectors.dtype == np.result_type(a, np.complex64)
    values, vectors = wide(values), wide(vectors)
    assert np.allclose(np.linalg.norm(vectors, axis=-2), 1, 0, 50 * np.finfo(a.dtype).eps)
    if a.dtype.kind == "f":
        columns, firsts = vectors.mT, values.imag > 0
        seconds = np.roll(firsts, 1, -1)
        assert np.array_equal(seconds, values.imag < 0)
        assert np.array_equal(values[seconds], values[firsts].conj())
        assert np.array_equal(columns[seconds], columns[firsts].conj())
        assert not columns[values.imag == 0].imag.any()


@each_type
@pytest.mark.parametrize(
    "shape", [(1, 1), (2, 2), (40, 2, 2), (5, 7, 3, 3), (9, 8, 8), (35, 35)], ids=str
)
@on_each_route
def test_random_matrices(put, dtype, shape):
    a = normal(shape, dtype)
    values, vectors = gl.eig(put(a))
    alone = gl.eigvals(put(a))
    assert type(values) is type(vectors) is type(alone) is type(put(a))
    check_form(a, values, vectors)
    assert residual(a, values, vectors) < 5
    for at in np.ndindex(shape[:-2]):
        for found in (values, alone):
            assert (
                distance(host(found)[at], np.linalg.eigvals(wide(a[at])))
                < 3000 * np.finfo(dtype).eps
            )


@each_type
@pytest.mark.parametrize("n", [4, 13])
@on_each_route
def test_hard_matrices(dtype, n):
    named = [hard_matrices.general(name, n, n, dtype) for name in hard_matrices.NAMES]
    cycle = np.roll(np.eye(n, dtype=dtype), 1, 0)  # The usual shifts make no progress on it.
    a = np.stack([*named, *(x.T for x in named), cycle, cycle + cycle.T, cycle - cycle.T])
    values, vectors = gl.eig(a)
    check_form(a, values, vectors)
    for at, matrix in enumerate(a):
        assert residual(matrix, values[at], vectors[at]) < 10, at


@each_type
@on_each_route
def test_repeated_eigenvalues_of_a_hermitian_matrix_have_independent_vectors(dtype):
    q = np.linalg.qr(normal((30, 6, 6), np.result_type(dtype, float))).Q
    a = ((q * [1, 1, 1, 2, 2, 3]) @ adjoint(q)).astype(dtype)
    assert np.linalg.cond(wide(gl.eig(a).eigenvectors)).max() < 1000


@each_type
@on_each_route
def test_a_permuted_triangle_gives_its_diagonal_exactly(dtype):
    a = np.tril(normal((7, 7), dtype), -1) + np.diag([2, 2, 2, 2, -1, -1, 0]).astype(dtype)
    order = [3, 0, 6, 2, 5, 1, 4]
    for matrix in (a, a.T, a[np.ix_(order, order)]):
        assert sorted(gl.eigvals(matrix).tolist(), key=abs) == [0, -1, -1, 2, 2, 2, 2]


@each_type
@on_each_route
def test_balancing_undoes_a_change_of_units(dtype):
    a, units = normal((6, 6), dtype), 2.0 ** (np.arange(6) * 8)
    scaled = (a * units / units[:, None]).astype(dtype)
    assert distance(gl.eigvals(scaled), np.linalg.eigvals(wide(a))) < 300 * np.finfo(dtype).eps


@on_each_route
def test_any_layout_gives_the_same_and_is_left_unchanged():
    for a in (normal((5, 5), complex), normal((2, 3, 5, 5))):
        for view in layouts_of(a):
            assert residual(a, *gl.eig(view)) < 5
            assert np.array_equal(view.get(), a)


@each_type
@on_each_route
def test_a_matrix_changes_no_bit_of_its_neighbours(dtype):
    a = normal((6, 5, 5), dtype)
    before = gl.eig(a)
    a[1], a[3] = hard_matrices.general("near overflow", 5, 5, dtype), np.roll(np.eye(5), 1, 0)
    for old, new in zip(before, gl.eig(a), strict=True):
        assert np.array_equal(old[::2], new[::2])


@pytest.mark.parametrize("name", ["eig", "eigvals"])
@on_each_route
def test_bad_matrices_are_refused_by_name(name):
    a = normal((2, 2, 3, 3))
    with pytest.raises(gl.ArgumentError, match=f"^{name}: .* not square"):
        getattr(gl, name)(a[..., :2])
    a[1, 0, 2, 1] = np.inf
    with pytest.raises(gl.ConvergenceError, match=rf"^{name}: a\[1, 0\] holds NaN or Inf"):
        getattr(gl, name)(a)


@on_each_route
def test_empty_shapes_and_integers():
    assert [x.shape for x in gl.eig(np.ones((2, 0, 0)))] == [(2, 0), (2, 0, 0)]
    assert gl.eigvals(np.ones((0, 3, 3))).shape == (0, 3)
    assert np.allclose(gl.eigvals([[0, -1], [1, 0]]), [1j, -1j])


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize(("name", "spoilt"), [("eig", -2), ("eig", 5), ("eigvals", 5)])
def test_only_a_wrong_result_of_the_vendor_is_redone(
    monkeypatch, without_teams, dtype, name, spoilt
):
    backend, calls, redone = gl.empty(0)._view.backend, [], []
    on_host = eig._on_host

    def call(routine, *arguments):
        info = type(backend).call(backend, routine, *arguments)
        calls.append(routine)
        if len(calls) == 2:
            device_copy.scale(arguments[spoilt], 1.001)
        return info

    monkeypatch.setitem(vars(backend), "call", call)
    monkeypatch.setitem(vars(backend), "needs_result_checks", True)
    monkeypatch.setattr(eig, "_on_host", lambda *views: redone.append(1) or on_host(*views))
    a = normal((3, 20, 20), dtype)
    found = getattr(gl, name)(a)
    assert len(redone) == 1
    assert distance((found[0] if name == "eig" else found)[1], np.linalg.eigvals(a[1])) < 1e-11
    if name == "eig":
        check_form(a, *found)


@pytest.mark.parametrize("teams", [16 << 10], indirect=True)
@pytest.mark.parametrize("dtype", [np.dtype("float64"), np.dtype("complex64")], ids=str)
def test_a_batch_past_shared_memory_takes_one_launch(teams, dtype):
    a = normal((4, 27, 27), dtype)
    with gl.profile() as profile:
        values, vectors = gl.eig(gl.asarray(a))
    assert profile.calls[-1].routine == "eig_small.cu"
    assert [dict(program.macros)["IN_SHARED"] for program in teams.programs()] == [0]
    check_form(a, values, vectors)
    assert residual(a, values, vectors) < 5


@on_each_route
@each_type
def test_every_scale_gives_the_scaled_eigenvalues(dtype):
    a = np.array([[0.9 + 0.9j, 0.5], [0.3, -0.2]])
    a, limits = a if dtype.kind == "c" else a.real, np.finfo(dtype)
    edge = int(np.log2(limits.eps / np.sqrt(limits.tiny)))  # geev itself scales from here on.
    exponents = [*range(edge - 1, edge + 3), limits.maxexp - 2]
    for scale in 2.0 ** np.array([*exponents, *(4 - x for x in exponents), -edge, -edge - 1]):
        found = wide(gl.eigvals((a * scale).astype(dtype))) / scale
        assert distance(found, np.linalg.eigvals(a)) < 20 * limits.eps
