"""cuBLAS prototypes.

Symbols are spelled in full: plain `cublasDgemm` also resolves, but is the legacy interface with
no handle.
"""

import ctypes
from enum import IntEnum

from gpulinalg._bindings import c_types as c
from gpulinalg._bindings.c_types import INT, INT64, LONG_LONG, SIZE, STREAM, CType, enum, pointer
from gpulinalg._bindings.library import Library, Routine
from gpulinalg._dtypes import BLAS_TYPES, DType


class cublasStatus_t(IntEnum):
    CUBLAS_STATUS_SUCCESS = 0
    CUBLAS_STATUS_NOT_INITIALIZED = 1
    CUBLAS_STATUS_ALLOC_FAILED = 3
    CUBLAS_STATUS_INVALID_VALUE = 7
    CUBLAS_STATUS_ARCH_MISMATCH = 8
    CUBLAS_STATUS_MAPPING_ERROR = 11
    CUBLAS_STATUS_EXECUTION_FAILED = 13
    CUBLAS_STATUS_INTERNAL_ERROR = 14
    CUBLAS_STATUS_NOT_SUPPORTED = 15
    CUBLAS_STATUS_LICENSE_ERROR = 16


class cublasPointerMode_t(IntEnum):
    CUBLAS_POINTER_MODE_HOST = 0
    CUBLAS_POINTER_MODE_DEVICE = 1


class cublasMath_t(IntEnum):
    CUBLAS_DEFAULT_MATH = 0
    CUBLAS_PEDANTIC_MATH = 2
    CUBLAS_TF32_TENSOR_OP_MATH = 3
    CUBLAS_FP64_EMULATED_FIXEDPOINT_MATH = 8


class cublasEmulationStrategy_t(IntEnum):
    CUBLAS_EMULATION_STRATEGY_DEFAULT = 0
    CUBLAS_EMULATION_STRATEGY_PERFORMANT = 1
    CUBLAS_EMULATION_STRATEGY_EAGER = 2


FP64_EMULATION_SINCE = (13, 1, 0)
LIBRARY = Library(
    "cuBLAS", cublasStatus_t, cublasPointerMode_t, cublasMath_t, cublasEmulationStrategy_t
)
declare = LIBRARY.declare

HANDLE = CType("cublasHandle_t", ctypes.c_void_p)
OPERATION = enum(c.cublasOperation_t)

create = declare("cublasCreate_v2", handle=pointer("cublasHandle_t"))
destroy = declare("cublasDestroy_v2", handle=HANDLE)
set_stream = declare("cublasSetStream_v2", handle=HANDLE, streamId=STREAM)
get_stream = declare("cublasGetStream_v2", handle=HANDLE, streamId=pointer("cudaStream_t"))
set_workspace = declare(
    "cublasSetWorkspace_v2", handle=HANDLE, workspace=pointer("void"), workspaceSizeInBytes=SIZE
)
get_pointer_mode = declare(
    "cublasGetPointerMode_v2", handle=HANDLE, mode=pointer("cublasPointerMode_t")
)
declare("cublasSetPointerMode_v2", handle=HANDLE, mode=enum(cublasPointerMode_t))
declare("cublasGetMathMode", handle=HANDLE, mode=pointer("cublasMath_t"))
set_math_mode = declare("cublasSetMathMode", handle=HANDLE, mode=enum(cublasMath_t))
set_emulation_strategy = declare(
    "cublasSetEmulationStrategy", handle=HANDLE, emulationStrategy=enum(cublasEmulationStrategy_t)
)
declare("cublasGetVersion_v2", handle=HANDLE, version=pointer("int"))
declare("cublasGetProperty", type=enum(c.libraryPropertyType), value=pointer("int"))


def _declare_matrix_routines(dtype: DType, size: CType, suffix: str) -> tuple[Routine, ...]:
    letter, element = BLAS_TYPES[dtype].letter.upper(), BLAS_TYPES[dtype].c_name
    scalar = pointer(f"const {element}", scalar=dtype.name)
    source, target = pointer(f"const {element}"), pointer(element)
    # fmt: off
    gemm = declare(
        f"cublas{letter}gemm_v2{suffix}",
        handle=HANDLE, transa=OPERATION, transb=OPERATION, m=size, n=size, k=size,
        alpha=scalar, A=source, lda=size, B=source, ldb=size, beta=scalar, C=target, ldc=size,
    )
    if dtype.kind == "c":
        declare(f"cublas{letter}gemm3m{suffix}", **gemm.parameters)
    gemm_batched = declare(
        f"cublas{letter}gemmStridedBatched{suffix}",
        handle=HANDLE, transa=OPERATION, transb=OPERATION, m=size, n=size, k=size,
        alpha=scalar, A=source, lda=size, strideA=LONG_LONG, B=source, ldb=size, strideB=LONG_LONG,
        beta=scalar, C=target, ldc=size, strideC=LONG_LONG, batchCount=size,
    )
    trsm = declare(
        f"cublas{letter}trsm_v2{suffix}",
        handle=HANDLE, side=enum(c.cublasSideMode_t), uplo=enum(c.cublasFillMode_t),
        trans=OPERATION, diag=enum(c.cublasDiagType_t), m=size, n=size,
        alpha=scalar, A=source, lda=size, B=target, ldb=size,
    )
    # fmt: on
    return gemm, gemm_batched, trsm


# The 64-bit forms by type. The other levels use only these, so no size of theirs can wrap.
GEMM: dict[DType, Routine] = {}
GEMM_BATCHED: dict[DType, Routine] = {}
TRSM: dict[DType, Routine] = {}
for _dtype in BLAS_TYPES:
    _declare_matrix_routines(_dtype, INT, "")
    GEMM[_dtype], GEMM_BATCHED[_dtype], TRSM[_dtype] = _declare_matrix_routines(
        _dtype, INT64, "_64"
    )
GEMM_3M = {
    dtype: LIBRARY.routines[f"cublas{kind.letter.upper()}gemm3m_64"]
    for dtype, kind in BLAS_TYPES.items()
    if dtype.kind == "c"
}
