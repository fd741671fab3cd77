import functools
import gc
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from judging import assert_inverse

import gpulinalg as gl
from gpulinalg._base import tuning
from gpulinalg.conformance._engine.draws import rngs
from gpulinalg.conformance._engine.values import DTYPES, random


def test_nothing_runs_until_it_is_called():
    a, total = gl.ones((3, 3)), gl.zeros((3, 3))
    run = gl.capture(lambda: gl.gemm(a, a, beta=1, out=total))
    assert np.all(total.get() == 0)
    for count in (1, 2, 3):
        assert run() is total
        assert np.all(total.get() == 3 * count)


def test_arrays_are_read_at_each_run_and_scalars_are_frozen():
    a, scale = gl.ones((2, 2)), [2]
    run = gl.capture(lambda: {"product": gl.gemm(a, a, alpha=scale[0])})
    first = run()
    a[...], scale[0] = 3, 100
    assert run() is first
    assert np.all(first["product"].get() == 36)


STATEMENTS = [
    "x[...] = x @ y",
    "y[...] = x.T",
    "x[::2, 1:] = 1",
    "y[...] = (x.H @ y).copy('F')[::-1]",
    "gl.gemm(x, y, alpha=-1, beta=1, out=y)",
    "gl.gemm(x, y, alpha=0, beta=-1, out=x)",
    "gl.gemm(y, gl.eye(len(x), x.dtype), out=x, method='vendor')",
    "x[0] = gl.ones(len(x), x.dtype) @ y",
    "y[...] = x.T.reshape(-1).reshape(x.shape).real",
]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@settings(max_examples=settings().max_examples // 5)
@given(
    rng=rngs,
    n=st.sampled_from([1, 2, 9, 40, 270]),
    body=st.lists(st.sampled_from(STATEMENTS), min_size=1, max_size=5),
)
def test_a_run_gives_the_bits_of_the_plain_calls(dtype, rng, n, body):
    start = random(rng, (2, n, n), dtype, False) / n
    plain, captured = (
        {"gl": gl, "x": gl.asarray(start[0]), "y": gl.asarray(start[1])} for _ in "pc"
    )
    code = compile("\n".join(body), "<body>", "exec")
    run = gl.capture(lambda: exec(code, captured))
    for _ in range(2):
        exec(code, plain)
        run()
        for name in "xy":
            assert np.array_equal(plain[name].get(), captured[name].get(), equal_nan=True)


def test_tall_products_batches_blas_calls_and_unit_inverses(rng):
    tall, batch = (
        random(rng, (tuning.MIN_TALL_ROWS + 5, 6), float, True),
        random(rng, (99, 4, 4), float, True),
    )
    triangle = np.tril(rng.standard_normal((1100, 1100)), -1) / 1100 + np.eye(1100)
    x, many, factor = map(gl.asarray, (tall, batch, triangle))
    flat, result = gl.asarray([1.0, 2, 3, 4]), gl.empty(4)

    @gl.capture
    def run():
        gl.blas.dgemm("N", "N", 2, 2, 2, 1, flat, 2, flat, 2, 0, result, 2)
        return x @ (x.T @ x), many @ many, gl.trtri(factor, lower=True, unit_diagonal=True)

    projected, squares, inverse = run()
    assert np.array_equal(projected.get(), tall @ (tall.T @ tall))
    assert np.array_equal(squares.get(), batch @ batch)
    assert result.get().tolist() == [7, 10, 15, 22]
    assert_inverse(inverse, triangle, lower=True, unit=True)


def test_its_arrays_live_as_long_as_it_does():
    gc.collect()
    before = gl.memory_info().used
    held = [gl.full((50, 50), 2)]
    run = gl.capture(lambda: (held[0] @ held[0]) @ held[0])
    held.clear()
    others = [gl.full((50, 50), np.nan) for _ in range(4)]
    result = run()
    assert np.all(result.get() == 8 * 2500)
    assert all(np.isnan(x.get()).all() for x in others)
    del run, others
    assert gl.memory_info().used == before + result.nbytes


def test_a_long_loops_temporaries_share_memory():
    shift, start = gl.asarray(np.roll(np.eye(30), 1, 0)), gl.eye(30)
    gc.collect()
    before = gl.memory_info().used

    @gl.capture
    def run():
        x, kept = start, []
        for step in range(100):
            x = shift @ x
            if step % 40 == 0:
                kept.append(x)
        return [*kept, x]

    assert gl.memory_info().used - before <= 5 * start.nbytes
    for _ in range(2):
        for x, steps in zip(run(), (1, 41, 81, 100), strict=True):
            assert np.array_equal(x.get(), np.roll(np.eye(30), steps, 0))


NEEDS_THE_HOST = [
    ("get", lambda x: x.get()),
    ("get", lambda x: float(x[0, 0])),
    ("get", pickle.dumps),
    ("asarray", lambda x: gl.asarray(np.ones(2))),
    ("assignment", lambda x: x.__setitem__(0, [1, 2])),
    ("gemm", lambda x: x @ np.ones((2, 2))),
    ("gemm", lambda x: gl.gemm(x, x, out=np.ones((2, 2)))),
    ("gemm", lambda x: gl.gemm(x, x, alpha=0, out=np.ones((2, 2)))),
    ("gemm", lambda x: gl.gemm(x, x, alpha=x[0, 0])),
    ("trtri", lambda x: gl.trtri(x, lower=True)),
    ("trtri", lambda x: gl.trtri(x, lower=True, unit_diagonal=True, out=x.T, method="vendor")),
    ("dtrtri", lambda x: gl.lapack.dtrtri("L", "N", 2, x.reshape(-1), 2)),
    ("synchronize", lambda x: gl.synchronize()),
    ("Stream.synchronize", lambda x: gl.current_stream().synchronize()),
    ("free_unused_memory", lambda x: gl.free_unused_memory()),
    ("__dlpack__", lambda x: x.__dlpack__()),
    ("cublasDestroy", lambda x: gl.raw.cublas.cublasDestroy(0)),
]


@pytest.mark.parametrize(("name", "call"), NEEDS_THE_HOST)
def test_work_that_needs_the_host_is_refused_by_name(name, call):
    values = np.array([[1.0, 2], [3, 4]])
    x = gl.asarray(values)

    def spoil_and_call():
        x[...] = np.nan
        call(x)

    with pytest.raises(
        gl.ArgumentError, match=rf"capture: {name} at .*\.py:\d+ cannot be captured"
    ):
        gl.capture(spoil_and_call)
    assert np.array_equal((x @ x).get(), values @ values)

    def call_and_go_on():
        with pytest.raises(gl.ArgumentError):
            call(x)
        return x @ x

    assert np.array_equal(gl.capture(call_and_go_on)().get(), values @ values)


def test_errors_of_the_function_pass_through():
    x = gl.ones((2, 3))
    with pytest.raises(ZeroDivisionError):
        gl.capture(lambda: (x @ x.T, 1 / 0))
    with pytest.raises(gl.ArgumentError, match="inner sizes"):
        gl.capture(lambda: x @ x)
    with pytest.raises(gl.ArgumentError, match="not its result"):
        gl.capture(x @ x.T)
    assert np.all((x @ x.T).get() == 3)


def test_a_function_with_no_work():
    assert gl.capture(lambda: 5)() == 5
    with pytest.raises(gl.ArgumentError, match="returned a generator"):
        gl.capture(lambda: (yield gl.eye(2)))


def test_an_array_from_a_failed_capture_cannot_be_mistaken_for_a_result():
    identity, a = functools.cache(gl.eye), gl.ones((2, 2))

    def body():
        return (identity(2) @ a).get()

    with pytest.raises(gl.ArgumentError, match="cannot be captured"):
        gl.capture(body)
    for use in (body, identity(2).get, identity(2).T.copy, gl.capture(lambda: a @ identity(2))):
        with pytest.raises(gl.ArgumentError, match=r"gl.capture at .*test_capture.* no values"):
            use()


def test_one_capture_may_use_anothers_array_once_that_has_run():
    identity, a = functools.cache(gl.eye), gl.ones((2, 2))
    first, second = (gl.capture(lambda: identity(2) @ a) for _ in range(2))
    with pytest.raises(gl.ArgumentError, match="Run the captured function first"):
        second()
    first()
    assert np.all(second().get() == 1)


def test_captures_nest():
    a, total = gl.ones((2, 2)), gl.zeros((2, 2))
    add = gl.capture(lambda: gl.gemm(a, a, beta=1, out=total))
    thrice = gl.capture(lambda: [add(), add(), gl.capture(lambda: add().copy())()][-1])
    assert np.all(total.get() == 0)
    assert np.all(thrice().get() == 6)


def test_other_threads_are_not_recorded():
    a = gl.ones((2, 2))
    with ThreadPoolExecutor(1) as other:
        run = gl.capture(lambda: other.submit(lambda: (a @ a).get()).result())
    assert np.all(run() == 2)


def test_runs_from_many_threads_and_streams_take_turns():
    a, total = gl.ones((300, 300)), gl.zeros((300, 300))
    run = gl.capture(lambda: gl.gemm(a @ a, a, beta=1, out=total))

    def repeat(_):
        with gl.stream(gl.Stream()):
            for _ in range(10):
                run()

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(repeat, range(4)))
    assert np.all(total.get() == 40 * 300**2)


