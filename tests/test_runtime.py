"""Devices, streams, threads and memory, on whichever device is current."""

import asyncio
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gpulinalg as gl
from gpulinalg._backends import selection


@pytest.mark.parametrize("name", ["gpu", "cuda:-1", "cuda:x", 0])
def test_bad_device_name(name):
    with pytest.raises(gl.ArgumentError, match="'cuda:N'"):
        gl.device(name)


def test_scopes_nest_and_belong_to_their_thread(device):
    assert device in gl.devices()
    default, own = gl.current_stream(), gl.Stream()
    with gl.stream(own), ThreadPoolExecutor(1) as other:
        assert gl.current_stream() == own != default
        with gl.device("cpu") as cpu:
            assert gl.ones(1).device == cpu == "cpu"
            assert other.submit(gl.current_device).result() == device
        assert other.submit(gl.current_stream).result() == default
        assert gl.current_stream().__cuda_stream__() == (0, own.handle)
    assert (gl.current_stream(), default.handle) == (default, 0)


def test_a_scope_entered_by_hand_may_be_left_through_an_equal_device(device):
    before = selection.scope.backend
    gl.device("cpu").__enter__()
    gl.current_device().__exit__(None, None, None)
    assert (selection.scope.backend, gl.current_device()) == (before, device)


def held_open(scope):
    def suspended():
        with scope:
            yield

    next(generator := suspended())
    return generator


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_scopes_may_end_in_any_order(order):
    streams = dict(enumerate([gl.Stream(), gl.Stream(), gl.Stream()]))
    default, blocks = gl.current_stream(), [held_open(gl.stream(s)) for s in streams.values()]
    for number in order:
        blocks[number].close()
        del streams[number]
        assert gl.current_stream() == [default, *streams.values()][-1]


def test_tasks_leave_their_thread_as_it_was(device):
    async def task(scope):
        with scope:
            await asyncio.sleep(0)

    async def together():
        scopes = gl.stream(gl.Stream()), gl.device("cpu"), gl.stream(gl.Stream())
        await asyncio.gather(*map(task, scopes))

    default = gl.current_stream()
    asyncio.run(together())
    assert (gl.current_device(), gl.current_stream()) == (device, default)


def test_a_scope_may_end_on_another_thread(device):
    default, theirs = gl.current_stream(), gl.Stream()
    blocks = [held_open(gl.stream(gl.Stream())), held_open(gl.device("cpu"))]

    def close():
        with gl.stream(theirs):
            for block in blocks:
                block.close()
            return gl.current_stream()

    with ThreadPoolExecutor(1) as other:
        assert other.submit(close).result() == theirs
    assert (gl.current_device(), gl.current_stream()) == (device, default)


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
