"""What a process lives through, or dies of: a fault, a fork, its exit and Ctrl-C."""

import json

import pytest
from operations import OPERATIONS, all_but
from processes import run_script

import gpulinalg as gl

gpu = pytest.mark.gpu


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


@gpu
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


@gpu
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
                for _ in range(20_000):  # Python ignores an interrupt that lands in a finalizer.
                    call()
            except KeyboardInterrupt:
                pass
        other = threading.Thread(target=lambda: print((a @ b @ out).get().sum()), daemon=True)
        other.start()
        other.join(60)
    """
    assert run_script(script).stdout.strip() == "1024.0"


def test_ctrl_c_in_an_allocation_never_releases_twice(device):
    script = """
        import random, signal, gpulinalg as gl
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        # One size, so that no spare block is freed in the loop. A finalizer ignores Ctrl-C.
        interrupts, kept = 0, [gl.empty(10)]
        for _ in range(500):
            try:
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-4, 3e-4))
                for _ in range(200):
                    kept.append(gl.empty(10))
                signal.setitimer(signal.ITIMER_REAL, 0)
            except KeyboardInterrupt:
                interrupts += 1
            kept.clear()
        print(interrupts > 100, gl.memory_info().used)
    """
    result = run_script(script, GPULINALG_DEVICE=str(device))
    assert (result.stdout, result.stderr) == ("True 0\n", "")


@gpu
@pytest.mark.parametrize("warm", [False, True])
def test_after_a_fault_every_call_says_so(warm):
    result = run_script(f"""
        import json, numpy as np, gpulinalg as gl
        from operations import operands, outcomes
        a, b = operands(8)
        given, large = (gl.asarray(a), gl.asarray(b)), gl.zeros(3_000_000)
        if {warm}:
            outcomes(a, b, given)
        x = given[0]
        gl.raw.cublas.cublasDgemm(gl.raw.cublas_handle(), 0, 0, 8, 8, 8, 1, 256, 8, x, 8, 0, x, 8)
        found = outcomes(a, b, given)
        for call in (large.get, gl.Stream, gl.synchronize, gl.free_unused_memory, gl.memory_info):
            try:
                call()
            except gl.DeviceError as error:
                found[call.__name__] = f"DeviceError: {{error}}"
        with gl.device("cpu"):
            found["on the CPU"] = outcomes(a, b)["gemm, auto"]
        print(json.dumps(found))
    """)
    assert (result.returncode, result.stderr) == (0, "")
    found = json.loads(result.stdout)
    assert found.pop("on the CPU") == "right"
    assert len(found) == len(OPERATIONS) + 5
    assert all_but(found, "DeviceError: The GPU reports CUDA_ERROR_ILLEGAL_ADDRESS") == {}
    assert all("must restart" in text and "GPULINALG_DEBUG" in text for text in found.values())


@gpu
def test_another_librarys_fault_is_placed_between_two_calls():
    pytest.importorskip("cupy")
    result = run_script("""
        import cupy, gpulinalg as gl
        source = 'extern "C" __global__ void stray() { *(int*)256 = 1; }'
        with gl.debug():
            x = gl.ones(4)
            cupy.RawKernel(source, "stray")((1,), (1,), ())
            x @ x
    """)
    assert "Other code, between ones at <string>:5 and gemm at <string>:7" in result.stderr


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (709, "reset the GPU's context"),
        (810, "CUDA_ERROR_MPS_CLIENT_TERMINATED"),
        (911, "CUDA_ERROR_EXTERNAL_DEVICE"),
    ],
)
def test_an_error_that_needs_a_new_process(status, words):
    pytest.importorskip("cuda")
    from gpulinalg._backends.cuda.runtime import driver

    with pytest.raises(gl.DeviceError, match=f"{words}.* must restart"):
        driver.check(lambda: (driver.cu.CUresult(status),))


FORK = """
    import json, os, sys, warnings, gpulinalg as gl
    from operations import operands, outcomes
    warnings.filterwarnings("ignore", ".*multi-threaded")
    a, b = operands(8)
    if {used}:
        kept = gl.asarray(a), gl.Stream(), outcomes(a, b), gl.ones(3_000_000).get()
    if os.fork() == 0:
        print(json.dumps(outcomes(a, b)))
        sys.exit()
    print(os.wait()[1])
    print(json.dumps(outcomes(a, b)))
