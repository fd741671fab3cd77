"""The plan and the launcher of qr_pipeline.cu.

One matrix that is too tall for a block's registers goes by a tree (TSQR). Its leaves factor blocks
of rows, and its root factors the stack of their Rs. Q then comes back down to the leaves.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from gpulinalg._backends.cuda.kernels.jit.compiler import Program
from gpulinalg._backends.cuda.kernels.jit.loader import Kernel, Loader, pack
from gpulinalg._backends.cuda.kernels.jit.parameters import Packer
from gpulinalg._backends.cuda.kernels.qr.parameters import PIPELINE
from gpulinalg._backends.cuda.runtime.driver import check, cu
from gpulinalg._backends.cuda.runtime.streams import CudaQueue
from gpulinalg._backends.cuda.vendor.workspaces import Scratch
from gpulinalg._backends.seam.descriptors import Batched, ElementStrides
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import DType, parts_of
from gpulinalg._base.layout import divide_up
from gpulinalg._base.tracing import starting

_FILE = "qr_pipeline.cu"
_PACKER = Packer(PIPELINE, *PIPELINE.members)
_HEADER_WORDS = 32  # as in qr_messages.cuh
_ALIGNMENT = 256  # of each part of the scratch
_MIN_FAN_IN = 4  # of the tree
_ROWS, _COLUMNS, _MAX_THREADS = 4, 4, 512  # A thread keeps that many rows of its block's columns.
MAX_ROWS = _ROWS * _MAX_THREADS


def pipeline_program(dtype: DType) -> Program:
    return Program.typed(_FILE, dtype, ROWS=_ROWS, COLUMNS=_COLUMNS, MAX_THREADS=_MAX_THREADS)


class _Level(NamedTuple):
    """The matrices of one launch: those of the batch, or the blocks of rows of one."""

    matrices: int
    m: int
    last_m: int


def _levels(call: Batched) -> list[_Level]:
    """List the levels, leaves first, or none if the kernel cannot take the call."""
    m, n, q_columns = call.problem.m, call.problem.n, call.problem.columns
    if m <= MAX_ROWS:
        return [_Level(call.batch, m, m)]
    leaves = divide_up(m, MAX_ROWS)
    height = divide_up(m, leaves)
    last_height, stacked = m - (leaves - 1) * height, leaves * n
    is_narrow = max(stacked, _MIN_FAN_IN * n) <= MAX_ROWS and n <= last_height
    if call.batch > 1 or q_columns > n or not is_narrow:
        return []
    return [_Level(leaves, height, last_height), _Level(1, stacked, stacked)]


def _aligned(nbytes: int) -> int:
    return divide_up(nbytes, _ALIGNMENT) * _ALIGNMENT


# Where a launch finds its operands. Each is an index into the addresses of a call.
_A, _Q, _R, _SCRATCH, _NOWHERE = range(5)


class _Stack(NamedTuple):
    base: int
    offset: int
    strides: ElementStrides

    def in_blocks(self, rows: int) -> "_Stack":
        """Take the blocks of rows of one matrix as a stack."""
        _, down, across = self.strides
        return self._replace(strides=(rows * down, down, across))


class _Launch(NamedTuple):
    kernel: Kernel
    blocks: int
    source: _Stack
    target: _Stack
    ticket_offset: int  # in the scratch. The reflectors follow the ticket.
    is_root: bool
    is_leaves: bool
    sizes: tuple[int, ...]


def set_all_bits(queue: CudaQueue, address: int, nbytes: int) -> None:
    check(cu.cuMemsetD8Async, address, 0xFF, nbytes, queue.stream)


class QrPipeline:
    def __init__(self, loader: Loader, take_scratch: Callable[[CudaQueue, int], Scratch]) -> None:
        self._loader, self._take_scratch = loader, take_scratch
        self._prepared = lru_cache(maxsize=1024)(self._prepare)

    def offers(self, call: Batched) -> bool:
        return bool(_levels(call)) and self._loader.is_usable(pipeline_program(call.problem.dtype))

    def _prepare(self, call: Batched) -> tuple[list[_Launch], int]:
        """Return the launches in order, and the bytes of their scratch."""
        dtype, n, q_columns = call.problem.dtype, call.problem.n, call.problem.columns
        program, parts = pipeline_program(dtype), parts_of(dtype)
        factor, form_q = (
            self._loader.kernel(program, name, _MAX_THREADS) for name in ("factor", "form_q")
        )
        a, q, r = (_Stack(base, 0, call.strides[base]) for base in (_A, _Q, _R))
        levels, conjugate = _levels(call), any(call.conjugate)
        is_tree = len(levels) > 1
        used = _aligned(4 * levels[0].matrices * n) if is_tree else 0  # the leaves' scales
        upward: list[_Launch] = []
        downward: list[_Launch] = []
        for level in levels:
            count, m, last_m = level
            threads, ticket = 32 * divide_up(m, 32 * _ROWS), used
            words = count * min(m, n) * (_HEADER_WORDS + threads * _ROWS * parts)
            used += _ALIGNMENT + words * dtype.itemsize // parts
            is_leaves = level is not levels[-1]
            place = ticket, is_tree and not is_leaves, is_leaves
            if not is_leaves:
                source, triangles, top, product = a, r, _Stack(_NOWHERE, 0, (0, 0, 0)), q
                r_rows = max(q_columns, min(m, n))
            else:
                source, product = a.in_blocks(m), q.in_blocks(m)
                # The root's Q takes the place of its A.
                a = q = _Stack(_SCRATCH, used, (0, 1, count * n))
                triangles, top, r_rows = a.in_blocks(n), q.in_blocks(n), n
                used += _aligned(count * n * n * dtype.itemsize)
            sizes, conjugate = (count, m, n, conjugate, last_m), False
            blocks, kernel = count * divide_up(n, _COLUMNS), factor.with_threads(threads)
            upward.append(_Launch(kernel, blocks, source, triangles, *place, (*sizes, r_rows)))
            if blocks := count * divide_up(q_columns, _COLUMNS):
                kernel = form_q.with_threads(threads)
                downward.append(_Launch(kernel, blocks, top, product, *place, (*sizes, q_columns)))
        return upward + downward[::-1], used

    def factor(self, queue: CudaQueue, call: Batched, a: View, q: View | None, r: View) -> None:
        launches, scratch_bytes = self._prepared(call)
        scratch = self._take_scratch(queue, scratch_bytes)
        bases = a.ptr, q.ptr if q else 0, r.ptr, scratch.workspace, 0
        starting(_FILE)
        set_all_bits(queue, scratch.workspace, scratch_bytes)
        for kernel, blocks, source, target, ticket_offset, is_root, is_leaves, sizes in launches:
            ticket = scratch.workspace + ticket_offset
            scales = scratch.workspace * is_root, scratch.workspace * is_leaves
            params = pack(
                _PACKER.layout, bases[source.base] + source.offset, *source.strides,
                bases[target.base] + target.offset, *target.strides,
                ticket + _ALIGNMENT, ticket, *scales, *sizes,
            )  # fmt: skip
            kernel.launch(queue, blocks, params)
