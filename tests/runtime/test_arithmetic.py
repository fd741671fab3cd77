"""An Array's glue: arithmetic, chosen columns and concat, against NumPy."""

import operator

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import gpulinalg as gl
from gpulinalg.conformance._engine.draws import rngs, storages
from gpulinalg.conformance._engine.storage import GuardedArray
from gpulinalg.conformance._engine.values import DTYPES, random

OPERATORS = [operator.add, operator.sub, operator.mul, operator.truediv]
IN_PLACE = [operator.iadd, operator.isub, operator.imul, operator.itruediv]
TYPE_PAIRS = [(x, x) for x in DTYPES] + [(DTYPES[0], DTYPES[1]), (DTYPES[2], DTYPES[1])]
shape_pairs = mutually_broadcastable_shapes(num_shapes=2, max_dims=4, min_side=0, max_side=5)


def stored(data, shape, dtype, on_device=True):
    values = random(data.draw(rngs), shape, dtype)
    return values, GuardedArray(values, data.draw(storages(len(shape), on_device)))


def assert_same(result, expected):
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    assert np.allclose(result.get(), expected, 4 * np.finfo(expected.dtype).eps, 0)


@given(st.data(), shape_pairs, st.sampled_from(TYPE_PAIRS), st.sampled_from(OPERATORS))
def test_arithmetic(data, shapes, dtypes, operate):
    places = data.draw(st.sampled_from([(True, True), (True, False), (False, True)]))
    (a, x), (b, y) = map(stored, [data] * 2, shapes.input_shapes, dtypes, places)
    assert_same(operate(x.view, y.view), np.asarray(operate(a, b)))
    assert x.is_untouched()
    assert y.is_untouched()


@given(st.data(), shape_pairs, st.sampled_from(DTYPES), st.sampled_from(IN_PLACE))
def test_arithmetic_in_place(data, shapes, dtype, operate):
    a, x = stored(data, shapes.result_shape, dtype)
    b, y = stored(data, shapes.input_shapes[0], dtype, data.draw(st.booleans()))
    assert operate(x.view, y.view) is x.view
    assert_same(x.view, operate(a, b))
    assert x.padding_is_untouched()


@pytest.mark.parametrize("operate", OPERATORS)
@pytest.mark.parametrize("scalar", [3, 0.1, 2j, np.float64(0.1), np.float32(2)])
def test_a_python_number_takes_the_arrays_precision(operate, scalar):
    values = np.float32([1, -2.5, 7])
    assert_same(operate(gl.asarray(values), scalar), operate(values, scalar))
    assert_same(operate(scalar, gl.asarray(values)), operate(scalar, values))


def test_special_values():
    values = np.array([0.0, -0.0, np.inf, np.nan, 1e-310])
    x = gl.asarray(values)
    with np.errstate(all="ignore"):
        assert np.array_equal((1 / x).get(), 1 / values, equal_nan=True)
    assert (-x[:3]).get().tobytes() == (-values[:3]).tobytes()
    assert (-gl.asarray([complex(np.inf, 1)])).get() == complex(-np.inf, -1)
    assert np.allclose((gl.asarray([1e300 + 1e300j]) / (1e300 - 1e300j)).get(), 1j)


def test_an_overlapping_update_reads_the_old_values():
    values = np.arange(250_000.0).reshape(500, 500)
    x = gl.asarray(values)
    x += x.T
    x[1:] -= x[:-1]
    x /= x[0, 1]
    values = values + values.T
    values[1:] = np.diff(values, axis=0)
    assert np.array_equal(x.get(), values / values[0, 1])


def test_refused_arithmetic_changes_nothing():
    x, host = gl.ones((2, 3)), np.ones((2, 3))
    for other, words in [
        (np.ones(2), "broadcast"),
        (np.ones((4, 2, 3)), "x has shape"),
        (1j, "hold"),
    ]:
        with pytest.raises(gl.Error, match=words):
            x += other
    with pytest.raises(TypeError, match=r"\.get\(\)"):
        host -= x
    assert x.get().tolist() == host.tolist() == [[1] * 3] * 2


