"""cuSOLVER's legacy routines for linear systems: Cholesky, LU, QR and Bunch-Kaufman."""

from gpulinalg._bindings.prototypes.notation import (
    FILL,
    IN,
    INT,
    INTS_IN,
    INTS_OUT,
    OPERATION,
    OUT,
    SIDE,
    WORK,
    group,
    matrix,
    pointer,
    routine,
    workspace,
)

_A, _FACTOR, _B = matrix("A", OUT), matrix("A", IN), matrix("B", OUT)
_TRIANGLE, _GENERAL = group(uplo=FILL, n=INT, **_A), group(m=INT, n=INT, **_A)
_WORKSPACE = workspace("Workspace", OUT, "Lwork", INT)
_TABLE = pointer("{T}*", "table")

# fmt: off
DECLARATIONS = [
    routine(
        "cusolverDn?potrf", **_TRIANGLE, **_WORKSPACE, devInfo=INTS_OUT
    ).with_query(unchanged="A"),
    routine("cusolverDn?potrs", uplo=FILL, n=INT, nrhs=INT, **_FACTOR, **_B, devInfo=INTS_OUT),
    routine("cusolverDn?potri", **_TRIANGLE, **WORK, devInfo=INTS_OUT).with_query(unchanged="A"),
    routine("cusolverDn?lauum", **_TRIANGLE, **WORK, devInfo=INTS_OUT).with_query(unchanged="A"),
    routine(
        "cusolverDn?potrfBatched",
        uplo=FILL, n=INT, **matrix("Aarray", _TABLE), infoArray=INTS_OUT, batchSize=INT,
    ),
    routine(
        "cusolverDn?potrsBatched",
        uplo=FILL, n=INT, nrhs=INT, **matrix("A", _TABLE), **matrix("B", _TABLE),
        d_info=INTS_OUT, batchSize=INT,
    ),

    # getrf takes a workspace, but not its size.
    routine(
        "cusolverDn?getrf",
        **_GENERAL, Workspace=_WORKSPACE["Workspace"], devIpiv=INTS_OUT, devInfo=INTS_OUT,
    ).with_query(omit="devIpiv", unchanged="A"),
    routine(
        "cusolverDn?getrs",
        trans=OPERATION, n=INT, nrhs=INT, **_FACTOR, devIpiv=INTS_IN, **_B, devInfo=INTS_OUT,
    ),
    routine("cusolverDn?laswp", n=INT, **_A, k1=INT, k2=INT, devIpiv=INTS_IN, incx=INT),

    routine(
        "cusolverDn?geqrf", **_GENERAL, TAU=OUT, **_WORKSPACE, devInfo=INTS_OUT
    ).with_query(omit="TAU", unchanged="A", Lwork="lwork"),
    routine(
        "cusolverDn?orgqr/ungqr", m=INT, n=INT, k=INT, **_A, tau=IN, **WORK, info=INTS_OUT
    ).with_query(),
    routine(
        "cusolverDn?ormqr/unmqr",
        side=SIDE, trans=OPERATION, m=INT, n=INT, k=INT, **_FACTOR, tau=IN, **matrix("C", OUT),
        **WORK, devInfo=INTS_OUT,
    ).with_query(),

    routine(
        "cusolverDn?sytrf", **_TRIANGLE, ipiv=INTS_OUT, **WORK, info=INTS_OUT
    ).with_query(omit="uplo ipiv", unchanged="A"),
    routine(
        "cusolverDn?sytri", **_TRIANGLE, ipiv=INTS_IN, **WORK, info=INTS_OUT
    ).with_query(unchanged="A"),
]
# fmt: on
