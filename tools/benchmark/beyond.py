"""A product that does not fit the device, and gpulinalg.distributed beside one process."""

import importlib.util
from collections.abc import Iterator
from functools import partial

import numpy as np

import gpulinalg as gl
from benchmark.machine import Machine, restart_peak
from benchmark.rows import TALL, check_product, random_block
from benchmark.timing import OURS, Call, Row, median_ms

SIDE, LIMIT, FRACTION = 32768, 4 << 30, 0.7


def _alone_ms(call: Call) -> float:
    return median_ms({OURS: call}, rounds=1)[OURS]


def out_of_core(machine: Machine) -> Iterator[Row]:
    a, b = (random_block((SIDE, SIDE), seed=seed).get() for seed in (1, 2))
    pool, peak_mib = gl.empty(0)._view.backend.pool, []

    def limited() -> np.ndarray:
        gl.free_unused_memory()
        held = pool.figure("RESERVED_MEM_CURRENT")
        restart_peak(pool, "RESERVED_MEM_HIGH")
        gl.set_memory_limit(gl.memory_info().used + LIMIT)
        try:
            return gl.gemm(a, b)
        finally:
            gl.set_memory_limit(None)
            peak_mib.append((pool.figure("RESERVED_MEM_HIGH") - held) / 2**20)

    check_product(a, b, "out-of-core", {OURS: limited})
    # One after the other, so that neither pays for growing or trimming the other's pool.
    ours = median_ms({OURS: limited}, rounds=3)
    others = {"in memory": _alone_ms(partial(gl.gemm, a, b))}
    others["on the device"] = _alone_ms(partial(gl.gemm, gl.asarray(a), gl.asarray(b)))
    gl.free_unused_memory()
    for name, ms in others.items():
        row = Row(
            "out-of-core", f"NumPy to NumPy, {SIDE}, in 4 GiB", {**ours, name: ms}, f"{FRACTION}x"
        )
        row.extra_mib = max(peak_mib)
        row.holds = row.speedup >= FRACTION and row.extra_mib <= LIMIT / 2**20
        yield row


def two_workers(machine: Machine) -> Iterator[Row]:
    """Time two workers that share this GPU. The rows show what Dask costs, and have no target."""
    if not importlib.util.find_spec("distributed"):
        print("The rows for gpulinalg.distributed are left out, because Dask is not installed.")
        return
    from distributed import Client, LocalCluster

    from gpulinalg import distributed

    x, s = random_block((TALL, 8)), random_block((8, 8)).get()
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": 0}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        whole = x.get()
        blocks = distributed.scatter(whole, client)
        sixteen = distributed.scatter(whole, client, 16)
        if not np.allclose(blocks.H @ (blocks @ s), whole.T @ whole @ s):
            raise SystemExit("gpulinalg.distributed is wrong.")

        def orthogonalised(matrix, qr):
            return qr(matrix)[0].H @ matrix

        # Each ends in a small product, whose result has to wait for all the work.
        jobs = {
            "X.H @ X": (lambda: blocks.H @ blocks, lambda: gl.gram(x)),
            "X.H @ X, in 16 blocks": (lambda: sixteen.H @ sixteen, lambda: gl.gram(x)),
            "X.H @ (X @ s)": (lambda: blocks.H @ (blocks @ s), lambda: x.H @ (x @ s)),
            "qr, and Q.H @ X": (
                partial(orthogonalised, blocks, distributed.qr),
                partial(orthogonalised, x, gl.qr),
            ),
        }
        for job, (ours, alone) in jobs.items():
            ms = median_ms({OURS: ours, "one process": lambda alone=alone: alone().get()}, rounds=3)
            yield Row("dask", f"{job}, M x 8", ms, "none", holds=True)
