"""Which small or mid-sized products take a kernel of ours, and how that is specialised."""

from gpulinalg._backends.cuda.kernels.jit.compiler import MAX_BLOCKS, Launch, Program
from gpulinalg._backends.seam.descriptors import Gemm
from gpulinalg._base import tuning
from gpulinalg._base.dtypes import DType, parts_of
from gpulinalg._base.layout import divide_up

_THREADS = 128
_WARPS = _THREADS // 32
_TERMS_PER_ROUND = 32  # A round is one pass of a kernel's loop over k, by one warp.
# tiled_product.cu, in real numbers. A tile's warps double until the GPU has about as many as fit.
_TILE, _TILED_TERMS_PER_ROUND = 32, 16
_MAX_WARPS_IN_A_TILE, _WARPS_TO_FILL = 8, 1400


def plan_small(call: Gemm) -> Launch | None:
    """Plan a product for one of the three kernels, or return None if none should take it."""
    m_tiles, n_tiles, k_tiles = (divide_up(size, 8) for size in (call.m, call.n, call.k))
    is_long = tuning.MIN_PRODUCT_BATCH <= call.batch <= MAX_BLOCKS * _WARPS
    if is_long and max(call.m, call.n, call.k) <= tuning.max_batched_product(call.dtype):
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


def _plan_tiled(call: Gemm) -> Launch | None:
    parts = parts_of(call.dtype)
    down, across = divide_up(call.m, _TILE), divide_up(call.n * parts, _TILE)
    tiles = call.batch * across * (down + 1) // 2 if call.mirrors else call.batch * across * down
    terms = _TILED_TERMS_PER_ROUND // parts
    rounds, warps = divide_up(call.k, terms), 1
    while 2 * warps <= min(rounds, _MAX_WARPS_IN_A_TILE, _WARPS_TO_FILL // tiles):
        warps *= 2
    blocks = call.batch * across * down
    if blocks > MAX_BLOCKS or not tuning.tiled_product_pays(tiles, rounds, warps, call.mirrors):
        return None
    most_threads = 32 * _MAX_WARPS_IN_A_TILE
    program = Program.typed("tiled_product.cu", call.dtype, MAX_THREADS=most_threads, TERMS=terms)
    tile_bytes = 8 * _TILE * (_TILE + 1)
    shared = warps * tile_bytes, _MAX_WARPS_IN_A_TILE * tile_bytes
    return Launch(program, "multiply", 32 * warps, blocks, *shared)
