"""Which triangular or Cholesky kernel takes a job, and how it is specialised. Pure."""

from typing import NamedTuple

from gpulinalg._backends.cuda.kernels.compiler import Program
from gpulinalg._backends.cuda.kernels.tall_plan import MIN_ROWS
from gpulinalg._backends.jobs import WIDEST_SOLVE, Factor, Solve
from gpulinalg._dtypes import DType, parts_of

SMALL_SIZES = (4, 8, 12, 16, 24, 32)
_PANEL = 32
_THREADS = 256


class Launch(NamedTuple):
    program: Program
    name: str
    threads: int
    blocks: int
    shared_bytes: int = 0
    most_shared_bytes: int = 0  # that any launch of the program asks for


def plan_zero_search(dtype: DType, count: int, n: int) -> Launch:
    program = Program.typed("triangular_zeros.cu", dtype, THREADS=_THREADS)
    return Launch(program, "find_zero", _THREADS, -(-count * n // _THREADS))


def _plan_small(dtype: DType, count: int, n: int) -> Launch:
    size = next(size for size in SMALL_SIZES if size >= n)
    matrices = (96 if size % 3 == 0 else 128) // size
    program = Program.typed("triangular_small.cu", dtype, SIZE=size, MATRICES=matrices)
    shared = matrices * size * (size + 1) * dtype.itemsize
    return Launch(program, "invert", matrices * size, -(-count // matrices), shared, shared)


def _plan_tall(job: Solve) -> Launch:
    threads = 128 if job.n * parts_of(job.dtype) <= _PANEL else 64
    # Narrow rows need more of them in flight.
    rows = threads * max(64 // (job.n * job.dtype.itemsize), 1)
    program = Program.typed("tall_solve.cu", job.dtype, SIZE=job.n, ROWS=rows, THREADS=threads)
    shared = (job.n**2 + rows * (job.n | 1)) * job.dtype.itemsize
    return Launch(program, "solve", threads, job.batch * -(-job.rows // rows), shared, shared)


def counters_for(job: Factor) -> int:
    """For each matrix: one for each row of tiles, or none if it is one tile."""
    return -(-job.rows // _PANEL) if job.rows > _PANEL else 0


def plan_factor(job: Factor) -> Launch:
    wide, threads = 8 * parts_of(job.dtype), 128
    if height := counters_for(job):
        width = -(-job.n // _PANEL)
        blocks = job.batch * (width * height - width * (width - 1) // 2)
        program = Program.typed("cholesky_tiles.cu", job.dtype)
        shared = wide * _PANEL * (_PANEL + 2 * (_PANEL + 4)) + 16
    else:
        size = max(1 << (job.n - 1).bit_length(), 4)
        blocks = -(-job.batch * size // threads)
        program = Program.typed("cholesky_small.cu", job.dtype, SIZE=size, THREADS=threads)
        shared = wide * threads * (size + 1)
    return Launch(program, "factor", threads, blocks, shared, shared)


def plan_solve(job: Solve) -> Launch:
    is_tall = job.rows >= 2 * _PANEL and job.batch * job.rows >= MIN_ROWS
    if is_tall and job.n <= _PANEL and not job.identity:
        return _plan_tall(job)
    if job.identity and job.rows == job.n <= SMALL_SIZES[-1]:
        return _plan_small(job.dtype, job.batch, job.n)
    # More rows to a block share each read of A, if there are enough blocks to fill the GPU.
    many = job.batch * job.rows > WIDEST_SOLVE and job.n <= WIDEST_SOLVE // 2
    rows = 16 if many else 8

    def shared_bytes(n: int) -> int:
        doubles = _PANEL * (_PANEL + 1) + rows * (-(-n // _PANEL) * _PANEL + 4)
        return 8 * parts_of(job.dtype) * doubles

    program = Program.typed("triangular_solve.cu", job.dtype, ROWS=rows, THREADS=_THREADS)
    blocks = job.batch * -(-job.rows // rows)
    most = shared_bytes(WIDEST_SOLVE * 8 // rows)
    return Launch(program, "solve", _THREADS, blocks, shared_bytes(job.n), most)