"""


@pytest.mark.parametrize("used", [False, True])
def test_a_fork(device, used):
    result = run_script(FORK.format(used=used), GPULINALG_DEVICE=str(device))
    assert (result.returncode, result.stderr) == (0, "")
    child, status, parent = map(json.loads, result.stdout.splitlines())
    assert (status, all_but(parent, "right")) == (0, {})
    if used and device != "cpu":
        assert all(x.startswith("DeviceError") and "'spawn'" in x for x in child.values()), child
    else:
        assert all_but(child, "right") == {}


@gpu
def test_a_fork_after_another_library_has_started_cuda():
    pytest.importorskip("cupy")
    result = run_script("""
        import os, cupy, gpulinalg as gl
        cupy.empty(1)
        if os.fork() == 0:
            try:
                gl.ones(1)
            except gl.DeviceError as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
    """)
    assert "'spawn'" in result.stdout


@gpu
@pytest.mark.parametrize(
    "work", ["x @ x", "gl.eigh(x)", "gl.svd(x)", "gl.asarray(large.get())", "gl.Stream()"]
)
def test_exit_while_daemon_threads_are_at_work(work):
    result = run_script(f"""
        import threading, gpulinalg as gl
        x, large, started = gl.eye(2000) + 1, gl.ones(20_000_000), threading.Barrier(4)
        def work():
            {work}
            started.wait()
            while True:
                {work}
        for _ in range(3):
            threading.Thread(target=work, daemon=True).start()
        started.wait()
        gl.synchronize()
    """)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    "transfer", ["x.get(out=out)", "x[...] = ones", "gl.gemm(ones, s, out=out)"]
)
def test_ctrl_c_during_a_long_transfer(device, transfer):
    result = run_script(
        f"""
        import faulthandler, signal, sys, time, numpy as np, gpulinalg as gl
        faulthandler.dump_traceback_later(90, exit=True)
        shape = {200_000 if device == "cpu" else 4_000_000}, 32
        x, ones, out, s = gl.ones(shape), np.ones(shape), np.ones(shape), np.eye(32)
        signal.signal(signal.SIGALRM, signal.default_int_handler)

        def press_again(ignored):  # Python ignores an interrupt that lands in a finalizer.
            if ignored.exc_type is KeyboardInterrupt:
                signal.setitimer(signal.ITIMER_REAL, delay)
            else:
                sys.__unraisablehook__(ignored)

        sys.unraisablehook = press_again
        {transfer}
        used = gl.memory_info().used
        for delay in (0.001, 0.002, 0.004, 0.008, 0.012):
            x[...], out[::1000] = 1, 0
            try:
                signal.setitimer(signal.ITIMER_REAL, delay)
                while True:
                    {transfer}
            except KeyboardInterrupt:
                out[::-1000] = 7
                time.sleep(0.05)
                assert (out[::-1000] == 7).all(), "written after the call had ended"
            assert gl.memory_info().used == used
            out[::1000] = 0
        {transfer}
        x.get(out=out)
        print((out == 1).all())
        """,
        GPULINALG_DEVICE=str(device),
    )
    assert (result.stdout, result.stderr) == ("True\n", "")


@gpu
def test_a_plain_transfer_runs_no_finalizer_that_could_swallow_ctrl_c():
    result = run_script("""
        import numpy as np, gpulinalg as gl
        from gpulinalg._backends.cuda.runtime.driver import Finalized
        x, out, finalized = gl.ones(4_000_000), np.zeros(4_000_000), []
        x.get(out=out)
        Finalized.__del__ = lambda resource: finalized.append(type(resource))
        for _ in range(3):
            x[...] = out
            x.get(out=out)
        print(finalized, (out == 1).all())
    """)
    assert (result.stdout, result.stderr) == ("[] True\n", "")
