"""The launcher for reduce.cu."""

import struct
from functools import lru_cache
from typing import NamedTuple

from gpulinalg._backends.cuda.kernels.elementwise.walk import WALK, walks
from gpulinalg._backends.cuda.kernels.jit.compiler import Program
from gpulinalg._backends.cuda.kernels.jit.loader import Kernel, Loader, pack
from gpulinalg._backends.cuda.runtime.streams import CudaQueue
from gpulinalg._backends.cuda.vendor.handles import ThreadResources
from gpulinalg._backends.seam.descriptors import MAX_MERGED_AXES, Reduction
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import DType
from gpulinalg._base.layout import Shape, Strides, merged_axes
from gpulinalg._base.tracing import starting

_THREADS, _PER_THREAD = 256, 8
_SHARED_BYTES = _THREADS * 3 * 8
_LAYOUT = struct.Struct(f"iiq{WALK}{WALK}")
_JOB = struct.Struct(f"QQQQii{_LAYOUT.size}s")


def program(kind: Reduction, dtype: DType) -> Program:
    sizes = {"THREADS": _THREADS, "PER_THREAD": _PER_THREAD, "MAX_AXES": MAX_MERGED_AXES}
    return Program.typed("reduce.cu", dtype, TOTAL=kind.title().replace("_", ""), **sizes)


def _power_of_two(least: int, most: int) -> int:
    return min(1 << (least - 1).bit_length(), most)


class _Launch(NamedTuple):
    kernels: tuple[tuple[Kernel, int], ...]  # with their blocks
    layout: bytes


class Reductions:
    def __init__(self, loader: Loader, resources: ThreadResources) -> None:
        self._loader, self._resources = loader, resources
        self._prepared = lru_cache(maxsize=1024)(self._prepare)

    def _prepare(
        self, kind: Reduction, dtype: DType, shape: Shape, a: Strides, b: Strides, target: Strides
    ) -> _Launch:
        cut = len(target)
        kept = merged_axes(shape[:cut], a[:cut], b[:cut], target)
        summed = merged_axes(shape[cut:], a[cut:], b[cut:], (0,) * (len(shape) - cut))
        results, terms = walks(kept), walks(summed)
        adjacent = bool(kept and summed and abs(kept[-1][1]) < abs(summed[-1][1]))
        most = _THREADS // _power_of_two(results.size, 32) if adjacent else _THREADS
        sharers = _power_of_two(-(-terms.size // _PER_THREAD), most)
        groups = -(-results.size * sharers // _THREADS)
        first, finish = (
            self._loader.kernel(program(kind, dtype), name, _THREADS, _SHARED_BYTES)
            for name in ("reduce", "finish")
        )
        # One wave of blocks, so that none runs alone at the end.
        multiprocessors = self._loader.context.attribute("MULTIPROCESSOR_COUNT")
        resident = multiprocessors * first.blocks_per_multiprocessor()
        splits = max(min(resident // groups, terms.size // (sharers * _PER_THREAD)), 1)
        kernels = ((first, groups * splits), (finish, results.size))[: 1 + (splits > 1)]
        return _Launch(
            kernels, _LAYOUT.pack(splits, sharers, adjacent, results.packed, terms.packed)
        )

    def reduce(self, queue: CudaQueue, kind: Reduction, target: View, a: View, b: View) -> None:
        kernels, layout = self._prepared(
            kind, a.dtype, a.shape, a.strides, b.strides, target.strides
        )
        partials = self._resources.workspace(queue).ptr if len(kernels) > 1 else 0
        job = pack(_JOB, a.ptr, b.ptr, target.ptr, partials, a.conj, b.conj, layout)
        starting("reduce.cu")
        for kernel, blocks in kernels:
            kernel.launch(queue, blocks, job)
