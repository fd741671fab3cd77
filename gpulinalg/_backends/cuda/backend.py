"""The CUDA device: its memory, streams, transfers and exports. jobs.py has its computing jobs."""

import weakref
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from gpulinalg._backends.cuda import proving
from gpulinalg._backends.cuda.graphs import CudaGraph
from gpulinalg._backends.cuda.host_fallback import HostFallback
from gpulinalg._backends.cuda.jobs.arrays import CudaArrayJobs
from gpulinalg._backends.cuda.jobs.gebrd import CudaGebrdJobs
from gpulinalg._backends.cuda.jobs.lapack import CudaLapackJobs
from gpulinalg._backends.cuda.jobs.matrices import CudaMatrixJobs
from gpulinalg._backends.cuda.jobs.sytrd import CudaSytrdJobs
from gpulinalg._backends.cuda.jobs.teams import CudaTeamJobs
from gpulinalg._backends.cuda.jobs.tridiagonal import CudaTridiagonalJobs
from gpulinalg._backends.cuda.kernels.jit.loader import Loader, NoKernel, TrialLoader
from gpulinalg._backends.cuda.runtime import borrowed, exports
from gpulinalg._backends.cuda.runtime.driver import (
    Context,
    Gpu,
    check,
    cu,
    fault_name,
)
from gpulinalg._backends.cuda.runtime.inventory import require_fit
from gpulinalg._backends.cuda.runtime.memory import (
    ForeignMemory,
    Pool,
    PooledMemory,
    SmallForeignMemory,
)
from gpulinalg._backends.cuda.runtime.ordering import in_order
from gpulinalg._backends.cuda.runtime.streams import LEGACY_STREAM, CudaQueue, OwnStream
from gpulinalg._backends.cuda.transfer import pinned
from gpulinalg._backends.cuda.transfer.async_copies import CudaAsyncCopies, compare_now, copy_now
from gpulinalg._backends.cuda.transfer.staging import Bus
from gpulinalg._backends.seam.protocol import AsyncCopies, Backend, Graph, KernelReport
from gpulinalg._backends.seam.recording import Recorded
from gpulinalg._backends.seam.view import Memory, View
from gpulinalg._backends.seam.watching import watched
from gpulinalg._base import tracing
from gpulinalg._base.dtypes import DType, HostArray


