"""cuBLAS's helpers: handles and their modes, versions, logging, and copies to and from the host."""

import ctypes

from gpulinalg._bindings.c_types import CType
from gpulinalg._bindings.prototypes.notation import (
    BYTES,
    CUBLAS_HANDLE,
    INDEX,
    INT,
    INTS_OUT,
    STREAM,
    STRING,
    VOID_IN,
    VOID_OUT,
    Declaration,
    Parameters,
    callback,
    enum,
    function,
    group,
    host,
    matrix,
    receiver,
    setting,
    workspace,
)

FP64_EMULATION_SINCE = (13, 1, 0)

_LOGGER = callback("cublasLogCallback", ctypes.c_char_p)
_HOST_IN, _HOST_OUT = host("const void"), host("void")


def _copy(name: str, parameters: Parameters) -> Declaration:
    stream = {"stream": STREAM} if name.endswith("Async") else {}
    return Declaration(f"{name}[_64]", parameters | stream, queues_work=True)


def _vectors(**ends: CType) -> Parameters:
    (x, source), (y, target) = ends.items()
    return {"n": INDEX, "elemSize": INDEX, x: source, "incx": INDEX, y: target, "incy": INDEX}


def _matrices(source: CType, target: CType) -> Parameters:
    sizes = group(rows=INDEX, cols=INDEX, elemSize=INDEX)
    return sizes | matrix("A", source) | matrix("B", target)


# fmt: off
DECLARATIONS = [
    function("cublasCreate_v2", handle=receiver(CUBLAS_HANDLE)),
    function("cublasDestroy_v2", handle=CUBLAS_HANDLE),
    function(
        "cublasSetWorkspace_v2",
        handle=CUBLAS_HANDLE, **workspace("workspace", VOID_OUT, "workspaceSizeInBytes", BYTES),
    ),
    *setting("cublas?Stream_v2", streamId=STREAM),
    *setting("cublas?PointerMode_v2", mode=enum("cublasPointerMode_t")),
    *setting("cublas?AtomicsMode", mode=enum("cublasAtomicsMode_t")),
    *setting("cublas?MathMode", mode=enum("cublasMath_t")),
    *setting("cublas?SmCountTarget", smCountTarget=INT),

    *setting(
        "cublas?EmulationStrategy", (12, 9, 0), emulationStrategy=enum("cublasEmulationStrategy_t")
    ),
    *setting(
        "cublas?EmulationSpecialValuesSupport", FP64_EMULATION_SINCE,
        mask=enum("cudaEmulationSpecialValuesSupport"),
    ),
    *setting(
        "cublas?FixedPointEmulationMantissaControl", FP64_EMULATION_SINCE,
        mantissaControl=enum("cudaEmulationMantissaControl"),
    ),
    *setting(
        "cublas?FixedPointEmulationMaxMantissaBitCount", FP64_EMULATION_SINCE,
        maxMantissaBitCount=INT,
    ),
    *setting(
        "cublas?FixedPointEmulationMantissaBitOffset", FP64_EMULATION_SINCE, mantissaBitOffset=INT
    ),
    *setting(
        "cublas?FixedPointEmulationMantissaBitCountPointer", FP64_EMULATION_SINCE,
        mantissaBitCount=INTS_OUT,
    ),

    function("cublasGetVersion_v2", handle=CUBLAS_HANDLE, version=host("int")),
    function("cublasGetProperty", type=enum("libraryPropertyType"), value=host("int")),
    function("cublasGetCudartVersion").returning(BYTES),
    function("cublasGetStatusName", status=enum("cublasStatus_t")).returning(STRING),
    function("cublasGetStatusString", status=enum("cublasStatus_t")).returning(STRING),
    function("cublasXerbla", srName=STRING, info=INT).returning(CType("void", None)),
    function(
        "cublasLoggerConfigure", logIsOn=INT, logToStdOut=INT, logToStdErr=INT, logFileName=STRING
    ),
    function("cublasSetLoggerCallback", userCallback=_LOGGER),
    function("cublasGetLoggerCallback", userCallback=receiver(_LOGGER)),

    _copy("cublasSetVector", _vectors(x=_HOST_IN, devicePtr=VOID_OUT)),
    _copy("cublasGetVector", _vectors(x=VOID_IN, y=_HOST_OUT)),
    _copy("cublasSetVectorAsync", _vectors(hostPtr=_HOST_IN, devicePtr=VOID_OUT)),
    _copy("cublasGetVectorAsync", _vectors(devicePtr=VOID_IN, hostPtr=_HOST_OUT)),
    _copy("cublasSetMatrix", _matrices(_HOST_IN, VOID_OUT)),
    _copy("cublasGetMatrix", _matrices(VOID_IN, _HOST_OUT)),
    _copy("cublasSetMatrixAsync", _matrices(_HOST_IN, VOID_OUT)),
    _copy("cublasGetMatrixAsync", _matrices(VOID_IN, _HOST_OUT)),
]
# fmt: on
