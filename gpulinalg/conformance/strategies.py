"""Hypothesis strategies for `conformance.Case`. Judge one with `conformance.replay`."""

from functools import partial
from typing import Any

from hypothesis import strategies as st

from gpulinalg.conformance import _routines
from gpulinalg.conformance._case import Case
from gpulinalg.conformance._draws import Options, Strict

__all__ = ["cases", "gemm_cases", "trtri_cases"]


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
    chosen = _routines.named("cases", routine)
    options = Options.of(
        "cases", dtypes, strict, on_device, matrices_only=matrices_only, skip_empty=skip_empty
    )
    types = chosen.types_among("cases", options.dtypes)
    return st.one_of([chosen.cases(dtype, options) for dtype in types])


gemm_cases, trtri_cases = partial(cases, "gemm"), partial(cases, "trtri")
gemm_cases.__doc__ = trtri_cases.__doc__ = cases.__doc__
