"""The triangular inverse beside every peer."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import gpulinalg as gl
from benchmark import peers
from benchmark.machine import Machine, extra_mib
from benchmark.timing import OURS, Call, Row, median_ms
from gpulinalg._backends.seam.descriptors import WORKSPACE_BYTES


def _triangles(shape: tuple[int, ...], dtype: str) -> np.ndarray:
    """Lower, and well conditioned."""
    n, parts = shape[-1], 2 if np.dtype(dtype).kind == "c" else 1
    values = np.random.default_rng(3).standard_normal(
        (*shape[:-1], n * parts), np.finfo(dtype).dtype
    )
    matrices = np.tril(values.view(dtype)) / (3 * n**0.5)
    matrices[..., range(n), range(n)] += 3
    return matrices


def _check(host: np.ndarray, job: str, calls: dict[str, Call]) -> None:
    probe = np.random.default_rng(4).standard_normal((host.shape[-1], 1))
    image = host @ probe
    for name, call in calls.items():
        error = abs(peers.to_host(call()) @ image - probe).max()
        if not error < 1000 * np.finfo(host.dtype).eps:
            raise SystemExit(f"{job}: {name} is wrong by {error:.1e}.")


def _row(target: str, shape: tuple[int, ...], dtype: str, speedup: float) -> Row:
    host = _triangles(shape, dtype)
    a, job = gl.asarray(host), f"trtri, {dtype}, {' x '.join(map(str, shape))}"
    ours = partial(gl.trtri, a, lower=True)
    calls = {OURS: ours, **peers.inverses(a)}
    _check(host, job, calls)
    row = Row(target, job, median_ms(calls, rounds=5), f"{speedup}x", extra_mib=extra_mib(ours))
    # The workspace belongs to the thread, whatever it runs.
    row.holds = row.speedup >= speedup and row.extra_mib <= (a.nbytes + WORKSPACE_BYTES) / 2**20
    return row


def small(machine: Machine) -> Iterator[Row]:
    for n, speedup in ((248, 1.5), (496, 2), (992, 2)):
        yield _row("trtri", (n, n), "float64", speedup)


def large(machine: Machine) -> Iterator[Row]:
    for n, dtype in ((4096, "float64"), (8192, "float64"), (4096, "complex128")):
        yield _row("trtri-large", (n, n), dtype, 2)


def batch(machine: Machine) -> Iterator[Row]:
    yield _row("batched-trtri", (60_000, 16, 16), "float64", 4)
