"""The routines that `check`, `strategies` and the command offer: operations, BLAS and LAPACK."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from hypothesis import strategies as st

import gpulinalg as gl
from gpulinalg import _routines
from gpulinalg._base.dtypes import DType
from gpulinalg._ops.checks import arguments
from gpulinalg._routines.family import Lapack
from gpulinalg.conformance._engine.case import Case
from gpulinalg.conformance._engine.draws import Options
from gpulinalg.conformance._engine.family import Family
from gpulinalg.conformance._engine.table.menus import simplest
from gpulinalg.conformance._engine.table.reader import family_of, plan_of
from gpulinalg.conformance._engine.values import DTYPES
from gpulinalg.conformance._families import (
    blas1,
    blas2,
    blas3,
    cholesky,
    contractions,
    determinants,
    eig,
    eigh,
    gemm,
    kept_factors,
    lapack_cholesky,
    lapack_lu,
    lapack_qr,
    lapack_spectra,
    least_squares,
    lu,
    matrix_functions,
    norms,
    pivoted_cholesky,
    qr,
    sums,
    svd,
    trsm,
    trtri,
)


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
    "lstsq": least_squares.LSTSQ,
    "pinv": least_squares.PINV,
    "matrix_rank": least_squares.MATRIX_RANK,
    "cond": least_squares.COND,
    "det": determinants.DET,
    "slogdet": determinants.SLOGDET,
    "lu_factor": kept_factors.LU_FACTOR,
    "lu_solve": kept_factors.LU_SOLVE,
    "cho_factor": kept_factors.CHO_FACTOR,
    "cho_solve": kept_factors.CHO_SOLVE,
    "pivoted_cholesky": pivoted_cholesky.PIVOTED_CHOLESKY,
    "eig": eig.EIG,
    "eigvals": eig.EIGVALS,
    "expm": matrix_functions.EXPM,
    "polar": matrix_functions.POLAR,
    "matrix_power": matrix_functions.MATRIX_POWER,
    "tensordot": contractions.TENSORDOT,
    "einsum": contractions.EINSUM,
    "qr_modes": qr.QR_MODES,
    "eigh_options": eigh.EIGH_OPTIONS,
    "norm_orders": norms.NORM_ORDERS,
}
# These names check an operation's further keywords, which another implementation may lack.
KEYWORDS_OF = {"qr_modes": "qr", "eigh_options": "eigh", "norm_orders": "norm"}
# The judge of each family in the table of BLAS and LAPACK.
JUDGES = {
    **blas1.JUDGES,
    **blas2.JUDGES,
    **blas3.JUDGES,
    **lapack_cholesky.JUDGES,
    **lapack_lu.JUDGES,
    **lapack_qr.JUDGES,
    **lapack_spectra.JUDGES,
}

ROUTINES = {
    name: Checkable(family, tuple(DTYPES), getattr(gl, KEYWORDS_OF.get(name, name)))
    for name, family in _OPERATIONS.items()
} | {
    name: Checkable(
        family_of(routine, JUDGES[routine.family]),
        (routine.dtype,),
        getattr(gl.blas if routine.family.standard == "BLAS" else gl.lapack, name),
    )
    for name, routine in _routines.ROUTINES.items()
    if routine.family in JUDGES
}


def routines() -> list[str]:
    """Return the names that `check` takes."""
    return list(ROUTINES)


def listed(names: list[str]) -> str:
    """Format routines for a message, without the hundreds in BLAS order."""
    operations = [name for name in names if name in _OPERATIONS]
    if len(names) < 2 * len(_OPERATIONS):
        return arguments.either(names)
    return f"{', '.join(map(repr, operations))}, or a routine of BLAS or LAPACK such as 'dgemm'"


def named(label: str, name: object) -> Checkable:
    if not isinstance(name, str) or name not in ROUTINES:
        problem = f"routine={arguments.shown(name)} is not valid"
        raise arguments.refusal(label, "routine", name, problem, f"Use {listed(routines())}")
    return ROUTINES[name]


def require_on_device(name: str) -> None:
    """Raise DeviceError if the current device's cuSOLVER is too old to have a routine."""
    name = "zgeev" if name in ("eig", "eigvals") else name  # Large matrices need it.
    declared = _routines.ROUTINES.get(name)
    if declared and isinstance(declared.family, Lapack) and declared.family.since:
        # The smallest call reaches the library, which names the version that it needs.
        options = Options.of("check", None, False, False, matrices_only=False, skip_empty=False)
        plan = plan_of(declared, JUDGES[declared.family], options)
        with suppress(gl.LinAlgError, gl.LibraryError):  # The cases will report these.
            ROUTINES[name].ours(**plan.build(simplest(plan.menu)).lay_out())
