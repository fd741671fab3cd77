"""cuSOLVER's legacy routines for symmetric and Hermitian eigenproblems."""

from gpulinalg._bindings.prototypes.notation import (
    FILL,
    IN,
    INT,
    INTS_OUT,
    JOB,
    OPERATION,
    OUT,
    REAL,
    REALS,
    SIDE,
    WORK,
    enum,
    group,
    host,
    matrix,
    opaque,
    routine,
)

PROBLEM_TYPE, RANGE = enum("cusolverEigType_t"), enum("cusolverEigRange_t")

_A, _B = group(uplo=FILL, n=INT, **matrix("A", OUT)), matrix("B", OUT)
_END = group(**WORK, info=INTS_OUT)
_SUBSET = group(vl=REAL, vu=REAL, il=INT, iu=INT, meig=host("int"))
_JACOBI = group(W=REALS, **_END, params=opaque("syevjInfo_t"))

# fmt: off
DECLARATIONS = [
    # Reduction to tridiagonal form
    routine("cusolverDn?sytrd/hetrd", **_A, d=REALS, e=REALS, tau=OUT, **_END).with_query(),
    routine("cusolverDn?orgtr/ungtr", **_A, tau=IN, **_END).with_query(),
    routine(
        "cusolverDn?ormtr/unmtr",
        side=SIDE, uplo=FILL, trans=OPERATION, m=INT, n=INT, **matrix("A", OUT), tau=OUT,
        **matrix("C", OUT), **_END,
    ).with_query(),

    # Divide and conquer
    routine("cusolverDn?syevd/heevd", jobz=JOB, **_A, W=REALS, **_END).with_query(),
    routine(
        "cusolverDn?syevdx/heevdx", jobz=JOB, range=RANGE, **_A, **_SUBSET, W=REALS, **_END
    ).with_query(),
    routine(
        "cusolverDn?sygvd/hegvd", itype=PROBLEM_TYPE, jobz=JOB, **_A, **_B, W=REALS, **_END
    ).with_query(),
    routine(
        "cusolverDn?sygvdx/hegvdx",
        itype=PROBLEM_TYPE, jobz=JOB, range=RANGE, **_A, **_B, **_SUBSET, W=REALS, **_END,
    ).with_query(),

    # Jacobi's method
    routine("cusolverDn?syevj/heevj", jobz=JOB, **_A, **_JACOBI).with_query(),
    routine(
        "cusolverDn?syevjBatched/heevjBatched", jobz=JOB, **_A, **_JACOBI, batchSize=INT
    ).with_query(),
    routine(
        "cusolverDn?sygvj/hegvj", itype=PROBLEM_TYPE, jobz=JOB, **_A, **_B, **_JACOBI
    ).with_query(),
]
# fmt: on
