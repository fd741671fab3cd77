"""The cuBLAS library, its enums, and short names for the functions that gpulinalg itself calls."""

from enum import IntEnum

from gpulinalg._base.dtypes import BLAS_TYPES, DType
from gpulinalg._bindings.library import CFunction, Library
from gpulinalg._bindings.prototypes import (
    cublas_batched,
    cublas_ex,
    cublas_extensions,
    cublas_helpers,
    cublas_table,
)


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


class cublasAtomicsMode_t(IntEnum):
    CUBLAS_ATOMICS_NOT_ALLOWED = 0
    CUBLAS_ATOMICS_ALLOWED = 1


class cublasMath_t(IntEnum):
    CUBLAS_DEFAULT_MATH = 0
    CUBLAS_TENSOR_OP_MATH = 1
    CUBLAS_PEDANTIC_MATH = 2
    CUBLAS_TF32_TENSOR_OP_MATH = 3
    CUBLAS_FP32_EMULATED_BF16X9_MATH = 4
    CUBLAS_FP64_EMULATED_FIXEDPOINT_MATH = 8
    CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION = 16


class cublasEmulationStrategy_t(IntEnum):
    CUBLAS_EMULATION_STRATEGY_DEFAULT = 0
    CUBLAS_EMULATION_STRATEGY_PERFORMANT = 1
    CUBLAS_EMULATION_STRATEGY_EAGER = 2


class cublasComputeType_t(IntEnum):
    CUBLAS_COMPUTE_16F = 64
    CUBLAS_COMPUTE_16F_PEDANTIC = 65
    CUBLAS_COMPUTE_32F = 68
    CUBLAS_COMPUTE_32F_PEDANTIC = 69
    CUBLAS_COMPUTE_64F = 70
    CUBLAS_COMPUTE_64F_PEDANTIC = 71
    CUBLAS_COMPUTE_32I = 72
    CUBLAS_COMPUTE_32I_PEDANTIC = 73
    CUBLAS_COMPUTE_32F_FAST_16F = 74
    CUBLAS_COMPUTE_32F_FAST_16BF = 75
    CUBLAS_COMPUTE_32F_FAST_TF32 = 77
    CUBLAS_COMPUTE_32F_EMULATED_16BFX9 = 78
    CUBLAS_COMPUTE_64F_EMULATED_FIXEDPOINT = 79


_ALGORITHMS = {
    "CUBLAS_GEMM_DEFAULT": -1,
    "CUBLAS_GEMM_DFALT": -1,
    **{f"CUBLAS_GEMM_ALGO{number}": number for number in range(24)},
    "CUBLAS_GEMM_DEFAULT_TENSOR_OP": 99,
    "CUBLAS_GEMM_DFALT_TENSOR_OP": 99,
    **{f"CUBLAS_GEMM_ALGO{number}_TENSOR_OP": 100 + number for number in range(16)},
    "CUBLAS_GEMM_AUTOTUNE": 999,
}
cublasGemmAlgo_t = IntEnum("cublasGemmAlgo_t", _ALGORITHMS)  # type: ignore[misc]

FP64_EMULATION_SINCE = cublas_helpers.FP64_EMULATION_SINCE
# Environment variables that weaken emulation. Setting one to 0 does not switch it off.
WEAKENS_EMULATION = {
    "CUBLAS_FIXEDPOINT_EMULATION_MANTISSA_BIT_COUNT": "can make emulation lose digits",
    "CUBLAS_EMULATION_SPECIAL_VALUES_SUPPORT_MASK": "can make emulation lose Inf and NaN",
}
LIBRARY = Library(
    "cuBLAS",
    cublasStatus_t,
    cublasPointerMode_t,
    cublasAtomicsMode_t,
    cublasMath_t,
    cublasEmulationStrategy_t,
    cublasComputeType_t,
    cublasGemmAlgo_t,
    declarations=[
        *cublas_helpers.DECLARATIONS,
        *cublas_table.DECLARATIONS,
        *cublas_extensions.DECLARATIONS,
        *cublas_batched.DECLARATIONS,
        *cublas_ex.DECLARATIONS,
    ],
)

create = LIBRARY.routines["cublasCreate"]
destroy = LIBRARY.routines["cublasDestroy"]
set_stream = LIBRARY.routines["cublasSetStream"]
get_stream = LIBRARY.routines["cublasGetStream"]
set_workspace = LIBRARY.routines["cublasSetWorkspace"]
get_pointer_mode = LIBRARY.routines["cublasGetPointerMode"]
set_math_mode = LIBRARY.routines["cublasSetMathMode"]
set_emulation_strategy = LIBRARY.routines["cublasSetEmulationStrategy"]


def _by_type(name: str, kinds: str = "fc") -> dict[DType, CFunction]:
    return {
        dtype: LIBRARY.routines[f"cublas{kind.letter.upper()}{name}"]
        for dtype, kind in BLAS_TYPES.items()
        if dtype.kind in kinds
    }


# These are the 64-bit forms wherever there is one, so that no size wraps.
GEMM = _by_type("gemm_64")
GEMM_3M = _by_type("gemm3m_64", "c")
GEMM_BATCHED = _by_type("gemmStridedBatched_64")
GETRF_BATCHED = _by_type("getrfBatched")
GETRS_BATCHED = _by_type("getrsBatched")
