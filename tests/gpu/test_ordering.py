"""Ordering and lifetime on a GPU. Slow work goes in front, so that a missing wait shows.

Each race gives whether its result was right. It is also run with its wait taken out, and must then
come out wrong, or it would prove nothing.
"""

import gc
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from interface import Interface
from operations import OPERATIONS, SIZES, operands

import gpulinalg as gl
from gpulinalg._bindings import cublas, cusolver

pytestmark = pytest.mark.gpu
RACES = {}


def nothing(*arguments, **options):
    pass


def race(wait, without=nothing):
    """`wait` is the path of what orders the race, and `without` what stands in for it."""

    def register(function):
        RACES[function.__name__] = function, f"gpulinalg._backends.cuda.{wait}", without
        return function

    return register


def in_a_thread(work):
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(work).result()


@race("runtime.streams.CudaQueue.follow")
def a_read_after_a_write_on_another_stream(stall):
    x = gl.zeros(1000)
    with gl.stream(gl.Stream()):
        stall()
        x[...] = 5
    return np.all(x.get() == 5)


@race("runtime.streams.CudaQueue.follow")
def a_write_after_a_read_on_another_stream(stall):
    x = gl.ones((64, 64))
    with gl.stream(gl.Stream()):
        stall()
        product = x @ x
    x[...] = 0
    gl.synchronize()
    return np.all(product.get() == 64)


@race("runtime.streams.CudaQueue.follow")
def a_write_after_a_write_to_another_view(stall):
    x = gl.zeros((8, 8))
    with gl.stream(gl.Stream()):
        stall()
        x.T[1:] = 1
    x.diagonal()[...] = 2
    gl.synchronize()
    return np.all(x.get().diagonal() == 2)


@race("runtime.streams.CudaQueue.follow")
def a_read_in_another_thread(stall):
    x = gl.zeros((8, 8))
    with gl.stream(gl.Stream()):
        stall()
        x[...] = 1
        return np.all(in_a_thread(lambda: (x @ x).get()) == 8)


@race("runtime.streams.CudaQueue.follow")
def a_captured_run_after_a_write(stall):
    x = gl.zeros((8, 8))
    run = gl.capture(lambda: x @ x)
    run()
    with gl.stream(gl.Stream()):
        stall()
        x[...] = 1
    return np.all(run().get() == 8)


@race("runtime.streams.CudaQueue.follow")
def inputs_dropped_during_products_on_two_streams(stall):
    a, first, second = gl.ones((64, 64)), gl.Stream(), gl.Stream()
    with gl.stream(first):
        stall()
        product = a @ a
    with gl.stream(second):
        a @ a
        del a
        spoilers = [gl.full((64, 64), np.nan) for _ in range(200)]
    with gl.stream(gl.Stream()):
        spoilers += [gl.full((64, 64), np.nan) for _ in range(8)]
    gl.synchronize()
    return np.all(product.get() == 64)


@race("transfer.staging.Transfer.may_start", lambda transfer: True)
def a_large_download_after_a_write(stall):
    x = gl.zeros(3_000_000)
    stall()
    x[...] = 1
    return np.all(x.get() == 1)


@race("transfer.staging.Transfer.may_start", lambda transfer: True)
def a_large_upload_after_a_read(stall):
    x, values = gl.ones(3_000_000), np.zeros(3_000_000)
    stall()
    copy = x.copy()
    x[...] = values
    return np.all(copy.get() == 1)


@race("runtime.streams.CudaQueue.wait_for")
def an_input_that_cupy_fills_on_its_stream(stall):
    cupy = pytest.importorskip("cupy")
    x = cupy.ones((64, 64))
    gl.synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        with gl.stream(stream):
            assert gl.current_stream().handle == stream.ptr
            stall()
        x.fill(2)
        return np.all(gl.gemm(x, x).get() == 256)


@race("runtime.streams.CudaQueue.protocol_handle", -1)  # which asks DLPack for no ordering
def an_input_that_torch_fills_on_its_stream(stall):
    torch = pytest.importorskip("torch")
    x, stream = torch.ones((64, 64), device="cuda", dtype=torch.float64), torch.cuda.Stream()
    gl.synchronize()
    with torch.cuda.stream(stream):
        with gl.stream(stream):
            assert gl.current_stream().handle == stream.cuda_stream
            stall()
        x.fill_(2)
        return np.all(gl.gemm(x, x).get() == 256)


@race("runtime.streams.CudaQueue.wait_for")
def an_input_whose_interface_names_a_stream(stall):
    x = gl.zeros((8, 8))
    with gl.stream(gl.Stream()) as stream:
        stall()
        x[...] = 1
        theirs = Interface(x, stream=stream.handle)
    return np.all(gl.gemm(theirs, theirs).get() == 8)


def exported(stall, read):
    x = gl.zeros(1000)
    with gl.stream(gl.Stream()):
        stall()
        x[...] = 5
    return np.all(read(x) == 5)


@race("runtime.ordering.Usage.prepare")
def an_export_to_cupy(stall):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        return exported(stall, lambda x: cupy.from_dlpack(x).get())


@race("runtime.ordering.Usage.prepare")
def an_export_by_the_array_interface(stall):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        return exported(stall, lambda x: cupy.asarray(x).get())


@race("runtime.ordering.Usage.prepare")
def an_export_to_torch(stall):
    torch = pytest.importorskip("torch")
    with torch.cuda.stream(torch.cuda.Stream()):
        return exported(stall, lambda x: torch.from_dlpack(x).cpu().numpy())


