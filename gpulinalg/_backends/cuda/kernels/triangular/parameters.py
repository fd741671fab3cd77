"""The argument struct of the triangular kernels, as triangular.cuh defines it."""

from gpulinalg._backends.cuda.kernels.jit.parameters import (
    DOUBLE,
    INT,
    LONG_LONG,
    STACK,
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
    n=INT,
    identity_rows=INT,
    unit=INT,
    conjugate_a=INT,
)

PARAMETERS = {
    "tall_solve.cu": SOLVE,
    "triangular_small.cu": SOLVE,
    "triangular_solve.cu": SOLVE,
    "triangular_zeros.cu": SOLVE,
}
