"""The argument struct of the reduction's two kernels."""

from gpulinalg._backends.cuda.kernels.jit.parameters import INT, POINTER, Struct

SYTRD = Struct(
    a=POINTER, diagonal=POINTER, couplings=POINTER, tau=POINTER, w=POINTER, slots=POINTER,
    slots_each=INT, ld=INT, m=INT, columns_done=INT, rows_each=INT, bands=INT, side=INT,
    strips=INT, strip_height=INT,
)  # fmt: skip

PARAMETERS = {"sytrd_panel.cu": SYTRD, "sytrd_rest.cu": SYTRD}
