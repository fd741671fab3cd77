"""Small inputs of the kinds that have broken other libraries, and each kind in every operation."""

import numpy as np
import pytest
from operations import BATCHED, OPERATIONS, all_but, operands, outcomes

import gpulinalg as gl
from gpulinalg._array.array import wrap
from gpulinalg.conformance._engine.storage import host


def viewed(values):
    """A device view with a host view's strides and alignment, which asarray would pack."""
    low, high = np.lib.array_utils.byte_bounds(values)
    base = values.base if values.base is not None else values
    while isinstance(base.base, np.ndarray):
        base = base.base
    start = base.ctypes.data
    assert start <= low < high <= start + base.nbytes
    room = gl.asarray(np.frombuffer(bytes(start % 16) + base.tobytes("A"), np.uint8))._view
    offset = start % 16 + values.ctypes.data - start
    return wrap(room.retyped(values.dtype, values.shape, values.strides, offset))


@pytest.fixture(params=[np.asarray, viewed], ids=["host", "view"])
def as_it_lies(request):
    return request.param


def misaligned(values):
    room = np.zeros(values.nbytes + 24, np.uint8)
    start = (8 - room.ctypes.data) % 16
    shifted = room[start : start + values.nbytes].view(values.dtype).reshape(values.shape)
    shifted[...] = values
    return shifted


def stepped(values, step):
    room = np.full([2 * length for length in values.shape], np.nan, values.dtype)
    room[::step, ::step] = values
    return room[::step, ::step]


def test_an_axis_of_length_one_has_an_arbitrary_stride(put):
    a, b = put(np.ones((1, 2, 1), complex)), put(np.ones((1, 3, 1), complex))
    assert np.array_equal(host(gl.gemm(a, b.conj().mT)), np.ones((1, 2, 3)))


@pytest.mark.parametrize(("filling", "beta", "expected"), [(7.0, 2, 14), (np.nan, 0, 0)])
def test_an_empty_sum_only_scales_out(put, filling, beta, expected):
    out = put(np.full((3, 3), filling))
    gl.gemm(put(np.ones((3, 0))), put(np.ones((0, 3))), beta=beta, out=out)
    assert np.array_equal(host(out), np.full((3, 3), expected))


def test_broadcast_operand(put):
    b = np.broadcast_to([[3.0], [4.0]], (2, 2))
    assert np.array_equal(host(gl.gemm(put([[1, 2]]), b)), [[11, 11]])


def test_steps_in_both_axes(put):
    a = put(np.arange(16.0).reshape(4, 4))[::2, ::2]
    assert np.array_equal(host(gl.gemm(a, np.eye(2))), [[0, 2], [8, 10]])


def test_large_batch_in_place(put):
    a = put(np.ones((2, 999, 999)))
    gl.gemm(a, a, out=a)
    assert np.all(host(a) == 999)


def test_alpha_zero_reads_neither_operand(put):
    a, out = put(np.full((3, 3), np.nan)), put(np.ones((3, 3)))
    gl.gemm(a, a, alpha=0, beta=2, out=out)
    assert np.all(host(out) == 2)


def test_single_precision_is_not_reduced(put):
    a = np.full((128, 128), 1 + 2**-12, np.float32)
    assert np.array_equal(host(gl.gemm(put(a), np.eye(128, dtype=np.float32))), a)


@pytest.mark.parametrize("method", ["auto", "vendor"])
@pytest.mark.parametrize("order", "CF")
def test_trsm_keeps_a_conjugate(order, method):
    factor = gl.asarray(np.array([[1, 0], [1j, 1]], order=order))
    assert gl.trsm(factor.H, [0, 1], lower=False, method=method).get().tolist() == [1j, 1]


def test_trsm_promotes_a_real_triangle(put):
    x = gl.trsm(put([[2.0, 0], [1, 1]]), [2j, 1 + 1j], lower=True)
    assert gl.asarray(x).get().tolist() == [1j, 1]


def test_a_broadcast_view(as_it_lies):
    b = as_it_lies(np.broadcast_to(np.array([[3.0], [4.0]]), (2, 2)))
    assert b.strides[1] == 0
    assert np.array_equal(host(gl.gemm([[1, 2]], b)), [[11, 11]])


