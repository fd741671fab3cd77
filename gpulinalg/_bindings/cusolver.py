"""cuSOLVER prototypes."""

import ctypes
from enum import IntEnum
from typing import Any, NamedTuple

from gpulinalg._base.dtypes import BLAS_TYPES, DType
from gpulinalg._bindings import c_types as c
from gpulinalg._bindings.c_types import INT, INT64, SIZE, STREAM, CType, enum, pointer
from gpulinalg._bindings.defects import TRTRI_WORKSPACE
from gpulinalg._bindings.library import CFunction, Library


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


class cusolverEigMode_t(IntEnum):
    CUSOLVER_EIG_MODE_NOVECTOR = 0
    CUSOLVER_EIG_MODE_VECTOR = 1


SYEV_BATCHED_SINCE = (11, 7, 1)
LIBRARY = Library("cuSOLVER", cusolverStatus_t, cusolverEigMode_t)
declare = LIBRARY.declare

HANDLE = CType("cusolverDnHandle_t", ctypes.c_void_p)
DATA_TYPES = {dtype: c.cudaDataType[kind.cuda_name] for dtype, kind in BLAS_TYPES.items()}

create = declare("cusolverDnCreate", handle=pointer("cusolverDnHandle_t"))
destroy = declare("cusolverDnDestroy", handle=HANDLE)
set_stream = declare("cusolverDnSetStream", handle=HANDLE, streamId=STREAM)
get_stream = declare("cusolverDnGetStream", handle=HANDLE, streamId=pointer("cudaStream_t"))
declare("cusolverGetProperty", type=enum(c.libraryPropertyType), value=pointer("int"))

PARAMS = CType("cusolverDnParams_t", ctypes.c_void_p)
declare("cusolverDnCreateParams", params=pointer("cusolverDnParams_t"))
declare("cusolverDnDestroyParams", params=PARAMS)

_TYPE, _FILL, _MODE = enum(c.cudaDataType), enum(c.cublasFillMode_t), enum(cusolverEigMode_t)
_DATA, _CONSTANT, _INFO = pointer("void"), pointer("const void"), pointer("int")
_LETTER = CType("signed char", ctypes.c_byte)


class WithWorkspace(NamedTuple):
    """A routine, and the query of its workspace."""

    query: CFunction
    run: CFunction


def _declare_with_workspace(name: str, after: dict[str, CType], **before: CType) -> WithWorkspace:
    """`before` and `after` are the parameters around the four of the workspace."""
    # A query takes no pivots and no results, and in every routine but Xtrtri's only constants.
    constant = _DATA if name == "trtri" else _CONSTANT
    asked = {key: constant if kind is _DATA else kind for key, kind in before.items()}
    asked.pop("ipiv", None)
    sizes = {f"workspaceInBytesOn{side}": pointer("size_t") for side in ("Device", "Host")}
    counts = {key: kind for key, kind in after.items() if kind is INT64}
    # fmt: off
    return WithWorkspace(
        declare(f"cusolverDnX{name}_bufferSize", handle=HANDLE, **asked, **sizes, **counts),
        declare(
            f"cusolverDnX{name}", handle=HANDLE, **before,
            bufferOnDevice=_DATA, workspaceInBytesOnDevice=SIZE,
            bufferOnHost=_DATA, workspaceInBytesOnHost=SIZE, **after,
        ),
    )
    # fmt: on


def _matrix(name: str, data: CType = _DATA) -> dict[str, CType]:
    return {f"dataType{name}": _TYPE, name: data, f"ld{name.lower()}": INT64}


# fmt: off
trtri = _declare_with_workspace(
    "trtri", {"devInfo": _INFO}, uplo=_FILL, diag=enum(c.cublasDiagType_t), n=INT64, **_matrix("A")
)
potrf = _declare_with_workspace(
    "potrf", {"info": _INFO}, params=PARAMS, uplo=_FILL, n=INT64, **_matrix("A"), computeType=_TYPE
)
getrf = _declare_with_workspace(
    "getrf", {"info": _INFO},
    params=PARAMS, m=INT64, n=INT64, **_matrix("A"), ipiv=pointer("int64_t"), computeType=_TYPE,
)
getrs = declare(
    "cusolverDnXgetrs",
    handle=HANDLE, params=PARAMS, trans=enum(c.cublasOperation_t), n=INT64, nrhs=INT64,
    **_matrix("A", _CONSTANT), ipiv=pointer("const int64_t"), **_matrix("B"), info=_INFO,
)
geqrf = _declare_with_workspace(
    "geqrf", {"info": _INFO},
    params=PARAMS, m=INT64, n=INT64, **_matrix("A"), dataTypeTau=_TYPE, tau=_DATA,
    computeType=_TYPE,
)
syevd, syev_batched = (
    _declare_with_workspace(
        name, {"info": _INFO, **count},
        params=PARAMS, jobz=_MODE, uplo=_FILL, n=INT64, **_matrix("A"), dataTypeW=_TYPE, W=_DATA,
        computeType=_TYPE,
    )
    for name, count in (("syevd", {}), ("syevBatched", {"batchSize": INT64}))
)
gesvd = _declare_with_workspace(
    "gesvd", {"info": _INFO},
    params=PARAMS, jobu=_LETTER, jobvt=_LETTER, m=INT64, n=INT64, **_matrix("A"),
    dataTypeS=_TYPE, S=_DATA, **_matrix("U"), **_matrix("VT"), computeType=_TYPE,
)
gesvdp = _declare_with_workspace(
    "gesvdp", {"d_info": _INFO, "h_err_sigma": pointer("double")},
    params=PARAMS, jobz=_MODE, econ=INT, m=INT64, n=INT64, **_matrix("A"),
    dataTypeS=_TYPE, S=_DATA, **_matrix("U"), **_matrix("V"), computeType=_TYPE,
)
# fmt: on


def _declare_orgqr(dtype: DType) -> WithWorkspace:
    """It has no 64-bit form, and counts its workspace in elements."""
    letter, element = BLAS_TYPES[dtype].letter.upper(), BLAS_TYPES[dtype].c_name
    name = f"cusolverDn{letter}{'ungqr' if dtype.kind == 'c' else 'orgqr'}"
    source, target = pointer(f"const {element}"), pointer(element)
    sizes = {"handle": HANDLE, "m": INT, "n": INT, "k": INT}
    return WithWorkspace(
        declare(f"{name}_bufferSize", **sizes, A=source, lda=INT, tau=source, lwork=pointer("int")),
        declare(name, **sizes, A=target, lda=INT, tau=source, work=target, lwork=INT, info=_INFO),
    )


ORGQR = {dtype: _declare_orgqr(dtype) for dtype in BLAS_TYPES}


def _count_trtri_workspace_in_bytes(*arguments: Any) -> None:
    """Before cuSOLVER 11.6.1 the query counts elements, and Xtrtri overruns such a buffer."""
    if not TRTRI_WORKSPACE.is_in(LIBRARY.version):
        return
    *_, data_type, _matrix, _lda, device_size, host_size = arguments
    itemsize = next(dtype.itemsize for dtype, code in DATA_TYPES.items() if code == data_type)
    for size in (device_size, host_size):
        ctypes.cast(size, ctypes.POINTER(ctypes.c_size_t))[0] *= itemsize


trtri.query.correction = _count_trtri_workspace_in_bytes
