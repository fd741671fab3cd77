"""The plan and launcher of lu_step.cu, which takes one launch for each panel."""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import NamedTuple

from gpulinalg._backends.cuda.kernels.jit.compiler import Launch, Program, next_power_of_two
from gpulinalg._backends.cuda.kernels.jit.loader import Kernel, Loader, pack
from gpulinalg._backends.cuda.kernels.jit.parameters import Packer
from gpulinalg._backends.cuda.kernels.lu.parameters import STEP
from gpulinalg._backends.cuda.runtime.streams import CudaQueue
from gpulinalg._backends.cuda.vendor.handles import ThreadResources
from gpulinalg._backends.seam.descriptors import WORKSPACE_BYTES
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import DType, parts_of
from gpulinalg._base.layout import Shape, divide_up
from gpulinalg._base.tracing import starting

_THREADS, _CLUSTERS = 512, (1, 2, 4, 8, 16)
# Room for the kernel's Shared. It also leaves each block a multiprocessor to itself.
_SHARED_BYTES = 160 << 10
_MOVES_BYTES = 512  # at most, for each matrix
# Up to this many rows, messages between blocks cost more than sharing the rows gains.
_MAX_ROWS_ALONE, _BEST_ROWS = 256, 128
_MIN_EXCHANGED = 32  # columns, for a block that does nothing else
_PACKER = Packer(STEP, "a", "pivots", "moves")


def step_program(dtype: DType) -> Program:
    return Program.typed("lu_step.cu", dtype, MAX_THREADS=_THREADS, IN_SHARED=1)


def _smallest_cluster(rows: int) -> int:
    return next_power_of_two(divide_up(rows, _THREADS))  # A thread holds one row.


class _Step(NamedTuple):
    launch: Callable[[CudaQueue, int], None]
    constants: tuple[bytes, ...]


class LuSteps:
    def __init__(self, loader: Loader, resources: ThreadResources) -> None:
        self._loader, self._resources = loader, resources
        self._steps = lru_cache(maxsize=128)(self._plan)
        self._blocks_at_once = cache(self._count_blocks)
        self._launcher = lru_cache(maxsize=1024)(self._new_launcher)

    def _kernel(self, dtype: DType) -> Kernel:
        launch = Launch(step_program(dtype), "step", _THREADS, 0, _SHARED_BYTES, _SHARED_BYTES)
        return self._loader.planned(launch)

    def _count_blocks(self, dtype: DType, cluster: int) -> int:
        if cluster == 1:
            return self._loader.multiprocessors
        if self._loader.context.architecture < 90:
            return 0
        with self._loader.context:
            return cluster * self._kernel(dtype).clusters_at_once(cluster)

    def _new_launcher(
        self, dtype: DType, cluster: int, blocks: int
    ) -> Callable[[CudaQueue, int], None]:
        return self._kernel(dtype).launcher(blocks, self._loader.launches_early, cluster)

    def can_take(self, dtype: DType, count: int, rows: int) -> bool:
        cluster = _smallest_cluster(rows)
        return (
            cluster in _CLUSTERS
            and count * _MOVES_BYTES <= WORKSPACE_BYTES
            and self._loader.can_offer(step_program(dtype))
            and self._blocks_at_once(dtype, cluster) > 0
        )

    def _cluster_for(self, dtype: DType, count: int, rows: int) -> int:
        """Choose the blocks that share a panel. Most of the GPU is left for the updates."""
        if rows <= _MAX_ROWS_ALONE:
            return 1
        useful = (x for x in _CLUSTERS if x * _BEST_ROWS < 2 * rows)
        fitting = (x for x in useful if 3 * count * x <= self._blocks_at_once(dtype, x))
        return max(_smallest_cluster(rows), max(fitting, default=1))

    def _plan(self, dtype: DType, shape: Shape, own: range, reach: int) -> list[_Step]:
        count, rows, columns = shape
        panel, tile = 32 // parts_of(dtype), 8 // parts_of(dtype)
        steps, finished = [], 0
        # One more launch applies the last panel to the other columns.
        for start in range(own.start, own.stop + panel, panel):
            width = min(max(own.stop - start, 0), panel)
            cluster = self._cluster_for(dtype, count, rows - start) if width else 1
            factoring = count * cluster if width else 0
            to_update = max(reach - start - (panel if width else 0), 0)
            spare = max((self._blocks_at_once(dtype, cluster) - factoring) // count, 1)
            share = tile * max(divide_up(to_update, tile * spare), 1)
            exchanging = divide_up(columns - to_update, _MIN_EXCHANGED)
            updaters = min(max(divide_up(to_update, share), exchanging), spare) if finished else 0
            constants = _PACKER.constants(
                count=count, rows=rows, columns=columns, reach=reach, start=start,
                finished=finished, width=width, cluster=cluster, updaters=updaters, share=share,
                rows_each=32 * divide_up(rows - start, 32 * cluster),
            )  # fmt: skip
            blocks = cluster * divide_up(factoring + count * updaters, cluster)
            steps.append(_Step(self._launcher(dtype, cluster, blocks), constants))
            finished = width
        return steps

    def run(self, queue: CudaQueue, a: View, pivots: View, own: range, reach: int) -> None:
        addresses = a.ptr, pivots.ptr, self._resources.workspace(queue).ptr
        starting("lu_step.cu")
        for launch, constants in self._steps(a.dtype, a.shape, own, reach):
            launch(queue, pack(_PACKER.layout, *addresses, *constants))
