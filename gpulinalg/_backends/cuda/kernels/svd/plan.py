"""How gebrd.cu shares a matrix among the blocks of a GPU."""

from typing import NamedTuple

from gpulinalg._backends.cuda.kernels.jit.compiler import Launch, Program
from gpulinalg._backends.seam.jobs.gebrd import GebrdNeeds
from gpulinalg._base import tuning
from gpulinalg._base.dtypes import DType, parts_of
from gpulinalg._base.layout import divide_up

_WARPS = 16
_SENDERS = 16  # in a group: its blocks, and one more for the head
_ALIGNMENT = 8  # of columns and of messages, in elements
_STATIC_SHARED_BYTES = 256  # an upper bound


class Grid(NamedTuple):
    rows: int
    columns: int
    tile_rows: int
    tile_columns: int


class Plan(NamedTuple):
    launch: Launch
    grid: Grid
    slots_each: int
    needs: GebrdNeeds


def gebrd_program(dtype: DType, in_shared: bool) -> Program:
    return Program.typed(
        "gebrd.cu", dtype, WARPS=_WARPS, SENDERS=_SENDERS, IN_SHARED=int(in_shared)
    )


def _aligned(count: int) -> int:
    return _ALIGNMENT * divide_up(count, _ALIGNMENT)


def _grid(multiprocessors: int, m: int, n: int) -> Grid:
    """Choose small, squarish tiles, with a block on each multiprocessor at most."""
    most_rows, most_columns = (
        min(divide_up(length, tuning.MIN_GEBRD_TILE), _SENDERS - 1) for length in (m, n)
    )

    def with_rows(rows: int) -> Grid:
        columns = min(multiprocessors // rows, most_columns)
        height = _aligned(divide_up(m, rows))
        return Grid(rows, columns, height, divide_up(n, columns))

    grids = map(with_rows, range(1, min(most_rows, multiprocessors) + 1))
    return min(grids, key=lambda x: (x.tile_rows + 32) * (x.tile_columns + 32))


def plan_gebrd(
    multiprocessors: int, shared_bytes: int, dtype: DType, m: int, n: int
) -> Plan | None:
    """Plan a launch on an m x n matrix, or return None if not even the vectors fit a block."""
    grid, threads = _grid(multiprocessors, m, n), 32 * _WARPS
    rows, columns, height, width = grid
    limit, tile = shared_bytes - _STATIC_SHARED_BYTES, height * width * dtype.itemsize
    vectors = (3 * (height + width) + max(height, width, threads)) * dtype.itemsize
    if vectors > limit:
        return None
    in_shared, blocks = vectors + tile <= limit, rows * columns
    program = gebrd_program(dtype, in_shared)
    launch = Launch(program, "reduce", threads, blocks, vectors + tile * in_shared, limit)
    slots_each = _aligned(max(height, width))
    slots = 4 * max(rows, columns) * _SENDERS * (2 + slots_each) * parts_of(dtype)
    return Plan(launch, grid, slots_each, GebrdNeeds(16 * slots, 0 if in_shared else blocks * tile))
