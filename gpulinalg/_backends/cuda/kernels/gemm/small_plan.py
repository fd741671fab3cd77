"""Which small or mid-sized products take a kernel of ours, and how that is specialised."""

from typing import NamedTuple

from gpulinalg._backends.cuda.kernels.jit.compiler import MAX_BLOCKS, Launch, Program
from gpulinalg._backends.seam.descriptors import Gemm
from gpulinalg._base import tuning
from gpulinalg._base.dtypes import DType, parts_of
from gpulinalg._base.layout import divide_up

_THREADS = 128
_WARPS = _THREADS // 32
_TERMS_PER_ROUND = 32  # A round is one pass of a kernel's loop over k, by one warp.
_TURNS = 4  # the matrices of each thread of tiny_product.cu
_WARPS_TO_FILL = 1400  # The warps of a tile double until the GPU has about as many as fit.


class _Tile(NamedTuple):
    """A variant of tiled_product.cu. Its sizes count real numbers."""

    size: int
    terms: int  # in a round
    most_warps: int

    def count_in(self, call: Gemm) -> tuple[int, int]:
        """Count the tiles of the result, and those of them that are computed."""
        down = divide_up(call.m, self.size)
        columns = call.batch * divide_up(call.n * parts_of(call.dtype), self.size)
        return columns * down, columns * (down + 1) // 2 if call.mirrors else columns * down

    def rounds_in(self, call: Gemm) -> int:
        return divide_up(call.k * parts_of(call.dtype), self.terms)


_LARGE_TILE, _SMALL_TILE = _Tile(32, 16, 8), _Tile(16, 32, 16)


def plan_small(call: Gemm) -> Launch | None:
    """Plan a product for one of the four kernels, or return None if none should take it."""
    m_tiles, n_tiles, k_tiles = (divide_up(size, 8) for size in (call.m, call.n, call.k))
    is_long = tuning.MIN_PRODUCT_BATCH <= call.batch <= MAX_BLOCKS * _WARPS
    if is_long and max(call.m, call.n, call.k) <= tuning.max_batched_product(call.dtype):
        if tuning.tiny_product_pays(call.dtype, call.m, call.n, call.k):
            return _plan_tiny(call)
        tiles = {"M_TILES": m_tiles, "N_TILES": n_tiles, "K_TILES": k_tiles}
        return _plan("batched_product.cu", call.dtype, call.batch, tiles)
    parts, warps = parts_of(call.dtype), call.batch * m_tiles * n_tiles
    rounds = warps * divide_up(call.k, _TERMS_PER_ROUND)
    if call.k * parts > tuning.MAX_SMALL_TERMS or rounds * parts > tuning.MAX_SMALL_ROUNDS:
        return _plan_tiled(call)
    return _plan("small_product.cu", call.dtype, warps, {"TERMS": _TERMS_PER_ROUND})


def _plan(file: str, dtype: DType, warps: int, macros: dict[str, int]) -> Launch:
    program = Program.typed(file, dtype, THREADS=_THREADS, **macros)
    return Launch(program, "multiply", _THREADS, divide_up(warps, _WARPS))


def _plan_tiny(call: Gemm) -> Launch:
    program = Program.typed("tiny_product.cu", call.dtype, THREADS=_THREADS, TURNS=_TURNS)
    matrices = _THREADS // (call.m * call.n) * _TURNS
    return Launch(program, "multiply", _THREADS, divide_up(call.batch, matrices))


def _plan_tiled(call: Gemm) -> Launch | None:
    (blocks, tiles), rounds = _LARGE_TILE.count_in(call), _LARGE_TILE.rounds_in(call)
    if blocks > MAX_BLOCKS or not tuning.tiled_product_pays(
        call.dtype, tiles, rounds, call.mirrors
    ):
        return None
    is_narrow = call.m <= _SMALL_TILE.size and call.n * parts_of(call.dtype) <= _SMALL_TILE.size
    is_long_sum = tiles <= tuning.MAX_TILES_TO_QUARTER and rounds >= tuning.MIN_ROUNDS_TO_QUARTER
    tile = _SMALL_TILE if is_narrow or is_long_sum else _LARGE_TILE
    (blocks, tiles), warps = tile.count_in(call), 1
    while 2 * warps <= min(tile.rounds_in(call), tile.most_warps, _WARPS_TO_FILL // tiles):
        warps *= 2
    terms = tile.terms // parts_of(call.dtype)
    macros = {"MAX_THREADS": 32 * tile.most_warps, "HEIGHT": tile.size, "TERMS": terms}
    program = Program.typed("tiled_product.cu", call.dtype, **macros)
    tile_bytes = 8 * tile.size * (tile.size + 1)
    shared = warps * tile_bytes, tile.most_warps * tile_bytes
    return Launch(program, "multiply", 32 * warps, blocks, *shared)
