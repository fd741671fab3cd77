"""eigh, svd and solve of one large matrix, at round sizes and at odd ones between them."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import gpulinalg as gl
from benchmark import solvers
from benchmark.checks import by_cusolver
from benchmark.factorisations import Rebuild, check, measured
from benchmark.machine import Machine, extra_mib
from benchmark.rows import random_block
from benchmark.timing import OURS, Call, Row

# By size, the target over the best peer.
EIGH = {1100: 1.5, 1531: 1.5, 2048: 1.5, 3001: 1.5, 4096: 1.7, 6000: 1}
SVD = {1024: 1.3, 1531: 1, 2048: 1, 3001: 0.9, 4096: 0.9, 6000: 0.9, 8192: 0.9}
SOLVE = {1024: 1.4, 1531: 1.4, 2048: 1.4, 3001: 1.4, 4096: 1.4, 8192: 1}


def _hermitian(n: int, dtype: str = "float64") -> gl.Array:
    half = random_block((n, n), dtype)
    return half + half.H


def _row(job: str, calls: dict[str, Call], speedup: float, rebuild: Rebuild, a: gl.Array) -> Row:
    check(job, calls, rebuild, a)
    return measured("large", job, calls, speedup, np.inf, rounds=3)


def _within_cusolvers_memory(row: Row, ours: Call) -> Row:
    assert row.extra_mib is not None
    most_mib = extra_mib(partial(by_cusolver, ours))
    row.goal += f" and {most_mib:.0f} MiB"
    row.holds = row.holds and row.extra_mib <= most_mib
    return row


def _eigh(n: int, dtype: str, speedup: float) -> Row:
    a = _hermitian(n, dtype)
    calls = {OURS: partial(gl.eigh, a), **solvers.linalg("eigh", a)}
    if dtype == "float64":
        calls["cuSOLVER"] = solvers.vendors("eigh", a)
    row = _row(f"eigh, {dtype}, n = {n}", calls, speedup, lambda w, v: v * w @ v.H, a)
    return _within_cusolvers_memory(row, calls[OURS])


def _lowest_tenth(n: int, speedup: float) -> Row:
    """The peers find every eigenpair, and are not charged for choosing among them."""
    a, count = _hermitian(n), n // 10
    calls = {OURS: partial(gl.eigh, a, subset_by_index=(0, count - 1))}
    calls |= {"cuSOLVER": solvers.vendors("eigh", a), **solvers.linalg("eigh", a)}

    def lowest_part(w: gl.Array, v: gl.Array) -> gl.Array:
        return v[:, :count] * w[:count] @ v[:, :count].H

    expected = lowest_part(*calls["cuSOLVER"]())
    return _row(f"eigh, the lowest tenth, n = {n}", calls, speedup, lowest_part, expected)


def beside_peers(machine: Machine) -> Iterator[Row]:
    for n, speedup in EIGH.items():
        yield _eigh(n, "float64", speedup)
    yield _eigh(2048, "complex128", 1.3)
    yield _lowest_tenth(4096, 2)
    for n, speedup in SVD.items():
        a = _hermitian(n)  # The Python peers take routines that are several times slower.
        calls = {OURS: partial(gl.svd, a), "cuSOLVER": solvers.vendors("svd", a)}
        row = _row(f"svd, n = {n}", calls, speedup, lambda u, s, vh: u * s @ vh, a)
        yield _within_cusolvers_memory(row, calls[OURS])
    for n, speedup in SOLVE.items():
        a = _hermitian(n)
        b = a @ random_block((n, 1))  # Its solution is small, and so is a right one's residual.
        calls = {OURS: partial(gl.solve, a, b), "cuSOLVER": solvers.vendors("solve", a, b)}
        calls |= solvers.linalg("solve", a, b)
        yield _row(f"solve, n = {n}", calls, speedup, a.__matmul__, b)
