"""Factorisations and solves beside every peer."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import gpulinalg as gl
from benchmark import peers, solvers
from benchmark.machine import EXTRA_MIB_ALLOWED, Machine, extra_mib
from benchmark.rows import MEMORY_BOUND, TALL, random_block
from benchmark.timing import OURS, Call, Row, median_ms
from gpulinalg._backends.cuda.vendor.handles import WORKSPACE_BYTES

RIGHT_SIDES = 8
Rebuild = Callable[..., gl.Array]


def _definite(shape: tuple[int, ...], dtype: str = "float64") -> gl.Array:
    n = shape[-1]
    return gl.gram(random_block(shape, dtype), alpha=1 / n) + gl.eye(n, dtype)


def check(job: str, calls: dict[str, Call], rebuild: Rebuild, expected: gl.Array) -> None:
    """Check each call. `rebuild` turns its results into what must equal `expected`.

    In single precision, the vendor's sum of a million terms keeps three digits.
    """
    for name, call in calls.items():
        results = call()
        parts = results if isinstance(results, (tuple, list)) else [results]
        error = float(gl.norm(rebuild(*map(gl.asarray, parts)) - expected) / gl.norm(expected))
        if not error < (1e-10 if np.finfo(expected.dtype).bits == 64 else 1e-2):
            raise SystemExit(f"{job}: {name} is wrong by {error:.1e}.")


def _from_factor(factor: gl.Array) -> gl.Array:
    # The vendor's routine leaves the other triangle as it was.
    lower = gl.trmm(factor, gl.eye(factor.shape[-1], factor.dtype), lower=True)
    return lower @ lower.H


def _from_qr(q: gl.Array, r: gl.Array) -> gl.Array:
    return q @ (gl.gram(q) @ r)  # which is A only if Q is orthogonal too


def measured(
    target: str, job: str, calls: dict[str, Call], speedup: float, most_mib: float, rounds: int = 5
) -> Row:
    ms = median_ms(calls, rounds)
    row = Row(target, job, ms, f"{speedup}x", extra_mib=extra_mib(calls[OURS]))
    row.holds = row.speedup >= speedup and row.extra_mib <= most_mib
    return row


def batch(machine: Machine) -> Iterator[Row]:
    a, job = _definite((60_000, 16, 16)), "cholesky, float64, 60000 x 16 x 16"
    calls = {OURS: partial(gl.cholesky, a), **solvers.linalg("cholesky", a)}
    check(job, calls, _from_factor, a)
    yield measured("batched-cholesky", job, calls, 4, EXTRA_MIB_ALLOWED)


def tall_qr(machine: Machine) -> Iterator[Row]:
    for width, speedup in ((8, 30), (32, 6)):
        x, job = random_block((TALL, width)), f"qr, M x {width}"
        calls = {OURS: partial(gl.qr, x), **solvers.linalg("qr", x)}
        check(job, calls, _from_qr, x)
        yield measured("tall-qr", job, calls, speedup, (x.nbytes + WORKSPACE_BYTES) / 2**20)


def tall_gram_and_solve(machine: Machine) -> Iterator[Row]:
    x = random_block((TALL, 8))
    upper = gl.asarray(np.eye(8) + np.triu(np.full((8, 8), 1e-3), 1))
    grams = {OURS: partial(gl.gram, x), **peers.products(x, x, transpose_a=True)}
    solves = {OURS: partial(gl.trsm, upper, x, lower=False, side="right")}
    solves.update(solvers.solves_from_the_right(upper, x))
    for job, calls, speedup, passes, rebuild, expected in [
        ("gram, M x 8", grams, 3, 1, gl.asarray, gl.gemm(x.T, x, method="vendor")),
        ("trsm from the right, M x 8", solves, 5, 2, lambda y: y @ upper, x),
    ]:
        check(job, calls, rebuild, expected)
        row = measured("gram-trsm", job, calls, speedup, EXTRA_MIB_ALLOWED)
        row.copy_fraction = machine.copy_fraction(passes * x.nbytes, row.ms[OURS])
        row.goal += f" or {MEMORY_BOUND:.0%}"
        row.holds |= row.copy_fraction >= MEMORY_BOUND and row.extra_mib <= EXTRA_MIB_ALLOWED
        yield row


def square(machine: Machine) -> Iterator[Row]:
    for n in (496, 4096):
        a, b = _definite((n, n)), random_block((n, RIGHT_SIDES))
        jobs: list[tuple[str, list[gl.Array], Rebuild]] = [
            ("cholesky", [a], _from_factor),
            ("eigh", [a], lambda w, v: v * w @ v.T),
            ("solve", [a, b], a.__matmul__),
            ("svd", [a], lambda u, s, vh: u * s @ vh),
        ]
        for name, given, rebuild in jobs:
            job, ours = f"{name}, n = {n}", partial(getattr(gl, name), *given)
            calls = {OURS: ours, "cuSOLVER": solvers.vendors(name, *given)}
            calls.update(solvers.linalg(name, *given))
            check(job, calls, rebuild, given[-1])
            yield measured("factorisations", job, calls, 0.95, np.inf)
