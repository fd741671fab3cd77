"""Handles and first calls on a GPU that is really full, each in a process of its own."""

import json

import pytest
from operations import OPERATIONS, all_but
from processes import run_script

FILL = """
    import json, gpulinalg as gl
    from concurrent.futures import ThreadPoolExecutor
    from contextlib import contextmanager
    from cuda.bindings import driver
    from operations import OPERATIONS, operands, outcomes

    def take(size):
        status, address = driver.cuMemAlloc(size)
        if status:
            raise MemoryError
        return address

    def fill(allocate, refusal):
        blocks, size = [], 1 << 30
        while size >= 1 << 20:
            try:
                blocks.append(allocate(size))
            except refusal:
                size //= 2
        return blocks

    ballast = gl.empty(gl.memory_info().free - (3 << 30), "uint8")  # It makes filling quick.

    def fill_pool():
        return fill(lambda size: gl.empty(size, "uint8"), gl.OutOfMemoryError)
"""


def sweeps(script):
    result = run_script(FILL + script)
    assert (result.returncode, result.stderr) == (0, ""), result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.mark.whole_gpu
@pytest.mark.parametrize("new_threads", [4, 0])
def test_first_calls_work_when_the_pool_holds_all_memory_unused(new_threads):
    script = f"""
    gl.solve(gl.gemm(gl.eye(2), gl.eye(2), method="vendor"), gl.eye(2))  # This thread has handles.
    for name in OPERATIONS:  # Each loads its kernels with no memory free.
        fill_pool()
        sweep = lambda _: outcomes(*operands(256), names=[name])
        with ThreadPoolExecutor(4) as threads:
            for found in list(threads.map(sweep, range({new_threads}))) or [sweep(0)]:
                print(json.dumps(found))
    """
    found = sweeps(script)
    assert len(found) == len(OPERATIONS) * max(new_threads, 1)
    assert [sweep for sweep in found if all_but(sweep, "right")] == []


@pytest.mark.whole_gpu
@pytest.mark.parametrize("library", ["cublas", "cusolver"])
def test_the_first_handle_of_a_process_gets_room_from_the_pool(library):
    """cuBLAS 12 would never recover from a first try on the full device."""
    found = sweeps(f"""
    ours = fill_pool()
    with ballast._view.backend.context:
        fill(take, MemoryError)
    del ours
    gl.raw.{library}_handle()
    print(json.dumps(outcomes(*operands(256), names=["gemm, vendor", "qr, vendor"])))
    """)
    assert found == [{"gemm, vendor": "right", "qr, vendor": "right"}]


@pytest.mark.whole_gpu
@pytest.mark.parametrize("spare", [0, 200])
def test_when_memory_is_truly_full_calls_say_so_and_later_calls_work(spare):
    full, afterwards = sweeps(f"""
    from gpulinalg._backends.cuda.runtime.driver import check

    # The pool keeps the page that this shares with the room for operands and workspaces.
    kept = [gl.empty(1 << 20, "uint8") for _ in range({spare})]
    with gl.empty(0)._view.backend.context:
        theirs = fill(take, MemoryError)
        del kept[1::32], kept[1:-1]
        gl.synchronize()
        outcome = outcomes(*operands(256))
        print(json.dumps(outcome))
        for address in theirs:
            check(driver.cuMemFree, address)
    print(json.dumps(outcomes(*operands(256))))
    """)
    assert all_but(full, "right")
    assert all_but(full, "right", "OutOfMemoryError") == {}
    assert all_but(afterwards, "right") == {}


@pytest.mark.whole_gpu
def test_a_refusal_by_a_full_device_leaves_no_error_in_cusolver():
    found = sweeps("""
    def refuse_and_repeat(spare):
        with gl.empty(0)._view.backend.context:
            kept, theirs = take(spare), fill(take, MemoryError)
            driver.cuMemFree(kept)
            try:
                gl.raw.cusolver_handle()
            except gl.OutOfMemoryError:
                pass
            for address in theirs:
                driver.cuMemFree(address)
        return outcomes(*operands(256), names=["qr, vendor"])

    # The last is nearly enough for a handle of cuSOLVER 11.
    for spare in (1, 2 << 20, 8 << 20, 16 << 20, 32 << 20, 64 << 20, 270 << 20):
        with ThreadPoolExecutor(1) as thread:  # A new thread has no handle yet.
            print(json.dumps(thread.submit(refuse_and_repeat, spare).result()))
    """)
    assert found == [{"qr, vendor": "right"}] * 7


