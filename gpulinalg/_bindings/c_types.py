"""The C type of a parameter, and the enums that both libraries share."""

import ctypes
from enum import IntEnum
from typing import Any, Literal, NamedTuple, TypeAlias

# What a parameter is for, which its C type alone does not say.
Role: TypeAlias = Literal[
    "value",  # a number or an enum, passed by value
    "device",  # a pointer to device memory
    "host",  # a pointer to host memory
    "scalar",  # a pointer to an input such as alpha, which lies where the pointer mode says
    "result",  # a pointer to an output, which lies where the pointer mode says
    "host scalar",  # a pointer to an input that always lies on the host
    "table",  # a pointer to an array of device pointers, which is itself on the device
    "opaque",  # a handle, a stream or the like
    "receiver",  # a pointer to the place where a handle or another pointer is returned
    "string",
    "callback",
]


class CType(NamedTuple):
    spelling: str  # as in the header, which the tests compare it with
    ctype: Any
    role: Role = "value"
    typed_by: str = ""  # for a void pointer, the parameter that gives the type pointed to
    sized_by: str = ""  # for a workspace, the parameter that gives its size
    length: int = 1  # for a scalar or a result, the number of elements
    signature: Any = None  # for a callback, its ctypes function type

    @property
    def target(self) -> str:
        """The C type that a pointer points to, without const."""
        return self.spelling.removeprefix("const ").removesuffix("*")

    @property
    def is_const(self) -> bool:
        return self.spelling.startswith("const ")


# Turns an address into a C argument for CFunction.call_converted.
as_pointer = ctypes.c_void_p.from_param


class cublasOperation_t(IntEnum):
    CUBLAS_OP_N = 0
    CUBLAS_OP_T = 1
    CUBLAS_OP_C = 2
    CUBLAS_OP_HERMITAN = 2
    CUBLAS_OP_CONJG = 3


class cublasFillMode_t(IntEnum):
    CUBLAS_FILL_MODE_LOWER = 0
    CUBLAS_FILL_MODE_UPPER = 1
    CUBLAS_FILL_MODE_FULL = 2


class cublasDiagType_t(IntEnum):
    CUBLAS_DIAG_NON_UNIT = 0
    CUBLAS_DIAG_UNIT = 1


class cublasSideMode_t(IntEnum):
    CUBLAS_SIDE_LEFT = 0
    CUBLAS_SIDE_RIGHT = 1


class cudaDataType(IntEnum):
    CUDA_R_32F = 0
    CUDA_R_64F = 1
    CUDA_R_16F = 2
    CUDA_R_8I = 3
    CUDA_C_32F = 4
    CUDA_C_64F = 5
    CUDA_C_16F = 6
    CUDA_C_8I = 7
    CUDA_R_8U = 8
    CUDA_C_8U = 9
    CUDA_R_32I = 10
    CUDA_C_32I = 11
    CUDA_R_32U = 12
    CUDA_C_32U = 13
    CUDA_R_16BF = 14
    CUDA_C_16BF = 15
    CUDA_R_4I = 16
    CUDA_C_4I = 17
    CUDA_R_4U = 18
    CUDA_C_4U = 19
    CUDA_R_16I = 20
    CUDA_C_16I = 21
    CUDA_R_16U = 22
    CUDA_C_16U = 23
    CUDA_R_64I = 24
    CUDA_C_64I = 25
    CUDA_R_64U = 26
    CUDA_C_64U = 27
    CUDA_R_8F_E4M3 = 28
    CUDA_R_8F_UE4M3 = 28
    CUDA_R_8F_E5M2 = 29
    CUDA_R_8F_UE8M0 = 30
    CUDA_R_6F_E2M3 = 31
    CUDA_R_6F_E3M2 = 32
    CUDA_R_4F_E2M1 = 33
    CUDA_R_8F_UE5M3 = 34


class cudaEmulationStrategy(IntEnum):
    CUDA_EMULATION_STRATEGY_DEFAULT = 0
    CUDA_EMULATION_STRATEGY_PERFORMANT = 1
    CUDA_EMULATION_STRATEGY_EAGER = 2


class cudaEmulationMantissaControl(IntEnum):
    CUDA_EMULATION_MANTISSA_CONTROL_DYNAMIC = 0
    CUDA_EMULATION_MANTISSA_CONTROL_FIXED = 1


class cudaEmulationSpecialValuesSupport(IntEnum):
    CUDA_EMULATION_SPECIAL_VALUES_SUPPORT_NONE = 0
    CUDA_EMULATION_SPECIAL_VALUES_SUPPORT_INFINITY = 1
    CUDA_EMULATION_SPECIAL_VALUES_SUPPORT_NAN = 2
    CUDA_EMULATION_SPECIAL_VALUES_SUPPORT_DEFAULT = 0xFFFF


class libraryPropertyType(IntEnum):
    MAJOR_VERSION = 0
    MINOR_VERSION = 1
    PATCH_LEVEL = 2


SHARED_ENUMS: tuple[type[IntEnum], ...] = (
    cublasOperation_t,
    cublasFillMode_t,
    cublasDiagType_t,
    cublasSideMode_t,
    cudaDataType,
    cudaEmulationStrategy,
    cudaEmulationMantissaControl,
    cudaEmulationSpecialValuesSupport,
    libraryPropertyType,
)
