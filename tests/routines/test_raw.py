import ctypes
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from judging import assert_product
from wheels import require

import gpulinalg as gl
from gpulinalg._base.dtypes import LETTERS
from gpulinalg._bindings import cublas as cublas_binding
from gpulinalg._bindings import cusolver as cusolver_binding
from gpulinalg._bindings.library import CFunction
from gpulinalg.conformance._engine.values import random
from gpulinalg.raw import cublas, cusolver

gpu = pytest.mark.gpu


def test_names():
    assert cublas.cublasDgemm.__doc__.startswith("cublasDgemm_v2(cublasHandle_t handle, ")
    assert cublas.cublasDgemm_64.__doc__.startswith("cublasDgemm_v2_64(")
    assert (cublas.CUBLAS_OP_C, cusolver.CUDA_C_64F, cusolver.CUBLAS_FILL_MODE_UPPER) == (2, 5, 1)
    assert "cusolverDnXtrtri" in dir(cusolver)
    assert not hasattr(cublas, "cusolverDnXtrtri")


@pytest.mark.parametrize(
    ("library", "name"),
    [
        (cublas_binding.LIBRARY, "CUBLAS_STATUS_INVALID_VALUE"),
        (cusolver_binding.LIBRARY, "CUSOLVER_STATUS_INTERNAL_ERROR"),
    ],
)
def test_each_library_has_its_own_status_7(library, name):
    error = library.error("routine", 7)
    assert (error.library, error.status, error.status_name) == (library.title, 7, name)
    assert "status 999" in str(library.error("routine", 999))


@pytest.mark.parametrize(
    ("library", "status"),
    [(cublas_binding.LIBRARY, 13), (cusolver_binding.LIBRARY, 6), (cusolver_binding.LIBRARY, 7)],
)
def test_the_statuses_of_a_kernel_that_met_a_full_gpu_name_the_cure(library, status):
    cure = "If the GPU was full when this routine first ran, restart the process."
    assert str(library.error("routine", status)).endswith(cure)


def test_a_real_status_raises():
    require(lambda: cublas_binding.LIBRARY.dll, "cuBLAS")
    with pytest.raises(gl.LibraryError, match="INVALID_VALUE") as caught:
        cublas.cublasGetProperty(99, ctypes.c_int())
    assert caught.value.routine == "cublasGetProperty"


def test_a_missing_symbol_breaks_only_its_own_routine():
    library = cublas_binding.LIBRARY
    require(lambda: library.dll, "cuBLAS")
    with pytest.raises(gl.DeviceError, match="has no cublasFromTheFuture"):
        CFunction(library, "cublasFromTheFuture", {})()
    major = ctypes.c_int()
    cublas.cublasGetProperty(cublas.MAJOR_VERSION, ctypes.byref(major))
    assert major.value >= 12


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (
            lambda: cublas.cublasDgemm(0, 0, 0, 2**31, *[1] * 10),
            "m=2147483648 .* Use cublasDgemm_64",
        ),
        (lambda: cublas.cublasDgemm_64(0, 0, 0, 2**63, *[1] * 10), "int64_t"),
        (lambda: cublas.cublasDgemm(0, "N", *[1] * 12), "transa='N' is not an integer"),
        (lambda: cublas.cublasDgemm(0), "takes 14 arguments"),
        (lambda: cublas.cublasSetWorkspace(0, 0, -1), "size_t"),
        (lambda: cublas.cublasSetWorkspace(0, -8, 8), "does not fit"),
        (lambda: cublas.cublasSetWorkspace(0, np.ones(1), 8), "not a pointer"),
        (lambda: cublas.cublasSetWorkspace(0, gl.ones(1, device="cpu"), 8), "CPU device"),
    ],
)
def test_nothing_wraps_silently(call, words):
    with pytest.raises(gl.ArgumentError, match=words):
        call()


@pytest.mark.parametrize(
    ("version", "data_type", "factor"),
    [
        ((11, 6, 0), "CUDA_R_32F", 4),
        ((11, 4, 5), "CUDA_R_64F", 8),
        ((11, 6, 0), "CUDA_C_64F", 16),
        ((11, 6, 1), "CUDA_C_64F", 1),
        ((12, 0, 4), "CUDA_R_64F", 1),
    ],
)
def test_the_trtri_workspace_is_in_bytes_on_every_version(monkeypatch, version, data_type, factor):
    def query(*arguments):
        for size, value in zip(arguments[-2:], (1000, 10), strict=True):
            ctypes.cast(size, ctypes.POINTER(ctypes.c_size_t))[0] = value
        return 0

    monkeypatch.setitem(vars(cusolver_binding.LIBRARY), "version", version)
    monkeypatch.setitem(
        vars(cusolver_binding.LIBRARY.routines["cusolverDnXtrtri_bufferSize"]), "function", query
    )
    on_device, on_host = ctypes.c_size_t(), ctypes.c_size_t()
    cusolver.cusolverDnXtrtri_bufferSize(
        0, 0, 0, 496, getattr(cusolver, data_type), 0, 496, on_device, ctypes.addressof(on_host)
    )
    assert (on_device.value, on_host.value) == (1000 * factor, 10 * factor)


