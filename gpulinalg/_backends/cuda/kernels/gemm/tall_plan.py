"""Which products take the tall-skinny kernels, and how those are specialised. Pure.

Every threshold of the dispatch is here. docs/performance.md says how they were measured.
"""

from typing import Literal, NamedTuple

from gpulinalg._backends.cuda.kernels.jit.compiler import Program
from gpulinalg._backends.seam.descriptors import Gemm, Op
from gpulinalg._base import tuning
from gpulinalg._base.dtypes import BLAS_TYPES, FLOAT32, FLOAT64, DType, parts_of

MAX_REAL_WIDTH = 32  # A complex column counts as two.
FINISH_THREADS, FINISH_REALS = 256, 4
# What the GPU reads from its memory at once. A run that starts inside such a burst is ragged.
BURST_BYTES = 64
_PREFETCH_AHEAD = 16384  # rows
# Sizes of S, in reals, up to which X @ S is tuned alike.
_TINY_S, _SMALL_S, _MEDIUM_S = 4 * 4, 16 * 16, 24 * 24


class Matrix(NamedTuple):
    """One of a call's matrices: which ("a", "b" or "c"), and its steps in elements."""

    name: str
    rows: int
    columns: int
    down: int
    across: int
    conj: bool

    @property
    def by_rows(self) -> bool:
        return self.across == 1 or self.columns == 1

    def transposed(self) -> "Matrix":
        return Matrix(self.name, self.columns, self.rows, self.across, self.down, self.conj)


class TallProduct(NamedTuple):
    """A call seen as small = X^T Y ("inner"), or as Y = X small ("apply")."""

    kind: Literal["inner", "apply"]
    x: Matrix
    y: Matrix
    small: Matrix
    y_is_x: bool = False  # in memory, so that it is read once


class Tile(NamedTuple):
    """The parameters of tall_tile.cuh's Tile, and the matrix's ld in reals."""

    width: int
    layout: str
    vector: int
    ragged: int
    ld: int


class Tuning(NamedTuple):
    threads: int
    tile_rows: int
    stages: int
    # Of a multiprocessor's storage. The rest is L1 cache, which ragged copies pass through.
    shared_percent: int
    macros: dict[str, object]


class TallPlan(NamedTuple):
    form: TallProduct
    x: Tile
    y: Tile
    program: Program
    tuning: Tuning
    tiles: int
    shared_bytes: int


def _operand(name: str, op: Op, rows: int, columns: int, ld: int) -> Matrix:
    down, across = (1, ld) if op == "N" else (ld, 1)
    return Matrix(name, rows, columns, down, across, op == "C")


def tall_form(call: Gemm) -> TallProduct | None:
    """None if the call is not one long dimension and two short ones."""
    _, width, length = sorted((call.m, call.n, call.k))
    if (
        call.batch > 1
        or length < tuning.MIN_TALL_ROWS
        or width * parts_of(call.dtype) > MAX_REAL_WIDTH
    ):
        return None
    a = _operand("a", call.op_a, call.m, call.k, call.lda)
    b = _operand("b", call.op_b, call.k, call.n, call.ldb)
    c = _operand("c", "N", call.m, call.n, call.ldc)
    if length == call.k:
        return TallProduct("inner", a.transposed(), b, c)
    if length == call.m:
        return TallProduct("apply", a, c, b)
    return TallProduct("apply", b.transposed(), c.transposed(), a.transposed())


def with_one_address(form: TallProduct) -> TallProduct:
    """The form of a call whose A and B start at the same element."""
    layouts = {(tall.columns, tall.down, tall.across) for tall in (form.x, form.y)}
    return form._replace(y_is_x=form.kind == "inner" and len(layouts) == 1)


def tile_for(matrix: Matrix, dtype: DType, tile_rows: int, address: int) -> Tile:
    parts, real_bytes = parts_of(dtype), BLAS_TYPES[dtype].real.itemsize
    real_width = matrix.columns * parts
    ld = (matrix.down if matrix.by_rows else matrix.across) * parts
    if not matrix.by_rows:
        layout, runs = "COLUMNS", matrix.columns
    else:
        layout, runs = ("FLAT", 1) if ld == real_width else ("ROWS", tile_rows)
    starts = address | (ld * real_bytes if runs > 1 else 0)
    multiples = 16 | starts | tile_rows * real_width // runs * real_bytes
    vector = (multiples & -multiples) // real_bytes
    return Tile(matrix.columns, layout, vector, int(starts % BURST_BYTES != 0), ld)


def _row_bytes(form: TallProduct, dtype: DType) -> int:
    return (form.x.columns + form.y.columns * (not form.y_is_x)) * dtype.itemsize


