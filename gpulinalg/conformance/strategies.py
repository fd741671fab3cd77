"""Hypothesis strategies for `conformance.Case`. Judge one with `conformance.replay`.

All take the same options:
    dtypes: One type or several. The default is all that the routine has.
    strict: True, or some of "alpha_zero", "overlap", "errors" and "odd_inputs", to add the cases
        that sound libraries differ on.
    on_device: Whether operands are gpulinalg Arrays, and not NumPy's. None mixes the two.
    matrices_only: Leave out vectors and batches.
"""

from typing import Any

from hypothesis import strategies as st

from gpulinalg._dtypes import BLAS_TYPES
from gpulinalg.conformance import _routines
from gpulinalg.conformance._case import Case
from gpulinalg.conformance._draws import Options, Strict

__all__ = [
    "blas_gemm_cases",
    "blas_gemm_strided_batched_cases",
    "cases",
    "gemm_cases",
    "lapack_trtri_cases",
    "trtri_cases",
]


def cases(
    routine: str,
    dtypes: Any = None,
    *,
    strict: Strict = False,
    on_device: bool | None = False,
    matrices_only: bool = False,
) -> st.SearchStrategy[Case]:
    """Cases for any of `conformance.routines()`."""
    chosen = _routines.named("cases", routine)
    options = Options.of("cases", dtypes, strict, on_device, matrices_only)
    types = chosen.types_among("cases", options.dtypes)
    return st.one_of([chosen.family.cases(dtype, options) for dtype in types])


def gemm_cases(dtypes: Any = None, **options: Any) -> st.SearchStrategy[Case]:
    return cases("gemm", dtypes, **options)


def trtri_cases(dtypes: Any = None, **options: Any) -> st.SearchStrategy[Case]:
    return cases("trtri", dtypes, **options)


def blas_gemm_cases(dtypes: Any = None, **options: Any) -> st.SearchStrategy[Case]:
    """For sgemm, dgemm, cgemm and zgemm."""
    return _lettered("gemm", dtypes, options)


def blas_gemm_strided_batched_cases(dtypes: Any = None, **options: Any) -> st.SearchStrategy[Case]:
    return _lettered("gemm_strided_batched", dtypes, options)


def lapack_trtri_cases(dtypes: Any = None, **options: Any) -> st.SearchStrategy[Case]:
    """For strtri, dtrtri, ctrtri and ztrtri."""
    return _lettered("trtri", dtypes, options)


def _lettered(name: str, dtypes: Any, options: dict[str, Any]) -> st.SearchStrategy[Case]:
    types = Options.of("cases", dtypes, False, False, False).dtypes
    return st.one_of([cases(BLAS_TYPES[dtype].letter + name, **options) for dtype in types])
