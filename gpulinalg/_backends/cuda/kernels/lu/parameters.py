"""The argument structs of the LU kernels."""

from gpulinalg._backends.cuda.kernels.jit.parameters import (
    INT,
    LONG_LONG,
    POINTER,
    STACK,
    TEAMS,
    Struct,
)

PERMUTATION = Struct(order=POINTER, pivots=POINTER, n=LONG_LONG)
SOLVE = Struct(
    a=STACK, b=STACK, x=STACK, factors=STACK, pivots=STACK, teams=TEAMS,
    n=INT, conjugate_a=INT, conjugate_b=INT, sides=INT, sides_at_once=INT, parts=INT,
)  # fmt: skip

PARAMETERS = {
    "row_order.cu": PERMUTATION,
    "lu_small.cu": SOLVE,
    "lu_tiny.cu": SOLVE,
    "lu_panel.cu": Struct(
        a=STACK, pivots=STACK, teams=TEAMS,
        m=INT, n=INT, columns=INT, start=INT, columns_at_once=INT,
    ),
}  # fmt: skip
