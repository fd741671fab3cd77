"""The proofs of the kernels of teams.

One cubin serves every shape, so each proof takes teams of a few lanes, of a warp and of a block.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from gpulinalg._backends.cuda.kernels.jit.trial import (
    Trial,
    element_strides_of,
    element_type,
    in_double,
    require,
)
from gpulinalg._backends.seam.descriptors import Batched, Problem
from gpulinalg._base.dtypes import DType, HostArray

_SIZES = (259, 3), (37, 7), (35, 26), (2, 45)  # the number of matrices, and n
_PAST_REGISTERS = 160  # a size that lu_small.cu eliminates in shared memory
_MAX_ROUNDINGS = 10  # for each row, in a product that should give a known matrix


class Case:
    """One launch on host arrays. Its results are not unique, so they are judged by products."""

    def __init__(self, trial: Trial, macros: dict[str, Any], count: int, n: int) -> None:
        self.trial, self.count, self.n = trial, count, n
        self.dtype, self._in_shared = element_type(macros), bool(macros["IN_SHARED"])

    def stack(self, rows: int, columns: int, dtype: DType | None = None) -> HostArray:
        return self.trial.stack(self.count, rows, columns, dtype or self.dtype)

    def reals(self, rows: int) -> HostArray:
        return self.stack(rows, 1, np.finfo(self.dtype).dtype)

    def run(
        self,
        job: Any,
        sizes: tuple[int, int, int],
        inputs: list[HostArray | None],
        results: list[HostArray | None],
        method: str = "",
        after: tuple[Any, ...] = (),
        **options: Any,
    ) -> int:
        """Launch, fetch the results, and return the flag. Nothing else may have changed.

        `after` has the job's arguments that follow its operands.
        """
        trial, operands = self.trial, [*inputs, *results]
        problem = Problem(job, self.dtype, *sizes, self._in_shared)
        strides = tuple((0, 0, 0) if x is None else element_strides_of(x) for x in operands)
        views = (None if x is None else trial.twin(x) for x in operands)
        call = Batched(problem, self.count, strides, **options)
        check = getattr(trial.backend, method or job)(call, *views, *after)
        flag = check() if check else False
        for result in results:
            if result is not None:
                trial.adopt_only(result)
        trial.compare(f"{job} of size {self.n}")
        return flag

    def require_near(self, what: str, found: HostArray, wanted: HostArray) -> None:
        allowed = (
            _MAX_ROUNDINGS * (self.n + 4) * np.finfo(self.dtype).eps * abs(wanted).max(initial=0)
        )
        error = abs(found - wanted).max(initial=0)
        require(error <= allowed, f"{what} is off by {error:.1e} at size {self.n}")

    def require_orthonormal(self, what: str, q: HostArray) -> None:
        self.require_near(what, in_double(q).mT.conj() @ q, np.eye(q.shape[-1]))


def _cases(trial: Trial, macros: dict[str, Any]) -> Iterator[Case]:
    for count, n in _SIZES:
        # In global memory a team is a whole block, and a few matrices make a block take several.
        yield Case(trial, macros, count if macros["IN_SHARED"] else 17 if n == 3 else 2, n)


def _with_tiny_column(a: HostArray) -> None:
    """Make the first matrix take the paths that guard against underflow."""
    a[0, 1:, :] *= np.finfo(a.dtype).tiny * 256


def prove_small_qr(trial: Trial, macros: dict[str, Any]) -> None:
    for case in _cases(trial, macros):
        m, n = case.n + 2 if case.n != 7 else 5, case.n
        k = min(m, n)
        a, q, r = case.stack(n, m).mT, case.stack(m, k), case.stack(n, k).mT
        if case.n == 7:
            _with_tiny_column(a)
        case.run("small_qr", (m, n, 0), [a], [q, r])
        case.require_near("Q R", in_double(q) @ r, a)
        case.require_orthonormal("Q^H Q", q)
        diagonal = r.diagonal(0, 1, 2)
        require(
            not np.tril(r, -1).any() and (diagonal == abs(diagonal)).all(), "R has a wrong form"
        )


def prove_qr_panel(trial: Trial, macros: dict[str, Any]) -> None:
    for case in _cases(trial, macros):
        m, n = 2 * case.n + 1, case.n
        a, v, w = (case.stack(m, n) for _ in range(3))
        given = in_double(a)
        case.run("qr_panel", (m, n, 0), [], [a, v, w])
        q = np.eye(m) - in_double(w) @ v.mT.conj()
        case.require_near("Q R", q @ np.triu(a), given)
        case.require_orthonormal("Q^H Q", q)


def _diagonalise(case: Case, job: str, m: int) -> None:
    n = case.n
    a, vectors, values, alone = case.stack(n, n).mT, case.stack(n, n), case.reals(n), case.reals(n)
    if n == 7:
        _with_tiny_column(a)
    hermitian = in_double(np.tril(a) + np.tril(a).mT.conj())
    a[...] = np.where(np.tri(n, dtype=bool), hermitian, np.nan)
    run = partial(case.run, job, (m, n, 0), [a], method="small_eigh")
    require(not run([values, vectors]), "it did not converge")
    case.require_near("V W V^H", in_double(vectors) * values.mT @ vectors.mT.conj(), hermitian)
    case.require_orthonormal("V^H V", vectors)
    require((np.diff(values, axis=1) >= 0).all(), "the eigenvalues are out of order")
    a[-1, -1, 0] = np.inf
    require(run([alone, None]), "it missed an Inf")
    case.require_near("a value alone", alone[:-1], values[:-1])


def prove_small_eigh(trial: Trial, macros: dict[str, Any]) -> None:
    for case in _cases(trial, macros):
        _diagonalise(case, "small_eigh", case.n)


def prove_block_eigh(trial: Trial, macros: dict[str, Any]) -> None:
    size, dtype, in_shared = macros["SIZE"], element_type(macros), bool(macros["IN_SHARED"])
    problems = (Problem("block_eigh", dtype, size, n, 0, in_shared) for n in range(size - 1, 0, -2))
    largest = next(filter(trial.backend.holds, problems)).n
    for n in (7, largest):
        _diagonalise(Case(trial, macros, 2, n), "block_eigh", size)


def prove_small_svd(trial: Trial, macros: dict[str, Any]) -> None:
    for case in _cases(trial, macros):
        m, n = case.n + 2, case.n
        columns = m if n < 20 else n
        a, u, vh = case.stack(n, m).mT, case.stack(m, columns), case.stack(n, n).mT
        values, alone = (case.stack(n, 1, np.finfo(case.dtype).dtype) for _ in range(2))
        if n == 7:
            _with_tiny_column(a)
        elif n == 26:  # A graded matrix takes the sweep with no shift.
            a[0] *= 0.5 ** np.arange(n)
        has_failed = case.run("small_svd", (m, n, columns), [a], [values, u, vh])
        require(not has_failed, "it did not converge")
        case.require_near("U S V^H", in_double(u[..., :n]) * values.mT @ vh, a)
        case.require_orthonormal("U^H U", u)
        case.require_orthonormal("V^H V", vh)
        require((np.diff(values, axis=1, append=0) <= 0).all(), "the values are out of order")
        a[-1, -1, 0] = np.nan
        require(case.run("small_svd", (m, n, 0), [a], [alone, None, None]), "it missed a NaN")
        case.require_near("a value alone", alone[:-1], values[:-1])


def exchanged(a: HostArray, pivots: HostArray) -> HostArray:
    """Return the matrices with their rows exchanged as the pivots, counted from 0, say."""
    a, each = in_double(a), np.arange(len(a))
    require(((pivots >= 0) & (pivots < a.shape[1])).all(), "a pivot is outside the matrix")
    for row, others in enumerate(pivots[..., 0].T):
        a[each, row], a[each, others] = a[each, others], a[each, row]
    return a


def _unit_lower(factors: HostArray) -> HostArray:
    require(abs(np.tril(factors, -1)).max() <= 1.5, "a pivot is not its column's largest")
    return in_double(np.tril(factors, -1) + np.eye(*factors.shape[1:]))


def prove_tiny_solve(trial: Trial, macros: dict[str, Any]) -> None:
    size = macros["SIZE"]
    _prove_solve(
        trial,
        macros,
        [(67, size - 1, 1), (3, size, 3 * size + 1), (600 // size, size // 2 + 1, 70)],
    )


def prove_small_solve(trial: Trial, macros: dict[str, Any]) -> None:
    m, sizes = 32 * macros["ROWS"] or _PAST_REGISTERS, [(35, 33, 1), (5, 35, 83), (2, 45, 40)]
    if macros["ROWS"]:
        job: Any = "small_solve" if macros["SOLVES"] else "small_lu"
        problems = (Problem(job, element_type(macros), m, n, n) for n in range(m, 32, -1))
        largest = next(filter(trial.backend.holds, problems)).n
        sizes = [(3, max(largest - 29, 33), 1), (2, largest, 5)]
    _prove_solve(trial, macros, sizes, m)


def _prove_factors(case: Case, m: int) -> None:
    n = case.n
    a, factors, pivots = case.stack(n, n).mT, case.stack(n, n), case.stack(n, 1, np.dtype(np.int32))
    signs, logarithms = case.stack(1, 1), case.reals(1)
    a += 5 * n * np.eye(n)[case.trial.rng.permutation(n)]
    a[-1, 0, -1] = np.inf
    case.run("small_lu", (m or n, n, 0), [a], [factors, pivots, signs, logarithms])
    require(np.isnan(factors[-1]).all() and np.isnan(logarithms[-1]), "it missed an Inf")
    a, factors, wanted = a[:-1], factors[:-1], np.linalg.slogdet(in_double(a[:-1]))
    case.require_near("L U", _unit_lower(factors) @ np.triu(factors), exchanged(a, pivots[:-1]))
    case.require_near("a determinant's sign", signs[:-1, 0, 0], wanted.sign)
    case.require_near("a determinant's logarithm", logarithms[:-1, 0, 0], wanted.logabsdet)


def _prove_solve(
    trial: Trial, macros: dict[str, Any], sizes: list[tuple[int, int, int]], m: int = 0
) -> None:
    """`m` is the size by which lu_small.cu chooses its variant."""
    for count, n, sides in sizes:
        if not macros["SOLVES"]:  # These are enough matrices for a second block.
            _prove_factors(Case(trial, macros, min(count, 64 // n + 2), n), m)
            continue
        case = Case(trial, macros, count, n)
        a, b, x = case.stack(n, n).mT, case.stack(n, sides), case.stack(sides, n).mT
        factors, inverse = case.stack(n, n), case.stack(n, n)
        pivots = case.stack(n, 1, np.dtype(np.int32))
        a += 5 * n * np.eye(n)[trial.rng.permutation(n)]
        is_singular = case.run("small_solve", (m or n, n, sides), [a, b], [x, factors, pivots])
        require(not is_singular, "it refused an invertible matrix")
        case.require_near("A X", in_double(a) @ x, b)
        case.require_near("L U", _unit_lower(factors) @ np.triu(factors), exchanged(a, pivots))
        a[0, 0, -1], a[-1, :, -1] = np.inf, 0
        is_singular = case.run("small_solve", (m or n, n, n), [a, None], [inverse, None, None])
        require(is_singular and np.isnan(inverse[0]).all(), "it missed a zero pivot or an Inf")
        case.require_near("A X", in_double(a[1:-1]) @ inverse[1:-1], np.eye(n))


def prove_small_trsm(trial: Trial, macros: dict[str, Any]) -> None:
    for count, n, sides, lower in ((259, 3, 1, True), (37, 13, 5, False), (2, 45, 83, True)):
        case = Case(trial, macros, count, n)
        a, b, x = case.stack(n, n).mT, case.stack(n, sides), case.stack(sides, n).mT
        kept = np.tri(n, dtype=bool) if lower else np.tri(n, dtype=bool).T
        a[...] = np.where(kept, a / 512 + 2 * np.eye(n), np.nan)
        triangle = in_double(np.where(kept, a, 0))
        solve = partial(case.run, "small_trsm", (n, n, sides), [a, b], lower=lower)
        require(not solve([x], "checked_trsm"), "it refused an invertible triangle")
        case.require_near("A X", triangle @ x, b)
        a[-1, 1, 1] = 0
        require(solve([x], "checked_trsm"), "it missed a zero")
        given, triangle = b.copy(), np.where(np.eye(n), 1, triangle)
        solve([b], unit=True)
        case.require_near("A X", triangle @ b, given)


def prove_lu_panel(trial: Trial, macros: dict[str, Any]) -> None:
    for count, m, n, start, columns in ((5, 9, 3, 0, 4), (5, 75, 13, 70, 225), (1, 40, 32, 5, 300)):
        case = Case(trial, macros, count, n)
        a, pivots = case.stack(columns, m).mT, case.stack(n, 1, np.dtype(np.int64))
        given = a.copy()
        case.run("lu_panel", (m, n, columns), [], [a, pivots], start=start)
        wanted, stop = exchanged(given, pivots - start - 1), start + n
        lower = _unit_lower(a[..., start:stop])
        case.require_near("L U", lower @ np.triu(a[:, :n, start:stop]), wanted[..., start:stop])
        case.require_near("L U", lower[:, :n] @ a[:, :n, stop:], wanted[:, :n, stop:])
        for untouched in (np.s_[..., :start], np.s_[:, n:, stop:]):
            require((a[untouched] == wanted[untouched]).all(), "it exchanged the wrong rows")
