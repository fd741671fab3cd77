"""The cases and judges of the factors that are kept for later solves, in SciPy's form."""

from typing import Any

import numpy as np
from hypothesis import strategies as st

from gpulinalg._base.dtypes import DType, HostArray
from gpulinalg.conformance import oracles
from gpulinalg.conformance._engine import draws, matrices
from gpulinalg.conformance._engine import hard_matrices as hard
from gpulinalg.conformance._engine.case import Case
from gpulinalg.conformance._engine.draws import Options, among
from gpulinalg.conformance._engine.family import Family, Verdict, Wrong, always, require_shape
from gpulinalg.conformance._engine.routes import FEW, NORMAL, Arguments, Route, along
from gpulinalg.conformance._families.cholesky import judge_factor
from gpulinalg.conformance._families.factors import (
    as_columns,
    draw_definite,
    draw_sides,
    draw_square,
    judge_solution,
    reached_sides,
)
from gpulinalg.conformance._families.lapack_lu import judge_lu
from gpulinalg.conformance._families.table_shared import HARD_IN_RANGE, rounded_product

_LIMIT = oracles.FACTOR_LIMIT


def _draw_invertible(draw: st.DrawFn, dtype: DType, options: Options) -> HostArray:
    kind = draw(among("normal", "normal", "scaled", "graded", *draws.extreme_kinds(options)))
    return matrices.general(draw(draws.rngs), draw_square(draw, options), dtype, kind)


def _unpacked(lu: HostArray, piv: HostArray) -> tuple[HostArray, HostArray]:
    """Return P L and U."""
    n = lu.shape[-1]
    if ((piv < np.arange(n)) | (piv >= n)).any():
        raise Wrong(f"Each piv[i] must be a row from i to {n - 1}, counting from 0.")
    left = oracles.triangle(lu, lower=True, unit_diagonal=True)
    batch = np.indices(lu.shape[:-2], sparse=True)
    for row in reversed(range(n)):
        here, there = (*batch, row), (*batch, piv[..., row])
        left[here], left[there] = left[there].copy(), left[here].copy()
    return left, np.triu(lu)


@st.composite
def _lu_factor_cases(draw: st.DrawFn, dtype: DType, options: Options) -> Case:
    return draws.laid_out(draw, "lu_factor", {"a": _draw_invertible(draw, dtype, options)}, options)


def judge_lu_factor(case: Case, result: tuple[HostArray, HostArray], ours: bool) -> Verdict:
    a, (lu, piv) = case.arguments["a"], result
    require_shape("lu", lu, a.shape)
    require_shape("piv", piv, a.shape[:-1])
    return judge_lu(a, *_unpacked(lu, piv))


def _op(a: HostArray, trans: int) -> HostArray:
    return (a, a.mT, a.mT.conj())[trans]


def _with_lu(a: HostArray, trans: int = 0, b: HostArray | None = None) -> Arguments:
    from scipy.linalg import lu_factor

    lu, piv = np.empty_like(a), np.empty(a.shape[:-1], np.int32)
    for at in np.ndindex(a.shape[:-2]) if a.size else ():
        lu[at], piv[at] = lu_factor(a[at])
    b = reached_sides(_op(a, trans)) if b is None else b
    return {"lu": lu, "piv": piv, "b": b, "trans": trans}


@st.composite
def _lu_solve_cases(draw: st.DrawFn, dtype: DType, options: Options) -> Case:
    a, trans = _draw_invertible(draw, dtype, options), draw(among(0, 1, 2))
    arguments = _with_lu(a, trans, draw_sides(draw, _op(a, trans), options))
    return draws.laid_out(draw, "lu_solve", arguments, options)


def judge_lu_solve(case: Case, result: HostArray, ours: bool) -> Verdict:
    lu, piv, b, trans = case.arguments.values()
    x, b = as_columns(result, lu, b)
    return judge_solution(x, _op(rounded_product(*_unpacked(lu, piv)), trans), b)


@st.composite
def _cho_factor_cases(draw: st.DrawFn, dtype: DType, options: Options) -> Case:
    shape, lower = draw_square(draw, options), draw(st.booleans())
    a, raises = draw_definite(draw, shape, dtype, lower, options)
    return draws.laid_out(draw, "cho_factor", {"a": a, "lower": lower}, options, raises=raises)


def judge_cho_factor(case: Case, result: tuple[HostArray, HostArray], ours: bool) -> Verdict:
    (a, lower), (c, flag) = case.arguments.values(), result
    require_shape("c", c, a.shape)
    if (flag != lower).any():
        raise Wrong(f"The second result must be lower, which is {lower}.")
    return judge_factor(oracles.triangle(c, lower=lower), a, lower)


def _one_triangle(a: HostArray, lower: bool = False) -> Arguments:
    return {"a": matrices.one_triangle(a, lower), "lower": lower}


def _with_cholesky(a: HostArray, lower: bool = False, b: HostArray | None = None) -> Arguments:
    c = matrices.one_triangle(np.linalg.cholesky(a, upper=not lower), lower)
    return {"c": c, "lower": lower, "b": reached_sides(a) if b is None else b}


@st.composite
def _cho_solve_cases(draw: st.DrawFn, dtype: DType, options: Options) -> Case:
    shape, kind = draw_square(draw, options), draw(draws.conditionings)
    a = matrices.definite(draw(draws.rngs), shape, dtype, kind)
    arguments = _with_cholesky(a, draw(st.booleans()), draw_sides(draw, a, options))
    return draws.laid_out(draw, "cho_solve", arguments, options)


def judge_cho_solve(case: Case, result: HostArray, ours: bool) -> Verdict:
    c, lower, b = case.arguments.values()
    x, b = as_columns(result, c, b)
    left = np.tril(c) if lower else np.triu(c).mT.conj()
    return judge_solution(x, rounded_product(left, left.mT.conj()), b)


def _routes(**other: Any) -> tuple[list[Route], list[Route]]:
    """Return the usual and the extended routes. Some of them take the `other` keywords."""
    usual = [Route(24, HARD_IN_RANGE), Route(8, HARD_IN_RANGE, batch=600, keywords=other)]
    extended = [
        Route(3, HARD_IN_RANGE, batch=600),
        Route(40, HARD_IN_RANGE, batch=300),
        Route(250, FEW, keywords=other),
        Route(600, NORMAL, alone=True, keywords=other),
    ]
    return usual, extended


def _factors_together(first: Any, second: Any, b: Any) -> tuple[Any, ...]:
    return (first, second), b


LU_FACTOR = Family(
    _lu_factor_cases,
    judge_lu_factor,
    _LIMIT,
    along("lu_factor", *_routes(), hard.invertible),
    positional=1,
    results=always("same", "integer"),
)
LU_SOLVE = Family(
    _lu_solve_cases,
    judge_lu_solve,
    _LIMIT,
    along("lu_solve", *_routes(trans=2), hard.invertible, _with_lu),
    positional=3,
    grouped=_factors_together,
)
CHO_FACTOR = Family(
    _cho_factor_cases,
    judge_cho_factor,
    _LIMIT,
    along("cho_factor", *_routes(lower=True), hard.definite, _one_triangle),
    positional=1,
    results=always("same", "flag"),
)
CHO_SOLVE = Family(
    _cho_solve_cases,
    judge_cho_solve,
    _LIMIT,
    along("cho_solve", *_routes(lower=True), hard.definite, _with_cholesky),
    positional=3,
    grouped=_factors_together,
)
