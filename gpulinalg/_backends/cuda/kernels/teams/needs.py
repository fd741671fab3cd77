"""What each kernel of teams needs for one matrix: its memory, and its arguments."""

from collections.abc import Callable
from typing import NamedTuple

from gpulinalg._backends.cuda.kernels.jit.compiler import next_power_of_two
from gpulinalg._backends.seam.descriptors import Batched, Problem
from gpulinalg._base.dtypes import parts_of
from gpulinalg._base.layout import divide_up

_INT_BYTES, _BLOCK_BYTES = 4, 12  # A Block of qr_iteration.cuh is three ints.
_MIN_SIDES_AT_ONCE = 16  # With fewer, factoring again or taking another turn costs too much.
_RESERVED_BYTES = 1024  # of shared memory, by the driver for each block
_THREADS_TO_FILL = 512  # a multiprocessor
_EXCHANGING_THREADS = 256
_CANDIDATE_BYTES = 16  # at most, in pivoted_panel.cu
MAX_THREADS = 512
TINY_SIZES = 4, 8, 16, 32
_PACK_BYTES, _TILE_PACKS = 16, 8  # in eigh_block.cu
THREADS_BY_BLOCK_SIZE = {32: 64, 64: 128, 128: 512, 256: 512}
# By an element's bytes and by ROWS, the threads that hold LU factors in their registers.
_THREADS_BY_ROWS = {
    4: {2: 128, 3: 256, 4: 512},
    8: {2: 128, 3: 256, 4: 512},
    16: {2: 128, 3: 512},
}


class Hardware(NamedTuple):
    multiprocessors: int
    shared_bytes: int  # the most dynamic shared memory of a block


class Needs(NamedTuple):
    matrices: list[tuple[int, int]]  # the arguments of each `take_matrix`
    vector_bytes: list[int]  # of each `take`
    scalars: dict[str, int]
    tasks_each: int = 1  # the teams that each matrix gets
    team_size: int = 0  # if the kernel needs a certain one

    @property
    def matrix_elements(self) -> int:
        return sum((rows | 1) * columns for rows, columns in self.matrices)

    def vector_elements(self, itemsize: int) -> int:
        return sum(divide_up(nbytes, itemsize) for nbytes in self.vector_bytes)


def _bytes_of(call: Batched, count: int) -> tuple[int, int]:
    """Return the bytes of that many elements, and of that many real numbers."""
    dtype = call.problem.dtype
    return count * dtype.itemsize, count * dtype.itemsize // parts_of(dtype)


def _small_qr(call: Batched, hardware: Hardware) -> Needs:
    m, n = call.problem.m, call.problem.n
    scalars = {"m": m, "n": n, "conjugate": any(call.conjugate)}
    return Needs([(m, n), (n, 1)], [*_bytes_of(call, min(m, n))], scalars)


def _qr_panel(call: Batched, hardware: Hardware) -> Needs:
    m, n = call.problem.m, call.problem.n
    return Needs([(m, n)], [*_bytes_of(call, n)], {"m": m, "n": n})


def _small_eigh(call: Batched, hardware: Hardware) -> Needs:
    n = call.problem.n
    _, reals = _bytes_of(call, n)
    vectors = [reals, reals, 4 * reals, 2 * _BLOCK_BYTES]
    return Needs([(n, n + 1)], vectors, {"n": n, "conjugate": any(call.conjugate)})


def block_size(problem: Problem) -> int:
    """Return the SIZE of eigh_block.cu. A proof may give an m over n, as for `register_tile`."""
    return max(next_power_of_two(problem.m), 32 if problem.in_shared else 128)


def _block_eigh(call: Batched, hardware: Hardware) -> Needs:
    n, size = call.problem.n, block_size(call.problem)
    (element, real), threads = _bytes_of(call, 1), THREADS_BY_BLOCK_SIZE.get(size, MAX_THREADS)
    packs = n * (divide_up(n * element, _PACK_BYTES) | 1) + _TILE_PACKS
    # The reduction and the merges use the same memory in turn.
    terms = divide_up(3 * element, _PACK_BYTES) * _PACK_BYTES
    reduction = n * (terms + element) + threads * element
    merges = n * (10 * real + 2 * _INT_BYTES) + size * real
    matrix = 1, packs * _PACK_BYTES // element  # The kernel lays out the columns itself.
    scalars = {"n": n, "conjugate": any(call.conjugate)}
    return Needs([matrix], [2 * size * real, max(reduction, merges)], scalars, team_size=threads)


