"""The proofs of the kernels of teams that finish LU factors, solve with factors, or pivot."""

from functools import partial
from typing import Any

import numpy as np

from gpulinalg._backends.cuda.kernels.jit.trial import Trial, in_double, require
from gpulinalg._backends.cuda.kernels.teams.proofs import Case, exchanged
from gpulinalg._base.dtypes import HostArray

_INT32, _INT64 = np.dtype(np.int32), np.dtype(np.int64)


def _pivots(case: Case, dtype: Any = _INT32) -> HostArray:
    pivots = case.stack(case.n, 1, dtype)
    pivots[..., 0] = case.trial.rng.integers(range(case.n), case.n, pivots.shape[:2])
    return pivots


def prove_finish_lu(trial: Trial, macros: dict[str, Any]) -> None:
    for count, n in ((5, 3), (3, 77)):
        case = Case(trial, macros, count, n)
        factors, rows, pivots = case.stack(n, n), _pivots(case, _INT64), case.stack(n, 1, _INT32)
        signs, nans, logarithms = case.stack(1, 1), case.reals(1), case.reals(1)
        exchanges = (rows[..., 0] != np.arange(n)).sum(axis=1)
        wanted = in_double(factors).diagonal(0, 1, 2).prod(axis=1) * (-1.0) ** exchanges
        rows += 1
        nans[:-1] = 0
        case.run("finish_lu", (n, n, 0), [], [factors, rows, nans, pivots, signs, logarithms])
        found = in_double(signs) * np.exp(in_double(logarithms))
        case.require_near("a determinant", found[:-1, 0, 0] / wanted[:-1], np.ones(1))
        require((pivots == rows - 1)[:-1].all(), "the pivots are wrong")
        require(np.isnan(factors[-1]).all() and np.isnan(found[-1]), "it missed a NaN")


def prove_small_getrs(trial: Trial, macros: dict[str, Any]) -> None:
    for count, n, sides in ((67, 3, 1), (5, 13, 5), (1, 37, 83)):
        case = Case(trial, macros, count, n)
        a, b, x = case.stack(n, n).mT, case.stack(n, sides), case.stack(sides, n).mT
        a[...], pivots = a / 512 + 2 * np.eye(n), _pivots(case)
        lower, upper = in_double(np.tril(a)), in_double(np.triu(a))
        sizes, diagonal = (n, n, sides), np.eye(n, dtype=bool)

        require(not case.run("small_getrs", sizes, [a, pivots, b], [x]), "it refused good factors")
        case.require_near("L U X", np.where(diagonal, 1, lower) @ upper @ x, exchanged(b, pivots))
        case.run("small_getrs", sizes, [a, pivots, b], [x], transposed=True)
        case.require_near("L U X", lower @ np.where(diagonal, 1, upper) @ exchanged(x, pivots), b)
        case.run("small_getrs", sizes, [a, None, b], [x])
        case.require_near("L L^H X", lower @ lower.mT.conj() @ x, b)
        pivots[-1, 1] = n
        require(case.run("small_getrs", sizes, [a, pivots, b], [x]), "it missed a bad pivot")
        a[-1, 1, 1] = 0
        require(case.run("small_getrs", sizes, [a, None, b], [x]), "it missed a zero")


def prove_exchange_rows(trial: Trial, macros: dict[str, Any]) -> None:
    for count, n, sides in ((3, 5, 3), (2, 300, 43)):
        case = Case(trial, macros, count, n)
        diagonal, b, x = case.stack(n, 1), case.stack(n, sides), case.stack(sides, n).mT
        pivots, sizes = _pivots(case), (n, n, sides)
        is_refused = case.run("exchange_rows", sizes, [diagonal, pivots, b], [x])
        require(not is_refused and (x == exchanged(b, pivots)).all(), "the rows are wrong")
        diagonal[-1, -1] = 0
        is_refused = case.run("exchange_rows", sizes, [diagonal, pivots, b], [x], transposed=True)
        require(is_refused and (b == exchanged(x, pivots)).all(), "it did not undo the exchanges")


def _require_pivots(case: Case, a: HostArray, panel: HostArray, rows: HostArray) -> None:
    """Require that the panel gives those columns of `a`, and is largest in those rows."""
    columns = in_double(panel[0, :, : len(rows)])
    case.require_near("a pivot", columns[rows].diagonal(), abs(columns).max(axis=0))
    case.require_near("L L^H", columns @ columns[rows].T.conj(), a[0][:, rows])


def prove_pivoted_panel(trial: Trial, macros: dict[str, Any]) -> None:
    n, width, rank = 37, 11, 19
    case = Case(trial, macros, 1, n)
    given, a, tolerance = in_double(case.stack(n, rank)), case.stack(n, n).mT, case.reals(1)
    left, tolerance[...] = given @ given.mT.conj(), 0.01
    remaining, rows = case.reals(n + 1), case.stack(n + 2, 1, _INT32)
    run = partial(case.run, "pivoted_panel", (n, width, 0), after=(True,))
    for start in (0, width):  # The second panel ends at the tolerance.
        a[...], panel = np.where(np.tri(n, dtype=bool), left, np.nan), case.stack(n, width)
        stop = run([a, tolerance if start else None], [panel, remaining, rows], start=start)
        require(stop == min(start + width, rank), "it found the wrong rank")
        require(sorted(rows[0, :n, 0]) == list(range(n)), "the rows are not each listed once")
        _require_pivots(case, left, panel, rows[0, start:stop, 0])
        left = left - in_double(panel) @ panel.mT.conj()
    stop = run([a, tolerance], [panel, remaining, rows], start=2 * width)
    require(stop == rank, "it went on past the tolerance")
    a[0, -1, -1] = np.nan
    stop = run([a, None], [panel, remaining, rows])
    require(stop == -1 and rows[0, -1, 0] == n - 1, "it missed a NaN")

    # Each thread of a whole block now takes several rows. A Toeplitz matrix needs little memory.
    n, width = (600, 4) if macros["IN_SHARED"] else (2200, width)
    case = Case(trial, macros, 1, n)
    line = (0.999 ** abs(np.arange(1 - n, n))).astype(case.dtype)
    size, panel, rows = line.itemsize, case.stack(n, width), case.stack(n + 2, 1, _INT32)
    a = np.ndarray((1, n, n), line.dtype, line, (n - 1) * size, (0, size, -size))
    results: list[HostArray | None] = [panel, case.reals(n + 1), rows]
    stop = case.run("pivoted_panel", (n, width, 0), [a, None], results, after=(True,))
    require(stop == width, "it stopped too soon")
    _require_pivots(case, a, panel, rows[0, :width, 0])