def dropped_while_its_consumer_reads(stall, export_again=False):
    other = gl.empty(1)
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        copy, theirs = cupy.zeros((64, 64)), cupy.from_dlpack(gl.ones((64, 64)))
        with gl.stream(stream):
            stall()
        copy[...] = theirs
        del theirs
    if export_again:
        other.__dlpack__(stream=-1)
    spoilers = [gl.full((64, 64), np.nan) for _ in range(200)]
    gl.synchronize()
    return len(spoilers) and np.all(copy.get() == 1)


def free_at_once(quarantine, ptr, nbytes):
    from gpulinalg._backends.cuda.runtime.driver import check, cu

    check(cu.cuMemFreeAsync, ptr, cu.CUstream(0))


@race("runtime.quarantine.Quarantine.add", free_at_once)
def an_export_dropped_while_its_consumer_reads(stall):
    return dropped_while_its_consumer_reads(stall)


@race("runtime.streams.CudaQueue.wait_for_device")
def an_export_freed_by_the_next_while_its_consumer_reads(stall):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gpulinalg._backends.cuda.runtime.quarantine._MAX_BYTES", 0)
        return dropped_while_its_consumer_reads(stall, export_again=True)


def dropped_by_its_library(stall, full):
    x = full(1.0)
    gl.synchronize()
    with gl.stream(gl.Stream()):
        stall()
        product = gl.gemm(x, x)
    del x
    spoilers = [full(np.nan) for _ in range(8)]
    return len(spoilers) and np.all(product.get() == 64)


@race("runtime.memory.ForeignMemory.release")
def an_input_that_cupy_drops(stall):
    cupy = pytest.importorskip("cupy")
    return dropped_by_its_library(stall, lambda value: cupy.full((64, 64), value))


@race("runtime.memory.ForeignMemory.release")
def an_input_that_torch_drops(stall):
    torch = pytest.importorskip("torch")
    options = {"device": "cuda", "dtype": torch.float64}
    return dropped_by_its_library(stall, lambda value: torch.full((64, 64), value, **options))


@pytest.mark.parametrize("name", RACES)
def test_a_race_is_won_by_its_wait(stall, name):
    run, wait, without = RACES[name]
    assert all(run(stall) for _ in range(3))  # The first loads kernels, which waits for the device.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(wait, without)
        assert not all(run(stall) for _ in range(20))
        gl.synchronize()


@pytest.mark.parametrize("n", SIZES)
@pytest.mark.parametrize("name", OPERATIONS)
def test_every_operation_waits_and_is_waited_for(stall, name, n):
    operation, values = OPERATIONS[name], operands(n)
    ready, (filler, worker, spoiler) = list(map(gl.asarray, values)), (gl.Stream() for _ in "123")
    operation.call(*ready)
    a, b = (gl.full((n, n), np.nan) for _ in "ab")
    with gl.stream(filler):
        stall()
        a[...], b[...] = ready
    with gl.stream(worker):
        result = operation.call(a, b)
    with gl.stream(spoiler):
        a[...] = np.nan
        del a, b
        spoilers = [gl.full((n, n), np.nan) for _ in range(8)]
    assert operation.is_right(result, *values)
    del spoilers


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


def test_a_thread_that_ends_gives_its_handles_and_workspace_back(monkeypatch):
    calls, (a, b) = [], operands(256)
    for binding in (cublas, cusolver):
        for name in ("create", "destroy"):
            routine = getattr(binding, name)
            spy = lambda *x, routine=routine: (calls.append(routine.name), routine(*x))  # noqa: E731
            monkeypatch.setattr(binding, name, spy)

    def work():
        with gl.stream(gl.Stream()):
            gl.gemm(a, a, method="vendor")
            gl.solve(a, b), gl.cholesky(a), gl.eigh(a), gl.raw.cublas_handle()
            gl.cholesky(a, method="vendor")

    def held():
        gl.free_unused_memory()
        return gl.empty(0)._view.backend.pool.figure("USED_MEM_CURRENT")

    gc.collect()
    before = held()
    calls.clear()
    for _ in range(5):
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
    assert held() == before
    for name, count in (("cublas", 10), ("cusolverDn", 5)):
        assert calls.count(f"{name}Create") == calls.count(f"{name}Destroy") == count


def test_a_thread_may_end_inside_torchs_capture():
    torch = pytest.importorskip("torch")
    counter, graph, (a, b) = torch.zeros(4, device="cuda"), torch.cuda.CUDAGraph(), operands(256)
    counter += 1
    with ThreadPoolExecutor(1) as thread:
        thread.submit(lambda: (gl.solve(gl.gemm(a, a), b), gl.cholesky(a))).result()
        with torch.cuda.graph(graph):
            counter += 1
            thread.shutdown()
            counter += 1
    graph.replay()
    assert counter.tolist() == [3] * 4


def test_captures_and_other_threads_work_do_not_disturb_each_other():
    x, (a, b), done = gl.ones((8, 8)), operands(256), threading.Event()

    def long_chain():
        y = x
        for _ in range(100):
            y = y @ x / 8
        return y

    def capture_again_and_again():
        results = []
        while not done.is_set():
            results.append(np.all(gl.capture(long_chain)().get() == 1))
            time.sleep(1e-3)
        return results

    def sweep(name):
        with gl.stream(gl.Stream()):
            gl.free_unused_memory()
            return OPERATIONS[name].is_right(OPERATIONS[name].call(a, b), a, b)

    with ThreadPoolExecutor(1) as thread:
        captures = thread.submit(capture_again_and_again)
        try:
            assert [name for name in OPERATIONS if not in_a_thread(lambda x=name: sweep(x))] == []
        finally:
            done.set()
        assert all(captures.result())
