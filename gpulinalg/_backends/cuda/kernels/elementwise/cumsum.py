"""The launcher for cumsum.cu."""

from functools import lru_cache
from typing import NamedTuple

from gpulinalg._backends.cuda.kernels.elementwise.launch import THREADS, typed_program
from gpulinalg._backends.cuda.kernels.elementwise.parameters import CUMSUM
from gpulinalg._backends.cuda.kernels.elementwise.reduce import share_out, wide_type
from gpulinalg._backends.cuda.kernels.elementwise.walk import walks
from gpulinalg._backends.cuda.kernels.jit.compiler import Program
from gpulinalg._backends.cuda.kernels.jit.loader import Kernel, Loader, pack
from gpulinalg._backends.cuda.kernels.jit.parameters import Packer
from gpulinalg._backends.cuda.runtime.streams import CudaQueue
from gpulinalg._backends.cuda.vendor.handles import ThreadResources
from gpulinalg._backends.seam.totals import TOTALS
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import DType
from gpulinalg._base.layout import Shape, Strides, divide_up, merged_axes
from gpulinalg._base.tracing import starting

_PACKER = Packer(CUMSUM, "a", "target", "chunk_sums", "conjugate")


def _tile_size(dtype: DType) -> int:
    """Count the terms of a block's tile. Complex sums need a short one to fit shared memory."""
    return THREADS * (4 if dtype.kind == "c" else 8)


def program(dtype: DType) -> Program:
    target = TOTALS["sum"].result_type(dtype)
    types = {"SOURCE": dtype, "WIDE": wide_type(dtype, target), "TARGET": target}
    return typed_program("cumsum.cu", _tile_size(dtype), **types)


class _Launch(NamedTuple):
    kernels: tuple[Kernel, ...]
    blocks: int
    starts: tuple[tuple[int, ...], ...]
    constants: bytes


class RunningSums:
    def __init__(self, loader: Loader, resources: ThreadResources) -> None:
        self._loader, self._resources = loader, resources
        self._planned = lru_cache(maxsize=1024)(self._plan)

    def _plan(self, dtype: DType, shape: Shape, a: Strides, target: Strides) -> _Launch:
        length, per_thread = shape[-1], _tile_size(dtype) // THREADS
        others = merged_axes(shape[:-1], a[:-1], target[:-1], (0,) * (len(shape) - 1))
        lines = walks(others)
        adjacent = bool(others) and abs(others[-1][1]) < abs(a[-1])
        sharers, groups = share_out(lines.size, length, per_thread, adjacent)
        sums, scan = (
            self._loader.kernel(program(dtype), name, THREADS) for name in ("chunk_sums", "scan")
        )
        # A split line is read twice, so lines are split only to fill one wave of blocks.
        resident = self._loader.multiprocessors * scan.blocks_per_multiprocessor()
        tile = sharers * per_thread
        chunk = tile * divide_up(divide_up(length, tile), max(resident // groups, 1))
        splits = divide_up(length, chunk)
        (constants,) = _PACKER.constants(
            splits=splits,
            sharers=sharers,
            lines_adjacent=adjacent,
            chunk=chunk,
            along=(length, a[-1], target[-1], 0),
            lines=lines.scalars,
        )
        kernels = (sums, scan) if splits > 1 else (scan,)
        return _Launch(kernels, groups * splits, lines.starts, constants)

    def cumsum(self, queue: CudaQueue, target: View, a: View) -> None:
        kernels, blocks, starts, constants = self._planned(
            a.dtype, a.shape, a.strides, target.strides
        )
        sums = self._resources.workspace(queue).ptr if len(kernels) > 1 else 0
        starting("cumsum.cu")
        for a_offset, target_offset, _ in starts:
            addresses = a.ptr + a_offset, target.ptr + target_offset, sums
            params = pack(_PACKER.layout, *addresses, a.conj, constants)
            for kernel in kernels:
                kernel.launch(queue, blocks, params)
