"""The C types that prototypes are written in, and the enums that both libraries share."""

import ctypes
from enum import IntEnum
from typing import Any, NamedTuple


class CType(NamedTuple):
    spelling: str  # as in the header, which the tests compare it with
    ctype: Any
    scalar: str = ""  # for alpha and beta: the NumPy name of the type pointed to


INT = CType("int", ctypes.c_int)
INT64 = CType("int64_t", ctypes.c_int64)
LONG_LONG = CType("long long int", ctypes.c_longlong)
SIZE = CType("size_t", ctypes.c_size_t)
STREAM = CType("cudaStream_t", ctypes.c_void_p)


# An address as a ready C argument, for CFunction.call_converted.
as_pointer = ctypes.c_void_p.from_param


def pointer(target: str, scalar: str = "") -> CType:
    return CType(f"{target}*", ctypes.c_void_p, scalar)


def enum(values: type[IntEnum]) -> CType:
    return CType(values.__name__, ctypes.c_int)


class cublasOperation_t(IntEnum):
    CUBLAS_OP_N = 0
    CUBLAS_OP_T = 1
    CUBLAS_OP_C = 2


class cublasFillMode_t(IntEnum):
    CUBLAS_FILL_MODE_LOWER = 0
    CUBLAS_FILL_MODE_UPPER = 1


class cublasDiagType_t(IntEnum):
    CUBLAS_DIAG_NON_UNIT = 0
    CUBLAS_DIAG_UNIT = 1


class cublasSideMode_t(IntEnum):
    CUBLAS_SIDE_LEFT = 0
    CUBLAS_SIDE_RIGHT = 1


class cudaDataType(IntEnum):
    CUDA_R_32F = 0
    CUDA_R_64F = 1
    CUDA_C_32F = 4
    CUDA_C_64F = 5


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
    libraryPropertyType,
)
