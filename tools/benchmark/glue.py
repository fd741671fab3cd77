"""An Array's element-wise functions, gathers and reductions on tall blocks, beside every peer."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import gpulinalg as gl
from benchmark import solvers
from benchmark.machine import Machine
from benchmark.rows import MEMORY_BOUND, TALL, random_block
from benchmark.timing import OURS, Row, median_ms

KEPT = np.array([0, 1, 2, 4, 5, 6, 7])


def _numpy_like(module: Any) -> Any:
    """Return the module that has the element-wise functions. Ours are NumPy's own."""
    return np if module is gl else module


def _astype(module: Any, x: Any, y: Any) -> Any:
    return x.float() if hasattr(x, "float") else x.astype("float32")


def _concat(module: Any, x: Any, y: Any) -> Any:
    return (gl.concat if module is gl else module.concatenate)([x, y], 1)


def _norms(module: Any, x: Any, y: Any) -> Any:
    return (gl.norm if module is gl else module.linalg.norm)(x, axis=0)


def _vdot(module: Any, x: Any, y: Any) -> Any:
    return module.vdot(x.reshape(-1), y.reshape(-1))


# Each takes a module like NumPy, X and Y. The number is the blocks' worth that it reads and writes.
JOBS: dict[str, tuple[Callable[..., Any], float]] = {
    "X - Y": (lambda module, x, y: x - y, 3),
    "X * row": (lambda module, x, y: x * y[0], 2),
    "X[:, seven columns]": (lambda module, x, y: x[:, KEPT], 15 / 8),
    "concat of X and Y": (_concat, 4),
    "astype float32": (_astype, 1.5),
    "norms of columns": (_norms, 1),
    "vdot": (_vdot, 2),
    "exp": (lambda module, x, y: _numpy_like(module).exp(x), 2),
    "maximum": (lambda module, x, y: _numpy_like(module).maximum(x, y), 3),
    "where X > 0": (lambda module, x, y: _numpy_like(module).where(x > 0, x, y), 4.25),
    "sums of columns": (lambda module, x, y: x.sum(0), 1),
    "max": (lambda module, x, y: x.max(), 1),
    "argmax of rows": (lambda module, x, y: x.argmax(1), 9 / 8),
    "cumsum of columns": (lambda module, x, y: x.cumsum(0), 2),
}


def beside_peers(machine: Machine) -> Iterator[Row]:
    x, y = random_block((TALL, 8)), random_block((TALL, 8), seed=1)
    for name, (function, blocks) in JOBS.items():
        job, calls = f"{name}, M x 8", {OURS: partial(function, gl, x, y)}
        calls.update(solvers.each(lambda title, module, f=function: partial(f, module), x, y))
        results = [gl.asarray(call()) for call in calls.values()]
        if any(not gl.norm(x - results[0]) <= 1e-11 * gl.norm(x) for x in results):
            raise SystemExit(f"{job}: the results differ.")
        ms = median_ms(calls, rounds=5)
        row = Row("glue", job, ms, f"0.95x or {MEMORY_BOUND:.0%}")
        row.copy_fraction = machine.copy_fraction(int(blocks * x.nbytes), row.ms[OURS])
        row.holds = row.speedup >= 0.95 or row.copy_fraction >= MEMORY_BOUND
        yield row
