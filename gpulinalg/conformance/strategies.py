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
    """Cases for a routine, which is any of `conformance.routines()`.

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


def _for(routine: str) -> Callable[..., st.SearchStrategy[Case]]:
    strategy = partial(cases, routine)
    strategy.__doc__ = f'`cases("{routine}", ...)`.'
    return strategy


gemm_cases, trtri_cases, trsm_cases, trmm_cases = map(_for, ("gemm", "trtri", "trsm", "trmm"))
gram_cases, norm_cases, vdot_cases, trace_cases = map(_for, ("gram", "norm", "vdot", "trace"))
cholesky_cases, eigh_cases, qr_cases, svd_cases = map(_for, ("cholesky", "eigh", "qr", "svd"))
solve_cases, inv_cases = map(_for, ("solve", "inv"))
