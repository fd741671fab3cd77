"""How gebrd_panel.cu shares a matrix among the blocks of a GPU."""

from typing import NamedTuple

from gpulinalg._backends.cuda.kernels.jit.compiler import Launch, Program
from gpulinalg._base import tuning
from gpulinalg._base.dtypes import DType, parts_of
from gpulinalg._base.layout import divide_up

_WARPS = 16
_THREADS = 32 * _WARPS
_MOST_BLOCKS, _MOST_STAGES = 160, 8
_CHUNKS, _CHUNK_BYTES = 9, 16  # what a thread keeps in registers, of each of two vectors
_STATIC_SHARED_BYTES = 7168  # an upper bound


class PanelPlan(NamedTuple):
    """A launch, and the last members of its kernel's struct."""

    launch: Launch
    rows_each: int
    columns_each: int
    stages: int


def panel_program(dtype: DType) -> Program:
    return Program.typed(
        "gebrd_panel.cu", dtype, WARPS=_WARPS, WIDTH=tuning.GEBRD_PANEL_WIDTH, CHUNKS=_CHUNKS,
        MOST_STAGES=_MOST_STAGES, MOST_BLOCKS=_MOST_BLOCKS,
    )  # fmt: skip


def plan_panel(
    multiprocessors: int, shared_bytes: int, dtype: DType, m: int, n: int
) -> PanelPlan | None:
    """Plan a panel of an m x n matrix, or return None.

    A column must be whole chunks, and a block must have room for two columns.
    """
    if n <= tuning.GEBRD_PANEL_WIDTH or m * dtype.itemsize % _CHUNK_BYTES:
        return None
    blocks, terms = min(multiprocessors, _MOST_BLOCKS), 2 * tuning.GEBRD_PANEL_WIDTH
    rows, columns, column_bytes = divide_up(m, blocks), divide_up(n, blocks), m * dtype.itemsize
    others = (rows + columns) * (terms + 1) * dtype.itemsize
    others += (2 * rows + max(rows + terms, _THREADS)) * 8 * parts_of(dtype)
    limit = shared_bytes - _STATIC_SHARED_BYTES
    stages = min((limit - others) // column_bytes, _MOST_STAGES)
    if stages < 2 or column_bytes > _CHUNK_BYTES * _CHUNKS * _THREADS:
        return None
    shared = others + stages * column_bytes
    launch = Launch(panel_program(dtype), "reduce_panel", _THREADS, blocks, shared, limit)
    return PanelPlan(launch, rows, columns, stages)


def slot_bytes(dtype: DType) -> int:
    """Count the room for both sides' messages. The blocks' shares follow it."""
    return 2 * (2 * _MOST_BLOCKS + 1) * 16 * parts_of(dtype)


def scratch_bytes(multiprocessors: int, dtype: DType, m: int) -> int:
    senders = min(multiprocessors, _MOST_BLOCKS) + 1
    return slot_bytes(dtype) + senders * (4 * tuning.GEBRD_PANEL_WIDTH + m) * dtype.itemsize
