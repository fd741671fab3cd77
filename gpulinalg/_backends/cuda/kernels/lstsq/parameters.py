"""The argument struct of lstsq_small.cu."""

from gpulinalg._backends.cuda.kernels.jit.parameters import INT, STACK, TEAMS, Struct

PARAMETERS = {
    "lstsq_small.cu": Struct(
        a=STACK, b=STACK, x=STACK, residuals=STACK, ranks=STACK, values=STACK, teams=TEAMS,
        m=INT, n=INT, sides=INT, conjugate_a=INT, conjugate_b=INT, cutoff_bits=INT, parts=INT,
    ),
}  # fmt: skip
