"""The argument structs of the Cholesky kernels. Most take that of cholesky.cuh."""

from gpulinalg._backends.cuda.kernels.jit.parameters import (
    INT,
    LONG_LONG,
    POINTER,
    STACK,
    TEAMS,
    Struct,
)

FACTOR = Struct(
    a=STACK,
    x=STACK,
    count=LONG_LONG,
    failed=POINTER,
    counters=POINTER,
    rows=INT,
    n=INT,
    conjugate_a=INT,
)

PARAMETERS = {
    "cholesky_block.cu": FACTOR,
    "cholesky_small.cu": FACTOR,
    "cholesky_tiles.cu": FACTOR,
    "pivoted_panel.cu": Struct(
        a=STACK, tolerance=STACK, l=STACK, remaining=STACK, rows=STACK, teams=TEAMS,
        n=INT, start=INT, width=INT, conjugate_a=INT,
    ),
}  # fmt: skip
