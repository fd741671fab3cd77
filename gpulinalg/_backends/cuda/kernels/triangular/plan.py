"""Which triangular kernel takes a `Solve`, and how it is specialised."""

from gpulinalg._backends.cuda.kernels.jit.compiler import MAX_BLOCKS, Launch, Program
from gpulinalg._backends.seam.descriptors import WIDEST_SOLVE, Solve
from gpulinalg._base import tuning
from gpulinalg._base.dtypes import DType, parts_of
from gpulinalg._base.layout import divide_up

SMALL_SIZES = (4, 8, 12, 16, 24, 32)
_PANEL = 32
_THREADS = 256
_SIDES_IN_BLOCK = 4  # of few_sides.cu, which gives each a warp
_MAX_PIVOTS_FOR_ONE_BLOCK = 1 << 14


def plan_zero_search(dtype: DType, count: int, n: int) -> Launch:
    program = Program.typed("triangular_zeros.cu", dtype, THREADS=_THREADS)
    return Launch(program, "find_zero", _THREADS, divide_up(count * n, _THREADS))


def _plan_small(dtype: DType, count: int, n: int) -> Launch:
    size = next(size for size in SMALL_SIZES if size >= n)
    threads = 96 if size % 3 == 0 else 128  # whole warps, and whole matrices
    matrices = threads // size
    program = Program.typed("triangular_small.cu", dtype, SIZE=size, MATRICES=matrices)
    shared = matrices * size * (size + 1) * dtype.itemsize
    return Launch(program, "invert", threads, divide_up(count, matrices), shared, shared)


def _plan_tall(call: Solve) -> Launch:
    threads = 128 if call.n * parts_of(call.dtype) <= _PANEL else 64
    # Narrow rows need more of them in flight.
    rows = threads * max(64 // (call.n * call.dtype.itemsize), 1)
    program = Program.typed("tall_solve.cu", call.dtype, SIZE=call.n, ROWS=rows, THREADS=threads)
    odd_ld = call.n | 1  # See Shared in tall_solve.cu.
    shared = (call.n**2 + rows * odd_ld) * call.dtype.itemsize
    blocks = call.batch * divide_up(call.rows, rows)
    return Launch(program, "solve", threads, blocks, shared, shared)


def message_bytes(call: Solve) -> int:
    """Return how much workspace few_sides.cu needs, or 0 if another kernel takes the call."""
    if call.identity or not tuning.few_sides_pay(call.dtype, call.batch, call.n, call.rows):
        return 0
    elements = call.batch * call.rows * divide_up(call.n, _PANEL) * _PANEL
    return 8 * (1 + parts_of(call.dtype) * elements)


def _plan_few_sides(call: Solve) -> Launch:
    threads = 32 * _SIDES_IN_BLOCK
    blocks = call.batch * divide_up(call.rows, _SIDES_IN_BLOCK) * divide_up(call.n, _PANEL)
    program = Program.typed("few_sides.cu", call.dtype, THREADS=threads)
    return Launch(program, "solve", threads, blocks)


def gives_verdict(call: Solve, launch: Launch) -> bool:
    """Tell if one more block of the launch can look for a zero on the diagonals."""
    has_corners = launch.program.file in ("few_sides.cu", "triangular_solve.cu")
    is_short = call.batch * call.n <= _MAX_PIVOTS_FOR_ONE_BLOCK and launch.blocks < MAX_BLOCKS
    return has_corners and is_short


def plan_solve(call: Solve) -> Launch:
    if message_bytes(call):
        return _plan_few_sides(call)
    is_tall = call.rows >= 2 * _PANEL and call.batch * call.rows >= tuning.MIN_TALL_ROWS
    if is_tall and call.n <= _PANEL and not call.identity:
        return _plan_tall(call)
    if call.identity and call.rows == call.n <= SMALL_SIZES[-1]:
        return _plan_small(call.dtype, call.batch, call.n)
    # A block with more rows reuses each read of A more, which pays while blocks still fill the GPU.
    many = call.batch * call.rows > WIDEST_SOLVE and call.n <= WIDEST_SOLVE // 2
    rows = 16 if many else 8

    def shared_bytes(n: int) -> int:
        ld = divide_up(n, _PANEL) * _PANEL + 4
        doubles = _PANEL * (_PANEL + 1) + rows * ld  # the kernel's corner, and its Rows
        return 8 * parts_of(call.dtype) * doubles

    program = Program.typed("triangular_solve.cu", call.dtype, ROWS=rows, THREADS=_THREADS)
    blocks = call.batch * divide_up(call.rows, rows)
    widest = WIDEST_SOLVE * 8 // rows
    return Launch(program, "solve", _THREADS, blocks, shared_bytes(call.n), shared_bytes(widest))
