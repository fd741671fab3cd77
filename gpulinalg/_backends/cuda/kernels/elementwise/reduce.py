"""The launcher for reduce.cu."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gpulinalg._backends.cuda.kernels.elementwise.launch import C_TYPES, THREADS
from gpulinalg._backends.cuda.kernels.elementwise.parameters import REDUCE
from gpulinalg._backends.cuda.kernels.elementwise.walk import walks
from gpulinalg._backends.cuda.kernels.jit.compiler import Program, next_power_of_two
from gpulinalg._backends.cuda.kernels.jit.loader import Kernel, Loader, pack
from gpulinalg._backends.cuda.kernels.jit.parameters import Packer
from gpulinalg._backends.cuda.runtime.ordering import in_order, product_in_order
from gpulinalg._backends.cuda.runtime.streams import CudaQueue
from gpulinalg._backends.cuda.vendor.handles import ThreadResources
from gpulinalg._backends.seam.descriptors import MAX_MERGED_AXES
from gpulinalg._backends.seam.jobs.arrays import PreparedReduce
from gpulinalg._backends.seam.totals import TOTALS
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import FLOAT64, INT64, DType
from gpulinalg._base.layout import Shape, Strides, contiguous_strides, divide_up, merged_axes
from gpulinalg._base.tracing import starting

_SHARED_BYTES = THREADS * 32  # The largest total is a complex128 with its position.
# A second launch takes the host longer than this many rounds of loads take the GPU. To save it, a
# block may take only a few adjacent results.
_ROUNDS_IN_A_LAUNCH, _NARROWEST = 6, 8
_PACKER = Packer(REDUCE, "a", "b", "target", "partials", "conjugate_a", "conjugate_b")


def _per_thread(dtype: DType) -> int:
    return 16 if dtype.itemsize == 1 else 8


def wide_type(source: DType, target: DType) -> DType:
    """Return the 64-bit type in which terms are summed."""
    return np.result_type(source, FLOAT64 if target.kind in "fc" else INT64)


def program(kind: str, dtype: DType) -> Program:
    total = TOTALS[kind]
    target = total.result_type(dtype)
    types = {"SOURCE": dtype, "WIDE": wide_type(dtype, target), "TARGET": target}
    return Program.of(
        "reduce.cu",
        TOTAL=total.struct,
        READS_B=int(total.reads_b),
        **{macro: C_TYPES[each.name] for macro, each in types.items()},
        THREADS=THREADS,
        PER_THREAD=_per_thread(dtype),
        MAX_AXES=MAX_MERGED_AXES,
    )


def share_out(
    results: int, terms: int, per_thread: int, adjacent: bool, widest: int = 32
) -> tuple[int, int]:
    """Return the threads that share a result, and the blocks that then cover all results."""
    side_by_side = min(next_power_of_two(results), widest) if adjacent else 1
    sharers = min(next_power_of_two(divide_up(terms, per_thread)), THREADS // side_by_side)
    return sharers, divide_up(results * sharers, THREADS)


class _Launch(NamedTuple):
    kernels: tuple[tuple[Kernel, int], ...]  # each with its number of blocks
    constants: bytes


class Reductions:
    def __init__(self, loader: Loader, resources: ThreadResources) -> None:
        self._loader, self._resources = loader, resources
        self._prepared = lru_cache(maxsize=1024)(self._prepare)

    def _prepare(
        self,
        kind: str,
        ddof: float,
        dtype: DType,
        shape: Shape,
        a: Strides,
        b: Strides,
        target: Strides,
    ) -> _Launch:
        """Plan a reduction that keeps the leading axes, as many as `target` has strides."""
        cut = len(target)
        kept = merged_axes(shape[:cut], a[:cut], b[:cut], target)
        positions = contiguous_strides(shape[cut:], int(kind.startswith("arg")), "C")
        summed = merged_axes(shape[cut:], a[cut:], b[cut:], positions)
        results, terms = walks(kept), walks(summed)
        # For coalesced reads, neighbouring threads take whichever lie closer: results or terms.
        adjacent = bool(kept and summed and abs(kept[-1][1]) < abs(summed[-1][1]))
        per_thread = _per_thread(dtype)
        sharers, groups = share_out(results.size, terms.size, per_thread, adjacent)
        first, finish = (
            self._loader.kernel(program(kind, dtype), name, THREADS, _SHARED_BYTES)
            for name in ("reduce", "finish")
        )
        # One wave of blocks, so that none runs alone at the end.
        multiprocessors = self._loader.context.attribute("MULTIPROCESSOR_COUNT")
        resident = multiprocessors * first.blocks_per_multiprocessor()
        splits = max(min(resident // groups, terms.size // (sharers * per_thread)), 1)
        narrow = share_out(results.size, terms.size, per_thread, adjacent, _NARROWEST)
        if splits > 1 and terms.size <= narrow[0] * per_thread * _ROUNDS_IN_A_LAUNCH:
            (sharers, groups), splits = narrow, 1
        kernels = [(first, groups * splits)]
        if splits > 1:
            kernels.append((finish, results.size))
        (constants,) = _PACKER.constants(
            splits=splits,
            sharers=sharers,
            results_adjacent=adjacent,
            divisor=max(terms.size - ddof, 0),
            results=results.scalars,
            terms=terms.scalars,
        )
        return _Launch(tuple(kernels), constants)

    def reduce(
        self, queue: CudaQueue, kind: str, target: View, a: View, b: View, ddof: float
    ) -> None:
        kernels, constants = self._prepared(
            kind, ddof, a.dtype, a.shape, a.strides, b.strides, target.strides
        )
        partials = self._resources.workspace(queue).ptr if len(kernels) > 1 else 0
        params = pack(_PACKER.layout, a.ptr, b.ptr, target.ptr, partials, a.conj, b.conj, constants)
        starting("reduce.cu")
        for kernel, blocks in kernels:
            kernel.launch(queue, blocks, params)

    def prepare(
        self, thread: Any, kind: str, target: View, a: View, b: View, ddof: float
    ) -> PreparedReduce:
        """Bind all but the addresses. `thread` has the queue."""
        kernels, constants = self._prepared(
            kind, ddof, a.dtype, a.shape, a.strides, b.strides, target.strides
        )
        launches = [kernel.launcher(blocks, early=False) for kernel, blocks in kernels]
        layout, workspace = _PACKER.layout, self._resources.workspace
        conj_a, conj_b = a.conj, b.conj

        def in_one_launch(target: View, a: View, b: View) -> None:
            params = pack(layout, a.ptr, b.ptr, target.ptr, 0, conj_a, conj_b, constants)
            written, first, second = target.memory.usage, a.memory.usage, b.memory.usage
            product_in_order(thread.queue, written, first, second, launches[0], params)

        def launch_both(queue: CudaQueue, target: View, a: View, b: View) -> None:
            partials = workspace(queue).ptr
            params = pack(layout, a.ptr, b.ptr, target.ptr, partials, conj_a, conj_b, constants)
            for launch in launches:
                launch(queue, params)

        def in_two_launches(target: View, a: View, b: View) -> None:
            read = a.memory.usage, b.memory.usage
            in_order(thread.queue, (target.memory.usage,), read, launch_both, target, a, b)

        return in_one_launch if len(launches) == 1 else in_two_launches