class CudaBackend(
    CudaArrayJobs,
    CudaMatrixJobs,
    CudaLapackJobs,
    CudaSytrdJobs,
    CudaGebrdJobs,
    CudaTridiagonalJobs,
    CudaTeamJobs,
):
    def __init__(self, ordinal: int, new_host: Callable[[], Backend]) -> None:
        """Open a GPU. `new_host` makes the backend that runs the host fallback."""
        require_fit(Gpu(ordinal))  # Check first, so that a refusal leaves no context behind.
        self.context = context = Context(ordinal)
        self.name = f"cuda:{ordinal}"
        self.description = context.gpu_name
        self.dlpack_device = (2, ordinal)
        self.total_bytes = context.total_bytes
        self._default_queue = CudaQueue(context, 0)
        super().__init__(self._default_queue)
        with context:
            self.pool = Pool(context)
            self._bus = Bus(context)
        self._queues: weakref.WeakValueDictionary[int, CudaQueue] = weakref.WeakValueDictionary()
        self._equip(Loader(context, proving.ProofRunner(context, partial(_TrialBackend, self))))
        self.has_matrix_kernels = self._loader.offers_matrix_kernels
        self.host_fallback = HostFallback(new_host)
        context.memory_owner = self

    def prove_kernels(self, dtypes: Collection[DType], every_path: bool) -> KernelReport:
        return proving.prove_catalogue(self._loader, dtypes, every_path)

    def warm(self, dtypes: Collection[DType], report: Callable[[int, int], None]) -> KernelReport:
        return proving.warm(self._loader, dtypes, report)

    def _allocate(self, nbytes: int) -> Memory:
        return PooledMemory(self, self.pool, nbytes, self.thread.queue)

    def borrow(self, ptr: int, owned_bytes: int, owner: object) -> Memory:
        """Take another library's memory, which that library has ordered on our current stream."""
        queue = self.thread.queue
        is_small = owned_bytes <= borrowed.SMALL_BYTES and not queue.handle
        return (SmallForeignMemory if is_small else ForeignMemory)(
            self, ptr, owned_bytes, owner, queue
        )

    def keep_cache_within(self, nbytes: int, anew: bool = False) -> None:
        with self.context:
            self.pool.keep_within(nbytes, self, anew)

    def drop_workspace(self) -> None:
        self._resources.drop_workspace()

    def free_bytes(self) -> int:
        with self.context:
            return int(check(cu.cuMemGetInfo))

    def cached_bytes(self) -> int:
        with self.context:
            in_use = self.pool.figure("USED_MEM_CURRENT") - self.pool.spare_bytes()
            return self.pool.figure("RESERVED_MEM_CURRENT") - in_use

    def free_cache(self) -> None:
        super().free_cache()
        with self.context:
            self.pool.trim()
        pinned.free_idle()

    def new_queue(self) -> CudaQueue:
        with self.context:
            owner = OwnStream(self.context)
        return self.queue_for(int(owner.stream), owner)

    def queue_for(self, handle: int, owner: object) -> CudaQueue:
        if handle in (0, LEGACY_STREAM):
            return self._default_queue
        # Look up by stream id: handles are reused, and PyTorch makes a new wrapper each time.
        with self.context:
            identity = int(check(cu.cuStreamGetId, cu.CUstream(handle)))
        queue = self._queues.setdefault(identity, CudaQueue(self.context, handle, owner))
        queue.owner = owner
        return queue

    def synchronize(self) -> None:
        with self.context:
            self.pool.drain()

    def await_fault(self) -> str | None:
        with self.context:
            return fault_name(self.context.status_when_drained())

    def users_handle(self, binding: Any) -> int:
        handle = in_order(self.thread.queue, (), (), partial(self._resources.users_handle, binding))
        # Raw calls do not pass through us, so the handle's context must stay current.
        check(cu.cuCtxSetCurrent, self.context.handle)
        return handle

    @watched
    def upload(self, target: View, source: HostArray) -> None:
        copy_now(self._bus, target, source, to_device=True)

    @watched
    def download(self, target: HostArray, source: View) -> None:
        copy_now(self._bus, source, target, to_device=False)

    @watched
    def matches(self, expected: HostArray, source: View) -> bool:
        return compare_now(self._bus, source, expected)

    def new_async_copies(self) -> AsyncCopies:
        # Profiles and gl.debug time and check one job at a time, so copies must not overlap.
        return AsyncCopies(self) if tracing.watchers() else CudaAsyncCopies(self, self._bus)

    def new_graph(self, jobs: list[Recorded]) -> Graph:
        try:
            return CudaGraph(self, jobs, self._products, self._resources)
        except NoKernel:  # A CUDA graph cannot hold a job that falls back to the host.
            return Graph(self, jobs)

    @watched
    def replay(self, graph: Graph) -> None:
        graph.launch()

    def export_dlpack(self, view: View, stream: Any, max_version: tuple[int, int] | None) -> Any:
        consumer = None  # The stream -1 asks for no ordering.
        if stream in (None, 0, LEGACY_STREAM):
            consumer = self._default_queue
        elif stream != -1:
            consumer = CudaQueue(self.context, stream)
        with self.context:
            self._free_full_quarantine(consumer or self.thread.queue)
            return exports.dlpack(view, consumer, max_version)

    def export_cuda_interface(self, view: View) -> dict[str, Any]:
        with self.context:
            self._free_full_quarantine(self.thread.queue)
            return exports.cuda_interface(view, self.thread.queue)

    def _free_full_quarantine(self, consumer: CudaQueue) -> None:
        """Free the quarantine if it is full. Only exports fill it, so only they pay for this."""
        quarantine, queue = self.pool.quarantine, self.thread.queue
        if quarantine.is_full() and not (queue.is_capturing() or consumer.is_capturing()):
            quarantine.free(queue)


class _TrialBackend(CudaBackend):
    """A second backend on the same GPU, which runs only the kernels that are being proved.

    A proof starts in the middle of a call, so it needs its own stream, workspace and flags.
    """

    def __init__(self, owner: CudaBackend, candidates: TrialLoader) -> None:
        self.context, self.pool, self._bus = owner.context, owner.pool, owner._bus
        self.name, self.total_bytes = owner.name, owner.total_bytes
        Backend.__init__(self, owner.new_queue())
        self._equip(candidates)

    def free_cache(self) -> None:
        self.context.make_room()  # The context skips this during a capture.
