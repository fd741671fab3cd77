import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from judging import assert_conforms

import gpulinalg as gl
from gpulinalg._backends.cuda.kernels.gemm.small_plan import plan_small
from gpulinalg._backends.seam.descriptors import Gemm
from gpulinalg._base import tuning
from gpulinalg._base.dtypes import parts_of
from gpulinalg.conformance import strategies
from gpulinalg.conformance._engine.draws import rngs, scalars, storages
from gpulinalg.conformance._engine.storage import GuardedArray, host
from gpulinalg.conformance._engine.values import DTYPES, random


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("method", ["auto", "vendor"])
@given(data=st.data())
def test_any_case_conforms(dtype, method, data):
    assert_conforms(data.draw(strategies.gemm_cases(dtype, strict=True, on_device=None)), method)


@given(data=st.data(), rng=rngs, alpha=scalars(True))
def test_promotion(data, rng, alpha):
    kinds = st.one_of(
        st.sampled_from(DTYPES), st.sampled_from(["int32", "int64", "uint8"]).map(np.dtype)
    )
    a, b = (random(rng, (3, 3), data.draw(kinds), True) for _ in range(2))
    floats = [x.dtype if x.dtype.kind in "fc" else np.float64 for x in (a, b)]
    result = gl.gemm(*(GuardedArray(x, data.draw(storages(2))).view for x in (a, b)), alpha=alpha)
    assert result.dtype == np.result_type(*floats, alpha)
    assert np.array_equal(host(result), alpha * (a.astype(complex) @ b))


@given(
    data=st.data(),
    dtype=st.sampled_from(DTYPES),
    rng=rngs,
    on_device=st.booleans(),
    beta=scalars(False),
)
def test_out_may_overlap_the_operands(data, dtype, rng, on_device, beta):
    values = random(rng, (9, 9), dtype, True)
    parent = gl.asarray(values) if on_device else values.copy()
    blocks = []
    for _ in range(3):
        row, column, flip = data.draw(st.tuples(*[st.integers(0, 5)] * 2, st.booleans()))
        key = np.s_[row : row + 4, column : column + 4]
        blocks.append([x[key].T if flip else x[key] for x in (parent, values)])
    (a, host_a), (b, host_b), (c, host_c) = blocks
    gl.gemm(a, b, beta=beta, out=c)
    host_c[...] = host_a @ host_b + beta * host_c
    assert np.array_equal(host(parent), values)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("a_view", ["conj", "T", "H"])
@pytest.mark.parametrize("orders", ["CC", "CF", "FC", "FF"])
def test_blocks_reach_blas_without_a_copy(vendor_calls, dtype, a_view, orders):
    a, b = (gl.ones((20, 20), dtype, order=order)[2:9, 3:10] for order in orders)
    a = a.conj() if a_view == "conj" else getattr(a, a_view)
    result = gl.gemm(a, b)
    ((_, *addresses),) = vendor_calls
    assert sorted(addresses) == sorted([a.ptr, b.ptr, result.ptr])
    assert np.array_equal(result.get(), np.full((7, 7), 7))


def test_flags_and_leading_dimensions_come_from_strides(vendor_calls):
    a, b, out = (gl.ones(shape, order="F") for shape in [(4, 8), (4, 6), (10, 6)])
    gl.gemm(a.T, b, out=out[:8])
    ((call, *addresses),) = vendor_calls
    assert call[1:9] == ("T", "N", 8, 6, 4, 4, 4, 10)
    assert addresses == [a.ptr, b.ptr, out.ptr]


def test_a_small_out_is_staged_rather_than_a_tall_operand_copied(vendor_calls):
    x = gl.full((500, 3), 1j)
    out = gl.empty((3, 3), complex, order="F")
    gl.gemm(x.H, x, out=out)
    assert vendor_calls[0][1:3] == (x.ptr, x.ptr)
    assert np.array_equal(out.get(), np.full((3, 3), 500))