@st.composite
def choices(draw):
    shape = tuple(draw(st.lists(st.integers(1, 5), min_size=1, max_size=4)))
    axis = draw(st.integers(0, len(shape) - 1))
    n = shape[axis]
    listed = st.lists(st.integers(-n, n - 1), max_size=7)
    chosen = draw(listed | st.lists(st.booleans(), min_size=n, max_size=n).map(np.array))
    key = [draw(st.sampled_from([slice(None), slice(None, None, -2), 0])) for _ in shape]
    key[axis] = chosen
    return shape, tuple(key)


@given(st.data(), choices(), st.sampled_from(DTYPES))
def test_masks_and_lists_read_and_assign_as_in_numpy(data, choice, dtype):
    shape, key = choice
    a, x = stored(data, shape, dtype)
    assert_same(x.view[key], a[key])
    kept = data.draw(st.integers(0, a[key].ndim))
    b, y = stored(data, a[key].shape[kept:], dtype, data.draw(st.booleans()))
    x.view[key], a[key] = y.view, b
    assert_same(x.view, a)
    assert x.padding_is_untouched()


def test_columns_are_permuted_in_place_and_updated():
    values = np.arange(40_000.0).reshape(-1, 4)
    x = gl.asarray(values)
    for array in (x, values):
        array[:, [2, 0, 3, 1]] = array
        array[:, [0, 1, 3]] *= 2
    assert np.array_equal(x.get(), values)


@pytest.mark.parametrize(
    "key",
    [[3], [-4], [True, False], [0.5], [[0]], gl.Array, ([0], [3]), ([0, 1], [0, 1, 2])],
    ids=str,
)
def test_a_bad_choice_is_refused(key):
    x = gl.ones((3, 3))
    with pytest.raises((IndexError, gl.Error)):
        x[key]
    with pytest.raises((IndexError, gl.Error)):
        x[key] = 5
    assert (x.get() == 1).all()


@given(st.data(), st.lists(st.integers(0, 4), min_size=1, max_size=3), st.sampled_from(TYPE_PAIRS))
def test_concat(data, shape, dtypes):
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    parts = []
    for dtype in dtypes:
        shape[axis] = data.draw(st.integers(0, 4))
        parts.append(stored(data, tuple(shape), dtype, data.draw(st.booleans())))
    expected = np.concatenate([values for values, _ in parts], axis)
    assert_same(gl.concat((x.view for _, x in parts), axis), expected)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (([],), "no arrays"),
        (([np.ones((2, 3)), np.ones((2, 4))],), r"arrays\[1\] has shape \(2, 4\)"),
        (([np.ones(2)], 1), "out of range"),
    ],
)
def test_concat_refusals(arguments, words):
    with pytest.raises(gl.ArgumentError, match=words):
        gl.concat(*arguments)


@pytest.mark.parametrize("shape", [(5000, 3), (33, 257), (2, 70, 65), (7, 1000)])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_copies_between_orders(rng, shape, dtype):
    values = random(rng, shape, dtype)
    x = gl.asarray(values)
    assert np.array_equal(x.copy("F").conj().copy("C").get(), values.conj())


def test_a_captured_step(rng):
    values, factor = rng.standard_normal((50, 4)), np.tril(rng.random((4, 4)))
    x, triangle = gl.asarray(values), gl.asarray(factor)

    def step():
        scaled = x / gl.norm(x, axis=0) - 1
        turned = gl.trmm(triangle, scaled, lower=True, side="right")
        return gl.gram(gl.concat([turned[:, [0, 3, 1]], -x], axis=1))

    run = gl.capture(step)
    x *= values
    assert np.array_equal(run().get(), step().get())
    for call in (gl.cholesky, gl.eigh, gl.qr, gl.inv, gl.svd):
        with pytest.raises(gl.ArgumentError, match=call.__name__):
            gl.capture(lambda call=call: call(triangle))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("number", [0.1, -3.0, 1e-45, 1e39, 0.0, float("inf")])
def test_a_number_is_rounded_to_the_arrays_precision(rng, dtype, number):
    values = random(rng, (3, 4), dtype).T
    x = gl.asarray(values)
    with np.errstate(all="ignore"):
        wanted = values + number, number - values
    with np.errstate(all="raise"):
        found = x + number, number - x
    for ours, numpys in zip(found, wanted, strict=True):
        assert (ours.dtype, ours.strides) == (numpys.dtype, numpys.strides)
        assert np.array_equal(ours.get(), numpys)
