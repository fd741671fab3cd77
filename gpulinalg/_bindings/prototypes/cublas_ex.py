"""cuBLAS's Ex routines, which take the types of their operands as arguments."""

from gpulinalg._bindings.c_types import CType
from gpulinalg._bindings.prototypes.cublas_batched import grouped_gemm
from gpulinalg._bindings.prototypes.cublas_extensions import PRODUCT, RANK_K
from gpulinalg._bindings.prototypes.notation import (
    DATA_TYPE,
    INDEX,
    REAL_SCALAR,
    SCALAR,
    STRIDE,
    VOID_IN,
    VOID_OUT,
    Parameters,
    enum,
    group,
    host,
    only,
    pointer,
    routine,
)

_READ, _WRITTEN = pointer("const void", "scalar"), pointer("void", "result")
_TABLE_IN, _TABLE_OUT = pointer("const void* const", "table"), pointer("void* const", "table")


def _numbers(type_name: str, **numbers: CType) -> Parameters:
    """Declare scalars or results, and after them the parameter that gives their type."""
    typed = {name: kind._replace(typed_by=type_name) for name, kind in numbers.items()}
    return typed | {type_name: DATA_TYPE}


def _vector(name: str, kind: CType) -> Parameters:
    return {name: kind, f"{name}Type": DATA_TYPE, f"inc{name}": INDEX}


def _matrix(name: str, kind: CType) -> Parameters:
    return {name: kind, f"{name[0]}type": DATA_TYPE, f"ld{name[0].lower()}": INDEX}


_X_IN, _X_OUT = {"n": INDEX, **_vector("x", VOID_IN)}, {"n": INDEX, **_vector("x", VOID_OUT)}
_Y_IN, _Y_OUT = _vector("y", VOID_IN), _vector("y", VOID_OUT)
_A, _B, _C = _matrix("A", VOID_IN), _matrix("B", VOID_IN), _matrix("C", VOID_OUT)
_ALPHA, _RESULT = _numbers("alphaType", alpha=_READ), _numbers("resultType", result=_WRITTEN)
_POSITION = pointer("{I}", "result")
_COMPUTE_TYPE, _GROUPED_TYPE = enum("cublasComputeType_t"), enum("cudaDataType_t")
_METHOD = group(computeType=_COMPUTE_TYPE, algo=enum("cublasGemmAlgo_t"))
_FACTOR = _READ._replace(typed_by="computeType")
_GEMM = group(**PRODUCT, alpha=SCALAR, **_A, **_B, beta=SCALAR, **_C)
_SYRK = group(**RANK_K, alpha=SCALAR, **_A, beta=SCALAR, **_C)
_HERK = group(**RANK_K, alpha=REAL_SCALAR, **_A, beta=REAL_SCALAR, **_C)

# The header spells executionType in two ways.
# fmt: off
DECLARATIONS = [
    routine("cublasNrm2Ex[_64]", **_X_IN, **_RESULT, executionType=DATA_TYPE),
    routine("cublasAsumEx[_64]", **_X_IN, **_RESULT, executiontype=DATA_TYPE),
    routine("cublasDotEx[_64]", **_X_IN, **_Y_IN, **_RESULT, executionType=DATA_TYPE),
    routine("cublasDotcEx[_64]", **_X_IN, **_Y_IN, **_RESULT, executionType=DATA_TYPE),
    routine("cublasIamaxEx[_64]", **_X_IN, result=_POSITION),
    routine("cublasIaminEx[_64]", **_X_IN, result=_POSITION),
    routine("cublasCopyEx[_64]", **_X_IN, **_Y_OUT),
    routine("cublasSwapEx[_64]", **_X_OUT, **_Y_OUT),
    routine(
        "cublasScalEx[_64]", n=INDEX, **_ALPHA, **_vector("x", VOID_OUT), executionType=DATA_TYPE
    ),
    routine(
        "cublasAxpyEx[_64]",
        n=INDEX, **_ALPHA, **_vector("x", VOID_IN), **_Y_OUT, executiontype=DATA_TYPE,
    ),
    routine(
        "cublasRotEx[_64]",
        **_X_OUT, **_Y_OUT, **_numbers("csType", c=_READ, s=_READ), executiontype=DATA_TYPE,
    ),
    routine(
        "cublasRotgEx",
        **_numbers("abType", a=_WRITTEN, b=_WRITTEN), **_numbers("csType", c=_WRITTEN, s=_WRITTEN),
        executiontype=DATA_TYPE,
    ),
    routine(
        "cublasRotmEx[_64]",
        **_X_OUT, **_Y_OUT, **_numbers("paramType", param=_READ._replace(length=5)),
        executiontype=DATA_TYPE,
    ),
    routine(
        "cublasRotmgEx",
        **_numbers("d1Type", d1=_WRITTEN), **_numbers("d2Type", d2=_WRITTEN),
        **_numbers("x1Type", x1=_WRITTEN), **_numbers("y1Type", y1=_READ),
        **_numbers("paramType", param=_WRITTEN._replace(length=5)), executiontype=DATA_TYPE,
    ),

    routine("cublas?gemmEx[_64]", only("SC"), **_GEMM),
    routine("cublas?gemm3mEx[_64]", only("C"), **_GEMM),
    routine("cublas?syrkEx[_64]", only("C"), **_SYRK),
    routine("cublas?syrk3mEx[_64]", only("C"), **_SYRK),
    routine("cublas?herkEx[_64]", only("C"), **_HERK),
    routine("cublas?herk3mEx[_64]", only("C"), **_HERK),
    routine(
        "cublasGemmEx[_64]", **PRODUCT, alpha=_FACTOR, **_A, **_B, beta=_FACTOR, **_C, **_METHOD
    ),
    routine(
        "cublasGemmBatchedEx[_64]",
        **PRODUCT, alpha=_FACTOR, **_matrix("Aarray", _TABLE_IN), **_matrix("Barray", _TABLE_IN),
        beta=_FACTOR, **_matrix("Carray", _TABLE_OUT), batchCount=INDEX, **_METHOD,
    ),
    routine(
        "cublasGemmStridedBatchedEx[_64]",
        **PRODUCT, alpha=_FACTOR, **_A, strideA=STRIDE, **_B, strideB=STRIDE,
        beta=_FACTOR, **_C, strideC=STRIDE, batchCount=INDEX, **_METHOD,
    ),
    routine(
        "cublasGemmGroupedBatchedEx[_64]",
        **grouped_gemm(
            host("const void")._replace(typed_by="computeType"),
            group(Aarray=_TABLE_IN, Atype=_GROUPED_TYPE),
            group(Barray=_TABLE_IN, Btype=_GROUPED_TYPE),
            group(Carray=_TABLE_OUT, Ctype=_GROUPED_TYPE),
        ),
        computeType=_COMPUTE_TYPE,
    ),
]
# fmt: on
