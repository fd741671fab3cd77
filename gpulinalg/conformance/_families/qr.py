"""The cases and judge of qr."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from hypothesis import strategies as st

from gpulinalg._base.dtypes import DType, HostArray
from gpulinalg.conformance import oracles
from gpulinalg.conformance._engine import draws, matrices
from gpulinalg.conformance._engine.case import Case
from gpulinalg.conformance._engine.draws import Options
from gpulinalg.conformance._engine.family import (
    Family,
    FixedCase,
    Verdict,
    require_shape,
)
from gpulinalg.conformance._engine.storage import Storage
from gpulinalg.conformance._families.factors import (
    draw_general,
    require_signs,
    require_triangle,
    worst_of,
)


@st.composite
def qr_cases(draw: st.DrawFn, dtype: DType, options: Options) -> Case:
    arguments = {"a": draw_general(draw, dtype, options, may_be_tall=True)}
    return Case("qr", arguments, draws.storages_for(draw, arguments, options))


def judge_qr(case: Case, result: tuple[HostArray, HostArray], ours: bool) -> Verdict:
    a = case.arguments["a"]
    q, r = result
    *batch, m, n = a.shape
    require_shape("Q", q, (*batch, m, min(m, n)))
    require_shape("R", r, (*batch, min(m, n), n))
    require_triangle("R", r, lower=False)
    if ours:
        require_signs("R", r)
    return judge_factors(a, q, r)


def judge_factors(a: HostArray, q: HostArray, r: HostArray) -> Verdict:
    # A small column must be as accurate as a large one. Powers of two scale exactly.
    _, exponents = np.frexp(abs(a).max(-2, keepdims=True, initial=0))
    scales = np.ldexp(np.ones((), a.real.dtype), -exponents)
    ratios = {
        "||Q R - A||": oracles.factor_ratio(a * scales, q, r * scales),
        "||Q^H Q - I||": oracles.orthogonality_ratio(q),
    }
    return worst_of(ratios, q, r)


def _fixed_cases(dtype: DType, options: Options) -> Iterator[FixedCase]:
    def build(kind: str, rows: int) -> Case:
        a = matrices.general(np.random.default_rng(0), (rows, 8), dtype, kind)
        return Case("qr", {"a": a}, {"a": Storage(options.fixed_cases_on_device)})

    for kind, rows in (("graded", 70_001), ("ill", 20_001), ("low rank", 20_001)):
        yield FixedCase(partial(build, kind), rows)


QR = Family(
    qr_cases,
    judge_qr,
    oracles.FACTOR_LIMIT,
    _fixed_cases,
    positional=1,
    real_results=lambda case: (False, False),
)