VENDORS = ["gemm, vendor", "qr, vendor", "cholesky, vendor", "trsm, vendor"]
# Everything that a vendor's routine needs is ready, except its kernels.
READY = """
    backend, (a, b) = ballast._view.backend, operands(256)
    given = gl.asarray(a), gl.asarray(b)
    backend.context.__enter__()
    backend._resources.cublas(backend.thread.queue)
    backend._resources.cusolver(backend.thread.queue)

    @contextmanager
    def leaving_free(mebibytes):
        spare = [take(1 << 21) for _ in range(mebibytes // 2)]
        theirs = fill(take, MemoryError)
        for address in spare:
            driver.cuMemFree(address)
        assert gl.memory_info().free < (mebibytes + 8) << 20
        yield
        for address in theirs:
            driver.cuMemFree(address)
"""


@pytest.mark.whole_gpu
@pytest.mark.parametrize(("mebibytes", "must_work"), [(0, []), (28, VENDORS)])
def test_a_first_routine_on_a_full_device_does_no_lasting_harm(mebibytes, must_work):
    full, afterwards = sweeps(f"""{READY}
    # Each page stays in use, so the pool cannot give its room away.
    kept = [gl.empty(1 << 20, "uint8") for _ in range(256)][::16]
    gl.free_unused_memory()
    full = {{}}
    for name in dict.fromkeys([*{VENDORS}, "eig", *OPERATIONS]):
        with leaving_free({mebibytes}):
            assert gl.memory_info().cached > 8 << 20
            full |= outcomes(a, b, given, [name])
    print(json.dumps(full))
    print(json.dumps(outcomes(a, b)))
    """)
    assert all_but(afterwards, "right") == {}
    assert all_but(full, "right", "OutOfMemoryError") == {}
    assert all_but({name: full[name] for name in must_work}, "right") == {}


@pytest.mark.whole_gpu
def test_a_first_routine_gets_room_from_the_pool():
    names = [*VENDORS, "eig"]
    found = sweeps(f"""{READY}
    for name in {names}:
        ours = fill_pool()
        with leaving_free(0):
            del ours
            print(json.dumps(outcomes(a, b, given, [name])))
    """)
    assert found == [{name: "right"} for name in names]


@pytest.mark.whole_gpu
def test_a_capture_gets_room_from_the_pool_for_all_its_kernels():
    found = sweeps(f"""{READY}
    import numpy as np
    xs = [gl.ones((n, n), dtype) for dtype in "fdFD" for n in (40, 256, 1024)]
    cache = gl.empty(2 << 30, "uint8")
    with leaving_free(16):
        del cache  # The pool now has 2 GiB to give.
        run = gl.capture(lambda: tuple(gl.gemm(x, x.mT, method="vendor") for x in xs))
        print(json.dumps([bool(np.all(y.get() == len(y))) for y in run()]))
    """)
    assert found == [[True] * 12]


@pytest.mark.whole_gpu
def test_other_scalars_on_a_full_device_do_no_lasting_harm():
    """cuBLAS may choose its kernels by alpha and beta."""
    full, afterwards = sweeps(f"""{READY}
    n, out = 256, gl.zeros((256, 256))
    m, x, y, z = given[0].reshape(-1), gl.ones(256), gl.zeros(256), gl.ones(256 * 256)
    calls = [
        lambda p, q: gl.gemm(*given, alpha=p, beta=q, out=out, method="vendor"),
        lambda p, q: gl.blas.dgemv("N", n, n, p, m, n, x, 1, q, y, 1),
        lambda p, q: gl.blas.dgemv("T", n, n, p, m, n, x, 1, q, y, 1),
        lambda p, q: gl.blas.dsymv("L", n, p, m, n, x, 1, q, y, 1),
        lambda p, q: gl.blas.dsyrk("L", "N", n, n, p, m, n, q, z, n),
        lambda p, q: gl.blas.dtrsm("L", "L", "N", "N", n, n, p, m, n, z, n),
    ]

    def errors(*scalars):
        found = []
        for at, call in enumerate(calls):
            for p, q in scalars:
                try:
                    call(p, q)
                    gl.synchronize()
                except gl.Error as error:
                    found.append([type(error).__name__, at, p, q, str(error)])
        return found

    assert errors((1, 0)) == []
    others = (1, 1), (2, 3), (0, 3)
    with leaving_free(0):
        print(json.dumps(errors(*others)))
    print(json.dumps(errors(*others)))
    """)
    assert afterwards == []
    assert [error for error in full if error[0] != "OutOfMemoryError"] == []
