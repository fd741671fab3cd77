from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gpulinalg as gl
from gpulinalg._base import tracing


def test_a_call_as_it_reached_the_vendor(device):
    a, b, out = (gl.ones(shape, order="F") for shape in [(4, 8), (4, 6), (10, 6)])
    with gl.profile() as profile:
        gl.gemm(a.T, b, alpha=2, out=out[:8], method="vendor")
    (call,) = profile.calls
    assert (call.name, call.routine) == ("gemm", "dgemm" if device == "cpu" else "cublasDgemm_64")
    assert call.arguments == {
        "transa": "T",
        "transb": "N",
        "m": 8,
        "n": 6,
        "k": 4,
        "alpha": 2,
        "beta": 0,
        "lda": 4,
        "ldb": 4,
        "ldc": 10,
        "dtype": "float64",
    }
    assert (call.copies, call.device) == ((), device)
    assert call.place.startswith(f"{__file__}:")
    assert call.seconds > 0
    assert (profile.bytes_to_device, profile.bytes_to_host) == (0, 0)


def test_copies_and_bytes():
    stepped = gl.ones((6, 10))[::2, ::2]
    with gl.profile() as profile:
        gl.gemm(stepped, np.ones((5, 2)), out=np.empty((3, 2)))
        gl.asarray(np.ones(7)).get()
    product, upload, download = profile.calls
    moved = [(copy.kind, copy.nbytes) for copy in product.copies]
    assert moved == [("upload", 80), ("copy", 120), ("download", 48)]
    assert [(call.name, call.routine) for call in (upload, download)] == [
        ("asarray", "upload"),
        ("get", "download"),
    ]
    assert (profile.bytes_to_device, profile.bytes_to_host) == (80 + 56, 48 + 56)


def test_every_level_is_named():
    x, flat = gl.eye(2), gl.eye(2).reshape(-1)
    batch = gl.ones((3, 2, 2))
    if not x._view.backend.has_matrix_kernels:
        pytest.skip("this GPU inverts a batch by one vendor call for each matrix")
    with gl.profile() as profile:
        np.eye(2) @ x
        gl.lapack.dtrtri("U", "N", 2, flat, 2)
        gl.trtri(batch, lower=True)
        gl.gemm(batch, x)
        x[0] = 1
        gl.empty(3)
    calls = profile.calls
    assert [call.name for call in calls] == ["gemm", "dtrtri", "trtri", "gemm", "assignment"]
    assert calls[1].arguments == {"uplo": "U", "diag": "N", "n": 2, "lda": 2, "dtype": "float64"}
    assert calls[2].arguments["batch_count"] == calls[3].arguments["batch_count"] == 3


def test_scopes_nest_and_belong_to_their_thread():
    x = gl.eye(2)
    with gl.profile() as outer, ThreadPoolExecutor(1) as other:
        other.submit(gl.gemm, x, x).result()
        with gl.profile() as inner:
            x @ x
        assert len(outer.calls) == 1
        x @ x
    x @ x
    assert (len(inner.calls), len(outer.calls)) == (1, 2)


def test_an_error_ends_the_scope_and_keeps_the_calls():
    before = list(tracing.active)
    with pytest.raises(gl.SingularMatrixError), gl.profile() as profile:
        gl.lapack.dtrtri("L", "N", 1, np.zeros(1), 1)
    assert [call.name for call in profile.calls] == ["dtrtri"]
    assert tracing.active == before


def test_a_profile_holds_no_arrays_and_a_long_one_prints_short():
    x = gl.eye(2)
    used = gl.memory_info().used
    with gl.profile() as profile:
        for _ in range(700):
            x @ x
    assert gl.memory_info().used <= used
    assert len(profile.calls) == 700
    assert len(str(profile).splitlines()) == 102
    assert "the first 100 are shown" in str(profile)


def test_tables():
    with gl.profile() as profile:
        assert str(profile).startswith("0 calls")
        gl.gemm(np.ones((2, 3)), np.ones((3, 4)))
    for table in (str(profile), profile._repr_html_()):
        assert "k=3" in table
        assert "upload 96 B" in table
        assert "144 bytes to the device, 64 to the host" in table
    profile.calls[0].arguments["<script>"] = "&"
    assert "&lt;script&gt;=&amp;" in profile._repr_html_()


@pytest.mark.gpu
def test_our_kernels_and_raw_calls_are_named():
    x, one = gl.ones((100_000, 8)), gl.ones(1)
    handle = gl.raw.cublas_handle()
    with gl.stream(gl.Stream()), gl.profile() as profile:
        x @ (x.T @ x)
        gl.raw.cublas.cublasDgemm(handle, 1, 0, 1, 1, 1, 2.0, one, 1, one, 1, 0, x, 1)
    inner, apply, raw = profile.calls
    if x._view.backend.has_matrix_kernels:
        assert (inner.routine, apply.routine) == ("tall_inner.cu", "tall_apply.cu")
    assert (raw.name, raw.arguments["transa"], raw.arguments["alpha"]) == (
        "cublasDgemm",
        "CUBLAS_OP_T",
        2,
    )
    assert min(call.seconds for call in profile.calls) > 0
