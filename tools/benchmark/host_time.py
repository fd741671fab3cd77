"""Calls that the host's time decides: small operands, gl.resident, and each first call."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import gpulinalg as gl
from benchmark import peers
from benchmark.machine import Machine
from benchmark.rows import check_product, random_matrix
from benchmark.timing import OURS, Row, median_ms

EXPRESSIONS: dict[str, Callable[[Any, Any], Any]] = {
    "a + b": lambda a, b: a + b,
    "a * 2.0": lambda a, b: a * 2.0,
    "a[0] * 2.0 + b[0]": lambda a, b: a[0] * 2.0 + b[0],
    # NumPy's functions pass both libraries' arrays on to them.
    "np.exp(a)": lambda a, b: np.exp(a),
    "np.where(a > 0, a, b)": lambda a, b: np.where(a > 0, a, b),
    "a > 0": lambda a, b: a > 0,
    "a.sum()": lambda a, b: a.sum(),
    "a.max(axis=0)": lambda a, b: a.max(axis=0),
}
MAX_FIRST_CALL_MS = 2000
FIRST_CALL = """
import sys, time, numpy as np, gpulinalg as gl
a = gl.asarray(np.tile(np.eye(20, dtype=sys.argv[2]), (100, 1, 1)))
call = getattr(gl, sys.argv[1])
for _ in range(2):
    start = time.perf_counter()
    call(a)
    gl.synchronize()
    print((time.perf_counter() - start) * 1e3)
"""


def _row(target: str, job: str, ms: dict[str, float], speedup: float) -> Row:
    row = Row(target, job, ms, f"{speedup}x")
    row.holds = row.speedup >= speedup
    return row


def beside_peers(machine: Machine) -> Iterator[Row]:
    cupy, torch = (peers.installed().get(title) for title in ("CuPy", "PyTorch"))
    if not (cupy and torch):
        return
    rng = np.random.default_rng(9)
    hosts = [random_matrix(rng, (32, 32), float) for _ in range(3)]
    tensors = [torch.from_numpy(x).cuda() for x in hosts]
    arrays, views = [*map(cupy.asarray, hosts)], [*map(gl.asarray, tensors)]

    def product(multiply: Callable[..., Any], operands: list[Any]) -> Callable[[], Any]:
        return partial(multiply, *operands[:2], out=operands[2])

    by_cupy = {"CuPy": product(cupy.matmul, arrays)}
    for job, operands, peer, speedup in [
        ("gemm on views of tensors", views, {"PyTorch": product(torch.mm, tensors)}, 1.3),
        ("gemm on PyTorch's tensors", tensors, by_cupy, 0.4),
        ("gemm on CuPy's arrays", arrays, by_cupy, 0.4),
    ]:
        calls = {OURS: product(gl.gemm, operands), **peer}
        check_product(*hosts[:2], job, calls)
        yield _row("host-time", job, median_ms(calls), speedup)

    ours = [*map(gl.asarray, hosts[:2])]
    for job, expression in EXPRESSIONS.items():
        # Two orders of a sum may differ by some roundings of the terms' magnitudes.
        slack = 1e-15 * abs(hosts[0]).sum() if "sum" in job else 0
        if not np.allclose(expression(*ours).get(), expression(*hosts[:2]), 1e-15, slack):
            raise SystemExit(f"{job}: {OURS} is wrong.")
        calls = {OURS: partial(expression, *ours), "CuPy": partial(expression, *arrays[:2])}
        yield _row("host-time", job, median_ms(calls), 1)


def resident(machine: Machine) -> Iterator[Row]:
    """Time two chained products among the four blocks of one host matrix."""
    n = 1024
    whole = random_matrix(np.random.default_rng(9), (2 * n, 2 * n), float)
    a, b, c, d = whole[:n, :n], whole[:n, n:], whole[n:, :n], whole[n:, n:]

    def chain(repeats: int, is_resident: bool) -> None:
        with gl.resident(whole) if is_resident else nullcontext():
            for _ in range(repeats):
                gl.gemm(a, b, out=c)
                gl.gemm(c, b, out=d)

    for repeats, speedup in ((1, 0.8), (20, 2.5)):
        job, d[...] = f"Two products on host blocks, {repeats} times", 0
        check_product(a @ b, b, job, {OURS: lambda repeats=repeats: chain(repeats, True) or d})
        calls = {OURS: partial(chain, repeats, True), "plain calls": partial(chain, repeats, False)}
        yield _row("resident", job, median_ms(calls, rounds=5), speedup)


def _first_call(operation: str, dtype: str) -> Row:
    with tempfile.TemporaryDirectory() as cache:
        printed = subprocess.check_output(
            [sys.executable, "-c", FIRST_CALL, operation, dtype],
            env={**os.environ, "GPULINALG_CACHE_DIR": cache},
            cwd=Path(gl.__file__).parent.parent,
        )
    first, second = map(float, printed.split())
    ms, job = {OURS: first, "second call": second}, f"{operation}, {dtype}, 100 of 20 x 20"
    return Row("first-call", job, ms, "under 2 s", holds=first <= MAX_FIRST_CALL_MS)


def first_calls(machine: Machine) -> Iterator[Row]:
    """Time each operation in a new process with an empty cache, so that it compiles and proves."""
    operations = ("cholesky", "qr", "eigh", "svd", "inv", "det", "eig", "expm")
    for dtype in ("float64", "complex128"):
        with ThreadPoolExecutor(len(operations)) as threads:
            yield from threads.map(partial(_first_call, dtype=dtype), operations)
