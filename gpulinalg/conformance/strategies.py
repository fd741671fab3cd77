"""Hypothesis strategies for `conformance.Case`. Judge one with `conformance.replay`."""

from collections.abc import Callable
from functools import partial
from typing import Any

from hypothesis import strategies as st

from gpulinalg.conformance._engine import routines
from gpulinalg.conformance._engine.case import Case
from gpulinalg.conformance._engine.draws import Options, Strict

__all__ = [
    "cases",
    "cho_factor_cases",
    "cho_solve_cases",
    "cholesky_cases",
    "cond_cases",
    "det_cases",
    "eig_cases",
    "eigh_cases",
    "eigh_options_cases",
    "eigvals_cases",
    "einsum_cases",
    "expm_cases",
    "gemm_cases",
    "gram_cases",
    "inv_cases",
    "lstsq_cases",
    "lu_factor_cases",
    "lu_solve_cases",
    "matrix_power_cases",
    "matrix_rank_cases",
    "norm_cases",
    "norm_orders_cases",
    "pinv_cases",
    "pivoted_cholesky_cases",
    "polar_cases",
    "qr_cases",
    "qr_modes_cases",
    "slogdet_cases",
    "solve_cases",
    "svd_cases",
    "tensordot_cases",
    "trace_cases",
    "trmm_cases",
    "trsm_cases",
    "trtri_cases",
    "vdot_cases",
]


def cases(
    routine: str,
    dtypes: Any = None,
    *,
    strict: Strict = False,
    on_device: bool | None = False,
    matrices_only: bool = False,
    skip_empty: bool = False,
) -> st.SearchStrategy[Case]:
    """Return a strategy of cases for a routine, which is any of `conformance.routines()`.

    Args:
        dtypes: One type or several. The default is all that the routine has.
        strict: True, or some of "alpha_zero", "overlap", "errors" and "odd_inputs", to add the
            cases that sound libraries differ on.
        on_device: Whether operands are gpulinalg Arrays, and not NumPy's. None mixes the two.
        matrices_only: Leave out vectors and batches.
        skip_empty: Leave out sizes of 0.
    """
    chosen = routines.named("cases", routine)
    options = Options.of(
        "cases", dtypes, strict, on_device, matrices_only=matrices_only, skip_empty=skip_empty
    )
    types = chosen.types_among("cases", options.dtypes)
    return st.one_of([chosen.cases(dtype, options) for dtype in types])


def _cases_of(routine: str) -> Callable[..., st.SearchStrategy[Case]]:
    strategy = partial(cases, routine)
    strategy.__doc__ = f'Return `cases("{routine}", ...)`.'
    return strategy


gemm_cases = _cases_of("gemm")
trtri_cases = _cases_of("trtri")
trsm_cases = _cases_of("trsm")
trmm_cases = _cases_of("trmm")
gram_cases = _cases_of("gram")
norm_cases = _cases_of("norm")
vdot_cases = _cases_of("vdot")
trace_cases = _cases_of("trace")
cholesky_cases = _cases_of("cholesky")
eigh_cases = _cases_of("eigh")
qr_cases = _cases_of("qr")
svd_cases = _cases_of("svd")
solve_cases = _cases_of("solve")
inv_cases = _cases_of("inv")
lstsq_cases = _cases_of("lstsq")
pinv_cases = _cases_of("pinv")
matrix_rank_cases = _cases_of("matrix_rank")
cond_cases = _cases_of("cond")
det_cases = _cases_of("det")
slogdet_cases = _cases_of("slogdet")
lu_factor_cases = _cases_of("lu_factor")
lu_solve_cases = _cases_of("lu_solve")
cho_factor_cases = _cases_of("cho_factor")
cho_solve_cases = _cases_of("cho_solve")
pivoted_cholesky_cases = _cases_of("pivoted_cholesky")
eig_cases = _cases_of("eig")
eigvals_cases = _cases_of("eigvals")
expm_cases = _cases_of("expm")
polar_cases = _cases_of("polar")
matrix_power_cases = _cases_of("matrix_power")
tensordot_cases = _cases_of("tensordot")
einsum_cases = _cases_of("einsum")
qr_modes_cases = _cases_of("qr_modes")
eigh_options_cases = _cases_of("eigh_options")
norm_orders_cases = _cases_of("norm_orders")
