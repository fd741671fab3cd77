"""The argument struct of eig_small.cu."""

from gpulinalg._backends.cuda.kernels.jit.parameters import INT, STACK, TEAMS, Struct

PARAMETERS = {
    "eig_small.cu": Struct(a=STACK, values=STACK, vectors=STACK, teams=TEAMS, n=INT, conjugate=INT)
}
