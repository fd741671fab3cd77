"""Devices, streams, threads and memory, on whichever device is current."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gpulinalg as gl


@pytest.mark.parametrize("name", ["gpu", "cuda:-1", "cuda:x", 0])
def test_bad_device_name(name):
    with pytest.raises(gl.ArgumentError, match="'cuda:N'"):
        gl.device(name)


@pytest.mark.parametrize(("value", "words"), [(3, "int is not a stream"), (gl.Stream, "a class")])
def test_not_a_stream(value, words):
    with pytest.raises(gl.ArgumentError, match=words), gl.stream(value):
        pass


def test_a_call_runs_where_its_operands_are(device):
    x = gl.ones((2, 2))
    with gl.device("cpu"):
        assert (x @ np.eye(2)).device == device


@pytest.mark.parametrize("method", ["auto", "vendor"])
def test_eight_threads_on_their_own_streams(method):
    shared, start = gl.eye(48), threading.Barrier(8)

    def work(number):
        start.wait()
        with gl.stream(gl.Stream()):
            step, total = gl.full((48, 48), number), gl.zeros((48, 48))
            for _ in range(200):
                gl.gemm(step, shared, beta=1, out=total, method=method)
        return total

    with ThreadPoolExecutor(8) as threads:
        for number, total in enumerate(threads.map(work, range(8))):
            assert np.all(total.get() == 200 * number)


@pytest.mark.parametrize("method", ["auto", "vendor"])
def test_threads_may_accumulate_into_one_array(method):
    ones, total = gl.ones((64, 64)), gl.zeros((64, 64))

    def work(_):
        with gl.stream(gl.Stream()):
            for _ in range(100):
                gl.gemm(ones, ones, beta=1, out=total, method=method)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(4)))
    assert np.all(total.get() == 400 * 64)


@pytest.mark.parametrize(
    ("nbytes", "limit"),
    [
        (1e9, 10**9),
        (1.5e9, 1_500_000_000),
        (np.float32(2**30), 2**30),
        (np.float64(1e9) + 0.9, 10**9),
        (np.int64(2**53 + 1), 2**53 + 1),
        (0.0, 0),
        (np.inf, None),
    ],
)
def test_a_memory_limit_may_be_a_float(baseline, nbytes, limit):
    backend = gl.empty(0)._view.backend
    gl.set_memory_limit(2**40)
    gl.set_memory_limit(nbytes)
    assert (backend.limit_bytes, type(backend.limit_bytes)) == (limit, type(limit))


@pytest.mark.parametrize(
    ("nbytes", "words"),
    [
        (0.5, "share of the device"),
        (-0.5, "negative"),
        (-np.inf, "negative"),
        *((bad, "not a number of bytes") for bad in (np.nan, True, np.True_, "1GB", 1e9j)),
    ],
)
def test_a_bad_memory_limit_leaves_the_old_one(baseline, nbytes, words):
    gl.set_memory_limit(baseline + 1e3)
    with pytest.raises(gl.ArgumentError, match=words):
        gl.set_memory_limit(nbytes)
    with pytest.raises(gl.OutOfMemoryError, match=f"limit of {baseline + 1000:,} from"):
        gl.empty(10**6)
