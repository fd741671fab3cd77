"""The launcher for gebrd.cu."""

from functools import lru_cache

from gpulinalg._backends.cuda.kernels.jit.loader import Loader, pack
from gpulinalg._backends.cuda.kernels.jit.parameters import Packer
from gpulinalg._backends.cuda.kernels.svd.parameters import GEBRD
from gpulinalg._backends.cuda.kernels.svd.plan import Plan, plan_gebrd
from gpulinalg._backends.cuda.runtime.streams import CudaQueue
from gpulinalg._backends.seam.jobs.gebrd import GebrdNeeds
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import DType
from gpulinalg._base.tracing import starting

_PACKER = Packer(GEBRD, *GEBRD.members)


class GebrdKernel:
    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self._multiprocessors = loader.multiprocessors
        self._shared_bytes = loader.context.attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        self._plan = lru_cache(maxsize=1024)(self._new_plan)
        # A process that is granted only part of the GPU learns of that from a refused launch.
        self._is_refused = not loader.context.attribute("COOPERATIVE_LAUNCH")

    def _new_plan(self, dtype: DType, m: int, n: int) -> Plan | None:
        return plan_gebrd(self._multiprocessors, self._shared_bytes, dtype, m, n)

    def needs(self, dtype: DType, m: int, n: int) -> GebrdNeeds | None:
        plan = None if self._is_refused else self._plan(dtype, m, n)
        return plan.needs if plan and self._loader.can_offer(plan.launch.program) else None

    def reduce(
        self, queue: CudaQueue, a: View, steps: int, bands: View, taus: View, messages: View,
        tiles: View | None,
    ) -> bool:  # fmt: skip
        plan = self._plan(a.dtype, *a.shape)
        assert plan is not None
        kernel = self._loader.planned(plan.launch)
        if tiles:  # L1 keeps as much of them as it can.
            kernel.limit_shared_memory(0)
        params = pack(
            _PACKER.layout, a.ptr, bands.ptr, bands.ptr + bands.strides[1], taus.ptr,
            taus.ptr + taus.strides[1], tiles.ptr if tiles else 0, messages.ptr,
            a.strides[1] // a.dtype.itemsize, *a.shape, steps, *plan.grid, plan.slots_each,
        )  # fmt: skip
        starting("gebrd.cu")
        if not (has_run := kernel.launch_together(queue, plan.launch.blocks, params)):
            self._is_refused = True
        return has_run
