"""cuSOLVER prototypes."""

import ctypes
from enum import IntEnum
from typing import Any

from gpulinalg._bindings import c_types as c
from gpulinalg._bindings.c_types import INT64, SIZE, STREAM, CType, enum, pointer
from gpulinalg._bindings.defects import TRTRI_WORKSPACE
from gpulinalg._bindings.library import Library
from gpulinalg._dtypes import BLAS_TYPES


class cusolverStatus_t(IntEnum):
    CUSOLVER_STATUS_SUCCESS = 0
    CUSOLVER_STATUS_NOT_INITIALIZED = 1
    CUSOLVER_STATUS_ALLOC_FAILED = 2
    CUSOLVER_STATUS_INVALID_VALUE = 3
    CUSOLVER_STATUS_ARCH_MISMATCH = 4
    CUSOLVER_STATUS_MAPPING_ERROR = 5
    CUSOLVER_STATUS_EXECUTION_FAILED = 6
    CUSOLVER_STATUS_INTERNAL_ERROR = 7
    CUSOLVER_STATUS_MATRIX_TYPE_NOT_SUPPORTED = 8
    CUSOLVER_STATUS_NOT_SUPPORTED = 9
    CUSOLVER_STATUS_ZERO_PIVOT = 10
    CUSOLVER_STATUS_INVALID_LICENSE = 11
    CUSOLVER_STATUS_INVALID_WORKSPACE = 31


LIBRARY = Library("cuSOLVER", cusolverStatus_t)
declare = LIBRARY.declare

HANDLE = CType("cusolverDnHandle_t", ctypes.c_void_p)
DATA_TYPES = {dtype: c.cudaDataType[kind.cuda_name] for dtype, kind in BLAS_TYPES.items()}

create = declare("cusolverDnCreate", handle=pointer("cusolverDnHandle_t"))
destroy = declare("cusolverDnDestroy", handle=HANDLE)
set_stream = declare("cusolverDnSetStream", handle=HANDLE, streamId=STREAM)
get_stream = declare("cusolverDnGetStream", handle=HANDLE, streamId=pointer("cudaStream_t"))
declare("cusolverGetProperty", type=enum(c.libraryPropertyType), value=pointer("int"))

# fmt: off
trtri_buffer_size = declare(
    "cusolverDnXtrtri_bufferSize",
    handle=HANDLE, uplo=enum(c.cublasFillMode_t), diag=enum(c.cublasDiagType_t), n=INT64,
    dataTypeA=enum(c.cudaDataType), A=pointer("void"), lda=INT64,
    workspaceInBytesOnDevice=pointer("size_t"), workspaceInBytesOnHost=pointer("size_t"),
)
trtri = declare(
    "cusolverDnXtrtri",
    handle=HANDLE, uplo=enum(c.cublasFillMode_t), diag=enum(c.cublasDiagType_t), n=INT64,
    dataTypeA=enum(c.cudaDataType), A=pointer("void"), lda=INT64,
    bufferOnDevice=pointer("void"), workspaceInBytesOnDevice=SIZE,
    bufferOnHost=pointer("void"), workspaceInBytesOnHost=SIZE, devInfo=pointer("int"),
)
# fmt: on


def _count_trtri_workspace_in_bytes(*arguments: Any) -> None:
    """Before cuSOLVER 11.6.1 the query counts elements, and Xtrtri overruns such a buffer."""
    if not TRTRI_WORKSPACE.applies({LIBRARY.title: LIBRARY.version}, ()):
        return
    *_, data_type, _matrix, _lda, device_size, host_size = arguments
    itemsize = next(dtype.itemsize for dtype, code in DATA_TYPES.items() if code == data_type)
    for size in (device_size, host_size):
        ctypes.cast(size, ctypes.POINTER(ctypes.c_size_t))[0] *= itemsize


trtri_buffer_size.correction = _count_trtri_workspace_in_bytes
