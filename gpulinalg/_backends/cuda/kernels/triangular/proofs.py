"""The proofs of the triangular kernels."""

from typing import Any

import numpy as np

from gpulinalg._backends.cuda.kernels.jit.trial import (
    Trial,
    element_strides_of,
    element_type,
    in_double,
    require,
)
from gpulinalg._backends.seam.descriptors import WIDEST_SOLVE, Solve
from gpulinalg._base import tuning
from gpulinalg._base.dtypes import DType, HostArray

_SLACK = 500  # in eps, on elements of about 10. A term that is lost or added is far larger.


def dominant_triangles(trial: Trial, count: int, n: int, dtype: DType) -> HostArray:
    """Make well-conditioned lower triangles, with no zero in them."""
    a = trial.stack(count, n, n, dtype)
    a *= np.where(np.eye(n, dtype=bool), 1, np.tri(n) / (8 * n**0.5))
    return a


def _solve(trial: Trial, dtype: DType, count: int, rows: int, n: int, identity: bool) -> None:
    """Solve with a column-major lower triangle, and then with a row-major unit upper one."""
    for lower in (True, False):
        unit, conjugate = not lower, not lower and dtype.kind == "c"
        a = dominant_triangles(trial, count, n, dtype)
        shape = (rows, n) if lower else (n, rows)
        b, x = trial.stack(count, *shape, dtype), trial.stack(count, *shape, dtype)
        meant = np.tril(in_double(a), -1) + np.eye(n) if unit else in_double(a)
        a[:, ~np.tri(n, k=-unit, dtype=bool)] = np.nan
        if not lower:
            a, b, x, meant = a.mT, b.mT, x.mT, meant.mT.conj()
        alpha = 1 if identity else 2 - 1j if conjugate else 2
        strides = element_strides_of(a), element_strides_of(b), element_strides_of(x)
        call = Solve(dtype, count, rows, n, lower, unit, identity, conjugate, *strides)
        trial.backend.solve(call, alpha, trial.twin(a), trial.twin(b), trial.twin(x))
        inverse = np.linalg.inv(meant)
        x[...] = inverse if identity else alpha * b @ inverse
        trial.compare(f"a solve of {rows} x {n}", _SLACK)


def _give_verdicts(trial: Trial, dtype: DType, count: int, rows: int, n: int) -> None:
    """Solve with a zero near each end of the diagonals, and then with none."""
    a = dominant_triangles(trial, count, n, dtype)
    if dtype.kind == "c":
        a[0, 0, 0], a[0, 1, 1] = 1j, 1
    b, x = trial.stack(count, rows, n, dtype), trial.stack(count, rows, n, dtype)
    call = Solve(
        dtype, count, rows, n, True, False, False, False, *map(element_strides_of, (a, b, x))
    )

    def finds_zero() -> bool:
        return trial.backend.checked_solve(call, trial.twin(a), trial.twin(b), trial.twin(x))()

    for place in ((0, 2, 2), (-1, -1, -1)):
        a[place] = 0
        require(finds_zero(), "it missed a zero")
        trial.adopt_only(x)
        trial.compare("a singular solve")
        a[place] = 1
    require(not finds_zero(), "it saw a zero that is none")
    x[...] = b @ np.linalg.inv(in_double(a))
    trial.compare("a checked solve", _SLACK)


def prove_solve(trial: Trial, macros: dict[str, Any]) -> None:
    dtype, n = element_type(macros), 171
    # A block takes more than 8 rows only if there are many.
    count = 2 if macros["ROWS"] == 8 else WIDEST_SOLVE // n + 1
    _solve(trial, dtype, count, n, n, identity=True)
    _solve(trial, dtype, 2, count * n // 2 + 1, n, identity=False)
    _give_verdicts(trial, dtype, 3, count * n // 3 + 1, n)


def prove_few_sides(trial: Trial, macros: dict[str, Any]) -> None:
    _solve(trial, element_type(macros), 2, 5, 331, identity=False)
    _give_verdicts(trial, element_type(macros), 2, 1, 331)


def prove_small_inverse(trial: Trial, macros: dict[str, Any]) -> None:
    for n in (macros["SIZE"] - 1, macros["SIZE"]):
        _solve(trial, element_type(macros), 2 * macros["MATRICES"] + 1, n, n, identity=True)


def prove_tall_solve(trial: Trial, macros: dict[str, Any]) -> None:
    rows = tuning.MIN_TALL_ROWS // 2 + 37
    _solve(trial, element_type(macros), 2, rows, macros["SIZE"], identity=False)


def prove_zero_search(trial: Trial, macros: dict[str, Any]) -> None:
    dtype, count, n = element_type(macros), 30, 19
    a = dominant_triangles(trial, count, n, dtype)
    if dtype.kind == "c":
        a[0, 0, 0], a[0, 1, 1] = 1j, 1
    call = Solve(dtype, count, n, n, True, False, False, False, *[element_strides_of(a)] * 3)
    require(not trial.backend.find_zero(call, trial.twin(a))(), "it saw a zero that is none")
    trial.compare("the search for a zero")
    for place in ((0, 2, 2), (-1, -1, -1)):
        a[place] = 0
        require(trial.backend.find_zero(call, trial.twin(a))(), "it missed a zero")
        trial.compare("the search for a zero")
        a[place] = 1
