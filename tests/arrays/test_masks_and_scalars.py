"""Boolean and integer Arrays, 0-d Arrays, and the methods for shapes."""

import copy
import operator
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

import gpulinalg as gl
from gpulinalg.conformance._engine.draws import rngs

shapes = npst.array_shapes(min_dims=1, max_dims=4, min_side=0, max_side=4)


def pair(rng, shape, order):
    values = np.asarray(rng.standard_normal(shape), order=order)
    return gl.asarray(values), values


def assert_same(found, wanted):
    assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
    assert np.array_equal(found.get(), wanted)


@given(st.data(), shapes, st.sampled_from("CF"), rngs, st.booleans())
def test_a_mask_of_any_axes_reads_and_assigns_as_in_numpy(data, shape, order, rng, on_device):
    x, values = pair(rng, shape, order)
    first = data.draw(st.integers(0, len(shape) - 1))
    mask = rng.random(shape[first : data.draw(st.integers(first + 1, len(shape)))]) < 0.5
    before = tuple(data.draw(st.sampled_from([slice(None), np.s_[::-2]])) for _ in range(first))
    ours, numpys = (*before, gl.asarray(mask, bool) if on_device else mask), (*before, mask)
    assert_same(x[ours], values[numpys])
    value = rng.standard_normal(values[numpys].shape[data.draw(st.integers(0, len(shape))) :])
    x[ours], values[numpys] = gl.asarray(value) if data.draw(st.booleans()) else value, value
    assert_same(x, values)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "key",
    [np.diag_indices(3), np.triu_indices(3), np.ix_([2, 0], [-1, 1, 0]), ([], []), ([1], [0, 2])],
)
def test_several_lists_choose_elements(rng, key, order):
    for shape in ((3, 4), (3, 4, 2)):
        x, values = pair(rng, shape, order)
        assert_same(x[key], values[key])
        for array in (x, values):
            array[key] += 0.5
            array[key] = array[key][-1:] if len(key[0]) else 0
        assert_same(x, values)


def test_a_vector_of_integers_reads_and_stays_on_the_device(rng):
    x, values = pair(rng, (5, 300, 4), "C")
    positions = rng.integers(-300, 300, 1000).astype("int32")
    listed = gl.asarray(positions)
    with gl.profile() as profile:
        chosen = x[1, listed, ::2]
    assert profile.bytes_to_host == 16  # the least and the greatest
    assert_same(chosen, values[1, positions, ::2])
    assert_same(x[listed[:0]], values[:0])
    with pytest.raises(IndexError, match="axis 2, of length 4"):
        x[0, :, listed]
    with pytest.raises(IndexError, match=r"\.get\(\)"):
        x[:, listed] = 0


def test_a_bad_mask_changes_nothing():
    x = gl.ones((2, 3))
    for key in (x.T > 0, x[0] > 0, np.s_[:, x > 0]):
        with pytest.raises(IndexError):
            x[key]
        with pytest.raises(IndexError):
            x[key] = 0
    with pytest.raises(gl.DTypeError, match="imaginary"):
        x[x > 0] = 1j
    with pytest.raises(gl.ArgumentError, match="cannot fill"):
        x[x > 0] = [1, 2]
    assert (x.get() == 1).all()


def test_host_booleans_become_float64_unless_asked():
    mask = gl.asarray([True, False], bool)
    assert gl.asarray([True]).dtype == gl.concat([[True], [False]]).dtype == np.float64
    assert gl.asarray(mask) is mask
    assert_same(gl.asarray([0.5, 0, np.nan], bool), np.array([True, False, True]))
    assert_same(gl.concat([mask, np.float32([2])]), np.float32([1, 0, 2]))
    mask[:] = 0, 1
    assert_same(mask, np.array([False, True]))


@pytest.mark.parametrize("make", [lambda x: x > 0, lambda x: x.argmax(axis=0)])
def test_booleans_and_integers_travel_like_any_array(rng, make):
    x, values = map(make, pair(rng, (4, 30, 9), "C"))
    for twin in (pickle.loads(pickle.dumps(x)), copy.deepcopy(x), x.T.copy("C").T):
        assert_same(twin, values)
    assert_same(gl.concat([x, x]), np.concatenate([values, values]))
    assert np.array_equal(np.from_dlpack(x, device="cpu"), values)
    assert np.array2string(values.ravel()[:3], separator=", ") in repr(x.ravel()[:3])
    assert f"dtype={values.dtype}" in repr(x)


