"""The opt-in methods of gemm."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from judging import assert_product

import gpulinalg as gl
from gpulinalg._backends.cuda.vendor import emulation
from gpulinalg._bindings import cublas
from gpulinalg.conformance._engine.draws import rngs, scalars, storages
from gpulinalg.conformance._engine.storage import GuardedArray, host
from gpulinalg.conformance._engine.values import random

OFFERED = [("3m", "complex64"), ("3m", "complex128")]
OFFERED += [("emulated", "float64"), ("emulated", "complex128")]


@pytest.fixture
def method(request):
    if request.param == "emulated" and cublas.LIBRARY.version < cublas.FP64_EMULATION_SINCE:
        pytest.skip("needs cuBLAS 13.1")
    return request.param


gpu_methods = pytest.mark.parametrize(("method", "dtype"), OFFERED, indirect=["method"])


@pytest.mark.parametrize(
    ("name", "dtype", "reason"),
    [
        ("3m", "float64", "complex products"),
        ("emulated", "float32", "double precision"),
        ("emulated", "complex64", "double precision"),
    ],
)
def test_a_method_for_another_type_is_refused(put, name, dtype, reason):
    a, out = put(np.ones((2, 2), dtype)), put(np.full((2, 2), 7, dtype))
    for alpha in (1, 0):
        with pytest.raises(gl.ArgumentError, match=reason):
            gl.gemm(a, a, alpha=alpha, out=out, method=name)
    assert np.all(host(out) == 7)


@pytest.mark.parametrize(("name", "dtype"), OFFERED)
def test_the_cpu_device_refuses_them(name, dtype):
    a = gl.ones((2, 2), dtype, device="cpu")
    with pytest.raises(gl.ArgumentError, match="needs a GPU"):
        gl.gemm(a, a, method=name)


@pytest.mark.parametrize(
    ("version", "architecture", "dtype", "shape", "reason"),
    [
        ((12, 9, 2), 90, float, (), "this is cuBLAS 12.9.2"),
        ((13, 0, 2), 90, float, (), "this is cuBLAS 13.0.2"),
        ((13, 1, 0), 75, float, (), "this GPU has 7.5"),
        ((13, 1, 0), 90, complex, (), None),
        ((13, 1, 0), 90, complex, (65536, 32768), "wrongly"),
        ((13, 1, 0), 90, complex, (65536, 32767), None),
        ((13, 1, 0), 90, complex, (9, 65536, 32767), None),
        ((13, 1, 0), 90, complex, (2, 858_993_459), None),  # 2 m n + n is 2^32 - 1.
        ((13, 1, 0), 90, complex, (2, 858_993_460), "wrongly"),
        ((13, 1, 0), 90, complex, (858_993_460, 2), "wrongly"),
        ((13, 1, 0), 90, complex, (1_500_000_000,), "wrongly"),
        ((13, 1, 0), 90, float, (65536, 65536), None),
        ((13, 3, 0), 90, complex, (65536, 65536), None),
    ],
)
def test_where_emulation_can_run(monkeypatch, version, architecture, dtype, shape, reason):
    monkeypatch.setitem(vars(cublas.LIBRARY), "version", version)
    obstacle = emulation.obstacle(architecture, np.dtype(dtype), shape)
    assert reason in obstacle if reason else obstacle is None


def test_emulation_from_the_environment_is_refused_where_it_overflows(monkeypatch):
    monkeypatch.setitem(vars(cublas.LIBRARY), "version", (13, 1, 0))
    emulation.refuse_if_wrong(np.dtype(complex), (65536, 32768))
    monkeypatch.setenv("CUBLAS_EMULATE_DOUBLE_PRECISION", "1")
    emulation.refuse_if_wrong(np.dtype(complex), (65536, 32767))
    with pytest.raises(gl.ArgumentError, match="CUBLAS_EMULATE_DOUBLE_PRECISION"):
        emulation.refuse_if_wrong(np.dtype(complex), (65536, 32768))


@pytest.mark.parametrize("name", cublas.WEAKENS_EMULATION)
def test_weakened_emulation_is_refused(monkeypatch, name):
    monkeypatch.setitem(vars(cublas.LIBRARY), "version", (13, 11, 0))
    monkeypatch.setenv(name, "0")
    assert f"{name} is set" in emulation.obstacle(90, np.dtype(float), (2, 2))


def documented_bound(a, b):
    largest = abs(a).max(-1, keepdims=True) * abs(b).max(-2, keepdims=True)
    return 8 * np.finfo(a.dtype).eps * a.shape[-1] * largest


def bound_on_small_integers(method, a, b):
    """From cuBLAS 13.7, emulation rounds even these."""
    return documented_bound(a, b) if method == "emulated" else 0


@pytest.mark.gpu
@gpu_methods
def test_small_integers_in_any_layout(method, dtype):
    @settings(max_examples=settings().max_examples // 5)
    @given(data=st.data(), rng=rngs, sizes=st.tuples(*[st.sampled_from([1, 2, 7, 33, 130])] * 3))
    def check(data, rng, sizes):
        (m, n, k), draw, is_complex = sizes, data.draw, "complex" in dtype
        count = draw(st.sampled_from([1, 1, 3]))
        a, b, c = (random(rng, (count, *x), dtype, True) for x in [(m, k), (k, n), (m, n)])
        alpha, beta = draw(scalars(is_complex)), draw(scalars(is_complex, 0))
        old = c if beta else np.full_like(c, np.nan)
        left, right, out = (GuardedArray(x, draw(storages(3, roomy=False))) for x in (a, b, old))
        gl.gemm(left.view, right.view, alpha=alpha, beta=beta, out=out.view, method=method)
        bound = abs(alpha) * bound_on_small_integers(method, a, b)
        bound += (bound > 0) * np.finfo(dtype).eps * abs(beta * c)  # An inexact sum is rounded.
        assert np.all(abs(host(out.view) - (alpha * (a @ b) + beta * c)) <= bound)
        assert out.padding_is_untouched()

    check()


@pytest.mark.gpu
@gpu_methods
def test_the_documented_bound_holds_and_auto_is_not_disturbed(rng, method, dtype):
    k = 700
    a, b = random(rng, (600, k), dtype, False), random(rng, (k, 500), dtype, False)
    x, y = gl.asarray(a), gl.asarray(b)
    before = (x @ y).get()
    with gl.profile() as profile:
        result = gl.gemm(x, y, method=method).get()
    assert method in profile.calls[0].routine
    assert np.all(abs(result - a.astype(complex) @ b) <= documented_bound(a, b))
    # For complex64, cuBLAS may answer a call for 3M with its plain kernel.
    assert dtype == "complex64" or not np.array_equal(result, before)
    assert np.array_equal((x @ y).get(), before)
    assert_product(before, a, b)


@pytest.mark.gpu
@gpu_methods
def test_they_can_be_captured_and_carry_nan(rng, method, dtype):
    a = random(rng, (300, 300), dtype, True)
    x = gl.asarray(a)
    run = gl.capture(lambda: gl.gemm(x, x, method=method))
    assert np.all(abs(run().get() - a @ a) <= bound_on_small_integers(method, a, a))
    x[3, 5] = a[3, 5] = np.nan
    assert np.array_equal(np.isnan(run().get()), np.isnan(a @ a))
