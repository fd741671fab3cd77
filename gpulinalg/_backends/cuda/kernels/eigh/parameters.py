"""The argument structs of the eigensolvers."""

from gpulinalg._backends.cuda.kernels.jit.parameters import INT, POINTER, STACK, TEAMS, Struct

EIGH = Struct(a=STACK, values=POINTER, words=POINTER, words_each=INT, n=INT, wants_vectors=INT)

PARAMETERS = {
    "eigh.cu": EIGH,
    **dict.fromkeys(
        ("eigh_small.cu", "eigh_block.cu"),
        Struct(a=STACK, values=STACK, vectors=STACK, teams=TEAMS, n=INT, conjugate=INT),
    ),
}
