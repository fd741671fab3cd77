"""The argument structs of the triangular kernels. Most take that of triangular.cuh."""

from gpulinalg._backends.cuda.kernels.jit.parameters import (
    DOUBLE,
    INT,
    LONG_LONG,
    POINTER,
    STACK,
    TEAMS,
    CArray,
    Struct,
)

SOLVE = Struct(
    a=STACK,
    b=STACK,
    x=STACK,
    count=LONG_LONG,
    rows=LONG_LONG,
    alpha=CArray(DOUBLE, 2),
    messages=POINTER,
    verdict=POINTER,
    n=INT,
    identity_rows=INT,
    unit=INT,
    conjugate_a=INT,
)

PARAMETERS = {
    "few_sides.cu": SOLVE,
    "tall_solve.cu": SOLVE,
    "triangular_small.cu": SOLVE,
    "triangular_solve.cu": SOLVE,
    "triangular_zeros.cu": SOLVE,
    "trsm_small.cu": Struct(
        a=STACK, b=STACK, x=STACK, teams=TEAMS, n=INT, conjugate_a=INT, conjugate_b=INT,
        sides=INT, sides_at_once=INT, parts=INT, lower=INT, unit=INT,
    ),
}  # fmt: skip
