"""cuSOLVER's generic X routines, which take 64-bit sizes and the types of their operands."""

from gpulinalg._bindings.c_types import CType
from gpulinalg._bindings.prototypes.cusolver_eigen import PROBLEM_TYPE, RANGE
from gpulinalg._bindings.prototypes.cusolver_helpers import PARAMS
from gpulinalg._bindings.prototypes.notation import (
    BYTES,
    DATA_TYPE,
    DIAG,
    FILL,
    INT,
    INT64,
    INTS_OUT,
    JOB,
    LETTER,
    OPERATION,
    VOID_IN,
    VOID_OUT,
    Parameters,
    enum,
    group,
    host,
    matrix,
    pointer,
    routine,
    workspace,
)


def _numbers(name: str, kind: CType = VOID_OUT) -> Parameters:
    """Declare an array such as W or d_W, after the parameter that gives its type."""
    plain = name.removeprefix("d_")
    return {f"dataType{plain[0].upper()}{plain[1:]}": DATA_TYPE, name: kind}


def _matrix(name: str, kind: CType = VOID_OUT) -> Parameters:
    return _numbers(name, kind) | matrix(name, kind, INT64)


_A, _FACTOR, _B = _matrix("A"), _matrix("A", VOID_IN), _matrix("B")
_TRIANGLE, _GENERAL = group(uplo=FILL, n=INT64, **_A), group(m=INT64, n=INT64, **_A)
_PENCIL = group(uplo=FILL, n=INT64, **_matrix("d_A"), **_matrix("d_B"))
_PIVOTS_IN, _PIVOTS_OUT = pointer("const int64_t"), pointer("int64_t")
_SYSTEM = group(n=INT64, nrhs=INT64, **_FACTOR, ipiv=_PIVOTS_IN, **_B)
_BOUND = pointer("void", "host scalar")._replace(typed_by="dataTypeW")
_SUBSET = group(vl=_BOUND, vu=_BOUND, il=INT64, iu=INT64)
_BUFFERS = {
    **workspace("bufferOnDevice", VOID_OUT, "workspaceInBytesOnDevice", BYTES),
    **workspace("bufferOnHost", host("void"), "workspaceInBytesOnHost", BYTES),
}
_COMPUTE = group(computeType=DATA_TYPE, **_BUFFERS)
_END = group(**_COMPUTE, info=INTS_OUT)
_DEVICE_DOUBLE = pointer("double")

