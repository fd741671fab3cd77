"""Which Cholesky kernel takes a `Factor`, and how it is specialised."""

from gpulinalg._backends.cuda.kernels.jit.compiler import (
    Launch,
    Program,
    next_power_of_two,
)
from gpulinalg._backends.seam.descriptors import Factor
from gpulinalg._base import tuning
from gpulinalg._base.dtypes import parts_of
from gpulinalg._base.layout import divide_up

_TILE = 32
_THREADS = 128


def counters_for(call: Factor) -> int:
    """Count one matrix's progress counters: one for each row of tiles, if it goes by tiles."""
    is_whole = call.rows == call.n and tuning.whole_cholesky_pays(call.batch, call.n)
    return 0 if is_whole else divide_up(call.rows, _TILE)


def _plan_block(call: Factor) -> Launch:
    side = 8 if call.n <= 64 else 16  # Fewer threads repeat less work, if their registers suffice.
    program = Program.typed(
        "cholesky_block.cu", call.dtype, SIDE=side, TILES=divide_up(call.n, side)
    )
    return Launch(program, "factor", side * side, call.batch)


def plan_factor(call: Factor) -> Launch:
    element_bytes = 8 * parts_of(call.dtype)  # Shared memory holds double precision.
    if tile_rows := counters_for(call):
        tile_columns = divide_up(call.n, _TILE)
        above_diagonal = tile_columns * (tile_columns - 1) // 2
        blocks = call.batch * (tile_columns * tile_rows - above_diagonal)
        program = Program.typed("cholesky_tiles.cu", call.dtype)
        # The kernel's Shared: one tile, a panel of two padded tiles, and two counters.
        shared = element_bytes * _TILE * (_TILE + 2 * (_TILE + 4)) + 16
    elif not tuning.cholesky_by_lanes_pays(call.n):
        return _plan_block(call)
    else:
        size = max(next_power_of_two(call.n), 4)
        blocks = divide_up(call.batch * size, _THREADS)
        program = Program.typed("cholesky_small.cu", call.dtype, SIZE=size, THREADS=_THREADS)
        shared = element_bytes * _THREADS * (size + 1)
    return Launch(program, "factor", _THREADS, blocks, shared, shared)