@pytest.mark.parametrize("order", "CF")
def test_trsm_keeps_a_host_conjugate(order):
    factor = np.array([[1, 0], [1j, 1]], order=order)
    assert gl.trsm(factor.conj().T, [0, 1], lower=False).tolist() == [1j, 1]


def test_a_misaligned_buffer_in_blas_order(as_it_lies):
    a, c = as_it_lies(misaligned(np.array([1j, 2, 3, 4]))), np.zeros(4, complex)
    if as_it_lies is viewed:
        with pytest.raises(gl.ArgumentError, match="aligned to 16 bytes"):
            gl.blas.zgemm("N", "N", 2, 2, 2, 1, a, 2, a, 2, 0, c, 2)
        assert not c.any()
    else:
        gl.blas.zgemm("N", "N", 2, 2, 2, 1, a, 2, a, 2, 0, c, 2)
        assert c.tolist() == [5, 8 + 2j, 12 + 3j, 22]


LAYOUTS = {
    "steps": lambda x: stepped(x, 2),
    "reversed": lambda x: stepped(x, -2),
    "misaligned": misaligned,
    "other byte order": lambda x: x.astype(x.dtype.newbyteorder()),
    "columns": np.asfortranarray,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_operation_on_each_layout(as_it_lies, layout):
    a, b = operands(8, complex)
    given = [as_it_lies(LAYOUTS[layout](x)) for x in (a, b)]
    assert all_but(outcomes(a, b, given), "right") == {}
    assert all(map(np.array_equal, map(host, given), (a, b)))


@pytest.mark.parametrize("order", "CF")
def test_every_operation_on_conjugated_views(order):
    a, b = operands(8, complex)
    given = [gl.asarray(np.asarray(x.conj(), order=order)).conj() for x in (a, b)]
    assert all_but(outcomes(a, b, given), "right") == {}


@pytest.mark.parametrize("batch", [(3,), (1,), (2, 1), (0,)])
def test_every_operation_on_a_broadcast_or_empty_batch(as_it_lies, batch):
    a, b = (np.broadcast_to(x, (*batch, 5, 5)) for x in operands(5, complex))
    given = [as_it_lies(x) if x.size else x for x in (a, b)]
    assert all_but(outcomes(a, b, given, BATCHED), "right") == {}


@pytest.mark.parametrize("stride", [0, -16, 3, 1 << 40])
def test_no_operation_trusts_the_stride_of_an_axis_of_length_one(stride):
    a, b = operands(1, complex, (4, 1))
    given = [wrap(gl.asarray(x)._view.window(x.shape, (16, *[stride] * 3))) for x in (a, b)]
    names = BATCHED.keys() - {"gather", "scatter"}  # They need three columns.
    assert all_but(outcomes(a, b, given, names), "right") == {}


@pytest.mark.parametrize("n", [5, 70, 1100])
@pytest.mark.parametrize("method", ["auto", "vendor"])
@pytest.mark.parametrize("name", ["gemm", "gram", "trtri", "trsm", "cholesky"])
def test_out_may_be_any_input_or_its_transpose(put, name, method, n):
    values = operands(n)
    options = {"trtri": {"lower": True}, "trsm": {"lower": False}}.get(name, {})
    used = {"gram": [1], "trtri": [1], "cholesky": [0]}.get(name, [0, 1])
    for which, turned in zip([*used, used[0]], [False] * len(used) + [True], strict=True):
        given = [put(x.copy()) for x in values]
        out = given[which].T if turned else given[which]
        getattr(gl, name)(*(given[at] for at in used), out=out, method=method, **options)
        assert OPERATIONS[f"{name}, {method}"].is_right(out, *values)


@pytest.mark.gpu
def test_every_operation_of_two_operands_names_both_devices(device):
    a, b = operands(8)
    found = outcomes(a, b, (gl.asarray(a), gl.asarray(b, device="cpu")))
    refused = all_but(found, "right")
    for name in ("gemm", "trsm"):
        assert {f"{name}, auto", f"{name}, vendor"} <= refused.keys()
    assert {"trmm", "solve", "vdot", "concat", "arithmetic", "scatter"} <= refused.keys()
    assert {"eigh with b", "BLAS order", "capture", "lobpcg", "scale"} <= refused.keys()
    for outcome in refused.values():
        assert outcome.startswith("ArgumentError")
        assert "on cpu" in outcome
        assert f"on {device}" in outcome
