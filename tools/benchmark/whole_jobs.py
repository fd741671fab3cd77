"""The five jobs of examples/, each the same NumPy function on our arrays and on CuPy's."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import gpulinalg as gl
from benchmark import peers
from benchmark.machine import Machine
from benchmark.timing import OURS, Row, median_ms
from examples import gaussian_process, hartree_fock, kalman_filters, regression, tensor_train

# The field stops at an error of 1e-6, and rounding may give it one more iteration.
TOLERANCE = 1e-6


class Job(NamedTuple):
    title: str
    problem: Callable[[], Any]  # returns the arguments, on the host
    run: Callable[..., Any]
    # Returns what must agree, from the arguments and the results on the host.
    facts: Callable[[Any, Any], Any] = lambda arguments, results: results


def _train_facts(train: list[np.ndarray], short: list[np.ndarray]) -> tuple[Any, ...]:
    """Return facts that do not depend on the signs of singular vectors."""
    ranks = [core.shape[2] for core in short]
    return ranks, tensor_train.inner(short, short), tensor_train.inner(train, short)


JOBS = [
    Job(
        "Gaussian process, 4,000 points and 1,000 predictions",
        partial(gaussian_process.problem, points=4000, new_points=1000),
        gaussian_process.predict,
    ),
    Job(
        "Hartree-Fock with DIIS, 240 basis functions",
        partial(hartree_fock.problem, molecules=24),
        hartree_fock.solve,
    ),
    Job(
        "Regression, 500,000 x 100 of rank 97",
        partial(regression.problem, rows=500_000, measurements=38, levels=30),
        regression.fit,
    ),
    Job(
        "10,000 Kalman filters of 6 states, 100 steps",
        partial(kalman_filters.problem, filters=10_000, steps=100),
        kalman_filters.track,
    ),
    Job(
        "Tensor train of 24 cores, from rank 256",
        partial(tensor_train.problem, length=24, rank=256),
        lambda *cores: tensor_train.truncate(cores),
        _train_facts,
    ),
]


def _check(job: Job, name: str, arguments: Any, results: Any, expected: Any) -> None:
    on_host = [x.get() if hasattr(x, "get") else x for x in results]
    for at, (got, right) in enumerate(zip(job.facts(arguments, on_host), expected, strict=True)):
        error = np.max(abs(np.subtract(got, right))) / np.max(np.abs(right))
        if not error < TOLERANCE:
            raise SystemExit(f"{job.title}: result {at} of {name} is wrong by {error:.1e}.")


def _row(job: Job, uploads: dict[str, Callable[[np.ndarray], Any]]) -> Row:
    arguments = job.problem()
    start = time.perf_counter()
    results = job.run(*arguments)
    host_ms = (time.perf_counter() - start) * 1e3
    expected = job.facts(arguments, results)
    calls = {}
    for name, upload in uploads.items():
        placed = [upload(x) if isinstance(x, np.ndarray) else x for x in arguments]
        calls[name] = partial(job.run, *placed)
        _check(job, name, arguments, calls[name](), expected)
    row = Row("jobs", job.title, median_ms(calls, rounds=5) | {"NumPy": host_ms}, "1x")
    row.holds = row.speedup >= 1
    return row


def beside_cupy(machine: Machine) -> Iterator[Row]:
    """Time each job with its inputs on the GPU. NumPy's one run, on the host, is the reference."""
    uploads = {OURS: gl.asarray}
    if cupy := peers.installed().get("CuPy"):
        uploads["CuPy"] = cupy.asarray
    for job in JOBS:
        yield _row(job, uploads)
