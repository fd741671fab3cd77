"""The launcher for the Cholesky kernels."""

from functools import lru_cache

from gpulinalg._backends.cuda.kernels.cholesky.parameters import FACTOR
from gpulinalg._backends.cuda.kernels.cholesky.plan import counters_for, plan_factor
from gpulinalg._backends.cuda.kernels.jit.compiler import Launch
from gpulinalg._backends.cuda.kernels.jit.flag import ThreadFlag
from gpulinalg._backends.cuda.kernels.jit.loader import Kernel, Loader, pack
from gpulinalg._backends.cuda.kernels.jit.parameters import Packer
from gpulinalg._backends.cuda.runtime.driver import check, cu
from gpulinalg._backends.cuda.runtime.streams import CudaQueue
from gpulinalg._backends.cuda.vendor.handles import ThreadResources
from gpulinalg._backends.seam.descriptors import WORKSPACE_BYTES, Factor, PivotCheck
from gpulinalg._base.layout import spans
from gpulinalg._base.tracing import starting

_PACKER = Packer(FACTOR, "a", "x", "count", "failed", "counters", "rows", "n", "conjugate_a")


class CholeskyKernels:
    def __init__(self, loader: Loader, resources: ThreadResources) -> None:
        self._loader, self._resources = loader, resources
        self._thread = ThreadFlag(loader.context)
        self._factorer = lru_cache(maxsize=1024)(self._load_factorer)

    def can_factor(self, call: Factor) -> bool:
        return self._loader.can_offer(plan_factor(call).program)

    def _load_factorer(self, call: Factor) -> list[tuple[Kernel, Launch, int, int]]:
        """Split a batch into launches whose counters fit the workspace.

        Return each launch's kernel, its plan, its first matrix and its number of matrices.
        """
        max_matrices = call.batch
        if counters_each := counters_for(call):
            # A counter has 4 bytes, and one more hands out the blocks' tickets.
            max_matrices = (WORKSPACE_BYTES // 4 - 1) // counters_each
        launches = []
        for chunk in spans(call.batch, max_matrices):
            launch = plan_factor(call._replace(batch=len(chunk)))
            kernel = self._loader.planned(launch).with_threads(launch.threads)
            launches.append((kernel, launch, chunk.start, len(chunk)))
        return launches

    def factor(self, queue: CudaQueue, call: Factor, a: int, x: int) -> PivotCheck:
        launches, flag, counters = self._factorer(call), self._thread.flag, 0
        # Only a square call reports a bad pivot. In a taller panel, one spreads NaN to the
        # panels that follow, and the last of those is square.
        failed = 0
        if call.is_checked and call.rows == call.n:
            flag.clear()
            failed = flag.address
        for kernel, launch, first, count in launches:
            starting(launch.program.file)
            if needed := counters_for(call) * count:
                counters = self._resources.workspace(queue).ptr
                check(cu.cuMemsetD8Async, counters, 0, 4 * (needed + 1), queue.stream)
            skipped = first * call.dtype.itemsize
            params = pack(
                _PACKER.layout, a + skipped * call.a_strides[0], *call.a_strides,
                x + skipped * call.x_strides[0], *call.x_strides, count,
                failed, counters, call.rows, call.n, call.conjugate_a,
            )  # fmt: skip
            kernel.launch(queue, launch.blocks, params)
        if failed:
            flag.mark_last(queue)
        return flag.is_set
