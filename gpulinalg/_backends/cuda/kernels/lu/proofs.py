"""The proofs of row_order.cu and lu_step.cu."""

from typing import Any

import numpy as np

from gpulinalg._backends.cuda.kernels.jit.trial import Trial, element_type


def prove_row_order(trial: Trial, macros: dict[str, Any]) -> None:
    n = 2 * macros["THREADS"] + 77
    others = trial.rng.integers(range(n), n)
    order, pivots = np.zeros(n, np.int64), others[None] + 1
    trial.backend.row_order(trial.twin(order), trial.twin(pivots))
    rows = list(range(n))
    for row, other in enumerate(others):
        rows[row], rows[other] = rows[other], rows[row]
    order[...] = rows
    trial.compare("the order of the rows")


def prove_lu_step(trial: Trial, macros: dict[str, Any]) -> None:
    """Factor products of known L and U, with their rows shuffled. All the arithmetic is exact."""
    dtype = element_type(macros)
    for count, m, n in ((2, 75, 150), (1, 601, 101)):
        # A process with part of the GPU may have no room for a cluster, and never launches one.
        if not trial.backend.offers_lu_steps(dtype, count, m):
            continue
        steps = min(m, n)
        lower = np.tril(trial.integers((count, m, steps), dtype), -1) / 8
        upper = np.triu(trial.integers((count, steps, n), dtype), 1) + 4 * np.eye(steps, n)
        others = trial.rng.integers(range(steps), m, (count, steps))
        a, pivots = trial.stack(count, m, n, dtype, pad=0), np.zeros((count, steps), np.int64)
        a[...] = (lower + np.eye(m, steps)) @ upper
        for matrix, rows in zip(a, others, strict=True):
            for row in reversed(range(steps)):
                matrix[[row, rows[row]]] = matrix[[rows[row], row]]
        trial.backend.lu_steps(trial.twin(a), trial.twin(pivots), range(steps), n)
        a[...], pivots[...] = 0, others + 1
        a[:, :steps] += upper
        a[:, :, :steps] += lower
        trial.compare(f"the LU factors of {m} x {n}")
