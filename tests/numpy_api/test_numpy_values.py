"""NumPy's reductions, and its element-wise functions that are not ufuncs."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from twins import FEWER, INEXACT, STORED, Twins, agree, arrays, assert_same, axes_of, on_both, twins

import gpulinalg as gl

SPECIALS = [np.nan, np.inf, -np.inf]
# On a GPU, each mixture of types compiles a kernel.
FEW = ["float32", "complex128"]
NUMBERS = st.sampled_from([-1, 0, 2, 0.5, np.nan, np.float32(1), True])


def broadcastable(count):
    return hnp.mutually_broadcastable_shapes(num_shapes=count, min_side=0, max_side=3, max_dims=3)


@given(st.data(), broadcastable(3))
def test_where(data, shapes):
    first, *others = shapes.input_shapes
    condition = data.draw(arrays(first, ["bool", "float32"], SPECIALS))
    x, y = (
        data.draw(arrays(shape, FEW, SPECIALS, may_stay_on_host=True) | NUMBERS) for shape in others
    )
    agree(np.where, condition, x, y)


def test_where_alone_gives_positions_that_index():
    host, x = twins([[0.0, 2, 0], [np.nan, 0, 5]])
    assert all(map(np.array_equal, np.where(x), np.where(host)))
    assert_same(x[:, np.where(x[0] > 1)[0]], host[:, [1]])


@given(st.data(), broadcastable(3))
def test_clip(data, shapes):
    first, *others = shapes.input_shapes
    a = data.draw(arrays(first, ["float32", "int64"], SPECIALS))
    low, high = (
        data.draw(arrays(shape, ["float64"], SPECIALS, may_stay_on_host=True) | NUMBERS | st.none())
        for shape in others
    )
    agree(np.clip, a, low, high)
    agree(np.clip, a, min=low, max=high)


def test_clip_in_place_and_past_the_range_of_integers():
    x = gl.asarray([-2.0, 0.5, 3])
    assert np.clip(x, 0, 1, out=x) is x
    assert_same(x, np.array([0, 0.5, 1]))
    agree(np.clip, twins(np.uint8([1, 200])), -5, 1000)


@given(arrays(dtypes=[*INEXACT, "int64"], specials=[np.nan]), st.booleans())
def test_parts_and_angle(a, deg):
    agree(np.real, a)
    agree(np.imag, a)
    agree(np.angle, a, deg, eps=8)


@given(st.data(), broadcastable(2), st.sampled_from([0, 1e-5, 0.6]), st.sampled_from([0, 1, 9]))
def test_allclose(data, shapes, rtol, atol):
    a = data.draw(arrays(shapes.input_shapes[0], [*FEW, "int32"], SPECIALS))
    other = arrays(shapes.input_shapes[1], FEW, SPECIALS, may_stay_on_host=True)
    b = data.draw(other | NUMBERS | st.just(a) | st.just(np.inf))
    pair = data.draw(st.permutations([a, b]))
    found, wanted = on_both(np.allclose, *pair, rtol, atol, equal_nan=data.draw(st.booleans()))
    assert found is wanted


def test_allclose_takes_tolerances_on_the_device():
    assert np.allclose([1, 2], [1.5, 2], atol=gl.asarray([0.6, 0]))
    assert not np.allclose(1, 1.5, rtol=gl.asarray(0.1))


@pytest.mark.parametrize(
    "name", ["sum", "prod", "mean", "var", "std", "max", "amin", "any", "all", "count_nonzero"]
)
@FEWER
@given(data=st.data(), keepdims=st.booleans())
def test_reductions(name, data, keepdims):
    shapes = hnp.array_shapes(min_dims=1, max_dims=3, min_side=0, max_side=3)
    a = data.draw(arrays(shapes, [x for x in STORED if x != "uint8"], [np.nan]))
    axis = data.draw(axes_of(a.host.ndim))
    agree(getattr(np, name), a, axis, keepdims=keepdims, eps=30)


@given(arrays(specials=[np.nan], dtypes=["float32", "complex128", "int32"]), st.integers(-2, 1))
def test_positions_and_running_sums(a, axis):
    for function in (np.argmax, np.argmin, np.cumsum):
        agree(function, a)
        agree(function, a, axis=axis)


def test_reductions_take_each_way_of_passing_arguments():
    a = twins(np.arange(6.0).reshape(2, 3))
    agree(np.sum, a=a, axis=1)
    agree(np.sum, a, 0, np.float32, None, True)
    agree(np.var, a, 1, None, None, 1, eps=4)
    agree(np.std, a, correction=1, where=True, eps=4)
    agree(np.max, a, 0, None, True)
    out = Twins(np.empty(3), gl.empty(3))
    assert agree(np.sum, a.host, 0, out=out)[0] is out.device


def test_arange_refuses_a_step_of_zero():
    with pytest.raises(gl.ArgumentError, match="the step is 0"):
        np.arange(0, 1, 0, like=gl.ones(1))


def test_a_product_of_booleans_is_a_count():
    mask = np.array([[True, True], [False, True]])
    product = np.dot(gl.asarray(mask, bool), gl.asarray(mask, bool))
    assert product.get().tolist() == [[1, 2], [0, 1]]
    assert (product > 0).get().tolist() == (mask @ mask).tolist()
