"""Turns recorded jobs into a CUDA graph.

The stream is captured only while jobs that are known to be capturable are queued on it, and never
while a user's code runs. So a user cannot leave a stream in a broken capture.
"""

from typing import Any

from gpulinalg._backends.cuda.gemm import Products
from gpulinalg._backends.cuda.runtime.driver import Context, Finalized, check, cu
from gpulinalg._backends.cuda.runtime.ordering import Usage, in_order
from gpulinalg._backends.cuda.runtime.streams import CudaQueue
from gpulinalg._backends.cuda.vendor.blas import WITH_SCALARS_ON_DEVICE
from gpulinalg._backends.cuda.vendor.handles import ThreadResources
from gpulinalg._backends.cuda.vendor.headroom import HEADROOM_BYTES
from gpulinalg._backends.seam.protocol import Backend, Graph
from gpulinalg._backends.seam.recording import Recorded
from gpulinalg._backends.seam.scopes import Scope
from gpulinalg._backends.seam.view import Memory, View
from gpulinalg._base.tracing import starting


class _Executable(Finalized):
    def __init__(self, context: Context, graph: Any) -> None:
        self.handle = check(cu.cuGraphInstantiate, graph, 0)
        self.context = context

    def release(self) -> None:
        check(cu.cuGraphExecDestroy, self.handle)  # A run that is queued still finishes.


class CudaGraph(Graph):
    def __init__(
        self, backend: Backend, jobs: list[Recorded], products: Products, resources: ThreadResources
    ) -> None:
        super().__init__(backend, jobs)
        queue = backend.new_queue()
        assert isinstance(queue, CudaQueue)
        self._workspace: Memory | None = None
        try:
            with Scope(backend.thread, "queue", queue), queue.context:
                self._set_up_cublas(queue, products, resources)
                self._executable = self._capture(queue)
        finally:
            if self._workspace:
                resources.drop_workspace()  # From now on only the graph uses this workspace.
        written = {view.memory.whole.usage for job in jobs for view in job.written}
        workspace: set[Usage] = {self._workspace.usage} if self._workspace else set()
        self._written = frozenset(written | workspace)
        self._read = tuple({view.memory.whole.usage for job in jobs for view in job.read} - written)

    def _set_up_cublas(
        self, queue: CudaQueue, products: Products, resources: ThreadResources
    ) -> None:
        """Create the handles and workspace, and make room. None of that works in a capture."""
        gemms = (arguments for job, arguments in self.jobs if job.name == "gemm")
        calls = {(call, method) for call, *_, method in gemms}
        methods = {method for call, method in calls if not products.small_plan(call, method)}
        if methods or any(job.needs_workspace for job, _ in self.jobs):
            self._workspace = resources.workspace(queue)
            resources.cublas(queue)
        if "emulated" in methods:
            resources.emulating_cublas(queue)
        routines = (arguments[0] for job, arguments in self.jobs if job.name == "call")
        if any(routine.family in WITH_SCALARS_ON_DEVICE for routine in routines):
            resources.device_pointer_cublas(queue)
        if self._workspace:
            queue.context.require_free(HEADROOM_BYTES, "cuBLAS", may_take_more=True)

    def _capture(self, queue: CudaQueue) -> _Executable:
        # The whole graph waits for other streams at launch. Give the jobs memory with no history,
        # so that they add no waits of their own.
        unused = Memory()
        unused.backend, unused.usage = self.backend, Usage(queue)
        # Use the relaxed mode, because a kernel may have to be loaded, and a finalizer may run.
        mode = cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        graph = None
        try:
            with queue.context.capturing():
                try:
                    check(cu.cuStreamBeginCapture, queue.stream, mode)
                    for job, arguments in self.jobs:
                        moved = (x.within(unused) if isinstance(x, View) else x for x in arguments)
                        getattr(self.backend, job.name)(*moved)
                    graph = check(cu.cuStreamEndCapture, queue.stream)
                except BaseException:
                    graph = cu.cuStreamEndCapture(queue.stream)[1]
                    raise
            return _Executable(queue.context, graph)
        finally:
            if graph is not None:
                cu.cuGraphDestroy(graph)

    def launch(self) -> None:
        in_order(self.backend.thread.queue, self._written, self._read, self._launch_on)

    def _launch_on(self, queue: CudaQueue) -> None:
        starting("CUDA graph")
        check(cu.cuGraphLaunch, self._executable.handle, queue.stream)
