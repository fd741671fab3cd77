import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

import gpulinalg as gl
from gpulinalg.conformance._engine.draws import rngs, storages
from gpulinalg.conformance._engine.storage import GuardedArray, host
from gpulinalg.conformance._engine.values import DTYPES, random

ALL_TYPES = [*DTYPES, *map(np.dtype, ["uint8", "int32", "int64"])]
shapes = npst.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=5)
# Rows long enough for a pitched copy, and more axes than a kernel takes at once.
any_shapes = shapes | st.sampled_from([(3, 70), (70, 3), (70, 70), (2,) * 7])


@given(st.data(), any_shapes, st.sampled_from(ALL_TYPES), rngs)
def test_round_trip(data, shape, dtype, rng):
    values = random(rng, shape, dtype, dtype.kind in "iu")
    source, target = (
        GuardedArray(x, data.draw(storages(len(shape), False)))
        for x in (values, np.zeros_like(values))
    )
    array = gl.asarray(source.view)
    assert (array.shape, array.dtype, array.nbytes) == (shape, dtype, values.nbytes)
    assert np.array_equal(array.get(), values)
    view = GuardedArray(values, data.draw(storages(len(shape), True))).view
    assert view.get(out=target.view) is target.view
    assert np.array_equal(target.view, values)
    assert target.padding_is_untouched()


@given(st.data(), shapes, st.sampled_from(DTYPES), rngs)
def test_basic_indexing_gives_numpys_views(data, shape, dtype, rng):
    values = random(rng, shape, dtype)
    array = gl.asarray(values)
    key = data.draw(npst.basic_indices(shape, allow_newaxis=True))
    assert np.array_equal(array[key].get(), values[key])
    array[key] = values[key] = 2.5
    assert np.array_equal(array.get(), values)


@given(st.data(), any_shapes, st.sampled_from(DTYPES), rngs)
def test_assignment_broadcasts_and_converts(data, shape, dtype, rng):
    kept = shape[data.draw(st.integers(0, len(shape))) :]
    source_shape = tuple(data.draw(st.sampled_from([n, n, 1])) for n in kept)
    source_type = data.draw(st.sampled_from([t for t in ALL_TYPES if t.kind != "c"] + [dtype] * 3))
    values = random(rng, source_shape, source_type, True)
    source = GuardedArray(values, data.draw(storages(values.ndim)))
    target = GuardedArray(np.zeros(shape, dtype), data.draw(storages(len(shape), True)))
    target.view[...] = source.view
    assert np.array_equal(target.view.get(), np.broadcast_to(values, shape))
    assert target.padding_is_untouched()
    assert source.is_untouched()


@given(st.data(), shapes, st.sampled_from(DTYPES), rngs)
def test_views_and_copies_match_numpy(data, shape, dtype, rng):
    values = random(rng, shape, dtype)
    array = GuardedArray(values, data.draw(storages(len(shape), True))).view
    pairs = [
        (array.T, values.T),
        (array.conj(), values.conj()),
        (array.real, values.real),
        (array.imag, values.imag),
        (array.copy(), values),
        (array.astype(complex), values.astype(complex)),
        (array.reshape(-1), values.reshape(-1)),
        (array.reshape(shape[::-1]), values.reshape(shape[::-1])),
        (array.reshape(1, *shape, 1), values.reshape(1, *shape, 1)),
    ]
    if len(shape) > 1:
        offset = data.draw(st.integers(-6, 6))
        pairs += [
            (array.mT, values.mT),
            (array.H, values.mT.conj()),
            (array.diagonal(offset), values.diagonal(offset, -2, -1)),
        ]
    for ours, theirs in pairs:
        assert ours.dtype == theirs.dtype
        assert np.array_equal(ours.get(), theirs)


def test_views_share_memory():
    x = gl.zeros((4, 6), complex)
    x.H[1, 0] = 1j
    x.diagonal()[2:] = 5
    x.imag[3, 0] = 2
    x[:, ::2].reshape(2, 2, 3)[1, 0, 0] = 7
    expected = np.zeros((4, 6), complex)
    expected[0, 1], expected[2, 2], expected[3, 3], expected[3, 0], expected[2, 0] = (
        -1j,
        5,
        5,
        2j,
        7,
    )
    assert np.array_equal(x.get(), expected)
    with pytest.raises(gl.ArgumentError, match="read-only"):
        x.conj().imag[0, 0] = 1


def test_overlapping_assignment():
    values = np.arange(90_000.0).reshape(300, 300)
    x = gl.asarray(values)
    for array in (x, values):
        array[1:] = array[:-1]
        array[...] = array.T
    assert np.array_equal(x.get(), values)


@pytest.mark.parametrize("order", "CF")
def test_asarray_is_a_snapshot_in_the_same_order(order):
    values = np.ones((3, 4), order=order)
    array = gl.asarray(values)
    values[...] = 0
    assert array.strides == array.get().strides == values.strides
    assert array.copy(order="F").strides == (8, 24)
    assert np.all(array.get() == 1)


