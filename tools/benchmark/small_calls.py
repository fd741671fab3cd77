"""One small product after another, plain and captured."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import gpulinalg as gl
from benchmark import peers
from benchmark.machine import Machine
from benchmark.rows import check_product, random_matrix
from benchmark.timing import OURS, Row, median_ms

CAPTURED = 100  # products in the graph
MAX_CAPTURED_MS = 0.003


def _operands(m: int, n: int, k: int, dtype: str) -> list[np.ndarray]:
    rng, kind = np.random.default_rng(9), complex if "complex" in dtype else float
    return [random_matrix(rng, shape, kind).astype(dtype) for shape in ((m, k), (k, n))]


def beside_peers(machine: Machine) -> Iterator[Row]:
    host_a, host_b = _operands(32, 32, 32, "float64")
    a, b, out = gl.asarray(host_a), gl.asarray(host_b), gl.empty((32, 32))
    calls = {OURS: partial(gl.gemm, a, b, out=out), **peers.products(a, b, transpose_a=False)}
    job = "One product of 32 x 32"
    check_product(host_a, host_b, job, calls)
    row = Row("small-gemm", job, median_ms(calls), "1.3x")
    row.holds = row.speedup >= 1.3
    yield row

    out[...] = np.nan
    run = gl.capture(lambda: [calls[OURS]() for _ in range(CAPTURED)][-1])
    job = f"The same, among {CAPTURED} captured"
    check_product(host_a, host_b, job, {OURS: run})
    ms = median_ms({OURS: run})[OURS] / CAPTURED
    yield Row("small-gemm", job, {**row.ms, OURS: ms}, "under 3 us", holds=ms < MAX_CAPTURED_MS)
