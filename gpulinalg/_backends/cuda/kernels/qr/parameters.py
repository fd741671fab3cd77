"""The argument structs of the QR kernels."""

from gpulinalg._backends.cuda.kernels.jit.parameters import (
    INT,
    LONG_LONG,
    POINTER,
    STACK,
    TEAMS,
    Struct,
)

COLUMNS = Struct(
    a=POINTER, r=POINTER, scales=POINTER, signs=POINTER, lost_rank=POINTER, flag=POINTER,
    count=LONG_LONG, m=LONG_LONG, n=LONG_LONG,
)  # fmt: skip

PIPELINE = Struct(
    source=STACK, target=STACK, words=POINTER, ticket=POINTER,
    given_scales=POINTER, kept_scales=POINTER,
    count=INT, m=INT, n=INT, conjugate=INT, last_m=INT, extent=INT,
)  # fmt: skip

PARAMETERS = {
    "qr_pipeline.cu": PIPELINE,
    "qr_columns.cu": COLUMNS,
    "qr_small.cu": Struct(a=STACK, q=STACK, r=STACK, teams=TEAMS, m=INT, n=INT, conjugate=INT),
    "qr_complete.cu": Struct(
        a=STACK, q=STACK, r=STACK, teams=TEAMS,
        m=INT, n=INT, conjugate=INT, columns_at_once=INT, parts=INT,
    ),
    "qr_blocks.cu": Struct(
        a=STACK, b=STACK, stacked=STACK, teams=TEAMS,
        m=INT, n=INT, sides=INT, conjugate_a=INT, conjugate_b=INT, height=INT, parts=INT,
    ),
    "qr_panel.cu": Struct(a=STACK, v=STACK, w=STACK, teams=TEAMS, m=INT, n=INT),
}  # fmt: skip
