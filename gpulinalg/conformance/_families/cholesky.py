"""The cases and judge of cholesky."""

from collections.abc import Iterator

import numpy as np
from hypothesis import strategies as st

from gpulinalg._base.dtypes import DType, HostArray
from gpulinalg.conformance import oracles
from gpulinalg.conformance._engine import draws, matrices
from gpulinalg.conformance._engine.case import Case
from gpulinalg.conformance._engine.draws import Options
from gpulinalg.conformance._engine.family import Family, FixedCase, Verdict, require_shape
from gpulinalg.conformance._engine.storage import Storage
from gpulinalg.conformance._families.factors import (
    draw_definite,
    draw_square,
    require_signs,
    require_triangle,
    worst_of,
)


@st.composite
def cholesky_cases(draw: st.DrawFn, dtype: DType, options: Options) -> Case:
    shape = draw_square(draw, options)
    lower = not draw(st.booleans())
    a, raises = draw_definite(draw, shape, dtype, lower, options)
    arguments = {"a": a, "lower": lower}
    storages = draws.storages_for(draw, arguments, options)
    draws.draw_out(draw, arguments, storages, options, shape, alias="a")
    return Case("cholesky", arguments, storages, raises=raises)


def judge_factor(factor: HostArray, a: HostArray, lower: bool) -> Verdict:
    require_signs("the factor", factor)
    left = factor if lower else factor.mT.conj()
    ratio = oracles.factor_ratio(oracles.hermitian(a, lower=lower), left, left.mT.conj())
    return worst_of({"||L L^H - A||" if lower else "||U^H U - A||": ratio}, factor)


def judge_cholesky(case: Case, result: HostArray, ours: bool) -> Verdict:
    a, lower = case.arguments["a"], case.arguments["lower"]
    require_shape("The result", result, a.shape)
    require_triangle("the factor", result, lower)
    return judge_factor(result, a, lower)


def _fixed_cases(dtype: DType, options: Options) -> Iterator[FixedCase]:
    on_device = options.fixed_cases_on_device

    def build(n: int) -> Case:
        whole = matrices.definite(np.random.default_rng(0), (n, n), dtype, "ill")
        a = matrices.one_triangle(whole, lower=True)
        return Case("cholesky", {"a": a, "lower": True, "out": None}, {"a": Storage(on_device)})

    yield FixedCase(build, 496)


CHOLESKY = Family(cholesky_cases, judge_cholesky, oracles.FACTOR_LIMIT, _fixed_cases, positional=1)
