"""One LOBPCG iteration, as the difference between a long run and a short one."""

import importlib
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

import gpulinalg as gl
from benchmark import peers
from benchmark.machine import Machine
from benchmark.rows import TALL, random_block
from benchmark.timing import OURS, Row, median_ms

SHORT, LONG = 2, 7
TOLERANCE = 1e-12  # which no column reaches, so that all stay active


def _solvers(a: Any, x: gl.Array) -> dict[str, Callable[[int], Any]]:
    """Return each library's solver, from a count of iterations to the largest eigenvalues."""
    installed, found = peers.installed(), {}
    if cupy := installed.get("CuPy"):
        ours = importlib.import_module("cupyx.scipy.sparse").csr_matrix(a)
        lobpcg = importlib.import_module("cupyx.scipy.sparse.linalg").lobpcg
        start = cupy.from_dlpack(x)
        found["CuPy"] = lambda count: lobpcg(ours, start.copy(), tol=TOLERANCE, maxiter=count)[0]
    else:
        ours = a
    if torch := installed.get("PyTorch"):
        parts = (torch.from_numpy(part).cuda() for part in (a.indptr, a.indices, a.data))
        matrix, block = torch.sparse_csr_tensor(*parts, a.shape), torch.from_dlpack(x)
        solve = partial(torch.lobpcg, matrix, tol=TOLERANCE, largest=True)
        found["PyTorch"] = lambda count: solve(X=block.clone(), niter=count)[0]
    if jax := installed.get("JAX"):
        sparse = importlib.import_module("jax.experimental.sparse")
        standard = importlib.import_module("jax.experimental.sparse.linalg").lobpcg_standard

        def iterate(a: Any, x: Any, count: int) -> Any:
            return standard(lambda block: a @ block, x, count, TOLERANCE**2)[0]

        operands = sparse.BCSR.from_scipy_sparse(a), jax.numpy.from_dlpack(x)
        found["JAX"] = partial(jax.jit(iterate, static_argnums=2), *operands)
    run = partial(gl.lobpcg, ours, x, largest=True, tol=TOLERANCE)
    return {OURS: lambda count: run(maxiter=count).eigenvalues, **found}


def iteration(machine: Machine) -> Iterator[Row]:
    job = "One LOBPCG iteration, M x 8"
    a = scipy.sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (TALL, TALL), format="csr")
    with warnings.catch_warnings(action="ignore"):
        solvers = _solvers(a, random_block((TALL, 8)))
        for name, solve in solvers.items():
            # The spectrum ends at 4, and a random start has 2.
            values = peers.to_host(solve(LONG))
            if not np.all((values > 3.7) & (values < 4)):
                raise SystemExit(f"{job}: {name} has reached {values}.")
        short, long = (
            median_ms({name: partial(solve, count) for name, solve in solvers.items()}, rounds=3)
            for count in (SHORT, LONG)
        )
    row = Row(
        "lobpcg", job, {x: (long[x] - short[x]) / (LONG - SHORT) for x in solvers}, "10x CuPy"
    )
    row.holds = row.ms[OURS] <= row.ms.get("CuPy", np.inf) / 10 and row.speedup >= 1
    yield row
