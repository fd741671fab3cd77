"""The argument struct of rotmg.cu."""

from gpulinalg._backends.cuda.kernels.jit.parameters import POINTER, Struct

ROTMG = Struct(d1=POINTER, d2=POINTER, x1=POINTER, y1=POINTER, param=POINTER)

PARAMETERS = {"rotmg.cu": ROTMG}
