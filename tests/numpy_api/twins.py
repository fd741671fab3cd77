"""NumPy arrays with their twins on the device, in the same layout, and calls made on both."""

import warnings
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import gpulinalg as gl

INEXACT = ["float32", "float64", "complex64", "complex128"]
STORED = [*INEXACT, "bool", "uint8", "int32", "int64"]
SHAPES = hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4)
# For a test that is repeated for each of many functions.
FEWER = settings(max_examples=settings().max_examples // 4)


class Twins(NamedTuple):
    host: np.ndarray
    device: object  # an Array, or for a mixed call the host array itself


def twins(values):
    values = np.asarray(values)
    return Twins(values, gl.asarray(values, values.dtype))


def whole_numbers(rng, shape, dtype):
    """Small whole numbers, whose sums and products are exact in any order."""
    values = rng.integers(0 if np.dtype(dtype).kind in "bu" else -3, 4, shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.integers(-3, 4, shape)
    return np.asarray(values).astype(dtype)


@st.composite
def arrays(draw, shapes=SHAPES, dtypes=STORED, specials=(), may_stay_on_host=False):
    """Draws an array that may be transposed, strided, reversed or conjugated."""
    shape = shapes if isinstance(shapes, tuple) else draw(shapes)
    dtype = np.dtype(draw(st.sampled_from(dtypes)))
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, 1, 1, 2, -1])) for _ in shape]
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    values = whole_numbers(rng, [shape[axis] * abs(steps[axis]) for axis in order], dtype)
    if specials and dtype.kind in "fc" and values.size and draw(st.booleans()):
        values.flat[rng.integers(values.size, size=2)] = rng.choice(specials, 2)
    is_conjugated = dtype.kind == "c" and draw(st.booleans())
    device = gl.asarray(values.conj(), dtype).conj() if is_conjugated else gl.asarray(values, dtype)
    key = (*(slice(None, None, step) for step in steps), ...)
    host, device = (x.transpose(np.argsort(order).tolist())[key] for x in (values, device))
    return Twins(host, host if may_stay_on_host and draw(st.booleans()) else device)


def _side(value, side):
    if isinstance(value, Twins):
        return getattr(value, side)
    return [_side(x, side) for x in value] if isinstance(value, list) else value


def assert_same(found, wanted, rtol=0.0, atol=0.0):
    if isinstance(wanted, tuple):
        assert getattr(found, "_fields", None) == getattr(wanted, "_fields", None)
        for pair in zip(found, wanted, strict=True):
            assert_same(*pair, rtol, atol)
        return
    assert type(found) is gl.Array
    assert (found.shape, found.dtype) == (np.shape(wanted), np.asarray(wanted).dtype)
    np.testing.assert_allclose(found.get(), wanted, rtol, atol)


def on_both(function, *args, **options):
    """Returns our result and NumPy's. If NumPy refuses the call, so must we, and both are None."""

    def call(side):
        named = {name: _side(value, side) for name, value in options.items()}
        return function(*(_side(x, side) for x in args), **named)

    try:
        with warnings.catch_warnings(action="ignore"):
            wanted = call("host")
    except (ValueError, TypeError, IndexError):
        with pytest.raises((gl.ArgumentError, gl.DTypeError)):
            call("device")
        return None, None
    with gl.profile() as profile:
        found = call("device")
    assert profile.bytes_to_host <= 16  # flags, or a rank
    if "out" not in options:
        # A profile sees the general path. The first call without one prepares the second.
        for _ in range(2):
            _assert_repeated(call("device"), found)
    return found, wanted


def _assert_repeated(again, found):
    if isinstance(found, tuple):
        for pair in zip(again, found, strict=True):
            _assert_repeated(*pair)
    elif type(found) is gl.Array:
        assert again.strides == found.strides
        np.testing.assert_array_equal(again.get(), found.get(), strict=True)
    else:
        np.testing.assert_array_equal(again, found, strict=True)


def agree(function, *args, eps=0, **options):
    """Compares values, shapes and types, to within `eps` roundings."""
    found, wanted = on_both(function, *args, **options)
    if wanted is not None:
        first = np.asarray(wanted[0] if isinstance(wanted, tuple) else wanted)
        tolerance = eps * np.finfo(first.dtype).eps if first.dtype.kind in "fc" else 0
        assert_same(found, wanted, tolerance, tolerance)
    return found, wanted


def agree_as_views(function, a, *args, **options):
    """Also requires NumPy's choice of a view or a copy, and its read-only flag."""
    found, wanted = agree(function, a, *args, **options)
    if isinstance(wanted, np.ndarray) and wanted.size:
        assert (found._view.memory is a.device._view.memory) == np.may_share_memory(wanted, a.host)
        assert found._view.readonly != wanted.flags.writeable


def axes_of(ndim):
    """Draws None, an axis or several, which may be out of range or repeated."""
    one = st.integers(-ndim - 1, ndim)
    return st.none() | one | st.lists(one, max_size=3).map(tuple)
