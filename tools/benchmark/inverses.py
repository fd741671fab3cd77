"""The triangular inverse beside every peer, and a sweep beside method="vendor"."""

import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np

import gpulinalg as gl
from benchmark import peers
from benchmark.machine import Machine, extra_mib
from benchmark.rows import beside_vendor
from benchmark.timing import OURS, Call, Row, median_ms
from gpulinalg._backends.seam.descriptors import WORKSPACE_BYTES

SWEEP_SIZES = (1, 9, 17, 32, 33, 100, 255, 511, 744, 1023, 1025, 1500, 2049, 3001)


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


def sweep(machine: Machine) -> Iterator[Row]:
    """Time inverses of many sizes, alternating triangles and memory orders."""
    layouts = itertools.cycle(itertools.product((True, False), "CF"))
    for dtype, n in itertools.product(
        ("float32", "float64", "complex64", "complex128"), SWEEP_SIZES
    ):
        lower, order = next(layouts)
        host = _triangles((n, n), dtype)
        host = np.asarray(host if lower else host.T, order=order)
        job = f"trtri, {dtype}, n = {n}, {'lower' if lower else 'upper'}, {order}"
        invert = partial(gl.trtri, gl.asarray(host), lower=lower)
        yield beside_vendor(
            "trtri-sweep", job, f"trtri, {dtype}", invert, partial(_check, host), rounds=3
        )
