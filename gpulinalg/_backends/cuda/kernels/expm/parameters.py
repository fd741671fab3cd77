"""The argument struct of expm_small.cu."""

from gpulinalg._backends.cuda.kernels.jit.parameters import INT, STACK, TEAMS, Struct

PARAMETERS = {"expm_small.cu": Struct(a=STACK, x=STACK, teams=TEAMS, n=INT, conjugate=INT)}
