"""The cases and judge of det and slogdet."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from hypothesis import strategies as st

from gpulinalg._base.dtypes import DType
from gpulinalg.conformance import oracles
from gpulinalg.conformance._engine import draws, matrices
from gpulinalg.conformance._engine.case import Case
from gpulinalg.conformance._engine.draws import Options, among
from gpulinalg.conformance._engine.family import (
    Family,
    FixedCase,
    Kind,
    Verdict,
    Wrong,
    always,
    require_shape,
)
from gpulinalg.conformance._engine.routes import FEW, NORMAL, Route, along, plain_storages
from gpulinalg.conformance._families.factors import (
    condition_numbers,
    draw_square,
    judge_errors,
    unit_scales,
)


@st.composite
def _cases(draw: st.DrawFn, routine: str, dtype: DType, options: Options) -> Case:
    shape = draw_square(draw, options)
    kinds = "normal", "normal", "normal", "scaled", "graded", "low rank"
    kind = draw(among(*kinds, *draws.extreme_kinds(options)))
    # This keeps the determinant of a normal matrix near 1, at any size.
    scale = (np.e / max(shape[-1], 1) / (2 if dtype.kind == "c" else 1)) ** 0.5
    a = matrices.general(draw(draws.rngs), shape, dtype, kind) * scale
    return draws.laid_out(draw, routine, {"a": a}, options)


def judge_determinant(case: Case, result: Any, ours: bool) -> Verdict:
    """Judge the logarithm and the sign. A + E changes both by trace(A^-1 E), to first order."""
    a = case.arguments["a"]
    n, limits = a.shape[-1], np.finfo(a.dtype)
    scales = unit_scales(a, -2)  # Pivoting is blind to the scale of a column.
    wide, shifts = a * scales, np.log(scales[..., 0, :])
    true_sign, unshifted = np.linalg.slogdet(wide)
    true_log = unshifted - shifts.sum(-1)
    condition = condition_numbers(wide, "fro") if n else np.ones(a.shape[:-2])
    # A matrix that rounding can make singular may have any small determinant.
    is_known = oracles.FACTOR_LIMIT * n * limits.eps * condition < 1
    for part in result if case.routine == "slogdet" else [result]:
        require_shape("The result", part, a.shape[:-2])
    if case.routine == "slogdet":
        (sign, log), has_sign = result, is_known
    else:
        # Outside the type's range, the determinant must only be outside it too.
        ends = np.log([float(limits.tiny), float(limits.max) / 2])
        has_sign = is_known & (ends[0] < true_log) & (true_log < ends[1])
        sign, log = result / abs(result), np.log(abs(result).astype(float))
        log, true_log = np.clip(log, *ends), np.clip(true_log, *ends)
    has_zero_column = ~a.any(-2).all(-1)
    if np.any(result[0] if case.routine == "slogdet" else result, where=has_zero_column):
        raise Wrong("A matrix has a column of zeros, so its determinant and sign must be 0.")
    if np.isnan(log).any() or (case.routine == "slogdet" and np.isnan(sign).any()):
        raise Wrong("The result holds NaN, although the matrices are finite.")
    errors = {
        "The error in the logarithm of the determinant": (
            np.where(is_known, abs(log - true_log), 0),
            condition + abs(unshifted) + abs(shifts).sum(-1),  # The logarithms round too.
        ),
        "The error in the sign": (np.where(has_sign, abs(sign - true_sign), 0), condition),
    }
    return judge_errors(errors, n, np.zeros(0, a.dtype))


def _fixed_cases(routine: str, dtype: DType, options: Options) -> Iterator[FixedCase]:
    def out_of_range(direction: int, n: int) -> Case:
        """Build a case of moderate elements, whose determinant overflows or underflows."""
        a = matrices.general(np.random.default_rng(0), (n, n), dtype, "normal")
        arguments = {"a": a * 2.0 ** (direction * np.finfo(dtype).maxexp // 8)}
        return Case(routine, arguments, plain_storages(arguments, options.fixed_cases_on_device))

    usual = [Route(24), Route(3, batch=600)]
    extended = [
        *(Route(n, batch=300) for n in (2, 8, 40)),
        Route(250, NORMAL + FEW),
        Route(600, ("clustered values",), alone=True),
    ]
    yield from along(routine, usual, extended)(dtype, options)
    if routine == "slogdet":
        yield from (FixedCase(partial(out_of_range, direction), 24) for direction in (1, -1))


def _family(routine: str, *results: Kind) -> Family:
    return Family(
        partial(_cases, routine),
        judge_determinant,
        oracles.FACTOR_LIMIT,
        partial(_fixed_cases, routine),
        positional=1,
        results=always(*results),
    )


DET, SLOGDET = _family("det", "same"), _family("slogdet", "same", "real")
