"""The argument struct of the Cholesky kernels, as cholesky.cuh defines it."""

from gpulinalg._backends.cuda.kernels.jit.parameters import INT, LONG_LONG, POINTER, STACK, Struct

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

PARAMETERS = {"cholesky_small.cu": FACTOR, "cholesky_tiles.cu": FACTOR}
