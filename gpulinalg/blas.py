"""BLAS routines in reference order: column-major, in place, and checked before launch.

A buffer is a one-dimensional contiguous array of the routine's type, on the host or a device.
`buffer[offset:]` addresses a sub-matrix. Each routine runs exactly the vendor's.
"""

from gpulinalg._checked.products import gemm_routine as _gemm
from gpulinalg._checked.products import gemm_strided_batched_routine as _gemm_strided_batched
from gpulinalg._checked.products import herk_routine as _herk
from gpulinalg._checked.triangles import sided_routine as _sided

__all__ = [
    "cgemm",
    "cgemm_strided_batched",
    "cherk",
    "ctrmm",
    "ctrsm",
    "dgemm",
    "dgemm_strided_batched",
    "dsyrk",
    "dtrmm",
    "dtrsm",
    "sgemm",
    "sgemm_strided_batched",
    "ssyrk",
    "strmm",
    "strsm",
    "zgemm",
    "zgemm_strided_batched",
    "zherk",
    "ztrmm",
    "ztrsm",
]

sgemm, dgemm, cgemm, zgemm = map(_gemm, "sdcz")
sgemm_strided_batched, dgemm_strided_batched = map(_gemm_strided_batched, "sd")
cgemm_strided_batched, zgemm_strided_batched = map(_gemm_strided_batched, "cz")
strsm, dtrsm, ctrsm, ztrsm = (_sided("trsm", letter) for letter in "sdcz")
strmm, dtrmm, ctrmm, ztrmm = (_sided("trmm", letter) for letter in "sdcz")
ssyrk, dsyrk, cherk, zherk = map(_herk, "sdcz")
