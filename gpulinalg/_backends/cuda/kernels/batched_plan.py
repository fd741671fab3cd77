"""Which batches of products take batched_product.cu, and how it is specialised. Pure."""

from gpulinalg._backends.cuda.kernels.compiler import Program
from gpulinalg._backends.protocol import Gemm
from gpulinalg._dtypes import FLOAT64, DType

MIN_BATCH = 64
THREADS = 128


def largest_size(dtype: DType) -> int:
    """Past this, cuBLAS is near the limit."""
    return 24 if dtype == FLOAT64 else 16


def plan_batched(call: Gemm) -> Program | None:
    if call.batch < MIN_BATCH or max(call.m, call.n, call.k) > largest_size(call.dtype):
        return None
    tiles = {f"{size.upper()}_TILES": -(-getattr(call, size) // 8) for size in "mnk"}
    return Program.typed("batched_product.cu", call.dtype, THREADS=THREADS, **tiles)
