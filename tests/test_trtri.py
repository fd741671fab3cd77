import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st
from judging import assert_conforms, assert_inverse

import gpulinalg as gl
from gpulinalg._cli.demo_jobs import load_benzene
from gpulinalg.conformance import strategies
from gpulinalg.conformance._inverse_cases import triangles
from gpulinalg.conformance._storage import host
from gpulinalg.conformance._values import DTYPES
from gpulinalg.conformance.oracles import gaussian_kernel_factor

METHODS = ["auto", "vendor"]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("method", METHODS)
@given(data=st.data())
def test_any_case_conforms(dtype, method, data):
    assert_conforms(data.draw(strategies.trtri_cases(dtype, strict=True, on_device=None)), method)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("n", "lower", "unit"), [(248, True, True), (496, False, False), (745, True, False)]
)
def test_sizes_past_one_block(rng, dtype, method, n, lower, unit):
    a = triangles(rng, (n, n), dtype, lower, unit)
    result = gl.trtri(gl.asarray(a), lower=lower, unit_diagonal=unit, method=method)
    assert_inverse(result, a, lower, unit)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("n", [128, 496])
@pytest.mark.parametrize("lower", [True, False])
@pytest.mark.parametrize("order", "CF")
def test_ill_conditioned_factor(dtype, n, lower, order):
    factor = gaussian_kernel_factor(n)
    a = np.array(factor if lower else factor.T, dtype, order=order)
    assert_inverse(gl.trtri(gl.asarray(a), lower=lower), a, lower)


@pytest.mark.parametrize("method", METHODS)
def test_benzene(method):
    overlap, fock = load_benzene()
    factor = scipy.linalg.cholesky(overlap, lower=True) + np.triu(overlap, 1)
    inverse = gl.trtri(gl.asarray(factor), lower=True, method=method)
    energies = np.linalg.eigvalsh((inverse @ fock @ inverse.T).get())
    assert energies[0] == pytest.approx(-11.238, abs=1e-3)
    assert abs(energies - scipy.linalg.eigh(fock, overlap, eigvals_only=True)).max() < 1e-9


@pytest.mark.parametrize("method", METHODS)
def test_singular_loses_nothing(put, method):
    a = put(np.array([[1.0, 2], [0, 0]]))
    with pytest.raises(gl.SingularMatrixError, match=r"a\[1, 1\]") as caught:
        gl.trtri(a, lower=False, out=a, method=method)
    assert (caught.value.index, caught.value.batch_index) == (1, None)
    assert np.array_equal(host(a), [[1, 2], [0, 0]])
    inverse = gl.trtri(a, lower=False, unit_diagonal=True, method=method)
    assert np.array_equal(host(inverse), [[1, -2], [0, 1]])


def test_the_first_singular_matrix_of_a_batch_is_named(put):
    a = np.ones((2, 3, 4, 4))
    a[1, 0, 2, 2] = a[1, 0, 3, 3] = a[1, 2, 0, 0] = -0.0
    with pytest.raises(gl.SingularMatrixError) as caught:
        gl.trtri(put(a), lower=True)
    assert (caught.value.index, caught.value.batch_index) == (2, (1, 0))


@pytest.mark.parametrize("method", METHODS)
def test_nan_is_carried_but_the_other_triangle_stays_zero(method):
    result = gl.trtri([[1, 0, 0], [np.nan, 1, 0], [1, 1, 1]], lower=True, method=method)
    assert np.isnan(result[1, 0])
    assert not np.triu(result, 1).any()


def test_integers_and_a_broadcast_batch(put):
    assert np.array_equal(host(gl.trtri(put([[2, 9], [4, 1]]), lower=True)), [[0.5, 0], [-2, 1]])
    batch = np.broadcast_to(2.0, (3, 2, 2))
    assert_inverse(gl.trtri(batch, lower=True), batch, True)


@pytest.mark.parametrize("order", "CF")
def test_the_left_residual_is_small_in_either_order(order):
    """X S X^T, the usual use of an inverse factor, needs X A near I."""
    factor = np.asarray(gaussian_kernel_factor(496), order=order)
    inverse = gl.trtri(factor, lower=True)
    bound = 496 * np.finfo(float).eps * (abs(inverse) @ abs(factor)).max()
    assert abs(inverse @ factor - np.eye(496)).max() < bound
