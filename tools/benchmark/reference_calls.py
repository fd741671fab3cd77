"""The host's time for small calls of gl.blas and gl.raw, beside CuPy's and PyTorch's own."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import gpulinalg as gl
from benchmark.machine import Machine
from benchmark.timing import OURS, Row, median_ms

N = 32


def _products() -> Iterator[Row]:
    import cupy

    hosts = np.random.default_rng(0).integers(-9, 9, (2, N, N)).astype(float)
    a, b = (gl.asarray(np.asfortranarray(x)) for x in hosts)
    c = gl.empty((N, N), order="F")
    matmul = partial(cupy.matmul, *map(cupy.asarray, hosts), out=cupy.empty((N, N)))
    cublas, rest = gl.raw.cublas, (N, N, N, 1.0, a, N, b, N, 0.0, c, N)
    flags = cublas.CUBLAS_OP_N, cublas.CUBLAS_OP_N
    calls = {
        "gl.blas.dgemm": (partial(gl.blas.dgemm, "N", "N", *rest), 1.5),
        "cublasDgemm": (partial(cublas.cublasDgemm, gl.raw.cublas_handle(), *flags, *rest), 1.2),
    }
    for name, (call, most) in calls.items():
        c[...] = np.nan
        call()
        if not np.array_equal(c.get(), hosts[0] @ hosts[1]):
            raise SystemExit(f"{name} is wrong.")
        ms = median_ms({OURS: call, "CuPy": matmul})
        row = Row("reference-calls", f"{name}, {N} x {N}", ms, f"{most} times CuPy's time")
        row.holds = ms[OURS] <= most * ms["CuPy"]
        yield row


def _level_one() -> Iterator[Row]:
    import cupy.cublas
    import torch

    n = N * N
    x, y = gl.ones(n), gl.zeros(n)
    gl.blas.daxpy(n, 2.0, x, 1, y, 1)
    if gl.blas.ddot(n, x, 1, y, 1) != 2 * n:
        raise SystemExit("daxpy or ddot is wrong.")
    cupy_x, cupy_y = cupy.ones(n), cupy.zeros(n)
    torch_x, torch_y = (torch.ones(n, dtype=torch.float64, device="cuda") for _ in "xy")
    jobs = {
        f"gl.blas.daxpy, {n}": {
            OURS: partial(gl.blas.daxpy, n, 2.0, x, 1, y, 1),
            "CuPy": partial(cupy.cublas.axpy, 2.0, cupy_x, cupy_y),
            "PyTorch": partial(torch_y.add_, torch_x, alpha=2.0),
        },
        f"gl.blas.ddot, {n}, to a Python number": {
            OURS: partial(gl.blas.ddot, n, x, 1, y, 1),
            "CuPy": lambda: float(cupy.cublas.dot(cupy_x, cupy_y)),
            "PyTorch": lambda: torch.dot(torch_x, torch_y).item(),
        },
    }
    for job, calls in jobs.items():
        yield Row("reference-calls", job, median_ms(calls), "none", holds=True)


def beside_cupy(machine: Machine) -> Iterator[Row]:
    yield from _products()
    yield from _level_one()
