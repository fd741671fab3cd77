"""Which products take batched_product.cu or small_product.cu, and how those are specialised."""

from typing import NamedTuple

from gpulinalg._backends.cuda.kernels.jit.compiler import MAX_BLOCKS, Program
from gpulinalg._backends.seam.descriptors import Gemm
from gpulinalg._base import tuning
from gpulinalg._base.dtypes import DType, parts_of
from gpulinalg._base.layout import divide_up

THREADS = 128
_WARPS = THREADS // 32
_TERMS_PER_ROUND = 32  # A round is one pass of small_product.cu's loop over k, by one warp.


class SmallPlan(NamedTuple):
    program: Program
    blocks: int


def plan_small(call: Gemm) -> SmallPlan | None:
    """Plan a product for one of the two kernels, or return None if neither should take it."""
    m_tiles, n_tiles, k_tiles = (divide_up(size, 8) for size in (call.m, call.n, call.k))
    is_long = tuning.MIN_PRODUCT_BATCH <= call.batch <= MAX_BLOCKS * _WARPS
    if is_long and max(call.m, call.n, call.k) <= tuning.max_batched_product(call.dtype):
        tiles = {"M_TILES": m_tiles, "N_TILES": n_tiles, "K_TILES": k_tiles}
        return _plan("batched_product.cu", call.dtype, call.batch, tiles)
    parts, warps = parts_of(call.dtype), call.batch * m_tiles * n_tiles
    rounds = warps * divide_up(call.k, _TERMS_PER_ROUND)
    most_terms, most_rounds = tuning.MAX_SMALL_TERMS, tuning.MAX_SMALL_ROUNDS
    if call.mirrors:
        most_terms, most_rounds = tuning.MAX_SMALL_GRAM_TERMS, tuning.MAX_SMALL_GRAM_ROUNDS
    if call.k * parts > most_terms or rounds * parts > most_rounds:
        return None
    return _plan("small_product.cu", call.dtype, warps, {"TERMS": _TERMS_PER_ROUND})


def _plan(file: str, dtype: DType, warps: int, macros: dict[str, int]) -> SmallPlan:
    program = Program.typed(file, dtype, THREADS=THREADS, **macros)
    return SmallPlan(program, divide_up(warps, _WARPS))
