"""The table of routines. Add one here, and `check`, `strategies` and the command all offer it."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from hypothesis import strategies as st

import gpulinalg as gl
from gpulinalg._base.dtypes import LETTERS, DType
from gpulinalg._ops.checks import arguments
from gpulinalg.conformance._engine.case import Case
from gpulinalg.conformance._engine.draws import Options
from gpulinalg.conformance._engine.family import Family
from gpulinalg.conformance._engine.values import DTYPES
from gpulinalg.conformance._families import cholesky, eigh, gemm, lu, qr, sums, svd, trsm, trtri


class Checkable(NamedTuple):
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


_OPERATIONS = {
    "gemm": gemm.GEMM,
    "trtri": trtri.TRTRI,
    "trsm": trsm.TRSM,
    "trmm": trsm.TRMM,
    "gram": sums.GRAM,
    "cholesky": cholesky.CHOLESKY,
    "eigh": eigh.EIGH,
    "qr": qr.QR,
    "solve": lu.SOLVE,
    "inv": lu.INV,
    "svd": svd.SVD,
    "norm": sums.NORM,
    "vdot": sums.VDOT,
    "trace": sums.TRACE,
}
_IN_BLAS_ORDER = {
    "gemm": gemm.BLAS_GEMM,
    "gemm_strided_batched": gemm.BLAS_GEMM_BATCHED,
    "trtri": trtri.LAPACK_TRTRI,
    "trsm": trsm.BLAS_TRSM,
    "trmm": trsm.BLAS_TRMM,
    "syrk": sums.HERK,
    "herk": sums.HERK,
    "potrf": cholesky.POTRF,
}

ROUTINES = {
    name: Checkable(family, tuple(DTYPES), getattr(gl, name))
    for name, family in _OPERATIONS.items()
} | {
    letter + name: Checkable(family, (dtype,), ours)
    for name, family in _IN_BLAS_ORDER.items()
    for letter, dtype in LETTERS.items()
    if (ours := {**vars(gl.blas), **vars(gl.lapack)}.get(letter + name))
}


def routines() -> list[str]:
    """Return the names that `check` takes."""
    return list(ROUTINES)


def named(label: str, name: object) -> Checkable:
    return ROUTINES[arguments.choice(label, "routine", name, routines())]
