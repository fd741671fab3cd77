"""The proofs of qr_columns.cu and qr_pipeline.cu. Those of the other QR kernels are in teams/."""

from typing import Any

import numpy as np

from gpulinalg._backends.cuda.kernels.jit.trial import Trial, element_type, in_double, require
from gpulinalg._backends.cuda.kernels.teams.proofs import Case


def prove_columns(trial: Trial, macros: dict[str, Any]) -> None:
    dtype, count = element_type(macros), 2
    limits = np.finfo(dtype)
    for m, n in ((601, 3), (70, 75)):
        k = min(m, n)
        a, scales = trial.stack(count, m, n, dtype, pad=0), np.zeros((count, n), limits.dtype)
        a[0, :, 1] *= limits.tiny
        a[1, :, 2] *= 2.0 ** (limits.maxexp - 4)
        given = a.copy()
        trial.backend.balance_columns(trial.twin(a), trial.twin(scales))
        trial.adopt(scales)
        a *= 1 / scales[:, None]
        trial.compare("balancing the columns")
        sizes = abs(a).max(axis=1)
        require(((sizes >= 1) & (sizes < limits.max**0.5)).all(), "a column is out of range")

        r, signs = np.ones((count, k, n), dtype), np.zeros((count, k), limits.dtype)
        lost_rank = np.ones((count, k), bool)
        for is_lost in (False, True):
            if is_lost:
                a[1, k - 1, k - 1] = given[1, k - 1, k - 1] = 0
            check = trial.backend.extract_r(*map(trial.twin, (a, scales, r, signs, lost_rank)))
            require(check() == is_lost, "it misjudged the rank")
            diagonal = a.diagonal(0, 1, 2).real
            signs[...], lost_rank[...] = np.where(diagonal < 0, -1, 1), diagonal == 0
            r[...] = np.triu(given[:, :k]) * signs[..., None]
            trial.compare("extracting R")


def prove_pipeline(trial: Trial, macros: dict[str, Any]) -> None:
    tallest = macros["ROWS"] * macros["MAX_THREADS"]
    # They are wide, complete, of several warps, and too tall for one block.
    shapes = (2, 14, 23, 14), (2, 37, 10, 37), (1, 600, 19, 19), (1, 2 * tallest - 1, 6, 6)
    for count, m, n, inner in shapes:
        case = Case(trial, macros | {"IN_SHARED": 1}, count, n)
        a, q, r = case.stack(n, m).mT, case.stack(m, inner), case.stack(n, inner).mT
        case.run("pipelined_qr", (m, n, inner), [a], [q, r], conjugate=(True,))
        case.require_near("Q R", in_double(q) @ r, a.conj())
        case.require_orthonormal("Q^H Q", q)
        diagonal = r.diagonal(0, 1, 2)
        is_triangle = not np.tril(r, -1).any() and (diagonal == abs(diagonal)).all()
        require(is_triangle, "R has a wrong form")
