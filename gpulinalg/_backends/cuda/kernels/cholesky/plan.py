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
    is_whole = call.rows == call.n and tuning.cholesky_by_rows_pays(call.batch, call.n)
    return 0 if is_whole else divide_up(call.rows, _TILE)


def _plan_by_rows(call: Factor, element_bytes: int) -> Launch:
    def triangle_bytes(n: int) -> int:
        padded = divide_up(n, 4) * 4
        return element_bytes * padded * (padded + 1) // 2

    program = Program.typed("cholesky_rows.cu", call.dtype, MAX_THREADS=tuning.MAX_CHOLESKY_BY_ROWS)
    shared = triangle_bytes(call.n), triangle_bytes(tuning.MAX_CHOLESKY_BY_ROWS)
    return Launch(program, "factor", divide_up(call.n, 32) * 32, call.batch, *shared)


def plan_factor(call: Factor) -> Launch:
    element_bytes = 8 * parts_of(call.dtype)  # Shared memory holds double precision.
    if tile_rows := counters_for(call):
        tile_columns = divide_up(call.n, _TILE)
        above_diagonal = tile_columns * (tile_columns - 1) // 2
        blocks = call.batch * (tile_columns * tile_rows - above_diagonal)
        program = Program.typed("cholesky_tiles.cu", call.dtype)
        # The kernel's Shared: one tile, a panel of two padded tiles, and two counters.
        shared = element_bytes * _TILE * (_TILE + 2 * (_TILE + 4)) + 16
    elif call.n > _TILE:
        return _plan_by_rows(call, element_bytes)
    else:
        size = max(next_power_of_two(call.n), 4)
        blocks = divide_up(call.batch * size, _THREADS)
        program = Program.typed("cholesky_small.cu", call.dtype, SIZE=size, THREADS=_THREADS)
        shared = element_bytes * _THREADS * (size + 1)
    return Launch(program, "factor", _THREADS, blocks, shared, shared)
