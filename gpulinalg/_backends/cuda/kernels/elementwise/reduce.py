"""The launcher for reduce.cu."""

from functools import lru_cache
from typing import NamedTuple

from gpulinalg._backends.cuda.kernels.elementwise.parameters import REDUCE
from gpulinalg._backends.cuda.kernels.elementwise.walk import walks
from gpulinalg._backends.cuda.kernels.jit.compiler import Program, next_power_of_two
from gpulinalg._backends.cuda.kernels.jit.loader import Kernel, Loader, pack
from gpulinalg._backends.cuda.kernels.jit.parameters import Packer
from gpulinalg._backends.cuda.runtime.streams import CudaQueue
from gpulinalg._backends.cuda.vendor.handles import ThreadResources
from gpulinalg._backends.seam.descriptors import MAX_MERGED_AXES, Reduction
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import DType
from gpulinalg._base.layout import Shape, Strides, divide_up, merged_axes
from gpulinalg._base.tracing import starting

_THREADS, _PER_THREAD = 256, 8
_SHARED_BYTES = _THREADS * 3 * 8  # The largest total, the norm's, is three doubles.
_PACKER = Packer(REDUCE, "a", "b", "target", "partials", "conjugate_a", "conjugate_b")


def program(kind: Reduction, dtype: DType) -> Program:
    sizes = {"THREADS": _THREADS, "PER_THREAD": _PER_THREAD, "MAX_AXES": MAX_MERGED_AXES}
    total = kind.title().replace("_", "")  # a struct of reduce.cu, such as Norm or NanIfNonfinite
    return Program.typed("reduce.cu", dtype, TOTAL=total, **sizes)


class _Launch(NamedTuple):
    kernels: tuple[tuple[Kernel, int], ...]  # each with its number of blocks
    constants: bytes


class Reductions:
    def __init__(self, loader: Loader, resources: ThreadResources) -> None:
        self._loader, self._resources = loader, resources
        self._prepared = lru_cache(maxsize=1024)(self._prepare)

    def _prepare(
        self, kind: Reduction, dtype: DType, shape: Shape, a: Strides, b: Strides, target: Strides
    ) -> _Launch:
        """Plan a reduction that keeps the leading axes, as many as `target` has strides."""
        cut = len(target)
        kept = merged_axes(shape[:cut], a[:cut], b[:cut], target)
        summed = merged_axes(shape[cut:], a[cut:], b[cut:], (0,) * (len(shape) - cut))
        results, terms = walks(kept), walks(summed)
        # For coalesced reads, neighbouring threads take whichever lie closer: results or terms.
        adjacent = bool(kept and summed and abs(kept[-1][1]) < abs(summed[-1][1]))
        results_side_by_side = min(next_power_of_two(results.size), 32) if adjacent else 1
        max_sharers = _THREADS // results_side_by_side
        sharers = min(next_power_of_two(divide_up(terms.size, _PER_THREAD)), max_sharers)
        groups = divide_up(results.size * sharers, _THREADS)
        first, finish = (
            self._loader.kernel(program(kind, dtype), name, _THREADS, _SHARED_BYTES)
            for name in ("reduce", "finish")
        )
        # One wave of blocks, so that none runs alone at the end.
        multiprocessors = self._loader.context.attribute("MULTIPROCESSOR_COUNT")
        resident = multiprocessors * first.blocks_per_multiprocessor()
        splits = max(min(resident // groups, terms.size // (sharers * _PER_THREAD)), 1)
        kernels = [(first, groups * splits)]
        if splits > 1:
            kernels.append((finish, results.size))
        (constants,) = _PACKER.constants(
            splits=splits,
            sharers=sharers,
            results_adjacent=adjacent,
            results=results.scalars,
            terms=terms.scalars,
        )
        return _Launch(tuple(kernels), constants)

    def reduce(self, queue: CudaQueue, kind: Reduction, target: View, a: View, b: View) -> None:
        kernels, constants = self._prepared(
            kind, a.dtype, a.shape, a.strides, b.strides, target.strides
        )
        partials = self._resources.workspace(queue).ptr if len(kernels) > 1 else 0
        params = pack(_PACKER.layout, a.ptr, b.ptr, target.ptr, partials, a.conj, b.conj, constants)
        starting("reduce.cu")
        for kernel, blocks in kernels:
            kernel.launch(queue, blocks, params)
