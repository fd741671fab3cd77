"""cuBLAS prototypes.

Symbols are spelled in full: plain `cublasDgemm` also resolves, but is the legacy interface with
no handle.
"""

import ctypes
from enum import IntEnum

from gpulinalg._base.dtypes import BLAS_TYPES, DType
from gpulinalg._bindings import c_types as c
from gpulinalg._bindings.c_types import INT, INT64, LONG_LONG, SIZE, STREAM, CType, enum, pointer
from gpulinalg._bindings.library import CFunction, Library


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
# Environment variables, for which 0 does not mean off.
WEAKENS_EMULATION = {
    "CUBLAS_FIXEDPOINT_EMULATION_MANTISSA_BIT_COUNT": "can make emulation lose digits",
    "CUBLAS_EMULATION_SPECIAL_VALUES_SUPPORT_MASK": "can make emulation lose Inf and NaN",
}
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


SIDE, FILL = enum(c.cublasSideMode_t), enum(c.cublasFillMode_t)

# By type. The other levels use the 64-bit form wherever there is one, so no size of theirs wraps.
GEMM: dict[DType, CFunction] = {}
GEMM_3M: dict[DType, CFunction] = {}
GEMM_BATCHED: dict[DType, CFunction] = {}
TRSM: dict[DType, CFunction] = {}
TRMM: dict[DType, CFunction] = {}
HERK: dict[DType, CFunction] = {}  # syrk for a real type
GETRF_BATCHED: dict[DType, CFunction] = {}
GETRS_BATCHED: dict[DType, CFunction] = {}


def _scalar(dtype: DType) -> CType:
    return pointer(f"const {BLAS_TYPES[dtype].c_name}", scalar=dtype.name)


def _declare_matrix_routines(dtype: DType, size: CType, suffix: str) -> None:
    letter, element = BLAS_TYPES[dtype].letter.upper(), BLAS_TYPES[dtype].c_name
    scalar, real_scalar = _scalar(dtype), _scalar(BLAS_TYPES[dtype].real)
    source, target = pointer(f"const {element}"), pointer(element)
    # fmt: off
    GEMM[dtype] = declare(
        f"cublas{letter}gemm_v2{suffix}",
        handle=HANDLE, transa=OPERATION, transb=OPERATION, m=size, n=size, k=size,
        alpha=scalar, A=source, lda=size, B=source, ldb=size, beta=scalar, C=target, ldc=size,
    )
    if dtype.kind == "c":
        GEMM_3M[dtype] = declare(f"cublas{letter}gemm3m{suffix}", **GEMM[dtype].parameters)
    GEMM_BATCHED[dtype] = declare(
        f"cublas{letter}gemmStridedBatched{suffix}",
        handle=HANDLE, transa=OPERATION, transb=OPERATION, m=size, n=size, k=size,
        alpha=scalar, A=source, lda=size, strideA=LONG_LONG, B=source, ldb=size, strideB=LONG_LONG,
        beta=scalar, C=target, ldc=size, strideC=LONG_LONG, batchCount=size,
    )
    TRSM[dtype] = declare(
        f"cublas{letter}trsm_v2{suffix}",
        handle=HANDLE, side=SIDE, uplo=FILL, trans=OPERATION, diag=enum(c.cublasDiagType_t),
        m=size, n=size, alpha=scalar, A=source, lda=size, B=target, ldb=size,
    )
    TRMM[dtype] = declare(
        f"cublas{letter}trmm_v2{suffix}",
        **{**TRSM[dtype].parameters, "B": source}, C=target, ldc=size,
    )
    HERK[dtype] = declare(
        f"cublas{letter}{'herk' if dtype.kind == 'c' else 'syrk'}_v2{suffix}",
        handle=HANDLE, uplo=FILL, trans=OPERATION, n=size, k=size,
        alpha=real_scalar, A=source, lda=size, beta=real_scalar, C=target, ldc=size,
    )
    # fmt: on


def _declare_batched_lu(dtype: DType) -> None:
    letter, element = BLAS_TYPES[dtype].letter.upper(), BLAS_TYPES[dtype].c_name
    sources, targets = pointer(f"const {element}* const"), pointer(f"{element}* const")
    # fmt: off
    GETRF_BATCHED[dtype] = declare(
        f"cublas{letter}getrfBatched",
        handle=HANDLE, n=INT, A=targets, lda=INT, P=pointer("int"), info=pointer("int"),
        batchSize=INT,
    )
    GETRS_BATCHED[dtype] = declare(
        f"cublas{letter}getrsBatched",
        handle=HANDLE, trans=OPERATION, n=INT, nrhs=INT, Aarray=sources, lda=INT,
        devIpiv=pointer("const int"), Barray=targets, ldb=INT, info=pointer("int"), batchSize=INT,
    )
    # fmt: on


for _dtype in BLAS_TYPES:
    _declare_matrix_routines(_dtype, INT, "")
    _declare_matrix_routines(_dtype, INT64, "_64")  # last, so that the tables keep these
    _declare_batched_lu(_dtype)