def test_under_profile_and_debug():
    a = gl.ones((4, 4))
    with gl.debug(), gl.profile() as profile:
        run = gl.capture(lambda: a @ a @ a)
        assert not profile.calls
        result = run()
    (call,) = profile.calls
    assert (call.name, call.arguments) == ("a captured function", {"jobs": 2})
    assert np.all(result.get() == 16)


@pytest.mark.gpu
def test_a_run_is_ordered_with_other_streams(stall):
    a, out = gl.zeros((64, 64)), gl.empty((64, 64))
    run = gl.capture(lambda: gl.gemm(a, a, out=out))
    first, second = gl.Stream(), gl.Stream()
    with gl.stream(first):
        stall()
        a[...] = 1
    with gl.stream(second):
        run()
    a[...] = 0
    assert np.all(out.get() == 64)


@pytest.mark.gpu
def test_one_capture_takes_one_device():
    here, there = gl.ones((2, 2)), gl.ones((2, 2), device="cpu")
    with pytest.raises(gl.ArgumentError, match="runs on cpu, and the calls before it on cuda"):
        gl.capture(lambda: (here @ here, there @ there))


@pytest.mark.gpu
def test_another_thread_may_wait_for_the_device_and_drop_exports_and_handles():
    a, done = gl.ones((300, 300)), threading.Event()

    def disturb():
        while not done.is_set():
            assert gl.ones(5).__cuda_array_interface__["shape"] == (5,)
            gl.synchronize()
            with ThreadPoolExecutor(1) as passing:  # Its cuBLAS handle goes with it.
                passing.submit(gl.gemm, a, a).result()

    with ThreadPoolExecutor(1) as other:
        disturbing = other.submit(disturb)
        try:
            runs = [gl.capture(lambda: [a @ a for _ in range(50)][-1]) for _ in range(40)]
        finally:
            done.set()
        disturbing.result()
    assert all(np.all(run().get() == 300) for run in runs)


@pytest.mark.gpu
def test_another_librarys_arrays():
    cupy = pytest.importorskip("cupy")
    a, out = cupy.ones((5, 5)), cupy.zeros((5, 5))
    run = gl.capture(lambda: gl.gemm(a, a, out=out))
    a *= 2
    assert bool((run() == 20).all())
    ours = gl.ones(3)
    with pytest.raises(gl.ArgumentError, match="another library"):
        gl.capture(lambda: cupy.asarray(ours))
