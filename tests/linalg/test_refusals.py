"""Bad input to gemm and trtri: the right error, nothing written, and nothing printed."""

import pickle
import sys
import types

import numpy as np
import pytest
import scipy.sparse

import gpulinalg as gl
from gpulinalg.conformance._engine.storage import host

SQUARE = np.ones((3, 3))
BAD_OPERANDS = [
    (np.ones((3, 3), np.float16), gl.DTypeError, "float16"),
    (np.ones((3, 3), np.clongdouble), gl.DTypeError, "not supported"),
    ([["x"] * 3] * 3, gl.DTypeError, "not supported"),
    (None, gl.DTypeError, "object"),
    ([[1, 2], [3]], gl.ArgumentError, "cannot be read"),
    (np.ma.array(SQUARE, mask=np.eye(3)), gl.ArgumentError, "masked"),
    (scipy.sparse.eye_array(3), gl.ArgumentError, "sparse"),
    ([np.ma.array([1, 2, 3], mask=True)] * 3, gl.ArgumentError, "masked"),
    (np.ones((1,) * 40), gl.ArgumentError, "40 axes"),
    (2.0, gl.ArgumentError, r"scalar|shape \(\)"),
    (np.ones((3, 4)), gl.ArgumentError, r"\(3, 4\)"),
]
CALLS = {
    "gemm": lambda a, **options: gl.gemm(a, SQUARE, **options),
    "trtri": lambda a, **options: gl.trtri(a, **{"lower": True, **options}),
}


@pytest.fixture(params=CALLS)
def call(request):
    return CALLS[request.param]


@pytest.fixture
def out(put, capfd):
    target = put(np.full((3, 3), 7.0))
    yield target
    assert np.all(host(target) == 7)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(("operand", "error", "words"), BAD_OPERANDS)
def test_bad_operand(call, out, operand, error, words):
    with pytest.raises(error, match=words):
        call(operand, out=out)


def test_a_list_is_taken_while_another_thread_imports_masked_arrays(monkeypatch):
    monkeypatch.setitem(sys.modules, "numpy.ma", types.ModuleType("numpy.ma"))
    assert gl.gemm([[2.0]], [[3.0]]).tolist() == [[6.0]]


def test_a_masked_array_with_nothing_masked_is_fine():
    assert np.array_equal(gl.gemm(np.ma.array(SQUARE), SQUARE), 3 * SQUARE)


@pytest.mark.parametrize("method", ["fast", None, 3, ["auto"]])
def test_bad_method(call, out, method):
    with pytest.raises(gl.ArgumentError, match=r"'auto'(,| or) 'vendor'") as caught:
        call(SQUARE, out=out, method=method)
    assert caught.value.argument == "method"


@pytest.mark.parametrize(
    ("target", "error", "words"),
    [
        (np.ones((3, 2)), gl.ArgumentError, r"out of shape \(3, 3\)"),
        (np.ones((3, 3), np.float32), gl.DTypeError, "out of type float64"),
        (np.broadcast_to(1.0, (3, 3)), gl.ArgumentError, "read-only"),
        (np.lib.stride_tricks.as_strided(np.ones(5), (3, 3), (8, 8)), gl.ArgumentError, "itself"),
        (SQUARE.tolist(), gl.ArgumentError, "list"),
    ],
)
def test_bad_out(call, target, error, words):
    with pytest.raises(error, match=words):
        call(SQUARE, out=target)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"alpha": "2"}, gl.DTypeError, "alpha='2' is not a number"),
        ({"beta": None}, gl.DTypeError, "beta=None"),
        ({"alpha": np.ones(2)}, gl.DTypeError, "alpha"),
        ({"alpha": 10**400}, gl.ArgumentError, "too large"),
        ({"alpha": 1j}, gl.DTypeError, "complex128"),
        ({"method": "3m"}, gl.ArgumentError, "complex products"),
    ],
)
def test_bad_gemm_option(out, options, error, words):
    with pytest.raises(error, match=words):
        gl.gemm(SQUARE, SQUARE, out=out, **options)


def test_alpha_past_single_precision():
    with pytest.raises(gl.ArgumentError, match="too large for float32"):
        gl.gemm(*[SQUARE.astype("float32")] * 2, alpha=1e300)


def test_beta_needs_out():
    with pytest.raises(gl.ArgumentError, match="no out"):
        gl.gemm(SQUARE, SQUARE, beta=1)


def test_mismatch_suggests_the_transpose():
    with pytest.raises(gl.ArgumentError, match="transposed") as caught:
        gl.gemm(np.ones((4, 8)), np.ones((4, 6)))
    assert (caught.value.argument, caught.value.value) == ("b", (4, 6))
    assert "8 rows" in caught.value.expected


def test_batches_must_broadcast():
    with pytest.raises(gl.ArgumentError, match=r"\(2,\) of a and \(3,\) of b"):
        gl.gemm(np.ones((2, 3, 3)), np.ones((3, 3, 3)))


@pytest.mark.parametrize("options", [{"lower": "U"}, {"lower": None}, {"unit_diagonal": "N"}])
def test_a_lapack_letter_is_not_a_switch(out, options):
    with pytest.raises(gl.ArgumentError, match="True or False"):
        CALLS["trtri"](SQUARE, out=out, **options)


@pytest.mark.gpu
def test_operands_on_two_devices(call, device):
    with pytest.raises(gl.ArgumentError, match=f"on cpu, but out is on {device}"):
        call(gl.ones((3, 3), device="cpu"), out=gl.ones((3, 3)))


@pytest.mark.parametrize(
    ("error", "builtin"),
    [
        (gl.ArgumentError("m", argument="a", value=lambda: 0, expected="e"), ValueError),
        (gl.DTypeError("m"), TypeError),
        (gl.SingularMatrixError("m", index=1, batch_index=(2,)), np.linalg.LinAlgError),
        (gl.NotPositiveDefiniteError("m", index=1), gl.LinAlgError),
        (gl.ConvergenceError("m"), gl.LinAlgError),
        (gl.LibraryError("m", library="l", routine="r", status=7, status_name="s"), RuntimeError),
        (gl.DeviceError("Cause.", "Cure."), RuntimeError),
        (gl.OutOfMemoryError("m", requested=1, used=2, free=3), MemoryError),
        (gl.StaleDataError("m"), RuntimeError),
    ],
)
def test_errors_pickle(error, builtin):
    loaded = pickle.loads(pickle.dumps(error))
    assert isinstance(loaded, builtin)
    assert isinstance(loaded, gl.Error)
    assert (type(loaded), str(loaded), vars(loaded)) == (type(error), str(error), vars(error))
