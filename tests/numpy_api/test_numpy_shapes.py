"""NumPy's functions of shapes give NumPy's values, types, views and refusals."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from twins import (
    INEXACT,
    SHAPES,
    STORED,
    agree,
    agree_as_views,
    arrays,
    assert_same,
    axes_of,
    twins,
)

import gpulinalg as gl

AXIS = st.integers(-4, 3)
OFFSET = st.integers(-5, 5)
ORDER = st.sampled_from("CFAK")


@given(arrays(), st.data())
def test_axes_move(a, data):
    ndim = a.host.ndim
    order = data.draw(st.none() | st.permutations(range(ndim)) | st.lists(AXIS, max_size=3))
    agree_as_views(np.transpose, a, order and tuple(order))
    agree_as_views(np.swapaxes, a, data.draw(AXIS), data.draw(AXIS))
    agree_as_views(np.matrix_transpose, a)
    count = data.draw(st.integers(0, 2))
    axes = st.lists(AXIS, min_size=count, max_size=count).map(tuple) | AXIS
    agree_as_views(np.moveaxis, a, data.draw(axes), data.draw(axes))
    if ndim:
        agree_as_views(np.squeeze, a, axis=data.draw(axes_of(ndim)))


@given(arrays(), st.data(), ORDER, st.sampled_from([None, True, False]))
def test_reshape_and_ravel(a, data, order, copy):
    shape = data.draw(st.permutations([*a.host.shape, 1]))
    shape = data.draw(st.sampled_from([tuple(shape), (*shape[:1], -1), -1, (5,)]))
    agree_as_views(np.reshape, a, shape, order=order, copy=copy)
    agree_as_views(np.ravel, a, order)


@given(arrays(), st.data())
def test_broadcast_to(a, data):
    shape = data.draw(hnp.broadcastable_shapes(a.host.shape, min_side=0) | SHAPES)
    agree_as_views(np.broadcast_to, a, shape)


@given(arrays(specials=[np.nan, np.inf]), OFFSET, AXIS, AXIS)
def test_diagonals_and_triangles(a, k, axis1, axis2):
    agree_as_views(np.diagonal, a, k, axis1, axis2)
    agree_as_views(np.diagonal, a)
    agree_as_views(np.linalg.diagonal, a, offset=k)
    for function in (np.diag, np.tril, np.triu):
        agree_as_views(function, a, k)


@given(st.data(), SHAPES, st.none() | AXIS, st.none() | st.sampled_from(STORED))
def test_joining(data, shape, axis, dtype):
    longer = st.integers(0, 3).map(lambda n: (n, *shape[1:]))
    others = st.lists(arrays(st.just(shape) | longer, may_stay_on_host=True), max_size=2)
    parts = data.draw(st.permutations([data.draw(arrays(shape)), *data.draw(others)]))
    agree(np.concatenate, parts, axis, dtype=dtype)
    agree(np.stack, parts, axis=axis or 0, dtype=dtype)
    agree(np.hstack, parts)
    agree(np.vstack, parts)


@given(st.data(), SHAPES, AXIS, st.sampled_from(INEXACT))
def test_joining_arrays_of_one_type(data, shape, axis, dtype):
    other = st.sampled_from([shape, shape, (2, *shape[1:]), (*shape[:-1], 2), (1, *shape)])
    parts = [data.draw(arrays(own, [dtype])) for own in (shape, data.draw(other), shape)]
    for function in (np.concatenate, np.stack):
        agree(function, parts, axis)
    agree(np.hstack, parts)
    agree(np.vstack, parts)


def test_joining_takes_numbers_lists_rows_and_out():
    a = twins(np.arange(6.0).reshape(2, 3))
    agree(np.concatenate, a)
    agree(np.stack, a, axis=1)
    agree(lambda x: np.hstack([x[0], 1.5, [7, 8], x.sum()]), a)
    out = gl.empty((4, 3))
    assert np.concatenate([a.device, a.host], out=out) is out
    assert_same(out, np.vstack([a.host] * 2))


@given(arrays(), st.none() | st.sampled_from(STORED), ORDER, st.none() | SHAPES)
def test_arrays_like_another(a, dtype, order, shape):
    agree_as_views(np.copy, a, order)
    agree(np.ones_like, a, dtype, order, shape=shape)
    agree(np.full_like, a, 2.5, dtype, shape=shape)
    found, wanted = agree(np.zeros_like, a, dtype, order=order, shape=shape)
    empty = np.empty_like(a.device, dtype, order=order, shape=shape)
    assert (empty.shape, empty.dtype, empty.strides) == (found.shape, found.dtype, found.strides)
    if wanted.ndim == 2 and min(wanted.shape + a.host.shape) > 1:
        assert found.strides == wanted.strides


@pytest.mark.parametrize(
    "make",
    [
        lambda x: np.zeros((2, 3), like=x),
        lambda x: np.ones(3, np.complex64, like=x),
        lambda x: np.empty((0, 2), dtype=bool, like=x),
        lambda x: np.full((2, 2), 3, like=x),
        lambda x: np.full((2, 3), x, order="F", like=x),
        lambda x: np.eye(3, like=x),
        lambda x: np.eye(2, 4, k=1, dtype=np.float32, like=x),
        lambda x: np.identity(2, like=x),
        lambda x: np.arange(1, 7, 2, like=x),
        lambda x: np.arange(3, dtype=float, like=x),
        lambda x: np.asarray([True, False], like=x),
        lambda x: np.asarray(np.ones((2, 3)), order="F", like=x),
        lambda x: np.array([[1, 2j]], like=x),
        lambda x: np.array(x, np.float32, like=x),
    ],
)
def test_like_makes_an_array_beside_another(make):
    found, wanted = agree(make, twins([1.0, 2, 3]))
    assert not wanted.size or found.strides == wanted.strides


def test_new_arrays_are_on_the_device_of_the_array_and_not_the_current_one():
    x = gl.ones(3)
    with gl.device("cpu"):
        made = np.zeros_like(x), np.eye(2, like=x), np.outer(x, [1, 2]), np.dot(2, x)
    assert all(each.device == x.device for each in made)


def test_asarray_keeps_an_array_and_array_copies_it():
    x = gl.ones(3)
    assert np.asarray(x, like=x) is x
    assert np.array(x, like=x).ptr != x.ptr


def test_shape_ndim_and_size():
    x = gl.ones((2, 3))
    assert (np.shape(x), np.ndim(x), np.size(x), np.size(x, -1)) == ((2, 3), 2, 6, 3)
