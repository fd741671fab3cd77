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
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import DType, parts_of
from gpulinalg._base.layout import divide_up
from gpulinalg._base.tracing import starting

_THREADS, _MAX_CLUSTER = 512, 16
# Room for the kernel's Shared. It also leaves each block a multiprocessor to itself.
_SHARED_BYTES = 160 << 10
_PACKER = Packer(STEP, "a", "pivots", "moves")
EXTRA = {"STAGES": 2}  # TRIAL
EARLY, ALONE, ROWS_EACH, MOST = True, 256, 128, 16  # TRIAL


def step_program(dtype: DType) -> Program:
    return Program.typed("lu_step.cu", dtype, MAX_THREADS=_THREADS, IN_SHARED=1, **EXTRA)


def _cluster_for(rows: int, most: int) -> int:
    """Choose the blocks that share a panel's rows, of which each thread holds one."""
    if rows <= ALONE:
        return 1
    wanted = min(next_power_of_two(divide_up(rows, ROWS_EACH)), most, MOST)
    return max(wanted, next_power_of_two(divide_up(rows, _THREADS)))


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
        self, dtype: DType, cluster: int, clusters: int
    ) -> Callable[[CudaQueue, int], None]:
        early = self._loader.launches_early and EARLY
        return self._kernel(dtype).launcher(clusters * cluster, early, cluster)

    def can_take(self, dtype: DType, rows: int) -> bool:
        if rows > _THREADS * _MAX_CLUSTER or not self._loader.can_offer(step_program(dtype)):
            return False
        return self._blocks_at_once(dtype, _cluster_for(rows, 1)) > 0

    def _plan(self, dtype: DType, shape: tuple[int, ...], own: range, reach: int) -> list[_Step]:
        count, rows, columns = shape
        panel, tile = 32 // parts_of(dtype), 8 // parts_of(dtype)
        # The panels of a batch should all run at once, and leave most of the GPU for the updates.
        sizes = (1 << bits for bits in range(_MAX_CLUSTER.bit_length()))
        most = max((x for x in sizes if 3 * count * x <= self._blocks_at_once(dtype, x)), default=1)
        steps, finished = [], 0
        for start in range(own.start, own.stop + panel, panel):
            width = min(max(own.stop - start, 0), panel)
            cluster = _cluster_for(rows - start, most) if width else 1
            factoring = count * cluster if width else 0
            to_update = max(reach - start - (panel if width else 0), 0)
            spare = max((self._blocks_at_once(dtype, cluster) - factoring) // count, 1)
            share = tile * divide_up(to_update, tile * spare)
            # A block has columns enough to exchange with four for each of eight warps.
            wanted = max(divide_up(to_update, share or 1), divide_up(columns - to_update, 32))
            updaters = min(wanted, spare) if finished else 0
            constants = _PACKER.constants(
                count=count, rows=rows, columns=columns, pivots_each=min(rows, columns),
                reach=reach, start=start, finished=finished, width=width, cluster=cluster,
                rows_each=32 * divide_up(rows - start, 32 * cluster), updaters=updaters, share=share,
            )  # fmt: skip
            clusters = divide_up(factoring + count * updaters, cluster)
            steps.append(_Step(self._launcher(dtype, cluster, clusters), constants))
            finished = width
        return steps

    def run(self, queue: CudaQueue, a: View, pivots: View, own: range, reach: int) -> None:
        addresses = a.ptr, pivots.ptr, self._resources.workspace(queue).ptr
        starting("lu_step.cu")
        for launch, constants in self._steps(a.dtype, a.shape, own, reach):
            launch(queue, pack(_PACKER.layout, *addresses, *constants))
