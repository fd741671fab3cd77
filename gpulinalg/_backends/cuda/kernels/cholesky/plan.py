"""Which Cholesky kernel takes a job, and how it is specialised."""

from gpulinalg._backends.cuda.kernels.jit.compiler import Launch, Program
from gpulinalg._backends.seam.descriptors import Factor
from gpulinalg._base.dtypes import parts_of

_PANEL = 32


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
