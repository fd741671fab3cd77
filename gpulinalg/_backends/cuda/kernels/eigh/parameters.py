"""The argument structs of the eigensolvers."""

from gpulinalg._backends.cuda.kernels.jit.parameters import INT, POINTER, STACK, TEAMS, Struct

EIGH = Struct(a=STACK, values=POINTER, words=POINTER, words_each=INT, n=INT, wants_vectors=INT)
TRIDIAGONAL = Struct(
    t=Struct(diagonal=POINTER, couplings=POINTER), record=POINTER, target=POINTER,
    n=INT, size=INT, levels=INT, level=INT, first_row=INT, first_column=INT, rows=INT, columns=INT,
    is_left=INT,
)  # fmt: skip

PARAMETERS = {
    "tridiagonal.cu": TRIDIAGONAL,
    "eigh.cu": EIGH,
    **dict.fromkeys(
        ("eigh_small.cu", "eigh_block.cu"),
        Struct(a=STACK, values=STACK, vectors=STACK, teams=TEAMS, n=INT, conjugate=INT),
    ),
}
