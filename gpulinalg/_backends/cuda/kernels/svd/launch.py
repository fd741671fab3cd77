"""The launcher for gebrd.cu and gebrd_panel.cu."""

from functools import lru_cache

from gpulinalg._backends.cuda.kernels.jit.compiler import Launch
from gpulinalg._backends.cuda.kernels.jit.loader import Kernel, Loader, pack
from gpulinalg._backends.cuda.kernels.jit.parameters import Packer
from gpulinalg._backends.cuda.kernels.svd import panel_plan
from gpulinalg._backends.cuda.kernels.svd.parameters import GEBRD, GEBRD_PANEL
from gpulinalg._backends.cuda.kernels.svd.plan import Plan, plan_gebrd
from gpulinalg._backends.cuda.runtime.streams import CudaQueue
from gpulinalg._backends.seam.jobs.gebrd import GebrdNeeds
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import DType
from gpulinalg._base.tracing import starting

_PACKER, _PANEL_PACKER = (Packer(each, *each.members) for each in (GEBRD, GEBRD_PANEL))


def _results(bands: View, taus: View) -> list[int]:
    return [each.ptr + column * each.strides[1] for each in (bands, taus) for column in (0, 1)]


def _sizes(a: View) -> tuple[int, ...]:
    return a.strides[1] // a.dtype.itemsize, *a.shape


class GebrdKernels:
    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self._multiprocessors = loader.multiprocessors
        self._shared_bytes = loader.context.attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        self._plan = lru_cache(maxsize=1024)(self._new_plan)
        self._panel_plan = lru_cache(maxsize=1024)(self._new_panel_plan)
        # A process that is granted only part of the GPU learns of that from a refused launch.
        self._is_refused = not loader.context.attribute("COOPERATIVE_LAUNCH")

    def _new_plan(self, dtype: DType, m: int, n: int) -> Plan | None:
        return plan_gebrd(self._multiprocessors, self._shared_bytes, dtype, m, n)

    def _new_panel_plan(self, dtype: DType, m: int, n: int) -> panel_plan.PanelPlan | None:
        return panel_plan.plan_panel(self._multiprocessors, self._shared_bytes, dtype, m, n)

    def _can_run(self, launch: Launch) -> bool:
        return not self._is_refused and self._loader.can_offer(launch.program)

    def needs(self, dtype: DType, m: int, n: int) -> GebrdNeeds | None:
        plan = self._plan(dtype, m, n)
        return plan.needs if plan and self._can_run(plan.launch) else None

    def offers_panel(self, dtype: DType, m: int, n: int) -> bool:
        plan = self._panel_plan(dtype, m, n)
        return plan is not None and self._can_run(plan.launch)

    def panel_bytes(self, dtype: DType, m: int) -> int:
        return panel_plan.scratch_bytes(self._multiprocessors, dtype, m)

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
            _PACKER.layout, a.ptr, *_results(bands, taus), tiles.ptr if tiles else 0, messages.ptr,
            *_sizes(a), steps, *plan.grid, plan.slots_each,
        )  # fmt: skip
        return self._launch(queue, kernel, plan.launch, params)

    def reduce_panel(
        self, queue: CudaQueue, a: View, first: int, bands: View, taus: View, terms: View,
        messages: View,
    ) -> bool:  # fmt: skip
        plan = self._panel_plan(a.dtype, *a.shape)
        assert plan is not None
        kernel = self._loader.planned(plan.launch)
        params = pack(
            _PANEL_PACKER.layout, a.ptr, *_results(bands, taus), terms.ptr, messages.ptr,
            messages.ptr + panel_plan.slot_bytes(a.dtype), *_sizes(a), first, *plan[1:],
        )  # fmt: skip
        return self._launch(queue, kernel, plan.launch, params)

    def _launch(self, queue: CudaQueue, kernel: Kernel, launch: Launch, params: int) -> bool:
        starting(launch.program.file)
        if not (has_run := kernel.launch_together(queue, launch.blocks, params)):
            self._is_refused = True
        return has_run
