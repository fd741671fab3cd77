"""The proofs of qr_blocks.cu and qr_complete.cu."""

from typing import Any

import numpy as np

from gpulinalg._backends.cuda.kernels.jit.trial import Trial, in_double, require
from gpulinalg._backends.cuda.kernels.teams.proofs import Case
from gpulinalg._base.layout import divide_up


def prove_qr_blocks(trial: Trial, macros: dict[str, Any]) -> None:
    for count, m, height, n, sides in ((67, 19, 7, 3, 0), (5, 50, 17, 7, 3), (1, 290, 100, 20, 1)):
        case = Case(trial, macros, count, n)
        a, b = case.stack(n, m).mT, case.stack(m, sides) if sides else None
        stacked = case.stack(divide_up(m, height) * (n + bool(sides)), n + sides)
        case.run("qr_blocks", (height, n, sides), [a, b], [stacked], rows=m)
        given, found = in_double(a if b is None else np.dstack([a, b])), in_double(stacked)
        # Of the products of B's columns, only those of each with itself are kept.
        kept = (np.arange(n + sides)[:, None] < n) | np.eye(n + sides, dtype=bool)
        case.require_near("R^H R", found.mT.conj() @ found * kept, given.mT.conj() @ given * kept)


def prove_complete_qr(trial: Trial, macros: dict[str, Any]) -> None:
    for count, m, n in ((259, 5, 3), (37, 12, 7), (1, 75, 21)):
        case = Case(trial, macros, count, n)
        a, q, r = case.stack(n, m).mT, case.stack(m, m), case.stack(n, m).mT
        case.run("complete_qr", (m, n, 0), [a], [q, r])
        case.require_near("Q R", in_double(q) @ r, a)
        case.require_orthonormal("Q^H Q", q)
        diagonal = r.diagonal(0, 1, 2)
        is_triangle = not np.tril(r, -1).any() and (diagonal == abs(diagonal)).all()
        require(is_triangle, "R has a wrong form")
