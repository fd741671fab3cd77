"""Which triangular kernel takes a job, and how it is specialised. Pure."""

from typing import NamedTuple

from gpulinalg._backends.cuda.kernels.compiler import Program
from gpulinalg._backends.protocol import WIDEST_SOLVE, Solve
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


def plan_solve(job: Solve) -> Launch:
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
