"""Which triangular kernel takes a job, and how it is specialised. Pure."""

from gpulinalg._backends.cuda.kernels.jit.compiler import Launch, Program
from gpulinalg._backends.seam.descriptors import WIDEST_SOLVE, Solve
from gpulinalg._base import tuning
from gpulinalg._base.dtypes import DType, parts_of

SMALL_SIZES = (4, 8, 12, 16, 24, 32)
_PANEL = 32
_THREADS = 256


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


def plan_solve(job: Solve) -> Launch:
    is_tall = job.rows >= 2 * _PANEL and job.batch * job.rows >= tuning.MIN_TALL_ROWS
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
