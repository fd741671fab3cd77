"""How the reduction's two kernels share a matrix among the blocks of a GPU."""

from math import isqrt
from typing import NamedTuple

from gpulinalg._backends.cuda.kernels.jit.compiler import Launch, Program
from gpulinalg._base import tuning
from gpulinalg._base.dtypes import DType, parts_of
from gpulinalg._base.layout import divide_up

_WARPS = 16
_THREADS = 32 * _WARPS
_MOST_BLOCKS, _MOST_BANDS = 160, 16
_MOST_PANEL_ROWS = _THREADS // 8  # of one block
_STATIC_SHARED_BYTES = 8192  # an upper bound


class Gpu(NamedTuple):
    multiprocessors: int
    shared_bytes: int  # of a block

    @property
    def blocks(self) -> int:
        return min(self.multiprocessors, _MOST_BLOCKS)


class Plan(NamedTuple):
    """A launch, and the last members of its kernel's struct."""

    launch: Launch
    rows_each: int
    bands: int = 0
    side: int = 0
    strips: int = 0
    strip_height: int = 0


def _chunks(dtype: DType) -> int:
    """Count the rows of a tile, in 32s, of which a warp can hold four columns in registers."""
    return 3 if dtype.itemsize == 16 else 6


def panel_program(dtype: DType) -> Program:
    return Program.typed(
        "sytrd_panel.cu", dtype, WARPS=_WARPS, WIDTH=tuning.SYTRD_PANEL_WIDTH,
        CHUNKS=_chunks(dtype), MOST_BANDS=_MOST_BANDS, MOST_BLOCKS=_MOST_BLOCKS,
    )  # fmt: skip


def _rest_columns(dtype: DType) -> int:
    """Count the columns of each thread that reach the largest matrix that shared memory holds."""
    return 3 if dtype.kind == "c" else 4


def rest_program(dtype: DType) -> Program:
    return Program.typed("sytrd_rest.cu", dtype, WARPS=_WARPS, COLUMNS=_rest_columns(dtype))


def plan_panel(gpu: Gpu, dtype: DType, m: int) -> Plan | None:
    """Plan a panel of an m x m matrix, or return None if that is too large."""
    # Each tile of the lower triangle has a block, and at least one block is left over.
    bands = min((isqrt(8 * gpu.blocks - 7) - 1) // 2, _MOST_BANDS)
    if not bands:
        return None
    side, rows = 4 * divide_up(m, 4 * bands), divide_up(m, gpu.blocks)
    shared = rows * (2 * tuning.SYTRD_PANEL_WIDTH + 1) * 8 * parts_of(dtype)
    shared += (_WARPS + 3) * side * dtype.itemsize
    limit = gpu.shared_bytes - _STATIC_SHARED_BYTES
    if side > _THREADS or rows > _MOST_PANEL_ROWS or shared > limit:
        return None
    launch = Launch(panel_program(dtype), "reduce_panel", _THREADS, gpu.blocks, shared, limit)
    strips = divide_up(side, 32 * _chunks(dtype))
    return Plan(launch, rows, bands, side, strips, 32 * divide_up(side, 32 * strips))


def plan_rest(gpu: Gpu, dtype: DType, m: int) -> Plan | None:
    """Plan the whole reduction of an m x m matrix, or return None if that is too large."""
    blocks = min(gpu.blocks, m)
    rows = divide_up(m, blocks)
    shared = (rows | 1) * m * 8 * parts_of(dtype)
    limit = gpu.shared_bytes - _STATIC_SHARED_BYTES
    if m > _rest_columns(dtype) * _THREADS or rows > _WARPS or shared > limit:
        return None
    return Plan(Launch(rest_program(dtype), "reduce_rest", _THREADS, blocks, shared, limit), rows)


def message_bytes(dtype: DType, n: int) -> int:
    """Bound the room for two columns' messages. sytrd_panel.cu has their layout."""
    fixed = (2 * tuning.SYTRD_PANEL_WIDTH + 8) * _MOST_BLOCKS
    return 2 * (fixed + (_MOST_BANDS + 1) * n) * 16 * parts_of(dtype)
