"""The argument structs of the SVD's kernels."""

from gpulinalg._backends.cuda.kernels.eigh.parameters import TRIDIAGONAL
from gpulinalg._backends.cuda.kernels.jit.parameters import INT, POINTER, STACK, TEAMS, Struct

_RESULTS = Struct(diagonal=POINTER, couplings=POINTER, left_tau=POINTER, right_tau=POINTER)
GEBRD = Struct(
    a=POINTER, results=_RESULTS, tiles=POINTER, slots=POINTER, ld=INT, m=INT, n=INT, steps=INT,
    grid_rows=INT, grid_columns=INT, tile_rows=INT, tile_columns=INT, slots_each=INT,
)  # fmt: skip
GEBRD_PANEL = Struct(
    a=POINTER, results=_RESULTS, terms=POINTER, slots=POINTER, shares=POINTER,
    ld=INT, m=INT, n=INT, columns_done=INT, rows_each=INT, columns_each=INT, stages=INT,
)  # fmt: skip

PARAMETERS = {
    "bidiagonal.cu": TRIDIAGONAL,
    "gebrd.cu": GEBRD,
    "gebrd_panel.cu": GEBRD_PANEL,
    "svd_small.cu": Struct(
        a=STACK, values=STACK, u=STACK, vh=STACK, teams=TEAMS,
        m=INT, n=INT, conjugate=INT, u_columns=INT, flags_overflow=INT,
    ),
}  # fmt: skip
