"""Ordering and lifetime on a GPU. Slow work goes in front, so that a missing wait shows."""

import gc
import weakref

import numpy as np
import pytest
from processes import run_script

import gpulinalg as gl

pytestmark = pytest.mark.gpu


def test_a_read_waits_for_a_write_on_another_stream(stall):
    x = gl.zeros(1000)
    with gl.stream(gl.Stream()):
        stall()
        x[...] = 5
    assert np.all(x.get() == 5)


def test_a_write_waits_for_a_read_on_another_stream(stall):
    x = gl.ones((64, 64))
    with gl.stream(gl.Stream()):
        stall()
        product = x @ x
    x[...] = 0
    assert np.all(product.get() == 64)


def test_dropped_inputs_outlive_their_product(stall):
    a = gl.ones((64, 64))
    with gl.stream(gl.Stream()):
        stall()
        product = a @ a
    del a
    with gl.stream(gl.Stream()):
        spoilers = [gl.full((64, 64), np.nan) for _ in range(8)]
    spoilers += [gl.full((64, 64), np.nan) for _ in range(8)]
    assert np.all(product.get() == 64)


def test_an_array_does_not_keep_every_stream_that_used_it():
    x, queues = gl.ones(4), []
    for _ in range(50):
        with gl.stream(gl.Stream()) as stream:
            x.get()
            queues.append(weakref.ref(stream._queue))
    gc.collect()
    assert sum(queue() is not None for queue in queues) <= 10


def test_the_pool_keeps_memory_until_asked():
    gl.empty(1 << 27, "uint8")
    gl.synchronize()
    cached = gl.memory_info().cached
    gl.free_unused_memory()
    assert gl.memory_info().cached <= cached - (1 << 26)


def test_a_full_device_recovers():
    held = gl.empty(1 << 28, "uint8")
    with pytest.raises(gl.OutOfMemoryError) as caught:
        gl.empty(gl.memory_info().total - 1000, "uint8")
    assert caught.value.used >= held.nbytes
    assert float(gl.ones(3) @ gl.ones(3)) == 3


def test_a_forked_child_is_told_to_spawn():
    result = run_script("""
        import os, gpulinalg as gl
        x = gl.ones(3)
        if os.fork() == 0:
            try:
                x.get()
            except gl.DeviceError as error:
                del x
                print(error, flush=True)
            os._exit(0)
        os.wait()
        print(float(x @ x))
    """)
    assert result.stdout.endswith("'spawn' method.\n3.0\n")


def test_an_earlier_fault_is_reported_as_one():
    result = run_script("""
        import gpulinalg as gl
        x = gl.ones((64, 64))
        handle, wild = gl.raw.cublas_handle(), 256
        gl.raw.cublas.cublasDgemm(handle, 0, 0, 64, 64, 64, 1, wild, 64, x, 64, 0, x, 64)
        try:
            (x @ x).get()
        except gl.DeviceError as error:
            print(error)
    """)
    assert "earlier work" in result.stdout
    assert "must restart" in result.stdout
    assert (result.returncode, result.stderr) == (0, "")


def test_a_small_product_waits_for_other_streams_and_is_waited_for(stall):
    a, out, other = gl.zeros((8, 8)), gl.empty((8, 8)), gl.Stream()
    for value in (1, 2):
        gl.gemm(a, a, out=out)
        with gl.stream(other):
            stall()
            a[...] = value
        stall()
        stall()
        for _ in range(2):  # The second has nothing more to wait for.
            gl.gemm(a, a, beta=1, out=out)
        with gl.stream(other):
            a[...] = 0
            assert np.all(out.get() == 16 * value**2)


@pytest.mark.parametrize(("method", "captured"), [("auto", 0), ("vendor", 0), ("auto", 1)])
def test_ctrl_c_leaves_no_array_locked(method, captured):
    script = f"""
        import functools, random, signal, threading
        import gpulinalg as gl

        a, b, out = (gl.ones((4, 4)) for _ in range(3))
        call = functools.partial(gl.gemm, a, b, out=out, method={method!r})
        call = gl.capture(call) if {captured} else call
        call()
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for _ in range(500):
            try:
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-4, 3e-4))
                while True:
                    call()
            except KeyboardInterrupt:
                pass
        other = threading.Thread(target=lambda: print((a @ b @ out).get().sum()), daemon=True)
        other.start()
        other.join(60)
    """
    assert run_script(script).stdout.strip() == "1024.0"
