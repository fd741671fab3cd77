"""The launch of a kernel of teams: the size of a team, its memory, and the grid."""

from typing import NamedTuple

from gpulinalg._backends.cuda.kernels.jit.compiler import Launch, Program, next_power_of_two
from gpulinalg._backends.cuda.kernels.teams.needs import (
    KERNELS,
    MAX_THREADS,
    THREADS_BY_BLOCK_SIZE,
    TINY_SIZES,
    Hardware,
    Needs,
    TeamKernel,
    block_size,
    kernel_for,
    register_tile,
    tiny_size,
)
from gpulinalg._backends.seam.descriptors import Batched, Problem, TeamJob
from gpulinalg._base.dtypes import DType
from gpulinalg._base.layout import divide_up

STATIC_SHARED_BYTES = 256  # an upper bound
_WARP = 32
_LU_JOBS: tuple[TeamJob, ...] = "small_solve", "small_lu"  # whose variants depend on the size
_MAX_BLOCKS = 1 << 20
_MAX_ELEMENTS = 1 << 26  # A team counts in 32 bits.
# In global memory, more teams than this on a multiprocessor would only need more scratch.
_MAX_RESIDENT_TEAMS = 4
_BYTES_FOR_EACH_THREAD = 330  # of a matrix in a long batch
_THREADS_TO_SPREAD = 256  # Teams grow until each multiprocessor has this many threads.


class TeamPlan(NamedTuple):
    launch: Launch
    teams: tuple[int, int, int, int]  # the constant members of team.cuh's Teams
    scalars: dict[str, int]
    scratch_bytes: int


def _program(kernel: TeamKernel, dtype: DType, in_shared: bool) -> Program:
    return Program.typed(kernel.file, dtype, MAX_THREADS=MAX_THREADS, IN_SHARED=int(in_shared))


def _lu_program(problem: Problem) -> Program:
    macros = {"IN_SHARED": 1, "SOLVES": int(problem.job == "small_solve")}
    if size := tiny_size(problem.n):
        macros |= {"MAX_THREADS": 2 * _WARP, "SIZE": size}
    else:
        rows, threads = register_tile(problem) or (0, MAX_THREADS)
        macros |= {"MAX_THREADS": threads, "ROWS": rows}
    return Program.typed(kernel_for(problem).file, problem.dtype, **macros)


def _block_eigh_program(problem: Problem) -> Program:
    size = block_size(problem)
    macros = {"MAX_THREADS": THREADS_BY_BLOCK_SIZE[size], "IN_SHARED": int(problem.in_shared)}
    return Program.typed("eigh_block.cu", problem.dtype, **macros, SIZE=size)


def program_for(problem: Problem) -> Program:
    if problem.job == "block_eigh":
        return _block_eigh_program(problem)
    if problem.job in _LU_JOBS:
        return _lu_program(problem)
    return _program(kernel_for(problem), problem.dtype, problem.in_shared)


def programs(dtype: DType) -> list[Program]:
    """List every variant of a type. Between them they take every shape."""
    others = [kernel for job, kernel in KERNELS.items() if job not in (*_LU_JOBS, "block_eigh")]
    sizes = *TINY_SIZES, *range(2 * _WARP, 6 * _WARP, _WARP)
    return [
        *(_program(kernel, dtype, True) for kernel in others),
        *(_program(x, dtype, False) for x in others if x.runs_in_global_memory),
        *dict.fromkeys(_lu_program(Problem(job, dtype, n, n)) for job in _LU_JOBS for n in sizes),
        *dict.fromkeys(
            _block_eigh_program(Problem("block_eigh", dtype, n, n, in_shared=in_shared))
            for in_shared in (True, False)
            for n in THREADS_BY_BLOCK_SIZE
        ),
    ]


def _shared_elements(problem: Problem, needs: Needs) -> int:
    vectors = needs.vector_elements(problem.dtype.itemsize)
    return vectors + needs.matrix_elements if problem.in_shared else vectors


def fits(problem: Problem, hardware: Hardware) -> bool:
    kernel = kernel_for(problem)
    if max(problem.m * problem.n, problem.columns) > _MAX_ELEMENTS:
        return False
    if problem.job == "block_eigh" and block_size(problem) not in THREADS_BY_BLOCK_SIZE:
        return False
    # A matrix needs the most in a batch that gives it one multiprocessor.
    needs = kernel.needs(Batched(problem, hardware.multiprocessors, ()), hardware)
    return (
        (problem.in_shared or kernel.runs_in_global_memory)
        and needs.matrix_elements <= _MAX_ELEMENTS
        and _shared_elements(problem, needs) * problem.dtype.itemsize <= hardware.shared_bytes
    )


def team_size(problem: Problem, tasks: int, hardware: Hardware) -> int:
    """Choose the threads of a team.

    A step costs a warp about the same for one matrix as for several. So in a long batch, a team is
    as small as leaves a multiprocessor enough warps. In a short one it is as large as is of use.
    """
    if not problem.in_shared:
        return MAX_THREADS
    m, n = problem.m, problem.n
    elements = (m | 1) * n
    size = next_power_of_two(divide_up(elements * problem.dtype.itemsize, _BYTES_FOR_EACH_THREAD))
    # Only one thread of a team works in much of a QR iteration.
    if n > 4 or problem.job not in ("small_eigh", "small_svd"):
        size = max(size, min(next_power_of_two(n) // 2, _WARP))
    if problem.job in ("small_trsm", "small_getrs"):  # Their work is all in the right sides.
        size = max(size, min(next_power_of_two(problem.columns), _WARP))
    while size * tasks < _THREADS_TO_SPREAD * hardware.multiprocessors and 8 * size <= elements:
        size *= 2
    return min(size, MAX_THREADS if max(m, n) > 2 * min(m, n) else MAX_THREADS // 2)


def plan_teams(call: Batched, hardware: Hardware) -> TeamPlan:
    """Plan the launch of a problem that fits."""
    problem, kernel = call.problem, kernel_for(call.problem)
    itemsize, needs = problem.dtype.itemsize, kernel.needs(call, hardware)
    tasks = call.batch * needs.tasks_each
    size = needs.team_size or team_size(problem, tasks, hardware)
    room = _shared_elements(problem, needs)
    while size < _WARP and (room + 2 * size) * itemsize * (_WARP // size) > hardware.shared_bytes:
        size *= 2
    if size < _WARP:  # An odd multiple of their size keeps a warp's teams in different banks.
        room = (divide_up(room, size) | 1) * size
    threads = max(size, _WARP)
    if size <= _WARP and room * itemsize * (_WARP // size) <= 8192:
        threads *= 2  # A multiprocessor holds more such warps than it does blocks.
    slots = threads // size
    most = _MAX_BLOCKS if problem.in_shared else _MAX_RESIDENT_TEAMS * hardware.multiprocessors
    blocks = min(divide_up(tasks, slots), most)
    scratch_room = 0 if problem.in_shared else needs.matrix_elements
    program = program_for(problem)
    shared = slots * room * itemsize
    return TeamPlan(
        Launch(program, kernel.entry_point, threads, blocks, shared, hardware.shared_bytes),
        (tasks, size.bit_length() - 1, room, scratch_room),
        needs.scalars,
        blocks * slots * scratch_room * itemsize,
    )
