"""Products from NumPy to NumPy, transfers alone, and a sweep beside method="vendor"."""

import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np

import gpulinalg as gl
from benchmark import peers
from benchmark.machine import Machine
from benchmark.rows import TALL, beside_vendor, check_product, random_matrix
from benchmark.timing import OURS, Row, median_ms

PINNED_MIB_ALLOWED = 512


def _pinned_mib() -> float:
    from gpulinalg._backends.cuda.transfer import pinned

    return pinned.pinned_bytes() / 2**20


def _operands(m: int, n: int, k: int, dtype: type = float) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(7)
    return random_matrix(rng, (m, k), dtype), random_matrix(rng, (k, n), dtype)


def square(machine: Machine) -> Iterator[Row]:
    for n in (4096, 8192):
        a, b = _operands(n, n, n)
        for out in (None, np.zeros((n, n))):
            job = f"NumPy to NumPy, {n}" + ("" if out is None else ", with out=")
            calls = {OURS: partial(gl.gemm, a, b, out=out), **peers.host_products(a, b, out)}
            check_product(a, b, job, calls)
            row = Row("host-gemm", job, median_ms(calls, rounds=5), "3x")
            row.holds = row.speedup >= 3 and _pinned_mib() <= PINNED_MIB_ALLOWED
            yield row


def tall(machine: Machine) -> Iterator[Row]:
    x, s = _operands(TALL, 8, 8)
    job = "NumPy to NumPy, M x 8 by 8 x 8"
    calls = {OURS: partial(gl.gemm, x, s), "NumPy": partial(np.matmul, x, s)}
    calls.update(peers.host_products(x, s, None))
    check_product(x, s, job, calls)
    row = Row("host-tall", job, median_ms(calls, rounds=5), "1x NumPy, 5x CuPy")
    row.holds = row.ms[OURS] <= min(row.ms["NumPy"], row.ms.get("CuPy", np.inf) / 5)
    yield row


def transfers(machine: Machine) -> Iterator[Row]:
    values = _operands(8192, 1, 4096)[0]
    on_device, movers = gl.asarray(values), peers.movers()
    calls = {OURS: partial(gl.asarray, values)}
    calls.update({title: partial(peer.there, values) for title, peer in movers.items()})
    jobs = {"asarray of 256 MiB": calls}
    # JAX keeps an array's host copy, so it cannot download the same one twice.
    theirs = {title: peer.there(values) for title, peer in movers.items() if title != "JAX"}
    for job, out in (
        ("get of 256 MiB", None),
        ("get of 256 MiB, with out=", np.empty_like(values)),
    ):
        jobs[job] = {OURS: partial(on_device.get, out)}
        jobs[job].update(
            {title: partial(movers[title].back, x, out) for title, x in theirs.items()}
        )
    for job, calls in jobs.items():
        for name, call in calls.items():
            if not np.array_equal(peers.to_host(call()), values):
                raise SystemExit(f"{job}: {name} is wrong.")
        row = Row("transfers", job, median_ms(calls, rounds=5), "0.95x")
        row.holds = row.speedup >= 0.95
        yield row


def sweep(machine: Machine) -> Iterator[Row]:
    """Large results, in panels and whole. The order, and whether there is an `out`, take turns."""
    variants = itertools.cycle(zip("CFFC", (False, True, False, True), strict=True))
    for m, n, k, dtype in [
        (2900, 2900, 2900, float),
        (3001, 3001, 3001, float),
        (2049, 2049, 2049, complex),
        (5003, 5003, 5003, float),
        (6000, 6000, 33, float),
        (1_000_003, 13, 7, float),
        (300, 40_001, 300, float),
        (100_001, 128, 128, complex),
    ]:
        order, reuses = next(variants)
        a, b = (np.asarray(x, order=order) for x in _operands(m, n, k, dtype))
        out = np.zeros((m, n), dtype, order) if reuses else None
        job = f"NumPy to NumPy, {m} x {n} x {k}, {a.dtype}, {order}" + ", with out=" * reuses
        call, check = partial(gl.gemm, a, b, out=out), partial(check_product, a, b)
        yield beside_vendor("host-gemm-sweep", job, "NumPy to NumPy", call, check)
