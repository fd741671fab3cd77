"""The argument struct of svd_small.cu."""

from gpulinalg._backends.cuda.kernels.jit.parameters import INT, STACK, TEAMS, Struct

PARAMETERS = {
    "svd_small.cu": Struct(
        a=STACK, values=STACK, u=STACK, vh=STACK, teams=TEAMS,
        m=INT, n=INT, conjugate=INT, u_columns=INT, flags_overflow=INT,
    ),
}  # fmt: skip
