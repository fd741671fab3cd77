"""The launcher for sytrd_panel.cu and sytrd_rest.cu."""

from functools import lru_cache

from gpulinalg._backends.cuda.kernels.jit.loader import Kernel, Loader, pack
from gpulinalg._backends.cuda.kernels.jit.parameters import Packer
from gpulinalg._backends.cuda.kernels.sytrd import plan
from gpulinalg._backends.cuda.kernels.sytrd.parameters import SYTRD
from gpulinalg._backends.cuda.runtime.streams import CudaQueue
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import DType, parts_of
from gpulinalg._base.tracing import starting

_PACKER = Packer(SYTRD, *SYTRD.members)


class SytrdKernels:
    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        shared_bytes = loader.context.attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        self._gpu = plan.Gpu(loader.multiprocessors, shared_bytes)
        self._prepared = lru_cache(maxsize=1024)(self._prepare)
        # A process that is granted only part of the GPU learns of that from a refused launch.
        self._is_refused = not loader.context.attribute("COOPERATIVE_LAUNCH")

    def _plan(self, dtype: DType, m: int, is_panel: bool) -> plan.Plan | None:
        return (plan.plan_panel if is_panel else plan.plan_rest)(self._gpu, dtype, m)

    def offers(self, dtype: DType, m: int, is_panel: bool) -> bool:
        chosen = None if self._is_refused else self._plan(dtype, m, is_panel)
        return chosen is not None and self._loader.can_offer(chosen.launch.program)

    def _prepare(self, dtype: DType, m: int, is_panel: bool) -> tuple[Kernel, plan.Plan]:
        chosen = self._plan(dtype, m, is_panel)
        assert chosen is not None
        kernel = self._loader.planned(chosen.launch)
        if is_panel:  # It keeps as much of its tile in L1 as it can.
            kernel.limit_shared_memory(0)
        return kernel, chosen

    def reduce(
        self, queue: CudaQueue, a: View, first: int, d: View, e: View, tau: View, w: View | None,
        messages: View,
    ) -> bool:  # fmt: skip
        n, size = a.shape[0], a.dtype.itemsize
        kernel, (launch, *shape) = self._prepared(a.dtype, n - first, w is not None)
        slots_each = messages.size * messages.dtype.itemsize // (32 * parts_of(a.dtype))
        params = pack(
            _PACKER.layout, a.ptr + first * (n + 1) * size, d.ptr + 8 * first, e.ptr + 8 * first,
            tau.ptr + first * size, w.ptr + first * size if w else 0, messages.ptr,
            slots_each, n, n - first, first, *shape,
        )  # fmt: skip
        starting(launch.program.file)
        if not (has_run := kernel.launch_together(queue, launch.blocks, params)):
            self._is_refused = True
        return has_run
