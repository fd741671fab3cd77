"""A routine of the table is ordered, captured and profiled as its declaration says."""

import contextlib

import numpy as np
import pytest

import gpulinalg as gl
from gpulinalg._bindings import cusolver
from gpulinalg._routines import FAMILIES
from gpulinalg._routines.parameters import Buffer, Flag, Scalar

BLAS = [family for family in FAMILIES if family.standard == "BLAS"]


def small_call(family, rng):
    """Return the family's last routine, and valid arguments on the device for sizes of 2."""
    routine = list(family.routines.values())[-1]
    given = {}
    for name, kind in family.parameters.items():
        if isinstance(kind, Buffer):
            given[name] = gl.asarray(rng.uniform(1, 2, 32).astype(kind.dtype_for(routine.dtype)))
        elif isinstance(kind, Flag):
            given[name] = kind.letters[0]
        elif isinstance(kind, Scalar):
            given[name] = 0.5
        else:
            given[name] = 5 if name.startswith("ld") else 10 if name.startswith("stride") else 2
    if "param" in given:
        given["param"][0] = -1
    return getattr(gl.blas, routine.name), given


@pytest.mark.parametrize("family", [x for x in BLAS if not x.returns], ids=repr)
def test_a_routine_that_returns_nothing_can_be_captured(family):
    function, direct = small_call(family, np.random.default_rng(0))
    _, captured = small_call(family, np.random.default_rng(0))
    before = {name: captured[name].get() for name in family.buffers}
    run = gl.capture(lambda: function(**captured))
    assert all(np.array_equal(captured[name].get(), before[name]) for name in before)
    function(**direct)
    run()
    assert all(np.array_equal(captured[name].get(), direct[name].get()) for name in before)
    assert not all(np.array_equal(captured[name].get(), before[name]) for name in before)


@pytest.mark.parametrize("family", [x for x in BLAS if x.returns], ids=repr)
def test_a_function_cannot_be_captured(family, rng):
    function, given = small_call(family, rng)
    with pytest.raises(gl.ArgumentError, match=f"{function.__name__} .* returns a number"):
        gl.capture(lambda: function(**given))


def test_a_profile_shows_the_users_arguments(device):
    a, x, y = gl.ones(20), gl.ones(9), gl.ones(9)
    with gl.profile() as profile:
        gl.blas.dgbmv("t", 3, 4, 1, 2, 2, a, 5, x, -2, 0, y, 1)
    (call,) = profile.calls
    assert (call.name, call.routine) == ("dgbmv", "dgbmv" if device == "cpu" else "cublasDgbmv_64")
    names = ["trans", "m", "n", "kl", "ku", "alpha", "lda", "incx", "beta", "incy", "dtype"]
    values = ["T", 3, 4, 1, 2, 2, 5, -2, 0, 1, "float64"]
    assert call.arguments == dict(zip(names, values, strict=True))


@pytest.mark.gpu
def test_both_outputs_of_a_routine_are_ordered_between_streams(stall):
    x, y = gl.zeros(1000), gl.ones(1000)
    gl.blas.dswap(1000, x, 1, y, 1)  # It loads the kernel, which would wait for the device.
    with gl.stream(gl.Stream()):
        stall()
        gl.blas.dswap(1000, x, 1, y, 1)
    with gl.stream(gl.Stream()):
        assert gl.blas.dasum(1000, y, 1) == 1000
    assert not x.get().any()


@pytest.mark.gpu
@pytest.mark.parametrize("incy", [2, -2])
def test_a_long_transposed_gemv_is_split(monkeypatch, rng, incy):
    monkeypatch.setattr("gpulinalg._backends.cuda.vendor.blas.LONGEST_SOUND_VECTOR", 4)
    a, x, y = (rng.integers(-9, 9, shape).astype(float) for shape in ((11, 3), 3, 21))
    on_device = gl.asarray(y)
    gl.blas.dgemv("T", 3, 11, 1, gl.asarray(a).T, 3, gl.asarray(x), 1, 2, on_device, incy)
    y[::incy] = a @ x + 2 * y[::incy]
    assert np.array_equal(on_device.get(), y)


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_sytrs_takes_more_sides_than_a_block_has_threads(device, monkeypatch, rng, dtype):
    if device != "cpu":
        monkeypatch.setitem(vars(cusolver.LIBRARY), "version", (11, 7, 5))
    a, x = np.array([[0, 2], [2, 1]], dtype), rng.integers(-9, 9, (2051, 3)).astype(dtype)
    factors, pivots, b = gl.asarray(a).T, gl.zeros(2, "int32"), x.copy()
    b[:, :2] = x[:, :2] @ a
    b, prefix = gl.asarray(b), "s" if dtype == "float32" else "z"
    getattr(gl.lapack, prefix + "sytrf")("L", 2, factors, 2, pivots)
    getattr(gl.lapack, prefix + "sytrs")("L", 2, 2051, factors, 2, pivots, b.T, 3)
    assert np.allclose(b.get(), x, 0, 1e-5)


@pytest.mark.gpu
def test_a_routine_that_cusolver_lacks_names_the_version(monkeypatch):
    monkeypatch.setitem(vars(cusolver.LIBRARY), "version", (11, 6, 1))
    with pytest.raises(gl.DeviceError, match=r"zgeev needs cuSOLVER 11\.7\.1"):
        gl.lapack.zgeev("N", "N", 1, gl.ones(1, complex), 1, gl.ones(1, complex), None, 1, None, 1)


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize("n", [5, 150])
def test_a_nan_in_sytrf_stays_in_its_matrix(rng, dtype, n):
    """A search among NaNs may find no row, and must not then stray outside the buffers."""
    a = rng.standard_normal((n, n)).astype(dtype, order="F")
    a[n // 2 :, 1] = a[1, 1] = np.nan
    sytrf = gl.lapack.ssytrf if dtype == "float32" else gl.lapack.zsytrf
    with gl.debug():
        factors, pivots = gl.asarray(a), gl.zeros(n, "int32")
        with contextlib.suppress(gl.SingularMatrixError):  # LAPACK takes a NaN pivot for that.
            sytrf("L", n, factors, n, pivots)
        assert np.isnan(factors.get()).any()


def test_a_number_given_as_a_buffer_is_frozen_in_a_capture():
    x = gl.zeros(3)
    run = gl.capture(lambda: gl.blas.dcopy(3, 2.0, 0, x, 1))
    assert not x.get().any()
    run()
    assert x.get().tolist() == [2, 2, 2]


def test_an_imaginary_factor_scales_a_number_past_single_precision(put):
    x = put(np.array([1e48 + 3e48j]))
    gl.blas.zscal(1, 1j, x, 1)
    assert gl.asarray(x).get()[0] == -3e48 + 1e48j


@pytest.mark.parametrize(("name", "dtype"), [("cgeev", "complex64"), ("zgeev", "complex128")])
def test_complex_eigenvalues_near_overflow_keep_their_scale(name, dtype):
    scale = np.finfo(dtype).max / 64
    a = np.asfortranarray(np.array([[1 + 1j, 1j], [0, 1.9 + 1.9j]], dtype) * scale)
    wanted, w = a.diagonal() / scale, np.zeros(2, dtype)
    getattr(gl.lapack, name)("N", "N", 2, a, 2, w, None, 1, None, 1)
    assert np.allclose(np.sort(w / scale), wanted)
