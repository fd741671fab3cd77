"""cuBLAS's routines for one vector or matrix that the table lacks, since BLAS does."""

from gpulinalg._bindings.prototypes.notation import (
    ALL_TYPES,
    FILL,
    HALF,
    IN,
    INDEX,
    INT,
    OPERATION,
    OUT,
    REAL_SCALAR,
    SCALAR,
    group,
    matrix,
    only,
    pointer,
    routine,
    vector,
)

PRODUCT = group(transa=OPERATION, transb=OPERATION, m=INDEX, n=INDEX, k=INDEX)
RANK_K = group(uplo=FILL, trans=OPERATION, n=INDEX, k=INDEX)

_COMPLEX = only("CZ")
_LOWER_CASE = {letter.lower(): types for letter, types in ALL_TYPES.items()}
_SYMMETRIC = group(uplo=FILL, n=INDEX, alpha=SCALAR)
_FACTORS = group(alpha=SCALAR, **matrix("A", IN), **matrix("B", IN))
_GEMM = group(**PRODUCT, **_FACTORS, beta=SCALAR, **matrix("C", OUT))

# fmt: off
DECLARATIONS = [
    routine(
        "cublasI?amin_v2[_64]", _LOWER_CASE,
        n=INDEX, **vector("x", IN), result=pointer("{I}", "result"),
    ),
    routine(
        "cublas?rot_v2[_64]", _COMPLEX,
        n=INDEX, **vector("x", OUT), **vector("y", OUT), c=REAL_SCALAR, s=SCALAR,
    ),
    routine(
        "cublas?symv_v2[_64]", _COMPLEX,
        **_SYMMETRIC, **matrix("A", IN), **vector("x", IN), beta=SCALAR, **vector("y", OUT),
    ),
    routine("cublas?syr_v2[_64]", _COMPLEX, **_SYMMETRIC, **vector("x", IN), **matrix("A", OUT)),
    routine(
        "cublas?syr2_v2[_64]", _COMPLEX,
        **_SYMMETRIC, **vector("x", IN), **vector("y", IN), **matrix("A", OUT),
    ),
    routine("cublas?gemm[_64]", HALF, **_GEMM),
    routine("cublas?gemm3m[_64]", _COMPLEX, **_GEMM),
    routine("cublas?syrkx[_64]", **RANK_K, **_FACTORS, beta=SCALAR, **matrix("C", OUT)),
    routine(
        "cublas?herkx[_64]", _COMPLEX, **RANK_K, **_FACTORS, beta=REAL_SCALAR, **matrix("C", OUT)
    ),
    routine("cublas?tpttr", uplo=FILL, n=INT, AP=IN, **matrix("A", OUT)),
    routine("cublas?trttp", uplo=FILL, n=INT, **matrix("A", IN), AP=OUT),
]
# fmt: on
