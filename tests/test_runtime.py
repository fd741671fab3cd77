"""Devices, streams, threads and memory, on whichever device is current."""

import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from processes import run_script

import gpulinalg as gl
from gpulinalg._backends import selection
from gpulinalg._backends.cpu import fortran

NO_GPU = {"CUDA_VISIBLE_DEVICES": "", "GPULINALG_DEVICE": None}


def test_import_loads_nothing_heavy():
    result = run_script("""
        import sys, gpulinalg
        heavy = {"scipy", "cuda", "rich", "hypothesis", "cupy", "torch", "jax"}
        print(sorted(heavy & set(sys.modules)))
    """)
    assert (result.stdout, result.stderr) == ("[]\n", "")


def test_no_gpu_means_the_cpu_with_one_warning():
    script = "import gpulinalg as gl; gl.ones(1); print(gl.ones(1).device, gl.devices())"
    result = run_script(script, **NO_GPU, PYTHONWARNINGS="always")
    assert result.stdout == "cpu [Device('cpu')]\n"
    assert result.stderr.count("<string>:1: RuntimeWarning: gpulinalg is running on the CPU") == 1
    assert run_script(script, GPULINALG_DEVICE="cpu").stderr == ""


@pytest.mark.parametrize(
    ("setting", "words"), [("cuda", "A GPU was asked for"), ("gpu0", "'gpu0' does not name")]
)
def test_a_device_that_was_asked_for_is_never_replaced(setting, words):
    environment = {**NO_GPU, "GPULINALG_DEVICE": setting}
    result = run_script("import gpulinalg as gl; gl.ones(1)", **environment)
    assert "DeviceError" in result.stderr
    assert words in result.stderr


def test_unusable_gpus_are_each_explained(monkeypatch):
    def refuse(ordinal):
        raise gl.DeviceError(f"Cause {ordinal}.", f"Cure {ordinal}.")

    monkeypatch.delenv("GPULINALG_DEVICE", raising=False)
    for name, value in {"_default": None, "opened": {}, "_open_gpu": refuse}.items():
        monkeypatch.setattr(selection, name, value)
    monkeypatch.setattr(selection, "gpu_census", lambda: (2, ""))
    with pytest.raises(
        gl.DeviceError, match=r"cuda:0: Cause 0. Cure 0.\s+cuda:1: Cause 1. Cure 1."
    ):
        gl.current_device()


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


def test_not_a_stream():
    with pytest.raises(gl.ArgumentError, match="int is not a stream"), gl.stream(3):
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


@pytest.fixture
def baseline():
    gc.collect()
    yield gl.memory_info().used
    gl.set_memory_limit(None)


def test_a_view_keeps_its_memory_and_no_longer(baseline):
    view = gl.ones(1000)[:10]
    gl.trtri(gl.gemm(np.eye(9), gl.eye(9)), lower=True)
    info = gl.memory_info()
    assert info.used == baseline + 8000
    assert 0 < info.free <= info.total
    del view
    assert gl.memory_info().used == baseline


def test_memory_limit(baseline):
    gl.set_memory_limit(baseline + 10_000)
    held = gl.ones(1000)
    with pytest.raises(gl.OutOfMemoryError, match="set_memory_limit") as caught:
        gl.ones(1000)
    error = caught.value
    assert (error.requested, error.used, error.free) == (8000, baseline + 8000, 2000)
    assert float(held @ held) == 1000
    with pytest.raises(gl.ArgumentError, match="negative"):
        gl.set_memory_limit(-1)


def test_exit_with_live_arrays(device):
    result = run_script(
        """
        import threading, time, gpulinalg as gl
        x = gl.ones((9, 9)) @ gl.ones((9, 9))
        cycle = [gl.ones(9), gl.Stream()]
        cycle.append(cycle)
        ready = threading.Event()
        def hold():
            y = x @ x
            ready.set()
            time.sleep(99)
        threading.Thread(target=hold, daemon=True).start()
        ready.wait()
        """,
        GPULINALG_DEVICE=str(device),
    )
    assert (result.returncode, result.stderr) == (0, "")


def test_the_cpu_device_names_its_size_limit():
    with pytest.raises(gl.ArgumentError, match=r"k=2147483648 .* 2\^31 - 1"):
        fortran.integer("k", 2**31)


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


def test_plain_cuda_follows_the_environment(monkeypatch):
    monkeypatch.setenv("GPULINALG_DEVICE", "cuda:1")
    monkeypatch.setattr(selection, "_default", None)
    monkeypatch.setattr(selection, "_open", lambda ordinal: ordinal)
    assert selection.named("cuda") == 1


@pytest.mark.parametrize("own_stream", [False, True])
def test_an_array_in_a_garbage_cycle_is_freed_once_and_before_its_stream(baseline, own_stream):
    """A caught exception makes such a cycle of its frames' arrays."""
    with gl.stream(gl.Stream() if own_stream else gl.current_stream()) as stream:
        cycle = [stream, gl.asarray(np.ones(5))]
    cycle.append(cycle)
    del cycle, stream
    gc.collect()
    assert gl.memory_info().used == baseline
    first, second = gl.asarray(np.arange(5.0)), gl.zeros(5)
    assert first.ptr != second.ptr
    assert np.array_equal(first.get(), np.arange(5))
