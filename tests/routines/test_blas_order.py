import inspect
import pickle
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from interface import Interface
from judging import assert_conforms

import gpulinalg as gl
from gpulinalg._routines import ROUTINES
from gpulinalg.conformance import strategies
from gpulinalg.conformance._engine.storage import host
from gpulinalg.conformance._engine.values import random

# The kit's own tests have chosen cases for every routine. These also get many drawn ones.
DRAWN = r"[sdcz](gemm.*|tr[sm]m|trtri|potrf)|[sd]syrk|[cz]herk"


@pytest.mark.slow
@pytest.mark.parametrize("routine", [x for x in ROUTINES if re.fullmatch(DRAWN, x)])
@given(data=st.data())
def test_any_case_conforms(routine, data):
    assert_conforms(data.draw(strategies.cases(routine, strict=True, on_device=None)))


@pytest.mark.parametrize(("n", "index"), [(2, 1), (9, 6), (300, 211)])
@pytest.mark.parametrize("uplo", "UL")
def test_info_becomes_a_singular_matrix_error(put, n, index, uplo):
    a = np.eye(n)
    a[index, index] = 0
    with pytest.raises(gl.SingularMatrixError) as caught:
        gl.lapack.dtrtri(uplo, "N", n, put(a.reshape(-1)), n)
    assert caught.value.index == index


def test_disjoint_blocks_of_one_matrix(put, rng):
    matrix = np.asfortranarray(random(rng, (6, 2), float, True))
    flat = put(matrix.flatten("F"))
    gl.blas.dgemm("N", "N", 2, 2, 2, 1, flat, 6, flat[2:], 6, 0, flat[4:], 6)
    matrix[4:] = matrix[:2] @ matrix[2:4]
    assert np.array_equal(host(flat), matrix.flatten("F"))


def test_the_users_flags_reach_the_vendor(vendor_calls):
    a, b, c = (gl.ones(100, complex) for _ in range(3))
    gl.blas.zgemm("C", "T", 1, 4, 5, 1, a, 6, b, 7, 0, c, 8)
    assert vendor_calls == [
        ((complex, "C", "T", 1, 4, 5, 6, 7, 8, 1, 0, 0, 0, False), a.ptr, b.ptr, c.ptr)
    ]


def test_a_stride_of_zero_reuses_an_operand(put):
    c = put(np.zeros(3))
    gl.blas.dgemm_strided_batched(
        "N", "N", 1, 1, 1, 1, put([2.0]), 1, 0, put([1.0, 2, 3]), 1, 1, 0, c, 1, 1, 3
    )
    assert np.array_equal(host(c), [2, 4, 6])


@pytest.fixture
def good(put, capfd):
    """Valid arguments for dgemm. A refused call must leave C alone and print nothing."""
    a, b, c = put(np.ones(32)), put(np.ones(24)), put(np.full(48, 7.0))
    names = inspect.signature(gl.blas.dgemm).parameters
    yield dict(zip(names, ["T", "N", 8, 6, 4, 1, a, 4, b, 4, 0, c, 8], strict=True))
    assert np.all(host(c) == 7)
    assert capfd.readouterr() == ("", "")


def test_the_message_for_a_short_leading_dimension(good):
    with pytest.raises(gl.ArgumentError) as caught:
        gl.blas.dgemm(**{**good, "transa": "N"})
    assert str(caught.value) == (
        "dgemm: lda=4 (BLAS argument 8) is too small. With transa='N', A is stored as "
        "m x k = 8 x 4, so lda must be at least 8. lda=4 would fit transa='T'."
    )
    assert (caught.value.argument, caught.value.value) == ("lda", 4)


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("transa", "X", r"transa='X' \(BLAS argument 1\).*'N', 'T' or 'C'"),
        ("transb", "", "not a valid flag"),
        ("transb", 0, "not a valid flag"),
        ("m", -1, r"m=-1 \(BLAS argument 3\) is negative"),
        ("n", 6.0, "not an integer"),
        ("k", 2**64, "64 bits"),
        ("ldb", 3, "at least 4"),
        ("ldc", 0, r"ldc=0 \(BLAS argument 13\).*at least 8"),
        ("a", np.ones(31), "31 elements.*at least 32"),
        ("a", np.ones((4, 8)), "one-dimensional"),
        ("b", np.ones(48)[::2], "not contiguous"),
        ("c", np.frombuffer(bytes(384)), "read-only"),
        ("c", [0.0] * 48, "list"),
    ],
)
def test_bad_gemm_argument(good, name, value, words):
    with pytest.raises(gl.ArgumentError, match=words) as caught:
        gl.blas.dgemm(**{**good, name: value})
    assert caught.value.argument == name


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [("a", np.ones(32, "float32"), "sgemm takes float32"), ("alpha", 1j, "complex")],
)
def test_wrong_type(good, name, value, words):
    with pytest.raises(gl.DTypeError, match=words):
        gl.blas.dgemm(**{**good, name: value})


def test_output_overlaps_an_input(good):
    with pytest.raises(gl.ArgumentError, match=r"c \(BLAS argument 12\) overlaps b"):
        gl.blas.dgemm(**{**good, "b": good["c"][24:]})


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({}, "stride_c=0 .* overlap"),
        ({"stride_a": -1}, "negative"),
        ({"stride_b": 1}, "2 times with stride_b=1.*at least 25"),
        ({"batch_count": -1}, "BLAS argument 17"),
    ],
)
def test_bad_batch(good, changes, words):
    batch = {"stride_a": 0, "stride_b": 0, "stride_c": 0, "batch_count": 2}
    with pytest.raises(gl.ArgumentError, match=words):
        gl.blas.dgemm_strided_batched(**good, **{**batch, **changes})


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"uplo": "N"}, r"LAPACK argument 1\).*'U' or 'L'"),
        ({"diag": "L"}, "'N' or 'U'"),
        ({"n": -2}, "negative"),
        ({"lda": 5}, "at least 6"),
        ({"lda": 9}, "at least 51"),
    ],
)
def test_bad_trtri_argument(good, changes, words):
    with pytest.raises(gl.ArgumentError, match=words):
        gl.lapack.dtrtri(**{"uplo": "L", "diag": "N", "n": 6, "a": good["c"], "lda": 8, **changes})


def test_a_conjugated_view_is_not_a_buffer():
    with pytest.raises(gl.ArgumentError, match="conjugated"):
        gl.lapack.ztrtri("L", "N", 2, gl.ones(4, complex).conj(), 2)


@pytest.mark.gpu
def test_a_misaligned_device_buffer():
    shifted = Interface(gl.ones(5, complex)[:4], offset=8)
    with pytest.raises(gl.ArgumentError, match="aligned to 16 bytes"):
        gl.lapack.ztrtri("L", "N", 2, shifted, 2)


def test_routines_are_ordinary_functions():
    assert pickle.loads(pickle.dumps(gl.blas.zgemm)) is gl.blas.zgemm
    assert "complex64" in gl.lapack.ctrtri.__doc__


def test_a_host_trtri_writes_only_its_triangle(monkeypatch):
    a, backend = np.full(4, 2.0), gl.empty(0)._view.backend
    trtri = backend.call

    def while_another_thread_writes(*arguments):
        a[[0, 2, 3]] = 9
        return trtri(*arguments)

    monkeypatch.setitem(vars(backend), "call", while_another_thread_writes)
    gl.lapack.dtrtri("L", "U", 2, a, 2)
    assert a.tolist() == [9, -2, 9, 9]
