"""The proof of lstsq_small.cu."""

from functools import partial
from typing import Any

import numpy as np

from gpulinalg._backends.cuda.kernels.jit.trial import Trial, in_double, require
from gpulinalg._backends.cuda.kernels.teams.proofs import Case


def prove_small_lstsq(trial: Trial, macros: dict[str, Any]) -> None:
    for count, m, n, sides in ((259, 3, 3, 1), (37, 12, 7, 5), (2, 50, 37, 2)):
        case = Case(trial, macros, count, n)
        real = np.finfo(case.dtype).dtype
        a, b, x = case.stack(n, m).mT, case.stack(m, sides), case.stack(sides, n).mT
        residuals, values = case.stack(sides, 1, real), case.stack(n, 1, real)
        ranks = case.stack(1, 1, np.dtype(np.int64))
        a += 8 * n * np.eye(m, n)
        solve = partial(
            case.run, "small_lstsq", (m, n, sides), [a, b], [x, residuals, ranks, values]
        )
        require(not solve(cutoff_bits=12), "it refused a matrix of full rank")
        wanted = np.linalg.pinv(in_double(a)) @ b
        case.require_near("X", x, wanted)
        case.require_near("a value", values[..., 0], np.linalg.svdvals(in_double(a)))
        case.require_near(
            "a residual", 1 + residuals[..., 0], 1 + (abs(a @ wanted - b) ** 2).sum(1)
        )
        a[0, :, 1], a[1, 0, 0] = a[0, :, 0], np.inf
        require(solve(cutoff_bits=12), "it missed a lost rank")
        require((ranks[:2] == -1).all() and (ranks[2:] == n).all(), "a rank is wrong")
