"""The rows that are measured beside every peer."""

import math
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import gpulinalg as gl
from benchmark import peers
from benchmark.machine import EXTRA_MIB_ALLOWED, Machine, extra_mib
from benchmark.timing import OURS, Call, Row, median_ms

TALL = 4_985_944
# The ratios were set on an H200. On any card, a memory-bound row also holds at this fraction.
MEMORY_BOUND = 0.85


def random_matrix(rng: np.random.Generator, shape: tuple[int, int], dtype: type) -> np.ndarray:
    return rng.standard_normal((shape[0], shape[1] * (2 if dtype is complex else 1))).view(dtype)


def random_block(shape: tuple[int, ...], dtype: str = "float64", seed: int = 0) -> gl.Array:
    """Past a few million values they repeat, with a prime period."""
    size, period = math.prod(shape), 4_000_037
    kind = complex if "complex" in dtype else float
    values = random_matrix(np.random.default_rng(seed), (1, min(size, period)), kind).astype(dtype)
    return (
        gl.full((-(-size // period), values.size), values, dtype).reshape(-1)[:size].reshape(shape)
    )


def beside_vendor(
    target: str,
    job: str,
    group: str,
    call: Callable[..., Any],
    check: Callable[[str, dict[str, Call]], None],
    rounds: int = 5,
) -> Row:
    """Time `call`, which takes a method, by "auto" and by "vendor" in turn."""
    calls = {OURS: call, "vendor": partial(call, method="vendor")}
    check(job, calls)
    row = Row(target, job, median_ms(calls, rounds), "0.95x", group=group)
    row.holds = row.speedup >= 0.95
    return row


def check_product(a: np.ndarray, b: np.ndarray, job: str, calls: dict[str, Call]) -> None:
    probe = np.random.default_rng(3).standard_normal(b.shape[1])
    expected = a @ (b @ probe)
    for name, call in calls.items():
        error = abs(peers.to_host(call()) @ probe - expected).max() / abs(expected).max()
        if not error < (1e-11 if np.finfo(a.dtype).bits == 64 else 1e-4):
            raise SystemExit(f"{job}: {name} is wrong by {error:.1e}.")


def _product_row(
    target: str,
    job: str,
    shapes: tuple[tuple[int, int], tuple[int, int]],
    speedup: float,
    *,
    dtype: type = float,
    transpose_a: bool = False,
    memory_bound_on: Machine | None = None,
) -> Row:
    rng = np.random.default_rng(1)
    host_a, host_b = (random_matrix(rng, shape, dtype) for shape in shapes)
    a, b = gl.asarray(host_a), gl.asarray(host_b)
    calls = {OURS: (lambda: a.T @ b) if transpose_a else (lambda: a @ b)}
    calls.update(peers.products(a, b, transpose_a))

    check_product(host_a.T if transpose_a else host_a, host_b, job, calls)
    ms = median_ms(calls)
    row = Row(target, job, ms, f"{speedup}x", extra_mib=extra_mib(calls[OURS]))
    fast = row.speedup >= speedup
    if memory_bound_on:
        moved = a.nbytes + b.nbytes + calls[OURS]().nbytes
        row.copy_fraction = memory_bound_on.copy_fraction(moved, row.ms[OURS])
        row.goal += f" or {MEMORY_BOUND:.0%}"
        fast = fast or row.copy_fraction >= MEMORY_BOUND
    row.holds = fast and row.extra_mib <= EXTRA_MIB_ALLOWED
    return row


def tall_inner(machine: Machine) -> Iterator[Row]:
    shapes = (TALL, 8), (TALL, 7)
    job = "X.T @ Y, M x 8 and M x 7"
    yield _product_row("tall-inner", job, shapes, 2.2, transpose_a=True, memory_bound_on=machine)


def tall_apply(machine: Machine) -> Iterator[Row]:
    shapes = (TALL, 8), (8, 8)
    yield _product_row("tall-apply", "X @ S, M x 8 by 8 x 8", shapes, 1.1, memory_bound_on=machine)


def large_products(machine: Machine) -> Iterator[Row]:
    for name, dtype, m, n, k in [
        ("dgemm", float, 4096, 4096, 4096),
        ("dgemm", float, 8192, 8192, 8192),
        ("zgemm", complex, 4096, 4096, 4096),
        ("zgemm", complex, 512, 544, 880),
    ]:
        job = f"{name} {m}" if m == n == k else f"{name} {m} x {n} x {k}"
        row = _product_row("gemm", job, ((m, k), (k, n)), 0.95, dtype=dtype)
        if job == "zgemm 4096":  # JAX takes three multiplications, which is less accurate.
            row.goal = "0.95x cuBLAS"
            fast = row.ms["cuBLAS"] >= 0.95 * row.ms[OURS]
            row.holds = fast and (row.extra_mib or 0) <= EXTRA_MIB_ALLOWED
        yield row


def import_time(machine: Machine) -> Iterator[Row]:
    """Time imports in fresh interpreters, with bytecode cached as it is after an installation."""
    root = Path(gl.__file__).parent.parent
    subprocess.run([sys.executable, "-m", "compileall", "-q", root / "gpulinalg"], check=False)
    times: dict[str, list[float]] = {OURS: [], "NumPy": []}
    for _ in range(15):
        for title, values in times.items():
            script = f"import time; t = time.perf_counter(); import {title.lower()}; "
            script += "print((time.perf_counter() - t) * 1e3)"
            values.append(float(subprocess.check_output([sys.executable, "-c", script], cwd=root)))
    ms = {title: statistics.median(values) for title, values in times.items()}
    holds = ms[OURS] <= 1.3 * ms["NumPy"]
    yield Row("import", "import", ms, "within 1.3x", holds)
