"""The blocks of gl.device and gl.stream, however and wherever they end."""

import asyncio
import itertools
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from processes import run_script

import gpulinalg as gl
from gpulinalg._backends import selection
from gpulinalg._backends.seam import scopes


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


def test_a_scope_may_end_between_any_two_steps_of_another():
    """As it does when the collector closes a generator."""

    def interrupt_at(step):
        """Whether there are so many steps."""
        block, own, steps = held_open(gl.stream(gl.Stream())), gl.Stream(), itertools.count()

        def trace(frame, event, value):
            if frame.f_code.co_filename != scopes.__file__:
                return None
            frame.f_trace_opcodes = True
            if next(steps) == step:
                block.close()
            return trace

        tracer = sys.gettrace()
        sys.settrace(trace)
        try:
            with gl.stream(own):
                inside = gl.current_stream()
        finally:
            sys.settrace(tracer)
        block.close()
        assert inside == own
        return next(steps) > step

    before, step = (gl.current_stream(), selection.scope.backend), 0
    while interrupt_at(step):
        assert (gl.current_stream(), selection.scope.backend) == before
        step += 1
    assert step > 20


def test_the_collector_may_close_a_scope_at_any_allocation():
    script = """
        import gc
        import gpulinalg as gl

        def suspended():
            with gl.stream(gl.Stream()):
                yield

        default, kept = gl.current_stream(), []
        gc.freeze()
        for threshold in range(1, 40):
            gc.collect()
            gc.disable()
            with gl.stream(gl.Stream()):
                cycle = [suspended() for _ in range(20)]
                cycle.append([*map(next, cycle), cycle])
                del cycle
                kept.extend([] for _ in range(200))  # so that the next list is a new allocation
                gc.set_threshold(gc.get_count()[0] + threshold)
                gc.enable()
        gc.collect()
        print(gl.current_stream() == default)
    """
    ended = run_script(script, PYTHONMALLOC="debug")  # so that a read of freed memory crashes
    assert (ended.returncode, ended.stdout) == (0, "True\n"), ended.stderr


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_may_enter_scopes_whatever_other_threads_were_doing():
    script = """
        import os, signal, threading, time
        import gpulinalg as gl

        def enter_and_leave():
            while True:
                with cpu:
                    pass

        cpu = gl.device("cpu")
        threading.Thread(target=enter_and_leave, daemon=True).start()
        for _ in range(20):
            time.sleep(0.01)
            if os.fork() == 0:
                signal.alarm(30)
                with cpu:
                    os._exit(0)
            assert os.wait()[1] == 0
    """
    ended = run_script(script, GPULINALG_DEVICE="cpu")
    assert ended.returncode == 0, ended.stderr
