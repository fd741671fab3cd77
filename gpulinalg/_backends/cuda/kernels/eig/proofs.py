"""The proof of eig_small.cu."""

from typing import Any

import numpy as np

from gpulinalg._backends.cuda.kernels.jit.trial import Trial, in_double, require
from gpulinalg._backends.cuda.kernels.teams.proofs import Case


def prove_small_eig(trial: Trial, macros: dict[str, Any]) -> None:
    # In global memory a team is a whole block, and a few matrices make a block take several.
    sizes = (
        [(259, 3), (37, 7), (9, 18), (2, 33)] if macros["IN_SHARED"] else [(17, 3), (4, 7), (2, 18)]
    )
    for count, n in sizes:
        case = Case(trial, macros, count, n)
        complex_type = np.result_type(case.dtype, np.complex64)
        a, vectors = case.stack(n, n).mT, case.stack(n, n, complex_type)
        values, alone = (case.stack(n, 1, complex_type) for _ in range(2))
        if n == 7:  # These take the permutation, the scaling and the exceptional shifts.
            a[0] = np.tril(a[0])
            a[1] *= 4.0 ** np.subtract.outer(range(n), range(n))
            a[2] = np.roll(np.eye(n), 1, axis=0)
        has_failed = case.run("small_eig", (n, n, n), [a], [values, vectors])
        require(not has_failed, "it did not converge")
        sizes = np.linalg.norm(a, axis=(1, 2), keepdims=True)
        residuals = (in_double(a) @ vectors - in_double(vectors) * values.mT) / sizes
        case.require_near("A V - V W", 1 + residuals, np.ones(a.shape))
        case.require_near("a length", np.linalg.norm(vectors, axis=1), np.ones((case.count, n)))
        a[-1, -1, 0] = np.inf
        require(case.run("small_eig", (n, n, 0), [a], [alone, None]), "it missed an Inf")
        # A residual cannot show an eigenvalue that was found twice in place of another.
        scaled = in_double(a[:-1]) / sizes[:-1]
        for found in (values[:-1] / sizes[:-1], alone[:-1] / sizes[:-1]):
            for power, wanted in ((1, scaled), (2, scaled @ scaled)):
                errors = (found**power).sum((1, 2)) - np.trace(wanted, axis1=1, axis2=2)
                case.require_near("a trace", 1 + errors, np.ones(errors.shape))
