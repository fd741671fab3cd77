"""Which products take the tall-skinny kernels, and how those are specialised.

The measured thresholds that choose between these kernels and cuBLAS are in `_base/tuning.py`.
"""

from typing import Literal, NamedTuple

from gpulinalg._backends.cuda.kernels.jit.compiler import Program
from gpulinalg._backends.seam.descriptors import Gemm, Op
from gpulinalg._base import tuning
from gpulinalg._base.dtypes import BLAS_TYPES, FLOAT32, FLOAT64, DType, parts_of
from gpulinalg._base.layout import divide_up

MAX_REAL_WIDTH = 32  # A complex column counts as two.
FINISH_THREADS, FINISH_REALS = 256, 4
# What the GPU reads from its memory at once. A run is a contiguous piece of a tile, and is called
# ragged if it may start inside such a burst.
BURST_BYTES = 64
_PREFETCH_AHEAD = 16384  # rows
# X @ S is tuned by the size of S, in reals. These are the upper ends of the classes.
_TINY_S, _SMALL_S, _MEDIUM_S = 4 * 4, 16 * 16, 24 * 24


class Matrix(NamedTuple):
    """One of a call's matrices: which ("a", "b" or "c"), and its strides in elements."""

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
    y_is_x: bool = False  # X and Y are the same memory, which is then read once.


class Tile(NamedTuple):
    """The template arguments of tall_tile.cuh's Tile, and the leading dimension in reals."""

    width: int
    layout: str
    vector: int
    ragged: int
    ld: int


class TileConfig(NamedTuple):
    threads: int
    tile_rows: int
    stages: int
    # The shared memory carveout. The rest is L1 cache, which ragged copies pass through.
    shared_percent: int
    macros: dict[str, object]


class TallPlan(NamedTuple):
    form: TallProduct
    x: Tile
    y: Tile
    program: Program
    config: TileConfig
    tiles: int
    shared_bytes: int


def _operand(name: str, op: Op, rows: int, columns: int, ld: int) -> Matrix:
    down, across = (1, ld) if op == "N" else (ld, 1)
    return Matrix(name, rows, columns, down, across, op == "C")


def tall_form(call: Gemm) -> TallProduct | None:
    """See a call as a tall product. Return None unless it has one long size and two short."""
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
    """Adapt the form to a call whose A and B start at the same element, as in X^H X."""
    layouts = {(tall.columns, tall.down, tall.across) for tall in (form.x, form.y)}
    return form._replace(y_is_x=form.kind == "inner" and len(layouts) == 1)


def tile_for(matrix: Matrix, dtype: DType, tile_rows: int, address: int) -> Tile:
    """Choose how a tile of the matrix is copied: its layout, and the widest aligned access."""
    parts, real_bytes = parts_of(dtype), BLAS_TYPES[dtype].real.itemsize
    real_width = matrix.columns * parts
    ld = (matrix.down if matrix.by_rows else matrix.across) * parts
    if not matrix.by_rows:
        layout, runs = "COLUMNS", matrix.columns
    else:
        layout, runs = ("FLAT", 1) if ld == real_width else ("ROWS", tile_rows)
    # A power of two divides several numbers if it divides their bitwise or.
    starts = address | (ld * real_bytes if runs > 1 else 0)
    run_bytes = tile_rows * real_width // runs * real_bytes
    multiples = 16 | starts | run_bytes
    access_bytes = multiples & -multiples  # the lowest bit that is set
    vector = access_bytes // real_bytes
    return Tile(matrix.columns, layout, vector, int(starts % BURST_BYTES != 0), ld)


def _row_bytes(form: TallProduct, dtype: DType) -> int:
    columns = form.x.columns if form.y_is_x else form.x.columns + form.y.columns
    return columns * dtype.itemsize


def _tile_rows(form: TallProduct, dtype: DType, target_bytes: int, multiple: int) -> int:
    """Choose a multiple of `multiple` rows, so that X's and Y's tiles total about the target."""
    return max(round(target_bytes / (_row_bytes(form, dtype) * multiple)), 1) * multiple


def _tune_inner(form: TallProduct, dtype: DType) -> TileConfig:
    widest = max(form.x.columns, form.y.columns) * parts_of(dtype)
    # Each of eight warps takes 8 rows at a time, times the FOLD of tall_inner.cu. With fewer than
    # 128 rows, a tile's columns would be short runs.
    multiple = {1: 512, 2: 256}.get(widest, 128)
    rows = _tile_rows(form, dtype, 32768, multiple)
    # One block has a multiprocessor to itself, and keeps about 96 KiB in flight.
    stages = min(max(round(98304 / (rows * _row_bytes(form, dtype))), 2), 4)
    macros: dict[str, object] = {
        "Y_IS_X": int(form.y_is_x),
        "FINISH_THREADS": FINISH_THREADS,
        "FINISH_REALS": FINISH_REALS,
    }
    return TileConfig(threads=256, tile_rows=rows, stages=stages, shared_percent=44, macros=macros)


def _tune_apply(form: TallProduct, dtype: DType, reads_c: bool) -> TileConfig:
    s_reals = _reals_in_s(form, dtype)
    # A warp's widest access must not be longer than a column of the tile.
    rows = max(64, 512 // dtype.itemsize)
    if s_reals <= _SMALL_S:
        if form.y.by_rows and s_reals > _TINY_S:
            rows = _tile_rows(form, dtype, target_bytes=8192, multiple=rows)
        else:
            rows = _tile_rows(form, dtype, target_bytes=16384, multiple=128)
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
    return TileConfig(threads, rows, 1, shared_percent, macros)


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
    """Specialise a kernel for the product.

    `addresses` holds each matrix's address modulo BURST_BYTES, which decides how it is accessed.
    """
    inner = form.kind == "inner"
    config = _tune_inner(form, dtype) if inner else _tune_apply(form, dtype, reads_c)
    rows, macros = config.tile_rows, dict(config.macros)
    x, y = (tile_for(tall, dtype, rows, addresses[tall.name]) for tall in (form.x, form.y))
    for prefix, tile in (("X", x), ("Y", y)):
        macros[f"{prefix}_WIDTH"] = tile.width
        macros[f"{prefix}_LAYOUT"] = tile.layout
        macros[f"{prefix}_VECTOR"] = tile.vector
        macros[f"{prefix}_RAGGED"] = tile.ragged
    shared_bytes = config.stages * rows * _row_bytes(form, dtype)
    if macros.get("SHARES_TILE"):
        shared_bytes = rows * max(form.x.columns, form.y.columns) * dtype.itemsize
    program = Program.typed(
        "tall_inner.cu" if inner else "tall_apply.cu",
        dtype,
        TILE_ROWS=rows,
        THREADS=config.threads,
        STAGES=config.stages,
        SHARED_BYTES=shared_bytes,
        **macros,
    )
    return TallPlan(form, x, y, program, config, divide_up(form.x.rows, rows), shared_bytes)