def test_the_cpu_device_has_no_handles():
    with gl.device("cpu"), pytest.raises(gl.DeviceError, match=r"gl\.blas"):
        gl.raw.cublas_handle()


@gpu
@pytest.mark.parametrize("letter", LETTERS)
@pytest.mark.parametrize("suffix", ["", "_64"])
def test_every_gemm_runs(rng, letter, suffix):
    left, right = random(rng, (2, 3, 5), LETTERS[letter]), random(rng, (2, 5, 4), LETTERS[letter])
    a, b, c = gl.asarray(left), gl.asarray(right), gl.zeros((2, 3, 4), left.dtype)
    alpha = 2 - 1j if letter in "cz" else 2
    head = (gl.raw.cublas_handle(), cublas.CUBLAS_OP_N, cublas.CUBLAS_OP_N, 4, 3, 5, alpha)
    getattr(cublas, f"cublas{letter.upper()}gemm{suffix}")(*head, b, 4, a.ptr, 5, 0, c, 4)
    assert_product(c[0], left[0], right[0], alpha)
    batched = getattr(cublas, f"cublas{letter.upper()}gemmStridedBatched{suffix}")
    batched(*head, b, 4, 20, a, 5, 15, 0, ctypes.c_void_p(c.ptr), 4, 12, 2)
    assert_product(c, left, right, alpha)


@gpu
def test_scalars_follow_the_pointer_mode_and_the_mode_is_the_users_own():
    handle, x, three = gl.raw.cublas_handle(), gl.ones(1), gl.full(1, 3.0)

    def scaled(alpha, beta):
        out = gl.ones(1)
        cublas.cublasDgemm(handle, 0, 0, 1, 1, 1, alpha, x, 1, x, 1, beta, out, 1)
        return out.get()

    value = ctypes.c_double(3)
    assert scaled(value, ctypes.byref(value)) == scaled(ctypes.pointer(value), 3) == 6
    for bad, words in [(three, "on the host"), (ctypes.c_float(3), "4 bytes"), (2**40, "address")]:
        with pytest.raises(gl.ArgumentError, match=words):
            scaled(bad, 0)
    cublas.cublasSetPointerMode(handle, cublas.CUBLAS_POINTER_MODE_DEVICE)
    try:
        assert scaled(three, three.ptr) == 6
        assert gl.gemm(x, x, alpha=5) == 5
        with pytest.raises(gl.ArgumentError, match="on the GPU"):
            scaled(1, three)
    finally:
        cublas.cublasSetPointerMode(handle, cublas.CUBLAS_POINTER_MODE_HOST)


@gpu
@pytest.mark.parametrize(
    ("get_handle", "get_stream"),
    [
        (gl.raw.cublas_handle, cublas.cublasGetStream),
        (gl.raw.cusolver_handle, cusolver.cusolverDnGetStream),
    ],
)
def test_handles_belong_to_a_thread_and_follow_its_stream(get_handle, get_stream):
    with gl.stream(gl.Stream()) as stream, ThreadPoolExecutor(1) as other:
        found = ctypes.c_void_p()
        get_stream(get_handle(), found)
        assert found.value == stream.handle
        assert get_handle() == get_handle() != other.submit(get_handle).result()


@gpu
def test_results_follow_the_pointer_mode():
    handle, z = gl.raw.cublas_handle(), gl.asarray([3j, 4])
    room = np.zeros(3)
    for result in (room[:2].view(complex), room[1:].view(complex)):  # One of them is misaligned.
        cublas.cublasZdotu(handle, 2, z, 1, z, 1, result)
        assert result == 7
    cublas.cublasSetPointerMode(handle, cublas.CUBLAS_POINTER_MODE_DEVICE)
    try:
        cublas.cublasDznrm2(handle, 2, z, 1, norm := gl.zeros(()))
    finally:
        cublas.cublasSetPointerMode(handle, cublas.CUBLAS_POINTER_MODE_HOST)
    assert float(norm) == pytest.approx(5)


@gpu
def test_a_list_of_arrays_with_a_handle_on_another_stream(rng):
    left, right = rng.standard_normal((2, 3, 4, 4))
    a, b, c = gl.asarray(left), gl.asarray(right), gl.zeros((3, 4, 4))
    gl.synchronize()
    with gl.stream(stream := gl.Stream()):
        handle = gl.raw.cublas_handle()
    with gl.debug(), gl.profile() as profile:
        cublas.cublasDgemmBatched(handle, 0, 0, 4, 4, 4, 1, b, 4, a, 4, 0, c, 4, 3)
    assert [call.name for call in profile.calls] == ["cublasDgemmBatched"]
    cublas.cublasDgemmBatched(handle, 0, 0, 4, 4, 4, 1, list(b), 4, list(a), 4, 1, list(c), 4, 3)
    assert_product(c, left, right, 2)
    assert gl.raw.cublas_handle() == handle  # This takes the handle off the stream before it goes.
    del stream
