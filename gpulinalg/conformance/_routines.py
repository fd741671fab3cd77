"""The table of routines. A new one joins `check`, `strategies.cases` and the command here."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from hypothesis import strategies as st

import gpulinalg as gl
from gpulinalg._dtypes import LETTERS, DType
from gpulinalg._ops import arguments
from gpulinalg.conformance import (
    _factor_cases,
    _factor_judge,
    _inverse_cases,
    _inverse_judge,
    _product_cases,
    _product_judge,
    _sided_cases,
    _sided_judge,
    _sum_cases,
    _sum_judge,
)
from gpulinalg.conformance._buffers import written_triangle
from gpulinalg.conformance._case import Case
from gpulinalg.conformance._draws import Options
from gpulinalg.conformance._family import Family
from gpulinalg.conformance._values import DTYPES
from gpulinalg.conformance.oracles import FACTOR_LIMIT, INVERSE_LIMIT, PRODUCT_LIMIT


class Routine(NamedTuple):
    family: Family
    dtypes: tuple[DType, ...]
    ours: Callable[..., Any]

    @property
    def in_blas_order(self) -> bool:
        return self.family.positional is None

    @property
    def has_methods(self) -> bool:
        return "method" in inspect.signature(self.ours).parameters

    def cases(self, dtype: DType, options: Options) -> st.SearchStrategy[Case]:
        cases = self.family.cases(dtype, options)
        return cases.filter(options.allows) if options.skip_empty else cases

    def types_among(self, label: str, wanted: tuple[DType, ...]) -> list[DType]:
        types = [dtype for dtype in self.dtypes if dtype in wanted]
        if not types:
            raise gl.DTypeError(f"{label}: {self.ours.__name__} takes only {self.dtypes[0]}.")
        return types


def _blas_gemm(batched: bool) -> Family:
    return Family(
        partial(_product_cases.blas_gemm_cases, batched=batched),
        _product_judge.judge_blas_gemm,
        PRODUCT_LIMIT,
        partial(_product_cases.landmarks, form="batched" if batched else "blas"),
        output="c",
        written=_product_judge.written_by_blas_gemm,
    )


def _sided(name: str, blas: bool) -> Family:
    judge, limit = getattr(_sided_judge, name), FACTOR_LIMIT if name == "trsm" else PRODUCT_LIMIT
    landmarks = partial(_sided_cases.landmarks, name, blas=blas)
    if blas:
        cases = partial(_sided_cases.blas_cases, name)
        judge = partial(_sided_judge.in_blas_order, judge)
        return Family(cases, judge, limit, landmarks, output="b", written=_sided_judge.written)
    cases, judge = partial(_sided_cases.cases, name), partial(_sided_judge.operation, judge)
    return Family(cases, judge, limit, landmarks, positional=2)


def _sum(name: str, **fields: Any) -> Family:
    cases, judge = getattr(_sum_cases, f"{name}_cases"), getattr(_sum_judge, f"judge_{name}")
    return Family(cases, judge, PRODUCT_LIMIT, partial(_sum_cases.landmarks, name), **fields)


def _factors(name: str, **fields: Any) -> Family:
    cases, judge = getattr(_factor_cases, f"{name}_cases"), getattr(_factor_judge, f"judge_{name}")
    return Family(cases, judge, FACTOR_LIMIT, partial(_factor_cases.landmarks, name), **fields)


def _eigh_results(case: Case) -> tuple[bool, ...]:
    return (True,) if case.arguments["eigvals_only"] else (True, False)


def _svd_results(case: Case) -> tuple[bool, ...]:
    return (False, True, False) if case.arguments["compute_uv"] else (True,)


_OPERATIONS = {
    "gemm": Family(
        _product_cases.gemm_cases,
        _product_judge.judge_gemm,
        PRODUCT_LIMIT,
        _product_cases.landmarks,
        positional=2,
    ),
    "trtri": Family(
        _inverse_cases.trtri_cases,
        _inverse_judge.judge_trtri,
        INVERSE_LIMIT,
        _inverse_cases.landmarks,
        positional=1,
    ),
    "trsm": _sided("trsm", blas=False),
    "trmm": _sided("trmm", blas=False),
    "gram": _sum("gram", positional=1),
    "cholesky": _factors("cholesky", positional=1),
    "eigh": _factors("eigh", positional=2, real_results=_eigh_results),
    "qr": _factors("qr", positional=1, real_results=lambda case: (False, False)),
    "solve": _factors("solve", positional=2),
    "inv": _factors("inv", positional=1),
    "svd": _factors("svd", positional=1, real_results=_svd_results),
    "norm": _sum("norm", positional=1, real_results=lambda case: (True,)),
    "vdot": _sum("vdot", positional=2),
    "trace": _sum("trace", positional=1),
}
_HERK = _sum("herk", output="c", written=partial(written_triangle, "c"))
_IN_BLAS_ORDER = {
    "gemm": _blas_gemm(batched=False),
    "gemm_strided_batched": _blas_gemm(batched=True),
    "trtri": Family(
        _inverse_cases.lapack_trtri_cases,
        _inverse_judge.judge_lapack_trtri,
        INVERSE_LIMIT,
        partial(_inverse_cases.landmarks, lapack=True),
        output="a",
        written=partial(written_triangle, "a"),
    ),
    "trsm": _sided("trsm", blas=True),
    "trmm": _sided("trmm", blas=True),
    "syrk": _HERK,
    "herk": _HERK,
    "potrf": _factors("potrf", output="a", written=partial(written_triangle, "a")),
}

ROUTINES = {
    name: Routine(family, tuple(DTYPES), getattr(gl, name)) for name, family in _OPERATIONS.items()
} | {
    letter + name: Routine(family, (dtype,), ours)
    for name, family in _IN_BLAS_ORDER.items()
    for letter, dtype in LETTERS.items()
    if (ours := {**vars(gl.blas), **vars(gl.lapack)}.get(letter + name))
}


def routines() -> list[str]:
    """The names that `check` takes."""
    return list(ROUTINES)


def named(label: str, name: object) -> Routine:
    return ROUTINES[arguments.choice(label, "routine", name, routines())]
