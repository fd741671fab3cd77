"""The cases and judge of qr."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from hypothesis import strategies as st

from gpulinalg._base import tuning
from gpulinalg._base.dtypes import DType, HostArray
from gpulinalg.conformance import oracles
from gpulinalg.conformance._engine import draws, matrices
from gpulinalg.conformance._engine.case import Case
from gpulinalg.conformance._engine.draws import Options, among
from gpulinalg.conformance._engine.family import (
    Family,
    FixedCase,
    Verdict,
    always,
    require_shape,
)
from gpulinalg.conformance._engine.rounding import factor_size
from gpulinalg.conformance._engine.routes import FEW, NORMAL, TALL, Route, along
from gpulinalg.conformance._engine.storage import Storage
from gpulinalg.conformance._families.factors import (
    draw_general,
    frobenius,
    judge_errors,
    require_finite,
    require_signs,
    require_triangle,
    unit_scales,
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
    results=always("same", "same"),
)


# `mode` is checked apart, so that a qr without it can still pass.


@st.composite
def qr_modes_cases(draw: st.DrawFn, dtype: DType, options: Options) -> Case:
    mode = draw(among("complete", "r"))
    a = draw_general(draw, dtype, options, may_be_tall=mode == "r")
    return draws.laid_out(draw, "qr_modes", {"a": a, "mode": mode}, options)


def judge_qr_modes(case: Case, result: Any, ours: bool) -> Verdict:
    a = case.arguments["a"]
    q, r = (None, result) if case.arguments["mode"] == "r" else result
    *batch, m, n = a.shape
    require_shape("R", r, (*batch, min(m, n) if q is None else m, n))
    require_triangle("R", r, lower=False)
    if ours:
        require_signs("R", r)
    if q is not None:
        require_shape("Q", q, (*batch, m, m))
        return judge_factors(a, q, r)
    require_finite(r)
    # The Cholesky factor of A^H A passes the first test, but loses the small singular values.
    scales = unit_scales(a, -2)
    wide, factor = a * scales, r * scales
    errors = {
        "||R^H R - A^H A||": (
            frobenius(factor.mT.conj() @ factor - wide.mT.conj() @ wide),
            frobenius(wide) ** 2,
        ),
        "The error in R's singular values": (
            abs(np.linalg.svdvals(factor) - np.linalg.svdvals(wide)).max(-1, initial=0),
            frobenius(wide),
        ),
    }
    return judge_errors(errors, 2 * factor_size(a.shape), r)


_COMPLETE, _R = {"mode": "complete"}, {"mode": "r"}
QR_MODES = Family(
    qr_modes_cases,
    judge_qr_modes,
    oracles.FACTOR_LIMIT,
    along(
        "qr_modes",
        [Route(9, rows=40, keywords=_COMPLETE), Route(24, keywords=_R)],
        [
            Route(3, rows=5, batch=600, keywords=_COMPLETE),
            Route(4, batch=600, keywords=_R),
            Route(200, FEW, 300, keywords=_COMPLETE),
            Route(200, NORMAL, 300, alone=True, keywords=_COMPLETE),
            Route(8, TALL, tuning.MIN_TALL_ROWS, alone=True, keywords=_R),
        ],
    ),
    positional=1,
    results=lambda case: ("same",) if case.arguments["mode"] == "r" else ("same", "same"),
)