# fmt: off
DECLARATIONS = [
    # Linear systems
    routine(
        "cusolverDnXtrtri", uplo=FILL, diag=DIAG, n=INT64, **_A, **_BUFFERS, devInfo=INTS_OUT
    ).with_query(unchanged="A"),
    routine("cusolverDnXpotrf", params=PARAMS, **_TRIANGLE, **_END).with_query(),
    routine(
        "cusolverDnXpotrs",
        params=PARAMS, uplo=FILL, n=INT64, nrhs=INT64, **_FACTOR, **_B, info=INTS_OUT,
    ),
    routine(
        "cusolverDnXgetrf", params=PARAMS, **_GENERAL, ipiv=_PIVOTS_OUT, **_END
    ).with_query(omit="ipiv"),
    routine("cusolverDnXgetrs", params=PARAMS, trans=OPERATION, **_SYSTEM, info=INTS_OUT),
    routine(
        "cusolverDnXsytrf", params=PARAMS, **_TRIANGLE, ipiv=_PIVOTS_OUT, **_END
    ).with_query().since(12, 3, 2),
    routine(
        "cusolverDnXhetrf", params=PARAMS, **_TRIANGLE, ipiv=_PIVOTS_OUT, **_END
    ).with_query().since(12, 3, 2),
    routine(
        "cusolverDnXsytrs", uplo=FILL, **_SYSTEM, **_BUFFERS, info=INTS_OUT
    ).with_query(unchanged="B"),
    routine(
        "cusolverDnXhetrs", params=PARAMS, uplo=FILL, **_SYSTEM, **_BUFFERS, info=INTS_OUT
    ).with_query(unchanged="B").since(12, 3, 2),

    # QR
    routine("cusolverDnXgeqrf", params=PARAMS, **_GENERAL, **_numbers("tau"), **_END).with_query(),
    routine(
        "cusolverDnXlarft",
        params=PARAMS, direct=enum("cusolverDirectMode_t"), storev=enum("cusolverStorevMode_t"),
        n=INT64, k=INT64, **_matrix("V", VOID_IN), **_numbers("tau", VOID_IN), **_matrix("T"),
        **_COMPUTE,
    ).with_query(unchanged="T").since(11, 6, 0),

    # Eigenproblems
    routine(
        "cusolverDnXsyevd", params=PARAMS, jobz=JOB, **_TRIANGLE, **_numbers("W"), **_END
    ).with_query(),
    routine(
        "cusolverDnXsyevBatched",
        params=PARAMS, jobz=JOB, **_TRIANGLE, **_numbers("W"), **_END, batchSize=INT64,
    ).with_query().since(11, 7, 1),
    routine(
        "cusolverDnXsyevdx",
        params=PARAMS, jobz=JOB, range=RANGE, **_TRIANGLE, **_SUBSET, meig64=host("int64_t"),
        **_numbers("W"), **_END,
    ).with_query(meig64="h_meig"),
    routine(
        "cusolverDnXsygvd",
        params=PARAMS, itype=PROBLEM_TYPE, jobz=JOB, **_PENCIL, **_numbers("d_W"),
        **_COMPUTE, d_info=INTS_OUT,
    ).with_query().since(12, 1, 0),
    routine(
        "cusolverDnXsygvdx",
        params=PARAMS, itype=PROBLEM_TYPE, jobz=JOB, range=RANGE, **_PENCIL, **_SUBSET,
        meig=host("int64_t"), **_numbers("d_W"), **_COMPUTE, d_info=INTS_OUT,
    ).with_query(omit="range").since(12, 1, 0),
    routine(
        "cusolverDnXsygvStridedBatched",
        params=PARAMS, itype=PROBLEM_TYPE, jobz=JOB, **_TRIANGLE, strideA=INT64,
        **_B, strideB=INT64, **_numbers("W"), strideW=INT64, computeType=DATA_TYPE,
        batchSize=INT64, **_BUFFERS, info=INTS_OUT,
    ).with_query().since(12, 4, 1),
    routine(
        "cusolverDnXstedc",
        params=PARAMS, compz=enum("cusolverEigComp_t"), n=INT64,
        dataTypeDE=DATA_TYPE, D=VOID_OUT, E=VOID_OUT, **_matrix("Z"), **_END,
    ).with_query().since(12, 2, 0),
    routine(
        "cusolverDnXgeev",
        params=PARAMS, jobvl=JOB, jobvr=JOB, n=INT64, **_A, **_numbers("W"),
        **_matrix("VL"), **_matrix("VR"), **_END,
    ).with_query().since(11, 7, 1),

    # Singular values and the polar decomposition
    routine(
        "cusolverDnXgesvd",
        params=PARAMS, jobu=LETTER, jobvt=LETTER, **_GENERAL, **_numbers("S"),
        **_matrix("U"), **_matrix("VT"), **_END,
    ).with_query(),
    routine(
        "cusolverDnXgesvdp",
        params=PARAMS, jobz=JOB, econ=INT, **_GENERAL, **_numbers("S"),
        **_matrix("U"), **_matrix("V"), **_COMPUTE, d_info=INTS_OUT, h_err_sigma=host("double"),
    ).with_query(omit="h_err_sigma"),
    routine(
        "cusolverDnXgesvdr",
        params=PARAMS, jobu=LETTER, jobv=LETTER, m=INT64, n=INT64, k=INT64, p=INT64, niters=INT64,
        **_A, **_numbers("Srand"), **_numbers("Urand"), ldUrand=INT64,
        **_numbers("Vrand"), ldVrand=INT64, **_COMPUTE, d_info=INTS_OUT,
    ).with_query(),
    routine(
        "cusolverDnXpolar",
        params=PARAMS, uplo=FILL, M=INT64, N=INT64, **_A, **_matrix("H"), **_COMPUTE,
        d_res_nrm=_DEVICE_DOUBLE, d_A_nrmF=_DEVICE_DOUBLE, d_rcond=_DEVICE_DOUBLE, d_info=INTS_OUT,
    ).with_query(omit="d_res_nrm d_A_nrmF d_rcond").since(12, 2, 0),
]
# fmt: on
