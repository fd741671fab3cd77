"""The proof of sparse.cu. Its operands are small integers, so the result is exact."""

from typing import Any

import numpy as np

from gpulinalg._backends.cuda.kernels.jit.trial import Trial, element_type, in_double
from gpulinalg._backends.cuda.kernels.spmm import launch


def prove_sparse(trial: Trial, macros: dict[str, Any]) -> None:
    dtype = element_type(macros)
    rows, terms, columns = 301, 400, 2 * macros["COLUMNS"] + 3
    index = np.int32 if macros["INDEX"] == "int" else np.int64
    entries_per_row = next(x for x in (8, 40, 200) if launch.lanes_for(x) == macros["LANES"])
    stored = trial.rng.random((rows, terms)) < entries_per_row / terms
    stored[5] = False
    a = trial.integers((rows, terms), dtype) * stored
    starts = np.append(0, stored.sum(axis=1).cumsum()).astype(index)
    x, y = trial.integers((terms, columns), dtype), trial.stack(1, rows, columns, dtype)[0]
    arrays = y, starts, stored.nonzero()[1].astype(index), a[stored], x
    trial.backend.sparse_product(*map(trial.twin, arrays))
    y[...] = in_double(a) @ x
    trial.compare("a sparse product")
