"""Batches of small products beside every peer."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import gpulinalg as gl
from benchmark import peers
from benchmark.machine import Machine
from benchmark.rows import MEMORY_BOUND
from benchmark.timing import OURS, Call, Row, median_ms

COUNT = 60_000


def _random(shape: tuple[int, ...], dtype: str, seed: int) -> gl.Array:
    """Return a batch that repeats a thousand random matrices."""
    count, *matrix = shape
    some = min(count, 1000)
    values = np.random.default_rng(seed).standard_normal((2, some, *matrix))
    values = values[0] + 1j * values[1] if np.dtype(dtype).kind == "c" else values[0]
    return gl.full((count // some, some, *matrix), values.astype(dtype), dtype).reshape(shape)


def _check(a: gl.Array, b: gl.Array, job: str, calls: dict[str, Call]) -> None:
    expected = a[::-97].get() @ b[::-97].get()
    for name, call in calls.items():
        error = abs(gl.asarray(call())[::-97].get() - expected).max()
        if not error < 1000 * np.finfo(a.dtype).eps:
            raise SystemExit(f"{job}: {name} is wrong by {error:.1e}.")


def beside_peers(machine: Machine) -> Iterator[Row]:
    for n, speedup in ((8, 4), (16, 2)):
        a, b = (_random((COUNT, n, n), "float64", seed) for seed in (5, 6))
        job, calls = f"{COUNT:,} products of {n} x {n}", {OURS: partial(a.__matmul__, b)}
        calls.update(peers.products(a, b, transpose_a=False))
        _check(a, b, job, calls)
        row = Row("batched-gemm", job, median_ms(calls), f"{speedup}x or {MEMORY_BOUND:.0%}")
        row.copy_fraction = machine.copy_fraction(3 * a.nbytes, row.ms[OURS])
        row.holds = row.speedup >= speedup or row.copy_fraction >= MEMORY_BOUND
        yield row