def test_a_sub_matrix_moves_in_one_pitched_copy(rng):
    x, values = gl.zeros((100, 200)), rng.standard_normal((90, 300))
    with gl.profile() as profile:
        x[10:60, 20:100] = values[5:55, 100:180]
    assert [(call.routine, call.copies) for call in profile.calls] == [("upload", ())]
    assert profile.bytes_to_device == 50 * 640
    assert np.array_equal(x[10:60, 20:100].get(), values[5:55, 100:180])


def test_asarray_copies_only_when_it_must():
    x = gl.ones(3)
    assert gl.asarray(x) is x
    assert gl.asarray(x, copy=True).ptr != x.ptr
    assert gl.asarray(x, device="cpu").device == "cpu"
    assert gl.asarray([True]).dtype == gl.asarray(np.ones(1, "int16")).dtype == np.float64
    assert gl.asarray(np.ones(1, "float16"), "float32").dtype == np.float32
    for source, dtype in ((np.ones(3), None), (x, "float32")):
        with pytest.raises(gl.ArgumentError, match="copy=False"):
            gl.asarray(source, dtype, copy=False)


@pytest.mark.parametrize("dtype", ALL_TYPES, ids=str)
@pytest.mark.parametrize("order", "CF")
def test_creation(dtype, order):
    for name, arguments in {
        "zeros": [(2, 3)],
        "ones": [5],
        "full": [(3, 2), 7],
        "eye": [4],
    }.items():
        ours = getattr(gl, name)(*arguments, dtype=dtype, order=order)
        theirs = getattr(np, name)(*arguments, dtype=dtype, order=order)
        assert (ours.dtype, ours.strides) == (dtype, theirs.strides)
        assert np.array_equal(ours.get(), theirs)


def test_full_keeps_the_sign_of_zero_and_the_imaginary_part():
    assert np.signbit(gl.full(2, -0.0).get()).all()
    assert np.array_equal(gl.full(2, 1j).get(), [1j, 1j])


@pytest.mark.parametrize(
    ("action", "error", "words"),
    [
        (lambda x: gl.empty((2, -1)), gl.ArgumentError, "-1"),
        (lambda x: gl.empty(2.5), gl.ArgumentError, "not an integer"),
        (lambda x: gl.empty(2, "float16"), gl.DTypeError, "float16"),
        (lambda x: gl.empty(2, 3), gl.DTypeError, "dtype=3"),
        (lambda x: gl.empty(2, order="K"), gl.ArgumentError, "'C' or 'F'"),
        (lambda x: gl.empty((10**9, 10**9)), gl.OutOfMemoryError, "8,000,000,000,000,000,000"),
        (lambda x: gl.full(2, 300, "uint8"), gl.ArgumentError, "0 to 255"),
        (lambda x: gl.asarray([1j], float), gl.DTypeError, "imaginary"),
        (lambda x: x.__setitem__(0, 1j), gl.DTypeError, "imaginary"),
        (lambda x: x.__setitem__(0, [1, 2]), gl.ArgumentError, r"\(2,\)"),
        (lambda x: x.__setitem__(0, "1"), gl.DTypeError, "not supported"),
        (lambda x: x[2], IndexError, "-2 to 1"),
        (lambda x: x[0, 0, 0], IndexError, "3 axes"),
        (lambda x: x[(None,) * 31], IndexError, "33 axes"),
        (lambda x: x[::0], gl.ArgumentError, "step"),
        (lambda x: x[1.0], gl.ArgumentError, "float"),
        (lambda x: x[..., ...], gl.ArgumentError, "more than one"),
        (lambda x: x.reshape(4, -1), gl.ArgumentError, "product is 6"),
        (lambda x: x[0].mT, gl.ArgumentError, "two axes"),
        (lambda x: x.get(out=np.ones(6)), gl.ArgumentError, r"\(2, 3\)"),
        (lambda x: gl.Array([1]), TypeError, "asarray"),
    ],
)
def test_refusals(action, error, words):
    x = gl.ones((2, 3))
    with pytest.raises(error, match=words):
        action(x)
    assert np.all(x.get() == 1)


@pytest.mark.parametrize(
    "action",
    [
        np.asarray,
        np.arcsinh,
        np.sort,
        bool,
        float,
        lambda x: bool(x == 1),
        lambda x: x.item(),
        "{:.1f}".format,
    ],
)
def test_no_hidden_download(action):
    with pytest.raises(TypeError, match=r"\.get\(\)"):
        action(gl.ones(2))


def test_a_0d_array_acts_as_its_value():
    x = gl.asarray([1.5, 0])[0]
    assert (float(x), complex(x), f"{x:.2f}", str(x), bool(x)) == (1.5, 1.5, "1.50", "1.5", True)
    assert x == 1.5
    assert np.float64(1) < x <= x


