"""The cases and judges of cholesky and potrf."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from hypothesis import strategies as st

from gpulinalg._base.dtypes import BLAS_TYPES, DType, HostArray
from gpulinalg.conformance import oracles
from gpulinalg.conformance._engine import draws, matrices
from gpulinalg.conformance._engine.buffers import (
    Buffer,
    draw_buffer,
    draw_flag,
    square_in,
    to_buffer,
    written_triangle,
)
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
from gpulinalg.conformance._families.trtri import SIZES


@st.composite
def cholesky_cases(draw: st.DrawFn, dtype: DType, options: Options) -> Case:
    shape = draw_square(draw, options)
    lower = not draw(st.booleans())
    a, raises = draw_definite(draw, shape, dtype, lower, options)
    arguments = {"a": a, "lower": lower}
    storages = draws.storages_for(draw, arguments, options)
    draws.draw_out(draw, arguments, storages, options, shape, alias="a")
    return Case("cholesky", arguments, storages, raises=raises)


def _potrf_case(uplo: str, n: int, a: Buffer, raises: str = "") -> Case:
    routine = f"{BLAS_TYPES[a.flat.dtype].letter}potrf"
    return Case(
        routine, {"uplo": uplo, "n": n, "a": a.flat, "lda": a.ld}, {"a": a.storage}, raises=raises
    )


@st.composite
def potrf_cases(draw: st.DrawFn, dtype: DType, options: Options) -> Case:
    n, uplo = draw(SIZES), draw_flag(draw, "LU", options)
    a, raises = draw_definite(draw, (1, n, n), dtype, uplo in "Ll", options)
    buffer = draw_buffer(draw, a, options)
    if draws.draw_refused(draw, options):
        buffer, raises = buffer._replace(ld=n - 1), "ArgumentError"
    return _potrf_case(uplo, n, buffer, raises)


def _judge_factor(factor: HostArray, a: HostArray, lower: bool) -> Verdict:
    require_signs("the factor", factor)
    left = factor if lower else factor.mT.conj()
    ratio = oracles.factor_ratio(oracles.hermitian(a, lower=lower), left, left.mT.conj())
    return worst_of({"||L L^H - A||" if lower else "||U^H U - A||": ratio}, factor)


def judge_cholesky(case: Case, result: HostArray, ours: bool) -> Verdict:
    a, lower = case.arguments["a"], case.arguments["lower"]
    require_shape("The result", result, a.shape)
    require_triangle("the factor", result, lower)
    return _judge_factor(result, a, lower)


def judge_potrf(case: Case, buffer: HostArray, ours: bool) -> Verdict:
    lower = case.arguments["uplo"] in "Ll"
    factor = oracles.triangle(square_in(case, "a", buffer), lower=lower)
    return _judge_factor(factor, square_in(case, "a", case.arguments["a"]), lower)


def _fixed_cases(dtype: DType, options: Options, lapack: bool = False) -> Iterator[FixedCase]:
    on_device = options.fixed_cases_on_device

    def build(n: int) -> Case:
        whole = matrices.definite(np.random.default_rng(0), (n, n), dtype, "ill")
        a = matrices.one_triangle(whole, lower=True)
        if lapack:
            return _potrf_case("L", n, to_buffer(a[None], on_device, pad=1))
        return Case("cholesky", {"a": a, "lower": True, "out": None}, {"a": Storage(on_device)})

    yield FixedCase(build, 248 if lapack else 496)


CHOLESKY = Family(cholesky_cases, judge_cholesky, oracles.FACTOR_LIMIT, _fixed_cases, positional=1)
POTRF = Family(
    potrf_cases,
    judge_potrf,
    oracles.FACTOR_LIMIT,
    partial(_fixed_cases, lapack=True),
    output="a",
    written=partial(written_triangle, "a"),
)