def _small_svd(call: Batched, hardware: Hardware) -> Needs:
    m, n, u_columns = call.problem.m, call.problem.n, call.problem.columns
    _, reals = _bytes_of(call, n)
    matrices = [(m, u_columns), (n, n)] if u_columns else [(m, n)]
    scalars = {"m": m, "n": n, "conjugate": any(call.conjugate), "u_columns": u_columns}
    scalars["flags_overflow"] = call.flags_overflow
    return Needs(matrices, [reals, reals, 8 * reals, 2 * _BLOCK_BYTES], scalars)


def _complete_qr(call: Batched, hardware: Hardware) -> Needs:
    m, n, itemsize = call.problem.m, call.problem.n, call.problem.dtype.itemsize
    factors = Needs([(m, n), (n, 1)], [*_bytes_of(call, n)], {})
    free = hardware.shared_bytes // itemsize - factors.matrix_elements
    fitting = (free - factors.vector_elements(itemsize)) // (m | 1)
    parts = min(divide_up(m, _MIN_SIDES_AT_ONCE), max(hardware.multiprocessors // call.batch, 1))
    # A long batch gains more from having several teams on a multiprocessor.
    at_once = min(max(fitting, 4), divide_up(m, parts), max(n, _MIN_SIDES_AT_ONCE))
    scalars = {
        "m": m,
        "n": n,
        "conjugate": any(call.conjugate),
        "columns_at_once": at_once,
        "parts": parts,
    }
    size = min(next_power_of_two(m * max(n, at_once) // 8), MAX_THREADS) if parts > 1 else 0
    return Needs(
        [*factors.matrices, (m, at_once)],
        factors.vector_bytes,
        scalars,
        parts,
        size and max(size, 32),
    )


def _least_squares_scalars(call: Batched) -> dict[str, int]:
    conjugate_a, conjugate_b = call.conjugate or (False, False)
    sizes = {"n": call.problem.n, "sides": call.problem.columns}
    return {**sizes, "conjugate_a": conjugate_a, "conjugate_b": conjugate_b}


def _qr_blocks(call: Batched, hardware: Hardware) -> Needs:
    height, width = call.problem.m, call.problem.n + call.problem.columns
    (tau, _), (_, heads) = _bytes_of(call, 1), _bytes_of(call, width)
    parts = max(divide_up(call.rows, height), 1)
    scalars = {**_least_squares_scalars(call), "m": call.rows, "height": height, "parts": parts}
    return Needs([(height, width), (width, 1)], [tau, heads], scalars, parts)


def _small_lstsq(call: Batched, hardware: Hardware) -> Needs:
    m, n, sides = call.problem.m, call.problem.n, call.problem.columns
    taus, reals = _bytes_of(call, n)
    scalars = {**_least_squares_scalars(call), "m": m, "cutoff_bits": call.cutoff_bits}
    # Where the GPU has threads to spare, each singular value gets eight.
    wanted = next_power_of_two(max(8 * n, m * (n + sides) // 8, 32))
    size = min(wanted, MAX_THREADS) if call.batch <= hardware.multiprocessors else 0
    # Spare multiprocessors share the bisection. Eight values keep one of them busy.
    parts = scalars["parts"] = min(divide_up(n, 8), max(hardware.multiprocessors // call.batch, 1))
    return Needs([(m, n + sides), (sides, 1)], [taus, 3 * reals], scalars, parts, size)


def _small_eig(call: Batched, hardware: Hardware) -> Needs:
    n, vectors = call.problem.n, call.problem.columns
    (reflector, _), (_, values) = _bytes_of(call, n + 2), _bytes_of(call, 2 * n)
    shared = [reflector, values, n * _INT_BYTES, n * _INT_BYTES]
    scalars = {"n": n, "conjugate": any(call.conjugate)}
    return Needs([(n + vectors, n), (n, vectors)], shared, scalars)


def _small_expm(call: Batched, hardware: Hardware) -> Needs:
    n = call.problem.n
    _, weights = _bytes_of(call, 2 * n)
    size = min(next_power_of_two(divide_up(n, 2) ** 2), MAX_THREADS // 2)  # one for each 2 x 2 tile
    scalars = {"n": n, "conjugate": any(call.conjugate)}
    return Needs([(n, 4 * n), (n, n), (n, n)], [weights], scalars, team_size=size)


def _columns_beside(needs: Needs, call: Batched, hardware: Hardware, wanted: int) -> int:
    """Count the columns of n rows, up to `wanted`, that fit beside what a team already needs.

    Some are needed in any case, whether or not they fit.
    """
    itemsize = call.problem.dtype.itemsize
    free = hardware.shared_bytes // itemsize - needs.matrix_elements
    fitting = (free - needs.vector_elements(itemsize)) // (call.problem.n | 1)
    return min(max(fitting, _MIN_SIDES_AT_ONCE), wanted)


def _solve_scalars(call: Batched, at_once: int, parts: int) -> dict[str, int]:
    conjugate_a, conjugate_b = call.conjugate or (False, False)
    return {
        "n": call.problem.n, "conjugate_a": conjugate_a, "conjugate_b": conjugate_b,
        "sides": call.problem.columns, "sides_at_once": at_once, "parts": parts,
    }  # fmt: skip


def tiny_size(n: int) -> int | None:
    """Return the SIZE of lu_tiny.cu for such matrices, or None if it does not take them."""
    return next((size for size in TINY_SIZES if n <= size), None)


def _tiny_solve(call: Batched, hardware: Hardware) -> Needs:
    size, itemsize = tiny_size(call.problem.n), call.problem.dtype.itemsize
    assert size is not None
    most_parts = _THREADS_TO_FILL * hardware.multiprocessors // (size * call.batch)
    parts = max(min(divide_up(call.problem.columns, size), most_parts), 1)
    # A row of the kernel's Factors has its elements, its padding, a Divisor and an int.
    factors = size * (size * itemsize + 16 + 2 * itemsize + _INT_BYTES)
    return Needs([], [factors], _solve_scalars(call, size, parts), parts, size)


def register_tile(problem: Problem) -> tuple[int, int] | None:
    """Return the ROWS and the threads of register_elimination.cuh, if that takes the problem.

    A proof gives an m over n, to reach a variant whose own matrices may not fit this GPU.
    """
    rows = divide_up(problem.m, 32)
    threads = _THREADS_BY_ROWS[problem.dtype.itemsize].get(rows)
    return (rows, threads) if threads and problem.in_registers else None


def _small_solve(call: Batched, hardware: Hardware) -> Needs:
    n = call.problem.n
    rows, threads = register_tile(call.problem) or (0, 0)
    (divisors, _), (pivot_rows, _) = _bytes_of(call, 2 * n), _bytes_of(call, 32 * rows)
    needs = _with_sides(call, hardware, [pivot_rows, n * _INT_BYTES, n * _INT_BYTES, divisors])
    if not call.problem.in_registers:  # A long batch gains most from many small teams.
        threads = 32 if n <= 40 else 64
    return needs._replace(team_size=threads)


def _with_sides(call: Batched, hardware: Hardware, vector_bytes: list[int]) -> Needs:
    """Add room for right sides to a square matrix and its vectors, and share them among teams."""
    n, sides = call.problem.n, call.problem.columns
    factors = Needs([(n, n)], vector_bytes, _solve_scalars(call, 0, 1))
    if not sides:
        return factors
    wanted = min(sides, max(n, 2 * _MIN_SIDES_AT_ONCE))
    at_once = _columns_beside(factors, call, hardware, wanted)
    # A long batch gains more from a second team on each multiprocessor, if one can fit.
    half = hardware._replace(shared_bytes=hardware.shared_bytes // 2 - _RESERVED_BYTES)
    beside_another = _columns_beside(factors, call, half, wanted)
    if call.batch > hardware.multiprocessors and beside_another > _MIN_SIDES_AT_ONCE:
        at_once = beside_another
    most_parts = max(hardware.multiprocessors // call.batch, 1)
    parts = min(divide_up(sides, _MIN_SIDES_AT_ONCE), most_parts)
    turns = divide_up(sides, parts * at_once)
    at_once = divide_up(sides, parts * turns)
    scalars = _solve_scalars(call, at_once, parts)
    return Needs([(n, n), (n, at_once)], factors.vector_bytes, scalars, parts)


def _small_trsm(call: Batched, hardware: Hardware) -> Needs:
    divisors, _ = _bytes_of(call, 2 * call.problem.n)
    needs = _with_sides(call, hardware, [divisors])
    return needs._replace(scalars={**needs.scalars, "lower": call.lower, "unit": call.unit})


def _lu_panel(call: Batched, hardware: Hardware) -> Needs:
    m, n, columns = call.problem.m, call.problem.n, call.problem.columns
    divisors, _ = _bytes_of(call, 2 * n)
    panel = Needs([(m, n)], [n * _INT_BYTES, m * _INT_BYTES, divisors], {})
    # A long batch gains more from having several teams on a multiprocessor.
    wanted = 256 if call.batch <= hardware.multiprocessors else 64
    at_once = _columns_beside(panel, call, hardware, wanted)
    scalars = {"m": m, "n": n, "columns": columns, "start": call.start, "columns_at_once": at_once}
    return Needs([(m, n), (n, at_once)], panel.vector_bytes, scalars)


def _small_getrs(call: Batched, hardware: Hardware) -> Needs:
    n = call.problem.n
    divisors, _ = _bytes_of(call, 2 * n)
    needs = _with_sides(call, hardware, [divisors, n * _INT_BYTES, n * _INT_BYTES])
    return needs._replace(scalars={**needs.scalars, "transposed": call.transposed})


def _finish_lu(call: Batched, hardware: Hardware) -> Needs:
    return Needs([], [], {"m": call.problem.m, "n": call.problem.n}, team_size=32)


def _exchange_rows(call: Batched, hardware: Hardware) -> Needs:
    n, sides = call.problem.n, call.problem.columns
    size, blocks = _EXCHANGING_THREADS, 4 * hardware.multiprocessors
    row_tiles, height = divide_up(n, size), min(n, size)
    # Tiles are as narrow as fills the GPU, but each thread moves from 4 to 4096 elements of one.
    at_once = divide_up(call.batch * row_tiles * sides, blocks)
    at_once = min(max(at_once, 4 * size // height), 4096 * size // height)
    parts = min(row_tiles * divide_up(sides, at_once), divide_up(2 * blocks, call.batch))
    scalars = {
        "sides": sides, "n": n, "conjugate_b": any(call.conjugate), "transposed": call.transposed,
        "sides_at_once": at_once, "parts": parts,
    }  # fmt: skip
    return Needs([], [size * _INT_BYTES], scalars, parts, size)


def _pivoted_panel(call: Batched, hardware: Hardware) -> Needs:
    n, width = call.problem.m, call.problem.n
    _, reals = _bytes_of(call, n)
    scalars = {"n": n, "start": call.start, "width": width, "conjugate_a": any(call.conjugate)}
    size = min(max(next_power_of_two(n), 64), MAX_THREADS)
    candidates = [MAX_THREADS // 32 * _CANDIDATE_BYTES] * 2
    if not call.problem.in_shared:
        return Needs([(n, 1)], candidates, scalars, team_size=size)
    return Needs([(n, width)], [*candidates, reals, n * _INT_BYTES], scalars, team_size=size)


class TeamKernel(NamedTuple):
    file: str
    entry_point: str
    needs: Callable[[Batched, Hardware], Needs]
    runs_in_global_memory: bool = False  # as well as in shared memory
    absent: tuple[str, ...] = ()  # the kernel's operands that this job does not have


KERNELS = {
    "small_qr": TeamKernel("qr_small.cu", "qr", _small_qr),
    "qr_panel": TeamKernel("qr_panel.cu", "qr", _qr_panel, runs_in_global_memory=True),
    "small_eigh": TeamKernel("eigh_small.cu", "eigh", _small_eigh),
    "block_eigh": TeamKernel("eigh_block.cu", "eigh", _block_eigh, runs_in_global_memory=True),
    "small_svd": TeamKernel("svd_small.cu", "svd", _small_svd, runs_in_global_memory=True),
    "complete_qr": TeamKernel("qr_complete.cu", "qr", _complete_qr),
    "qr_blocks": TeamKernel("qr_blocks.cu", "qr", _qr_blocks),
    "small_lstsq": TeamKernel("lstsq_small.cu", "lstsq", _small_lstsq),
    "small_eig": TeamKernel("eig_small.cu", "eig", _small_eig, runs_in_global_memory=True),
    "small_expm": TeamKernel("expm_small.cu", "expm", _small_expm),
    "small_solve": TeamKernel("lu_small.cu", "solve", _small_solve, absent=("signs", "logarithms")),
    "small_lu": TeamKernel("lu_small.cu", "solve", _small_solve, absent=("b", "x")),
    "small_getrs": TeamKernel("getrs_small.cu", "solve", _small_getrs),
    "small_trsm": TeamKernel("trsm_small.cu", "solve", _small_trsm),
    "lu_panel": TeamKernel("lu_panel.cu", "factor", _lu_panel),
    "finish_lu": TeamKernel("lu_finish.cu", "finish", _finish_lu),
    "exchange_rows": TeamKernel("exchange_rows.cu", "exchange", _exchange_rows),
    "pivoted_panel": TeamKernel(
        "pivoted_panel.cu", "factor", _pivoted_panel, runs_in_global_memory=True
    ),
}
TINY_SOLVE = TeamKernel("lu_tiny.cu", "solve", _tiny_solve)


def kernel_for(problem: Problem) -> TeamKernel:
    kernel = KERNELS[problem.job]
    is_tiny = kernel.file == "lu_small.cu" and tiny_size(problem.n)
    return TINY_SOLVE._replace(absent=kernel.absent) if is_tiny else kernel
