"""The argument struct of sparse.cu."""

from gpulinalg._backends.cuda.kernels.jit.parameters import LONG_LONG, POINTER, STACK, Struct

SPMM = Struct(
    x=STACK,
    y=STACK,
    starts=POINTER,
    indices=POINTER,
    values=POINTER,
    rows=LONG_LONG,
    columns=LONG_LONG,
)

PARAMETERS = {"sparse.cu": SPMM}
