"""cuBLAS's routines for batches, given by arrays of pointers or by strides."""

from gpulinalg._bindings.c_types import CType
from gpulinalg._bindings.prototypes.cublas_extensions import PRODUCT
from gpulinalg._bindings.prototypes.notation import (
    ALL_TYPES,
    DIAG,
    FILL,
    HALF,
    IN,
    INDEX,
    INT,
    INTS_IN,
    INTS_OUT,
    OPERATION,
    OUT,
    SCALAR,
    SIDE,
    STRIDE,
    Parameters,
    Types,
    group,
    host,
    matrix,
    only,
    pointer,
    routine,
    vector,
)

_TABLE_IN, _TABLE_OUT = pointer("const {T}* const", "table"), pointer("{T}* const", "table")
# In gemv, {S} is the type of the scalars and {Y} that of y.
_GEMV_TYPES: Types = {
    **{letter: dict.fromkeys("TSY", types["T"]) for letter, types in ALL_TYPES.items()},
    "HSH": {"T": "__half", "S": "float", "Y": "__half"},
    "HSS": {"T": "__half", "S": "float", "Y": "float"},
    "TST": {"T": "__nv_bfloat16", "S": "float", "Y": "__nv_bfloat16"},
    "TSS": {"T": "__nv_bfloat16", "S": "float", "Y": "float"},
}
_GEMV_SCALAR = pointer("const {S}", "scalar")
_GEMV = group(trans=OPERATION, m=INDEX, n=INDEX, alpha=_GEMV_SCALAR)

# fmt: off
_GEMM_BY_POINTERS = group(
    **PRODUCT, alpha=SCALAR, **matrix("Aarray", _TABLE_IN), **matrix("Barray", _TABLE_IN),
    beta=SCALAR, **matrix("Carray", _TABLE_OUT), batchCount=INDEX,
)
_GEMM_BY_STRIDES = group(
    **PRODUCT, alpha=SCALAR, **matrix("A", IN), strideA=STRIDE, **matrix("B", IN), strideB=STRIDE,
    beta=SCALAR, **matrix("C", OUT), strideC=STRIDE, batchCount=INDEX,
)


def grouped_gemm(scalars: CType, a: Parameters, b: Parameters, c: Parameters) -> Parameters:
    """Declare a grouped gemm, whose host arrays have one element for each group."""
    flags, sizes = host("const cublasOperation_t"), host("const {I}")
    return group(
        transa_array=flags, transb_array=flags, m_array=sizes, n_array=sizes, k_array=sizes,
        alpha_array=scalars, **a, lda_array=sizes, **b, ldb_array=sizes,
        beta_array=scalars, **c, ldc_array=sizes, group_count=INDEX, group_size=sizes,
    )


DECLARATIONS = [
    routine(
        "cublas?gemvBatched[_64]", _GEMV_TYPES,
        **_GEMV, **matrix("Aarray", _TABLE_IN), **vector("xarray", _TABLE_IN),
        beta=_GEMV_SCALAR, **vector("yarray", pointer("{Y}* const", "table")), batchCount=INDEX,
    ),
    routine(
        "cublas?gemvStridedBatched[_64]", _GEMV_TYPES,
        **_GEMV, **matrix("A", IN), strideA=STRIDE, **vector("x", IN), stridex=STRIDE,
        beta=_GEMV_SCALAR, **vector("y", pointer("{Y}")), stridey=STRIDE, batchCount=INDEX,
    ),
    routine("cublas?gemmBatched[_64]", {**ALL_TYPES, **HALF}, **_GEMM_BY_POINTERS),
    routine("cublas?gemm3mBatched[_64]", only("C"), **_GEMM_BY_POINTERS),
    routine("cublas?gemmStridedBatched[_64]", HALF, **_GEMM_BY_STRIDES),  # The table has the rest.
    routine("cublas?gemm3mStridedBatched[_64]", only("C"), **_GEMM_BY_STRIDES),
    routine(
        "cublas?gemmGroupedBatched[_64]", only("SD"),
        **grouped_gemm(
            host("const {T}"), {"Aarray": _TABLE_IN}, {"Barray": _TABLE_IN}, {"Carray": _TABLE_OUT}
        ),
    ),
    routine(
        "cublas?trsmBatched[_64]",
        side=SIDE, uplo=FILL, trans=OPERATION, diag=DIAG, m=INDEX, n=INDEX, alpha=SCALAR,
        **matrix("A", _TABLE_IN), **matrix("B", _TABLE_OUT), batchCount=INDEX,
    ),
    routine(
        "cublas?getrfBatched",
        n=INT, **matrix("A", _TABLE_OUT), P=INTS_OUT, info=INTS_OUT, batchSize=INT,
    ),
    routine(
        "cublas?getriBatched",
        n=INT, **matrix("A", _TABLE_IN), P=INTS_IN, **matrix("C", _TABLE_OUT),
        info=INTS_OUT, batchSize=INT,
    ),
    routine(
        "cublas?matinvBatched",
        n=INT, **matrix("A", _TABLE_IN), Ainv=_TABLE_OUT, lda_inv=INT, info=INTS_OUT, batchSize=INT,
    ),
    # In these three, info only names a bad argument, and lies on the host.
    routine(
        "cublas?getrsBatched",
        trans=OPERATION, n=INT, nrhs=INT, **matrix("Aarray", _TABLE_IN), devIpiv=INTS_IN,
        **matrix("Barray", _TABLE_OUT), info=host("int"), batchSize=INT,
    ),
    routine(
        "cublas?geqrfBatched",
        m=INT, n=INT, **matrix("Aarray", _TABLE_OUT), TauArray=_TABLE_OUT,
        info=host("int"), batchSize=INT,
    ),
    routine(
        "cublas?gelsBatched",
        trans=OPERATION, m=INT, n=INT, nrhs=INT, **matrix("Aarray", _TABLE_OUT),
        **matrix("Carray", _TABLE_OUT), info=host("int"), devInfoArray=INTS_OUT, batchSize=INT,
    ),
]
# fmt: on
