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
    a=STACK, b=STACK, x=STACK, factors=STACK, pivots=STACK, signs=STACK, logarithms=STACK,
    teams=TEAMS,
    n=INT, conjugate_a=INT, conjugate_b=INT, sides=INT, sides_at_once=INT, parts=INT,
)  # fmt: skip
STEP = Struct(
    a=POINTER, pivots=POINTER, moves=POINTER, count=INT, rows=INT, columns=INT, reach=INT,
    start=INT, finished=INT, width=INT, cluster=INT, rows_each=INT, updaters=INT, share=INT,
)  # fmt: skip

PARAMETERS = {
    "lu_step.cu": STEP,
    "row_order.cu": PERMUTATION,
    "lu_small.cu": SOLVE,
    "lu_tiny.cu": SOLVE,
    "lu_panel.cu": Struct(
        a=STACK, pivots=STACK, teams=TEAMS,
        m=INT, n=INT, columns=INT, start=INT, columns_at_once=INT,
    ),
    "lu_finish.cu": Struct(
        factors=STACK, rows=STACK, nans=STACK, pivots=STACK, signs=STACK, logarithms=STACK,
        teams=TEAMS, m=INT, n=INT,
    ),
    "getrs_small.cu": Struct(
        a=STACK, pivots=STACK, b=STACK, x=STACK, teams=TEAMS, n=INT, conjugate_a=INT,
        conjugate_b=INT, sides=INT, sides_at_once=INT, parts=INT, transposed=INT,
    ),
    "exchange_rows.cu": Struct(
        diagonal=STACK, pivots=STACK, b=STACK, x=STACK, teams=TEAMS, sides=LONG_LONG, n=INT,
        conjugate_b=INT, transposed=INT, sides_at_once=INT, parts=INT,
    ),
}  # fmt: skip
