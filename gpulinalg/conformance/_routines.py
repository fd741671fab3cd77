"""The table of routines. A new one joins `check`, `strategies.cases` and the command here."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from hypothesis import strategies as st

import gpulinalg as gl
from gpulinalg._dtypes import DType
from gpulinalg._ops import arguments
from gpulinalg.conformance import _inverse_cases, _inverse_judge, _product_cases, _product_judge
from gpulinalg.conformance._case import Case
from gpulinalg.conformance._draws import Options
from gpulinalg.conformance._family import Family
from gpulinalg.conformance._values import DTYPES, LETTERS
from gpulinalg.conformance.oracles import INVERSE_LIMIT, PRODUCT_LIMIT


class Routine(NamedTuple):
    family: Family
    dtypes: tuple[DType, ...]
    ours: Callable[..., Any]

    @property
    def in_blas_order(self) -> bool:
        return self.family.positional is None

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
        partial(_product_cases.landmarks, form="batched" if batched else "blas"),
        _product_judge.judge_blas_gemm,
        PRODUCT_LIMIT,
        output="c",
        written=_product_judge.written_by_blas_gemm,
    )


_OPERATIONS = {
    "gemm": Family(
        _product_cases.gemm_cases,
        _product_cases.landmarks,
        _product_judge.judge_gemm,
        PRODUCT_LIMIT,
        output="out",
        positional=2,
    ),
    "trtri": Family(
        _inverse_cases.trtri_cases,
        _inverse_cases.landmarks,
        _inverse_judge.judge_trtri,
        INVERSE_LIMIT,
        output="out",
        positional=1,
    ),
}
_IN_BLAS_ORDER = {
    "gemm": _blas_gemm(batched=False),
    "gemm_strided_batched": _blas_gemm(batched=True),
    "trtri": Family(
        _inverse_cases.lapack_trtri_cases,
        partial(_inverse_cases.landmarks, lapack=True),
        _inverse_judge.judge_lapack_trtri,
        INVERSE_LIMIT,
        output="a",
        written=_inverse_judge.written_by_lapack_trtri,
    ),
}

ROUTINES = {
    name: Routine(family, tuple(DTYPES), getattr(gl, name)) for name, family in _OPERATIONS.items()
} | {
    letter + name: Routine(family, (dtype,), {**vars(gl.blas), **vars(gl.lapack)}[letter + name])
    for name, family in _IN_BLAS_ORDER.items()
    for letter, dtype in LETTERS.items()
}


def routines() -> list[str]:
    """The names that `check` takes."""
    return list(ROUTINES)


def named(label: str, name: object) -> Routine:
    return ROUTINES[arguments.choice(label, "routine", name, routines())]