def test_a_broadcast_batch_is_one_call(vendor_calls):
    gl.gemm(gl.ones((5, 4, 2, 3)), gl.ones((3, 6)))
    assert [call.batch for call, *_ in vendor_calls] == [20]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@settings(max_examples=settings().max_examples // 5)
@given(
    data=st.data(),
    rng=rngs,
    count=st.sampled_from([tuning.MIN_PRODUCT_BATCH - 1, tuning.MIN_PRODUCT_BATCH, 1001]),
)
def test_batches_on_both_sides_of_our_kernels_limits(dtype, data, rng, count):
    most = tuning.max_batched_product(dtype)
    m, n, k = (data.draw(st.integers(1, most) | st.sampled_from([most, most + 1])) for _ in "mnk")
    assert_exact_in_any_layout(data.draw, rng, dtype, count, m, n, k)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@settings(max_examples=settings().max_examples // 5)
@given(data=st.data(), rng=rngs, count=st.sampled_from([1, 1, 2, 7]), past=st.booleans())
def test_small_products_on_both_sides_of_our_kernels_limits(dtype, data, rng, count, past):
    draw, most = data.draw, tuning.MAX_SMALL_TERMS // parts_of(dtype)
    n, k = draw(st.integers(17, 70)), draw(st.integers(1, most) | st.sampled_from([most, most + 1]))
    m = 1
    while _kernel_for(dtype, count, m + 1, n, k) == "small_product.cu":
        m += 8 - m % 8
    m = draw(st.just(m + past) | st.integers(1, m + 8))
    assert_exact_in_any_layout(draw, rng, dtype, count, m, n, k)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@settings(max_examples=settings().max_examples // 10)
@given(data=st.data(), rng=rngs, count=st.sampled_from([1, 1, 2, 7]))
def test_mid_sized_products(dtype, data, rng, count):
    m, n, k = (data.draw(st.integers(*ends)) for ends in ((1, 130), (1, 130), (257, 380)))
    assert _kernel_for(dtype, count, m, n, k) == "tiled_product.cu"
    assert_exact_in_any_layout(data.draw, rng, dtype, count, m, n, k)


def _kernel_for(dtype, count, m, n, k):
    plan = plan_small(Gemm(dtype, "N", "N", m, n, k, 1, 1, 1, count))
    return plan and plan.program.file


def assert_exact_in_any_layout(draw, rng, dtype, count, m, n, k):
    shapes = [(draw(st.sampled_from([count, count, 1])), m, k), (count, k, n), (count, m, n)]
    a, b, before = (random(rng, shape, dtype, True) for shape in shapes)
    alpha, beta = draw(scalars(dtype.kind == "c")), draw(scalars(dtype.kind == "c", 0))
    old = before if beta else np.full_like(before, np.nan)
    left, right, out = (GuardedArray(x, draw(storages(3, True, roomy=False))) for x in (a, b, old))
    gl.gemm(left.view, right.view, alpha=alpha, beta=beta, out=out.view)
    assert np.array_equal(out.view.get(), alpha * (a @ b) + beta * before)
    assert out.padding_is_untouched()


@pytest.mark.parametrize("method", ["auto", "vendor"])
def test_a_reversed_batch_is_one_call(vendor_calls, rng, method):
    a, b = random(rng, (2, 70, 3, 3), float, True)
    out = gl.empty(a.shape)
    gl.gemm(gl.asarray(a)[::-1], b, out=out[::-1], method=method)
    assert len(vendor_calls) == 1
    assert np.array_equal(out.get()[::-1], a[::-1] @ b)


def test_a_repeated_call_sees_new_values_scalars_and_arrays(rng):
    a, b, c = (gl.zeros((9, 9)) for _ in "abc")
    for alpha, beta in [(1, 0), (1, 0), (2, 0), (1, 1), (0, 3), (1.0, 0.0), (True, False)]:
        a[...], b[...], c[...] = x, y, z = random(rng, (3, 9, 9), float, True)
        assert gl.gemm(a, b, alpha=alpha, beta=beta, out=c) is c
        assert np.array_equal(c.get(), alpha * x @ y + beta * z)
        a, b, c = b, c, a
    x, y = a.get(), b.get()
    assert np.array_equal(gl.gemm(a, b, out=a).get(), x @ y)


@pytest.mark.gpu
def test_a_chain_of_small_products_is_in_order(rng):
    shift, start = np.roll(np.eye(40), 1, 0), random(rng, (40, 40), float, True)
    step, x, y = gl.asarray(shift), gl.asarray(start), gl.empty((40, 40))
    for _ in range(2003):
        x, y = gl.gemm(step, x, out=y), x
    assert np.array_equal(x.get(), np.roll(start, 2003, 0))


def test_lists_booleans_and_array_scalars():
    assert np.array_equal(gl.gemm([[True, False]], [[2], [3]], alpha=np.float32(2)), [[4]])
    assert gl.gemm([1, 2], [3, 4], alpha=gl.asarray(2.0)) == 22


def test_numpy_scalars_do_not_change_the_precision():
    a = np.ones((2, 2), np.float32)
    assert gl.gemm(a, a, alpha=np.float64(2)).dtype == np.float32
    assert gl.gemm(a, a, alpha=np.complex128(2)).dtype == np.complex64


def test_same_input_same_bits(rng):
    x, y = (gl.asarray(rng.standard_normal((100_003, width))) for width in (8, 7))
    assert len({(x.T @ y).get().tobytes() for _ in range(5)}) == 1


def test_operators(rng):
    a, b = rng.integers(-3, 4, (2, 4, 4)).astype(float)
    x = gl.asarray(a)
    for product in (x @ b, a @ gl.asarray(b), np.matmul(x, b), a.tolist() @ gl.asarray(b)):
        assert np.array_equal(product.get(), a @ b)
    same = x
    x @= b
    assert x is same
    assert np.array_equal(x.get(), a @ b)
    with pytest.raises(TypeError, match=r"\.get\(\)"):
        a @= x


def test_a_host_operand_used_twice_is_uploaded_once(vendor_calls, rng):
    x = random(rng, (50, 3), float, True)
    assert np.array_equal(gl.gemm(x.T, x), x.T @ x)
    assert vendor_calls[0][1] == vendor_calls[0][2]
