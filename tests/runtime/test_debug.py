import ctypes
import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from processes import run_script

import gpulinalg as gl
from gpulinalg import conformance
from gpulinalg._api.guard_bytes import Guards
from gpulinalg._array.array import wrap
from gpulinalg._base import tracing
from gpulinalg.raw import cublas, cusolver


def shifted(array, elements):
    """A view that strays from its memory, as a fault in some kernel's indexing would."""
    return wrap(array._view.window(array.shape, array.strides, elements * array.dtype.itemsize))


def scribble(array):
    with tracing.paused():
        shifted(array, 1)[...] = 0


def scribble_unseen(array):
    """As a user's own kernel would, given the array's address."""
    view = array._view
    scribble(wrap(view.within(view.memory._whole)))


def crowd(count=40):
    """More arrays than a call checks in turn, which push older ones out of its sight."""
    return [gl.empty(1) for _ in range(count)]


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])
def test_fresh_memory_is_nan(dtype):
    with gl.debug():
        assert np.isnan(gl.empty((3, 5), dtype).get()).all()


@pytest.mark.parametrize(("shift", "where"), [(1, "8 bytes past the end"), (-2, "16 bytes before")])
def test_a_stray_write_is_reported_once_at_its_call(shift, where):
    with gl.debug():
        x, out = gl.eye(3), gl.zeros((3, 3))
        with pytest.raises(gl.DeviceError) as caught:
            gl.gemm(x, x, out=shifted(out, shift))
        assert np.array_equal((x @ x).get(), np.eye(3))
    line = caught.traceback[0].lineno + 1
    assert f"The call gemm at {__file__}:{line} wrote up to {where}" in str(caught.value)
    assert "an array of 72 bytes, made by zeros at" in str(caught.value)
    assert "ldc=3" in str(caught.value)


def test_a_stray_write_from_a_temporary(monkeypatch):
    backend = gl.empty(0)._view.backend
    fill = backend.fill

    def one_too_far(target, value):
        stray = target.dtype == float
        fill(target.window(target.shape, target.strides, 8 * stray), value)

    monkeypatch.setitem(vars(backend), "fill", one_too_far)
    with pytest.raises(gl.DeviceError, match=r"The call trtri .* past the end"), gl.debug():
        gl.trtri(np.eye(1025), lower=True)


def test_other_codes_write_is_placed_between_two_calls():
    with gl.debug():
        x = gl.ones(4)
        scribble(x)
        with pytest.raises(gl.DeviceError, match=r"Other code, between ones at .* and gemm at "):
            x @ x
    with pytest.raises(gl.DeviceError, match=r"and the end of gl\.debug"), gl.debug():
        scribble(x)
    with pytest.raises(gl.DeviceError, match="an array of 56 bytes"), gl.debug():
        scribble(gl.empty(7))  # It is dropped before anything looks.


def test_a_call_checks_no_more_guards_among_many_arrays(monkeypatch):
    gc.collect()  # An array of an earlier test would get a last check when it is collected.
    checks, damage = [], Guards.damage
    monkeypatch.setattr(Guards, "damage", lambda guards: checks.append(1) or damage(guards))
    with gl.debug():
        kept, costs = crowd(), []
        for _ in range(100):
            checks.clear()
            kept.append(kept[-1] + 1)
            costs.append(len(checks))
    assert 0 < max(costs[-20:]) <= max(costs[:20])


def test_among_many_arrays_a_stray_write_is_reported_at_its_call():
    with gl.debug():
        arrays = crowd()
        for array in arrays[::3]:
            with pytest.raises(gl.DeviceError, match=r"The call assignment .* 8 bytes past"):
                shifted(array, 1)[...] = 0


def test_among_many_arrays_a_replay_is_checked():
    with gl.debug():
        x = gl.ones(2)
        run = gl.capture(lambda: shifted(x, 1).__imul__(2))
        _others = crowd()
        with pytest.raises(gl.DeviceError, match=r"The call a captured function .* past the end"):
            run()


@pytest.mark.parametrize("found_by", ["its turn", "its use", "its drop", "the end"])
def test_among_many_arrays_other_codes_write_is_found(found_by):
    def run():
        with gl.debug():
            kept = crowd()
            kept.append(gl.empty(7))
            scribble_unseen(kept[-1])
            if found_by == "its turn":
                for _ in range(len(kept)):
                    gl.synchronize()
            elif found_by == "its use":
                kept[-1].get()
            elif found_by == "its drop":
                kept.pop()
                gl.synchronize()

    words = {
        "its turn": "Other code, between empty at .* and synchronize at .*",
        "its use": "The call get at .*56 bytes.* Other code could also have done it.* since empty",
        "its drop": "Other code, between empty at .* and synchronize at .*",
        "the end": r"Other code, between empty at .* and the end of gl\.debug.*",
    }
    with pytest.raises(gl.DeviceError, match=words[found_by]) as caught:
        run()
    assert "past the end of an array of 56 bytes" in str(caught.value)