def _tile_rows(form: TallProduct, dtype: DType, target_bytes: int, step: int) -> int:
    """The multiple of `step` at which the tiles of X and Y together are nearest the target."""
    return max(round(target_bytes / (_row_bytes(form, dtype) * step)), 1) * step


def _tune_inner(form: TallProduct, dtype: DType) -> Tuning:
    widest = max(form.x.columns, form.y.columns) * parts_of(dtype)
    # Eight warps take 8 rows each a step, times the fold. Under 128 rows, columns are short runs.
    step = {1: 512, 2: 256}.get(widest, 128)
    rows = _tile_rows(form, dtype, 32768, step)
    # One block has a multiprocessor to itself, and keeps about 96 KiB in flight.
    stages = min(max(round(98304 / (rows * _row_bytes(form, dtype))), 2), 4)
    macros: dict[str, object] = {
        "Y_IS_X": int(form.y_is_x),
        "FINISH_THREADS": FINISH_THREADS,
        "FINISH_REALS": FINISH_REALS,
    }
    return Tuning(256, rows, stages, 44, macros)


def _tune_apply(form: TallProduct, dtype: DType, reads_c: bool) -> Tuning:
    s_reals = _reals_in_s(form, dtype)
    # A warp's widest access must not be longer than a column of the tile.
    rows = max(64, 512 // dtype.itemsize)
    if s_reals <= _SMALL_S:
        short = form.y.by_rows and s_reals > _TINY_S
        rows = _tile_rows(form, dtype, *((8192, rows) if short else (16384, 128)))
    threads, column_warps, min_blocks, shared_percent = 128, 1, 4, 70
    mostly_y = form.y.columns >= 8 * form.x.columns and not form.y.by_rows
    # One tile for both X and Y makes room for columns twice as long.
    wide = s_reals > (_SMALL_S if form.y.columns > 24 else _MEDIUM_S)
    by_columns = not form.x.by_rows and not form.y.by_rows
    shares_tile = wide and by_columns and dtype == FLOAT64 and not reads_c
    if shares_tile:
        threads, rows, column_warps, shared_percent = 256, 128, 4, 58
    elif s_reals > _MEDIUM_S and reads_c:
        threads, column_warps, min_blocks = 256, 2, 3
    elif s_reals > _MEDIUM_S:
        column_warps, shared_percent = 2, 58
    elif mostly_y and reads_c:
        threads = 256
    macros: dict[str, object] = {
        "READS_Y": int(reads_c),
        "SHARES_TILE": int(shares_tile),
        "PREFETCH_AHEAD": _PREFETCH_AHEAD if s_reals > _SMALL_S else 0,
        "STREAMS_Y": int(mostly_y and not reads_c),
        "PRODUCT": "RowProduct" if s_reals <= _TINY_S else "TensorProduct",
        "COLUMN_WARPS": column_warps,
        "MIN_BLOCKS": min_blocks,
    }
    return Tuning(threads, rows, 1, shared_percent, macros)


def _reals_in_s(form: TallProduct, dtype: DType) -> int:
    return form.x.columns * form.y.columns * parts_of(dtype) ** 2


def vendor_is_as_fast(form: TallProduct, dtype: DType) -> bool:
    if form.x.by_rows and form.y.by_rows:
        return False
    if form.kind == "inner":
        narrow, wide = sorted((form.x.columns, form.y.columns))
        return dtype == FLOAT64 and narrow == 1 and wide >= tuning.MIN_COLUMNS_FOR_GEMV
    return dtype == FLOAT32 and _reals_in_s(form, dtype) > tuning.MAX_SINGLE_PRECISION_S


def plan_tall(
    form: TallProduct, dtype: DType, addresses: dict[str, int], reads_c: bool
) -> TallPlan:
    """`addresses` holds each matrix's address modulo a burst, which decides how it is accessed."""
    inner = form.kind == "inner"
    tuning = _tune_inner(form, dtype) if inner else _tune_apply(form, dtype, reads_c)
    rows, macros = tuning.tile_rows, dict(tuning.macros)
    x, y = (tile_for(tall, dtype, rows, addresses[tall.name]) for tall in (form.x, form.y))
    for prefix, tile in (("X", x), ("Y", y)):
        for field in ("width", "layout", "vector", "ragged"):
            macros[f"{prefix}_{field.upper()}"] = getattr(tile, field)
    shared_bytes = tuning.stages * rows * _row_bytes(form, dtype)
    if macros.get("SHARES_TILE"):
        shared_bytes = rows * max(form.x.columns, form.y.columns) * dtype.itemsize
    program = Program.typed(
        f"tall_{form.kind}.cu",
        dtype,
        TILE_ROWS=rows,
        THREADS=tuning.threads,
        STAGES=tuning.stages,
        SHARED_BYTES=shared_bytes,
        **macros,
    )
    return TallPlan(form, x, y, program, tuning, -(-form.x.rows // rows), shared_bytes)
