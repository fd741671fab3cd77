"""Tall-skinny products. On a GPU with fast FP64 these run our own kernels."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from judging import assert_product

import gpulinalg as gl
from gpulinalg._base import tuning
from gpulinalg.conformance._engine.draws import rngs, scalars
from gpulinalg.conformance._engine.storage import GuardedArray, Storage
from gpulinalg.conformance._engine.values import DTYPES, random
from gpulinalg.conformance._families.gemm import HEIGHTS, widths

# Each example compiles a kernel.
fewer = settings(max_examples=settings().max_examples // 6)
tall_storages = st.builds(
    Storage,
    order=st.sampled_from("CF"),
    margins=st.sampled_from([(0, 0), (0, 0), (1, 0), (0, 1), (0, 4), (2, 3)]),
    conjugated=st.booleans(),
)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("form", ["X.H @ Y", "X @ S"])
@fewer
@given(data=st.data(), rows=st.sampled_from(HEIGHTS), rng=rngs, exact=st.booleans())
def test_any_width_and_layout(dtype, form, data, rows, rng, exact):
    draw = data.draw
    p, q = draw(widths(dtype)), draw(widths(dtype))
    inner = form == "X.H @ Y"
    shapes = [(rows, p), (rows, q), (p, q)] if inner else [(rows, p), (p, q), (rows, q)]
    x, b, before = (random(rng, shape, dtype, exact) for shape in shapes)
    alpha = draw(scalars(dtype.kind == "c").filter(bool))
    beta = draw(st.just(0) | scalars(dtype.kind == "c"))
    old = before if beta else np.full_like(before, np.nan)
    left, right, out = (GuardedArray(values, draw(tall_storages)) for values in (x, b, old))

    gl.gemm(left.view.H if inner else left.view, right.view, alpha=alpha, beta=beta, out=out.view)

    a = x.conj().T if inner else x
    assert_product(out.view, a, b, alpha, beta, before)
    if exact:
        assert np.array_equal(out.view.get(), alpha * (a @ b) + beta * before)
    assert left.is_untouched()
    assert right.is_untouched()
    assert out.padding_is_untouched()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dtype", "p", "q"), [("f8", 8, 7), ("f8", 1, 1), ("f4", 3, 2), ("c16", 5, 9)]
)
@pytest.mark.parametrize("order", "CF")
@pytest.mark.kernels("tall_inner.cu", "tall_apply.cu")
def test_long_sums_are_exact(rng, dtype, p, q, order):
    """Long enough that every block runs its pipeline round several times."""
    rows = 12_000_001 // (p + q) if dtype != "f4" else 1_500_001
    x, y = (np.asarray(random(rng, (rows, n), dtype, True), order=order) for n in (p, q))
    s = random(rng, (p, q), dtype, True)
    ours_x, ours_y = gl.asarray(x), gl.asarray(y)
    assert np.array_equal((ours_x.H @ ours_y).get(), x.conj().T @ y)
    assert np.array_equal((ours_x @ s).get(), x @ s)
    assert np.array_equal(gl.gemm(ours_x, s, alpha=-1, beta=1, out=ours_y).get(), y - x @ s)


def test_each_product_of_a_chain_sees_the_last(rng):
    """Our kernels are launched before the one in front of them has ended."""
    values = np.asfortranarray(random(rng, (tuning.MIN_TALL_ROWS + 1, 7), float, True))
    shift = np.roll(np.eye(7), 1, axis=0)
    x, y, s = gl.asarray(values), gl.asarray(values), gl.asarray(shift)
    host_x, host_y = values, values
    for _ in range(30):
        x, y = gl.gemm(x, s, beta=1, out=y), x
        host_x, host_y = host_x @ shift + host_y, host_x
    assert np.array_equal(x.get(), host_x)


@pytest.mark.parametrize("width", [1, 3, 7])
@pytest.mark.kernels("tall_inner.cu", "tall_apply.cu")
def test_nan_stays_in_its_own_row_and_column(width):
    x = np.ones((tuning.MIN_TALL_ROWS + 5, width))
    x[100, -1], x[-1, 0] = np.nan, np.inf
    s = np.ones((width, width))
    ours = gl.asarray(x)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal((ours @ s).get(), x @ s)
        np.testing.assert_array_equal((ours.T @ ours).get(), x.T @ x.copy())


def test_auto_takes_our_kernel_and_vendor_does_not(fast_fp64):
    x, s = gl.ones((1_000_000, 8)), gl.eye(8)
    with gl.profile() as profile:
        for method in ("auto", "vendor"):
            gl.gemm(x.T, x[:, :7], method=method)
            gl.gemm(x, s, method=method)
            gl.gemm(s, x.T, method=method)
    routines = [call.routine for call in profile.calls]
    assert routines[:3] == ["tall_inner.cu", "tall_apply.cu", "tall_apply.cu"]
    assert [name[:11] for name in routines[3:]] == ["cublasDgemm"] * 3