@pytest.mark.parametrize(
    "address", ["ptr", pytest.param("__cuda_array_interface__", marks=pytest.mark.gpu)]
)
def test_an_array_whose_address_is_known_is_checked_at_every_call(address):
    with gl.debug():
        x = gl.ones(4)
        assert getattr(x, address)
        _others = crowd()
        for _ in range(3):
            gl.synchronize()
            scribble_unseen(x)
            with pytest.raises(gl.DeviceError, match=r"between synchronize at .* and empty at"):
                gl.empty(1)


def test_debugging_changes_no_result_and_no_account():
    gc.collect()
    used = gl.memory_info().used
    with gl.debug(), gl.debug(), gl.profile() as profile:
        x = gl.asarray(np.ones(5))
        assert gl.memory_info().used == used + 40
        assert x.ptr % 256 == 0
        assert (len(profile.calls), profile.bytes_to_device, profile.bytes_to_host) == (1, 40, 0)
        for routine in ("gemm", "trtri", "ztrtri"):
            assert conformance.check(routine, max_examples=12, dtypes="complex128").passed
    del x
    gc.collect()
    assert gl.memory_info().used == used


def test_threads_debug_side_by_side():
    def work(number):
        with gl.debug(), gl.stream(gl.Stream()):
            return [float(gl.full(9, number) @ gl.ones(9)) for _ in range(10)]

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(work, range(4))) == [[9.0 * number] * 10 for number in range(4)]


@pytest.mark.parametrize(("setting", "guarded"), [("1", True), ("0", False), (None, False)])
def test_the_environment_variable_holds_for_every_thread(device, setting, guarded):
    result = run_script(
        """
        import threading, gpulinalg as gl
        from gpulinalg._base import tracing
        threading.Thread(target=lambda: print(bool(tracing.guardian()), gl.ones(()))).start()
        """,
        GPULINALG_DEBUG=setting,
        GPULINALG_DEVICE=str(device),
    )
    assert (result.stdout, result.stderr) == (f"{guarded} 1.0\n", "")


@pytest.mark.gpu
def test_a_raw_call_with_too_large_a_leading_dimension():
    with gl.debug():
        a, c, _others = gl.ones(64), gl.zeros(64), crowd()
        with pytest.raises(gl.DeviceError, match=r"The call cublasDgemm .* 56 bytes past.*ldc=9"):
            cublas.cublasDgemm(gl.raw.cublas_handle(), 0, 0, 8, 8, 8, 1, a, 8, a, 8, 1, c, 9)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("passed", "claimed", "words"),
    [
        (lambda room: room, 1, "bufferOnDevice has"),
        (lambda room: room, 8, "the routine needs"),
        (lambda room: room.ptr, 1, "past the end of an array"),
    ],
)
def test_a_short_workspace_in_a_raw_call(passed, claimed, words):
    with gl.debug():
        a, info = gl.asarray(np.tri(496)), gl.zeros((), "int32")
        matrix = gl.raw.cusolver_handle(), 1, 0, 496, cusolver.CUDA_R_64F, a, 496
        needed, on_host = ctypes.c_size_t(), ctypes.c_size_t()
        cusolver.cusolverDnXtrtri_bufferSize(*matrix, needed, on_host)
        room, host_room = gl.empty(needed.value // 8, "uint8"), (ctypes.c_char * on_host.value)()
        rest = needed.value // claimed, host_room, on_host, info
        with pytest.raises(gl.DeviceError, match=f"The call cusolverDnXtrtri .*{words}"):
            cusolver.cusolverDnXtrtri(*matrix, passed(room), *rest)


@pytest.mark.gpu
def test_a_short_workspace_of_our_own(monkeypatch):
    backend = gl.empty(0)._view.backend
    allocate = backend.allocate_workspace
    monkeypatch.setitem(vars(backend), "allocate_workspace", lambda nbytes: allocate(nbytes // 8))
    with pytest.raises(gl.DeviceError, match=r"call dtrtri .* end of a workspace"), gl.debug():
        gl.lapack.dtrtri("U", "N", 496, np.tri(496).reshape(-1), 496)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("scope", "verdict"),
    [
        ("tracing.paused()", "Other code, between ones at <string>:8 and gemm at <string>:11,"),
        ("nullcontext()", "The call cublasDgemm at <string>:10"),
    ],
)
def test_a_fault_is_placed_and_the_verdict_stands(scope, verdict):
    result = run_script(f"""
        from contextlib import nullcontext, suppress
        import gpulinalg as gl
        from gpulinalg._base import tracing
        handle = gl.raw.cublas_handle()
        try:
            with gl.profile() as profile, gl.debug():
                x = gl.ones(64)
                with {scope}, suppress(gl.LibraryError):
                    gl.raw.cublas.cublasDgemm(handle, 0, 0, 8, 8, 8, 1, x, 8, x, 8, 0, 4096, 8)
                x @ x
        except gl.DeviceError as error:
            print(error)
        print(profile.calls[0].name)
        with gl.debug():
            pass
    """)
    message = f"{verdict} made cuda:0 fault with CUDA_ERROR_ILLEGAL_ADDRESS."
    assert message in result.stdout
    assert result.stdout.endswith("ones\n")
    assert message in result.stderr
