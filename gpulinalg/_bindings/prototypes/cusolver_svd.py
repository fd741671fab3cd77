"""cuSOLVER's legacy routines for the singular value decomposition."""

from gpulinalg._bindings.prototypes.notation import (
    IN,
    INT,
    INTS_OUT,
    JOB,
    LETTER,
    OUT,
    REALS,
    SIDE,
    STRIDE,
    WORK,
    group,
    host,
    matrix,
    opaque,
    routine,
    workspace,
)

_A = group(m=INT, n=INT, **matrix("A", OUT))
_LEFT = group(S=REALS, **matrix("U", OUT))
_JACOBI = group(**_LEFT, **matrix("V", OUT), **WORK, info=INTS_OUT, params=opaque("gesvdjInfo_t"))

# fmt: off
DECLARATIONS = [
    routine(
        "cusolverDn?gebrd",
        **_A, D=REALS, E=REALS, TAUQ=OUT, TAUP=OUT, **workspace("Work", OUT, "Lwork", INT),
        devInfo=INTS_OUT,
    ).with_query(omit="A lda D E TAUQ TAUP"),
    routine(
        "cusolverDn?orgbr/ungbr",
        side=SIDE, m=INT, n=INT, k=INT, **matrix("A", OUT), tau=IN, **WORK, info=INTS_OUT,
    ).with_query(),
    routine(
        "cusolverDn?gesvd",
        jobu=LETTER, jobvt=LETTER, **_A, **_LEFT, **matrix("VT", OUT), **WORK, rwork=REALS,
        info=INTS_OUT,
    ).with_query(omit="jobu jobvt A lda S U ldu VT ldvt rwork"),
    routine("cusolverDn?gesvdj", jobz=JOB, econ=INT, **_A, **_JACOBI).with_query(),
    routine("cusolverDn?gesvdjBatched", jobz=JOB, **_A, **_JACOBI, batchSize=INT).with_query(),
    routine(
        "cusolverDn?gesvdaStridedBatched",
        jobz=JOB, rank=INT, m=INT, n=INT, **matrix("d_A", IN), strideA=STRIDE,
        d_S=REALS, strideS=STRIDE, **matrix("d_U", OUT), strideU=STRIDE,
        **matrix("d_V", OUT), strideV=STRIDE, **workspace("d_work", OUT, "lwork", INT),
        d_info=INTS_OUT, h_R_nrmF=host("double"), batchSize=INT,
    ).with_query(omit="h_R_nrmF"),
]
# fmt: on
