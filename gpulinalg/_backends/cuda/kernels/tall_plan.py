"""Which products take the tall-skinny kernels, and how those are specialised. Pure.

Every threshold of the dispatch is here. docs/performance.md says how they were measured.
"""

from typing import Literal, NamedTuple

from gpulinalg._backends.cuda.kernels.compiler import Program
from gpulinalg._backends.protocol import Gemm, Op
from gpulinalg._dtypes import BLAS_TYPES, DType

MIN_ROWS = 16384
MAX_REAL_WIDTH = 32  # A complex column counts as two.
FINISH_THREADS, FINISH_REALS = 256, 4
_ROW_PRODUCT_REALS = 16  # Up to this size of S, a thread takes a row.


class Matrix(NamedTuple):
    """One of a call's matrices: which ("a", "b" or "c"), and its steps in elements."""

    name: str
    rows: int
    columns: int
    down: int
    across: int
    conj: bool

    def transposed(self) -> "Matrix":
        return Matrix(self.name, self.columns, self.rows, self.across, self.down, self.conj)


class Form(NamedTuple):
    """A call seen as small = X^T Y ("inner"), or as Y = X small ("apply")."""

    kind: Literal["inner", "apply"]
    x: Matrix
    y: Matrix
    small: Matrix


class Tuning(NamedTuple):
    threads: int
    stage_bytes: int
    stages: int
    tiles_per_block: int | None  # None: only as many blocks as the GPU holds at once
    shared_percent: int  # of a multiprocessor's storage; the rest is L1 cache


class Tile(NamedTuple):
    """The parameters of tall_tile.cuh's Tile, and the matrix's ld. All but `width` count reals."""

    width: int
    layout: str
    vector: int
    ld: int


class TallPlan(NamedTuple):
    form: Form
    x: Tile
    y: Tile
    program: Program
    tuning: Tuning
    tile_rows: int
    shared_bytes: int


def _operand(name: str, op: Op, rows: int, columns: int, ld: int) -> Matrix:
    down, across = (1, ld) if op == "N" else (ld, 1)
    return Matrix(name, rows, columns, down, across, op == "C")


def parts_of(dtype: DType) -> int:
    return 2 if dtype.kind == "c" else 1


def tall_form(call: Gemm) -> Form | None:
    """None if the call is not one long dimension and two short ones."""
    _, width, length = sorted((call.m, call.n, call.k))
    if call.batch > 1 or length < MIN_ROWS or width * parts_of(call.dtype) > MAX_REAL_WIDTH:
        return None
    a = _operand("a", call.op_a, call.m, call.k, call.lda)
    b = _operand("b", call.op_b, call.k, call.n, call.ldb)
    c = _operand("c", "N", call.m, call.n, call.ldc)
    if length == call.k:
        return Form("inner", a.transposed(), b, c)
    if length == call.m:
        return Form("apply", a, c, b)
    return Form("apply", b.transposed(), c.transposed(), a.transposed())


def _tile(matrix: Matrix, dtype: DType, tile_rows: int, address: int) -> Tile:
    parts, real_bytes = parts_of(dtype), BLAS_TYPES[dtype].real.itemsize
    real_width, widest = matrix.columns * parts, 16 // real_bytes
    by_rows = matrix.across == 1 or matrix.columns == 1
    ld = (matrix.down if by_rows else matrix.across) * parts
    if not by_rows:
        layout, runs = "COLUMNS", matrix.columns
    else:
        layout, runs = ("FLAT", 1) if ld == real_width else ("ROWS", tile_rows)
    run_length = tile_rows * real_width // runs
    multiples = widest | address // real_bytes | run_length | (ld if runs > 1 else 0)
    return Tile(matrix.columns, layout, multiples & -multiples, ld)


def choose_tuning(form: Form, dtype: DType, reads_c: bool) -> Tuning:
    return Tuning(
        threads=128, stage_bytes=16384, stages=2, tiles_per_block=None, shared_percent=100
    )


def plan_tall(form: Form, dtype: DType, addresses: dict[str, int], reads_c: bool) -> TallPlan:
    """`addresses` holds each matrix's address modulo 16, which decides the width of an access."""
    tuning = choose_tuning(form, dtype, reads_c)
    parts, inner = parts_of(dtype), form.kind == "inner"
    p, q = form.x.columns * parts, form.y.columns * parts
    # The most rows that a block's warps take in one step.
    step = tuning.threads * (2 if max(p, q) == 1 else 1) // (2 if max(p, q) > 2 else 1)
    row_bytes = (form.x.columns + form.y.columns) * dtype.itemsize
    tile_rows = max(round(tuning.stage_bytes / (row_bytes * step)), 1) * step
    x, y = (_tile(tall, dtype, tile_rows, addresses[tall.name]) for tall in (form.x, form.y))
    columns = tuning.stages * x.width + (tuning.stages if inner or reads_c else 1) * y.width
    shared_bytes = columns * tile_rows * dtype.itemsize
    if inner:  # The tiles' memory ends up holding the block's sums.
        shared_bytes = max(shared_bytes, 9 * 1024)

    macros: dict[str, object] = {}
    for prefix, tile in (("X", x), ("Y", y)):
        for field in ("width", "layout", "vector"):
            macros[f"{prefix}_{field.upper()}"] = getattr(tile, field)
    if inner:
        macros.update(FINISH_THREADS=FINISH_THREADS, FINISH_REALS=FINISH_REALS)
    else:
        product = "RowProduct" if p * q <= _ROW_PRODUCT_REALS else "TensorProduct"
        macros.update(READS_Y=int(reads_c), PRODUCT=product)
    program = Program.of(
        f"tall_{form.kind}.cu",
        REAL=BLAS_TYPES[BLAS_TYPES[dtype].real].c_name,
        PARTS=parts,
        TILE_ROWS=tile_rows,
        STAGES=tuning.stages,
        THREADS=tuning.threads,
        SHARED_BYTES=shared_bytes,
        **macros,
    )
    return TallPlan(form, x, y, program, tuning, tile_rows, shared_bytes)
