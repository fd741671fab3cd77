"""The proof of expm_small.cu."""

from typing import Any

import numpy as np

from gpulinalg._backends.cuda.kernels.jit.trial import Trial, element_type, in_double, require
from gpulinalg._backends.cuda.kernels.teams.proofs import Case
from gpulinalg._backends.seam.descriptors import Problem
from gpulinalg._base.dtypes import HostArray


def _exponential(a: HostArray) -> HostArray:
    """Sum the series of A / 4, whose norm must be about 1 or less, and square it twice."""
    x = term = np.eye(a.shape[-1])
    for k in range(1, 25):
        term = term @ in_double(a) / (4 * k)
        x = x + term
    return np.linalg.matrix_power(x, 4)


def prove_small_expm(trial: Trial, macros: dict[str, Any]) -> None:
    # The largest size takes the larger tiles, on a GPU that has the shared memory to use them.
    fits = trial.backend.holds(Problem("small_expm", element_type(macros), 35, 35))
    for count, n in ((259, 3), (37, 7), (5, 13), (2, 35 if fits else 23)):
        case = Case(trial, macros, count, n)
        a, x = case.stack(n, n).mT, case.stack(n, n)
        a *= (np.arange(count)[::-1, None, None] % 4 + 1) / (6 * n**0.5)
        a[1] = np.triu(a[1])
        wanted = _exponential(a)
        if count > 4:
            a[2, 0, 1], wanted[2] = np.inf, 0
            a[3], wanted[3] = (1 / (2 * n) - np.eye(n)) * np.finfo(a.dtype).max ** 0.5, 0
        case.run("small_expm", (n, n, 0), [a], [x])
        if count > 4:
            require(np.isnan(x[2]).all(), "it missed an Inf")
            x[2] = 0
        sizes = np.maximum(abs(wanted).max((1, 2), keepdims=True), 1)
        case.require_near("exp(A)", x / sizes, wanted / sizes)