def test_a_0d_array_works_as_a_number():
    v = gl.asarray([1.0, -2.567, 7, 3])
    x, k = v[1], v.argmax()
    assert (abs(x - 1) < 4) is True
    assert (round(x), round(x, 2), int(x), x.item(), k.item()) == (-3, -2.57, -2, -2.567, 2)
    assert (x**2, 2 ** v[3], v[k], "abc"[k], list(range(k))) == (2.567**2, 8, 7, "c", [0, 1])
    assert v[:k].shape == v[: (v > 2).sum()].shape == (2,)
    assert np.isfinite(x)
    assert_same(v > x, np.array([True, False, True, True]))
    for bad in (lambda: v[x], lambda: v[: k + 1], lambda: range(k + 1)):
        with pytest.raises(gl.Error, match=r"int\(k\) \+ 1"):
            bad()


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "method",
    [
        lambda x: x.transpose(),
        lambda x: x.transpose(2, 0, -1, 1),
        lambda x: x.transpose([1, 0, 2, 3]),
        lambda x: x.swapaxes(0, -1),
        lambda x: x.squeeze(),
        lambda x: x[:1].squeeze(0),
        lambda x: x.reshape(4, -1, order="F"),
        lambda x: x.reshape((6, 4), order="A"),
        *(lambda x, order=order: x.swapaxes(0, 1).ravel(order) for order in "CFAK"),
        lambda x: x.flatten("F"),
        lambda x: x.trace(1, 0, 3),
        lambda x: x.clip(max=0),
        lambda x: x.astype("float32").sum(0, "float64"),
        lambda x: x[0, :, 0].dot(x[0, 0, 0]),
    ],
)
def test_methods_are_numpys(rng, method, order):
    values = np.asarray(rng.integers(-9, 9, (2, 3, 1, 4)), float, order=order)
    assert_same(method(gl.asarray(values)), method(values))


def test_ravel_shares_memory_only_where_numpy_does():
    x = gl.zeros((4, 4))
    x.flatten()[0] = x[:, 0].ravel()[1] = 1
    x.ravel()[2] = 2
    assert x.sum() == x[0, 2] == 2


@pytest.mark.parametrize(
    "use",
    [
        lambda mask, flag: mask & flag,
        lambda mask, flag: flag | mask,
        lambda mask, flag: np.bitwise_and(mask, flag),
        lambda mask, flag: np.logical_and(flag, mask),
        lambda mask, flag: np.where(flag, False, mask),
    ],
)
def test_an_inverted_python_bool_is_refused_as_a_truth_value(use):
    values = np.array([True, False, True])
    mask = gl.asarray(values, bool)
    for flag in (True, False, 1, 0, 1):  # These would prepare the call.
        assert_same(use(mask, flag), use(values, flag))
    for inverted in (-1, -2):
        with pytest.raises(gl.ArgumentError, match="`not`"):
            use(mask, inverted)


def test_integer_arrays_still_take_any_bits():
    positions = np.argmax(gl.eye(4), 1)
    assert (positions & -2).tolist() == [0, 0, 2, 2]


def test_conjugate_copies():
    z = gl.asarray([1 + 2j, 3j])
    for source, wanted in ((z, [0, -3j]), (z.conj(), [0, 3j])):
        y = source.conjugate()
        y[0] = 0
        assert (y.tolist(), z.tolist()) == (wanted, [1 + 2j, 3j])


@pytest.mark.parametrize(
    ("key", "advice"),
    [
        (lambda a: np.isnan(a[0, 0]), "`if`"),
        (lambda a: np.argmax(a, 1) - 1, r"type float64.*k\.get\(\) \+ 1"),
        (lambda a: np.argmax(a, 1)[None], r"shape \(1, 4\).*\.get\(\)"),
        (lambda a: (np.arange(4), np.argmax(a, 1)), r"\.get\(\)"),
    ],
)
def test_a_refused_index_says_what_to_write(key, advice):
    a = gl.eye(4)
    with pytest.raises(IndexError, match=advice):
        a[key(a)]


@pytest.mark.parametrize("name", ["floordiv", "mod", "xor", "lshift", "rshift"])
def test_a_missing_operator_names_the_ways_out(name):
    for operands in ((gl.ones(2), 2), (2, gl.ones(2))):
        with pytest.raises(TypeError, match=r"\.get\(\).*DLPack"):
            getattr(operator, name)(*operands)


@pytest.mark.parametrize("dtype", "fdFD?")
def test_a_repeated_fill_writes_its_own_value_and_place(dtype):
    for _ in range(3):
        assert_same(gl.zeros((3, 5), dtype), np.zeros((3, 5), dtype))
        assert_same(gl.ones((3, 5), dtype), np.ones((3, 5), dtype))
        assert_same(gl.eye(5, dtype), np.eye(5, dtype=dtype))
