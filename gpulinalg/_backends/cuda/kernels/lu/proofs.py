"""The proof of row_order.cu."""

from typing import Any

import numpy as np

from gpulinalg._backends.cuda.kernels.jit.trial import Trial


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
