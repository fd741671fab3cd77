"""One small product after another, plain and captured, and a sweep beside method="vendor"."""

import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np

import gpulinalg as gl
from benchmark import peers
from benchmark.machine import Machine
from benchmark.rows import beside_vendor, check_product, random_matrix
from benchmark.timing import OURS, Row, median_ms

CAPTURED = 100  # products in the graph
MAX_CAPTURED_MS = 0.003
SWEEP_SIZES = [(n, n, n) for n in (1, 5, 17, 33, 64, 95, 128, 159, 200, 257)]
SWEEP_SIZES += [(1000, 1, 100), (3, 3, 256), (500, 500, 3), (1, 1500, 255), (4000, 8, 8)]


def _operands(m: int, n: int, k: int, dtype: str) -> list[np.ndarray]:
    rng, kind = np.random.default_rng(9), complex if "complex" in dtype else float
    return [random_matrix(rng, shape, kind).astype(dtype) for shape in ((m, k), (k, n))]


def beside_peers(machine: Machine) -> Iterator[Row]:
    host_a, host_b = _operands(32, 32, 32, "float64")
    a, b, out = gl.asarray(host_a), gl.asarray(host_b), gl.empty((32, 32))
    calls = {OURS: partial(gl.gemm, a, b, out=out), **peers.products(a, b, transpose_a=False)}
    job = "One product of 32 x 32"
    check_product(host_a, host_b, job, calls)
    row = Row("small-gemm", job, median_ms(calls, speedup=1.3), "1.3x")
    row.holds = row.speedup >= 1.3
    yield row

    out[...] = np.nan
    run = gl.capture(lambda: [calls[OURS]() for _ in range(CAPTURED)][-1])
    job = f"The same, among {CAPTURED} captured"
    check_product(host_a, host_b, job, {OURS: run})
    ms = median_ms({OURS: run})[OURS] / CAPTURED
    yield Row("small-gemm", job, {**row.ms, OURS: ms}, "under 3 us", holds=ms < MAX_CAPTURED_MS)


def sweep(machine: Machine) -> Iterator[Row]:
    """Time small products of many shapes, alternating the operands' memory orders."""
    orders = itertools.cycle(itertools.product("CF", repeat=2))
    for dtype, (m, n, k) in itertools.product(
        ("float32", "float64", "complex64", "complex128"), SWEEP_SIZES
    ):
        hosts = _operands(m, n, k, dtype)
        a, b = (gl.asarray(x).copy(order) for x, order in zip(hosts, next(orders), strict=True))
        job, out = f"{m} x {n} x {k}, {dtype}", gl.empty((m, n), dtype)
        call, check = partial(gl.gemm, a, b, out=out), partial(check_product, *hosts)
        yield beside_vendor("small-gemm-sweep", job, f"small products, {dtype}", call, check)