def test_repr(device):
    assert repr(gl.ones(2)) == f"Array([1., 1.], shape=(2,), dtype=float64, device='{device}')"
    assert repr(gl.empty((0, 99))) == f"Array(shape=(0, 99), dtype=float64, device='{device}')"
    assert "..." not in repr(gl.ones(200))


@pytest.mark.parametrize("dtype", ["float64", "complex64", "int32"])
@pytest.mark.parametrize(
    "shape", [(201,), (90, 70), (6, 40), (40, 7), (1, 300, 1), (8, 2, 9, 7), (3,) * 5]
)
def test_a_large_array_prints_its_corners_and_downloads_no_more(device, rng, shape, dtype):
    values = (100 * rng.normal(size=shape) * (1 + 2j if "complex" in dtype else 1)).astype(dtype)
    x = gl.asarray(values)
    for ours, numpys in ((x, values), (x[::-1].T.conj(), values[::-1].T.conj())):
        with gl.profile() as p:
            text = str(ours)
        corners = np.array2string(numpys, separator=", ", prefix="Array(", threshold=200)
        assert text == f"Array({corners}, shape={numpys.shape}, dtype={dtype}, device='{device}')"
        assert p.bytes_to_host == np.minimum(shape, 6).prod() * values.itemsize


def test_the_corners_follow_numpys_print_options():
    with np.printoptions(edgeitems=2, precision=2):
        assert repr(gl.asarray(np.arange(300) / 3)).startswith(
            "Array([ 0.  ,  0.33, ..., 99.33, 99.67], shape=(300,)"
        )


def test_an_array_that_is_all_corners_prints_no_values():
    x = gl.empty((2,) * 17, "uint8")
    with gl.profile() as p:
        assert repr(x).startswith("Array(shape=(2, 2, ")
    assert p.bytes_to_host == 0


def test_printing_a_large_array_does_not_spoil_a_capture(device):
    x, made = gl.ones((20, 20)), []

    def body():
        made.append(x + x)
        made.append(repr(made[0]))

    run = gl.capture(body)
    bare = f"Array(shape=(20, 20), dtype=float64, device='{device}')"
    assert made[1] == repr(made[0]) == bare
    run()
    assert repr(made[0]).startswith("Array([[2., 2., 2., ..., 2., 2., 2.],")


def test_concat_names_the_0d_array(put):
    scalar, vector = put(1.0), put([1.0, 2.0])
    for arrays, words in (
        (scalar, "arrays is a single 0-d array"),
        ([scalar, scalar], r"arrays\[0\] is 0-d"),
        ([vector, scalar], r"arrays\[1\] is 0-d"),
        ([vector, 3.0], r"arrays\[1\] is 0-d"),
        (vector, r"arrays\[0\] is 0-d"),
    ):
        with pytest.raises(gl.ArgumentError, match=words) as caught:
            gl.concat(arrays)
        assert caught.value.argument == "arrays"
    assert gl.concat([vector, scalar[None]]).get().tolist() == [1, 2, 1]


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_clones_are_independent(clone):
    x = gl.asarray([[1j, 2], [3, 4]])
    twin = clone(x.H)
    x[...] = 0
    assert np.array_equal(host(twin), [[-1j, 3], [2, 4]])


def test_pickle_format_1_still_opens():
    saved = bytes.fromhex(
        "800495df000000000000008c096770756c696e616c67948c0541727261799493942981947d94288c07766572"
        "73696f6e944b018c0676616c756573948c166e756d70792e5f636f72652e6d756c74696172726179948c0c5f"
        "7265636f6e7374727563749493948c056e756d7079948c076e6461727261799493944b008594430162948794"
        "5294284b014b014b028694680a8c0564747970659493948c0363313694898887945294284b038c013c944e4e"
        "4e4affffffff4affffffff4b00749462894320000000000000f03f0000000000000000000000000000000000"
        "000000000000409474946275622e"
    )
    assert np.array_equal(pickle.loads(saved).get(), [[1, 2j]])


def test_a_newer_pickle_is_refused_by_name():
    with pytest.raises(gl.ArgumentError, match="newer gpulinalg"):
        gl.ones(1).__setstate__({"version": 99})


def test_numpy_may_ask_for_the_shape():
    x = gl.ones((2, 3))
    assert (np.shape(x), np.ndim(x), np.size(x)) == ((2, 3), 2, 6)


def test_a_single_precision_value_compares_as_numpys_does():
    assert (gl.asarray(np.float32(0.1)) == 0.1) is True


def test_integers_never_wrap():
    x = gl.zeros(2, "int32")
    for value in (np.array([2**40, 1]), [1.5, 2], np.nan, gl.zeros(2, "int64")):
        with pytest.raises(gl.Error, match="int32"):
            x[...] = value
    with pytest.raises(gl.ArgumentError, match="0 to 255"):
        gl.asarray([300, 1], "uint8")
    x[...] = [3.0, -4.0]
    assert x.get().tolist() == [3, -4]
    assert gl.full((), 10**20) == 1e20
