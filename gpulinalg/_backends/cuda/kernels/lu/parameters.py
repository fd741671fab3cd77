"""The argument struct of row_order.cu."""

from gpulinalg._backends.cuda.kernels.jit.parameters import LONG_LONG, POINTER, Struct

PERMUTATION = Struct(order=POINTER, pivots=POINTER, n=LONG_LONG)

PARAMETERS = {"row_order.cu": PERMUTATION}
