"""BLAS routines in reference order: column-major, in place, and checked before launch.

A buffer is a one-dimensional contiguous array of the routine's type, on the host or a device.
`buffer[offset:]` addresses a sub-matrix. Each routine runs exactly the vendor's.
"""

from gpulinalg._reference.routines import gemm_routine as _gemm
from gpulinalg._reference.routines import gemm_strided_batched_routine as _gemm_strided_batched

__all__ = [
    "cgemm",
    "cgemm_strided_batched",
    "dgemm",
    "dgemm_strided_batched",
    "sgemm",
    "sgemm_strided_batched",
    "zgemm",
    "zgemm_strided_batched",
]

sgemm, dgemm, cgemm, zgemm = map(_gemm, "sdcz")
sgemm_strided_batched, dgemm_strided_batched = map(_gemm_strided_batched, "sd")
cgemm_strided_batched, zgemm_strided_batched = map(_gemm_strided_batched, "cz")
