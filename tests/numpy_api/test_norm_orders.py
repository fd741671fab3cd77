"""gl.norm and NumPy's norms, in every order."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from twins import FEWER, INEXACT, agree, arrays, assert_same, twins

import gpulinalg as gl

ORDERS = [None, "fro", "nuc", 0, 1, -1, 2, -2, 3, 0.5, -0.5, 2.5, np.inf, -np.inf]
TYPES = [*INEXACT, "int32"]
SHAPES = hnp.array_shapes(min_dims=1, max_dims=3, min_side=1, max_side=4)


def is_by_svd(order, axis, ndim):
    return order in ("nuc", 2, -2) and (ndim if axis is None else np.size(axis)) == 2


@pytest.mark.parametrize("order", ORDERS)
@FEWER
@given(data=st.data(), shape=SHAPES, keepdims=st.booleans())
def test_orders(order, data, shape, keepdims):
    one = st.integers(-len(shape), len(shape) - 1)
    axis = data.draw(st.none() | one | st.tuples(one, one))
    specials = [] if is_by_svd(order, axis, len(shape)) else [np.nan, np.inf]
    a = data.draw(arrays(shape, TYPES, specials))
    # NumPy's square of a complex Inf is NaN.
    if a.host.dtype.kind == "c" and np.isinf(a.host).any():
        return
    try:
        with np.errstate(all="ignore"):
            wanted = np.linalg.norm(a.host, order, axis, keepdims)
    except ValueError:
        with pytest.raises(gl.ArgumentError):
            np.linalg.norm(a.device, order, axis, keepdims)
        return
    tolerance = 100 * np.finfo(wanted.dtype).eps
    assert_same(np.linalg.norm(a.device, order, axis, keepdims), wanted, tolerance, tolerance)
    on_host = gl.norm(a.host, axis=axis, ord=order, keepdims=keepdims)
    np.testing.assert_allclose(on_host, wanted, tolerance, tolerance, strict=True)


@given(st.data(), arrays(SHAPES, TYPES), st.sampled_from([1, -1, 3, np.inf]), st.booleans())
def test_vector_norm_and_matrix_norm(data, a, order, keepdims):
    axis = data.draw(st.none() | hnp.valid_tuple_axes(a.host.ndim, min_size=1))
    agree(np.linalg.vector_norm, a, axis=axis, keepdims=keepdims, eps=20)
    agree(np.linalg.vector_norm, a, axis=axis, keepdims=keepdims, ord=order, eps=20)
    agree(np.linalg.matrix_norm, a, keepdims=keepdims, eps=20)
    agree(np.linalg.matrix_norm, a, keepdims=keepdims, ord=order, eps=20)


@pytest.mark.parametrize("shape", [(0,), (0, 3), (3, 0), (0, 0), (0, 2, 2)])
@pytest.mark.parametrize("order", ORDERS)
def test_empty_arrays(shape, order):
    axis = -1 if len(shape) == 1 else (-2, -1)
    if order in (1, 2, np.inf) or (order == "nuc" and len(shape) > 1):  # Older NumPy refuses.
        assert_same(gl.norm(gl.empty(shape), ord=order, axis=axis), np.zeros(shape[:-2]))
    else:
        agree(np.linalg.norm, twins(np.empty(shape)), order, axis)


@pytest.mark.parametrize("dtype", INEXACT)
@pytest.mark.parametrize("order", [1, 2, 3, 40, -1, -3, 0.5, np.inf, "fro", "nuc"])
@pytest.mark.parametrize("end", ["large", "small"])
def test_no_order_overflows_or_underflows(dtype, order, end):
    limits = np.finfo(dtype)
    scale = 2.0 ** (limits.maxexp - 8 if end == "large" else limits.minexp + 8)
    values = np.array([[3, -4], [1, 2]]) * (1 + 1j if "complex" in dtype else 1)
    values = values if isinstance(order, str) else values.ravel()
    found = float(gl.norm((values * scale).astype(dtype), ord=order))
    assert found / scale == pytest.approx(np.linalg.norm(values, order), rel=20 * float(limits.eps))


def test_no_order_is_the_root_of_all_squares_over_any_axes():
    x = gl.ones((2, 3, 6))
    assert_same(gl.norm(x, axis=(2, 0, 1), keepdims=True), np.full((1, 1, 1), 6.0))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"ord": 1}, "for one axis or two, and there are 3"),
        ({"ord": "fro", "axis": 0}, "not valid for vectors"),
        ({"ord": np.nan, "axis": 0}, "not valid for vectors"),
        ({"ord": 3, "axis": (0, 1)}, "not valid for matrices. Use 'fro', 'nuc', 1"),
        ({"ord": 1, "axis": (0, 0)}, "twice"),
        ({"keepdims": "yes"}, "keepdims"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(gl.ArgumentError, match=words):
        gl.norm(gl.ones((2, 2, 2)), **options)


def test_a_prepared_norm_still_refuses_arguments_that_equal_its_own():
    a = gl.asarray(np.ones((2, 3)))
    for _ in range(2):
        assert gl.norm(a, ord=1, axis=(1, 0)).item() == 3
    for options in [{"ord": 1, "axis": (True, 0)}, {"ord": 1 + 0j, "axis": (1, 0)}]:
        with pytest.raises(gl.ArgumentError):
            gl.norm(a, **options)
