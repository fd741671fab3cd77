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
    "cholesky_cases",
    "eigh_cases",
    "gemm_cases",
    "gram_cases",
    "inv_cases",
    "norm_cases",
    "qr_cases",
    "solve_cases",
    "svd_cases",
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
