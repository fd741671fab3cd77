"""The CUDA device: puts each job on the thread's stream, after the work that it depends on."""

import weakref
from collections.abc import Callable, Collection
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from gpulinalg._backends.cuda import gemm
from gpulinalg._backends.cuda.graphs import CudaGraph
from gpulinalg._backends.cuda.host_fallback import HostFallback, or_on_host
from gpulinalg._backends.cuda.kernels import catalogue, proofs
from gpulinalg._backends.cuda.kernels.cholesky.launch import CholeskyKernels
from gpulinalg._backends.cuda.kernels.eigh.launch import EighKernel
from gpulinalg._backends.cuda.kernels.elementwise.launch import Elementwise
from gpulinalg._backends.cuda.kernels.elementwise.loading import Loading
from gpulinalg._backends.cuda.kernels.elementwise.reduce import Reductions
from gpulinalg._backends.cuda.kernels.jit import verdicts
from gpulinalg._backends.cuda.kernels.jit.compiler import Program
from gpulinalg._backends.cuda.kernels.jit.loader import Loader, NoKernel, TrialLoader
from gpulinalg._backends.cuda.kernels.lu.launch import row_order
from gpulinalg._backends.cuda.kernels.spmm import launch as spmm
from gpulinalg._backends.cuda.kernels.triangular.launch import TriangularKernels
from gpulinalg._backends.cuda.runtime import exports
from gpulinalg._backends.cuda.runtime.driver import (
    Context,
    Gpu,
    beside_captures,
    check,
    cu,
    fault_name,
)
from gpulinalg._backends.cuda.runtime.inventory import require_fit
from gpulinalg._backends.cuda.runtime.memory import Pool, PooledMemory
from gpulinalg._backends.cuda.runtime.ordering import in_order
from gpulinalg._backends.cuda.runtime.streams import LEGACY_STREAM, CudaQueue, OwnStream
from gpulinalg._backends.cuda.transfer import pinned
from gpulinalg._backends.cuda.transfer.async_copies import CudaAsyncCopies, copy_now
from gpulinalg._backends.cuda.transfer.staging import Bus
from gpulinalg._backends.cuda.vendor import emulation
from gpulinalg._backends.cuda.vendor.blas import Blas
from gpulinalg._backends.cuda.vendor.handles import ThreadResources
from gpulinalg._backends.cuda.vendor.lapack import Lapack
from gpulinalg._backends.seam.descriptors import (
    Factor,
    Gemm,
    Herk,
    Method,
    Operator,
    PivotCheck,
    PreparedGemm,
    Reduction,
    Solve,
    Triangle,
    TriangularCall,
)
from gpulinalg._backends.seam.protocol import AsyncCopies, Backend, Graph, KernelReport
from gpulinalg._backends.seam.recording import Recorded
from gpulinalg._backends.seam.steps import step
from gpulinalg._backends.seam.view import Memory, View
from gpulinalg._base import tracing
from gpulinalg._base.dtypes import DType, HostArray
from gpulinalg._base.layout import Shape
from gpulinalg.errors import DeviceError

_Result = TypeVar("_Result")
_Views = tuple[View | HostArray | None, ...]


class CudaBackend(Backend):
    needs_result_checks = True

    def __init__(self, ordinal: int, new_host: Callable[[], Backend]) -> None:
        """`new_host` makes a device that works in host memory."""
        require_fit(Gpu(ordinal))  # First, so that a refusal leaves no context behind.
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
        self._equip(Loader(context, self._prove))
        self.has_matrix_kernels = self._loader.offers_matrix_kernels
        self.host_fallback = HostFallback(new_host)
        context.memory_owner = self

    def _equip(self, loader: Loader) -> None:
        self._loader, self._resources = loader, ThreadResources(self.allocate_workspace)
        self._elementwise = Elementwise(loader)
        self._products = gemm.Products(self, loader, self._resources)
        self._triangular = TriangularKernels(loader)
        self._cholesky = CholeskyKernels(loader, self._resources)
        self._eigh = EighKernel(loader, self._resources)
        self._reductions = Reductions(loader, self._resources)
        self._loading = Loading(loader)
        self._blas, self._lapack = Blas(self._resources), Lapack(self, self._resources)

    @cached_property
    def _trial_backend(self) -> "_TrialBackend":
        return _TrialBackend(self)

    def _prove(self, program: Program, code: bytes, module: Any) -> str:
        failure = verdicts.recall(code, self.context)
        if failure is None:
            with self.context, tracing.paused(), np.errstate(all="ignore"):
                failure = beside_captures(self._trial_backend.prove, program, code, module)
        return failure

    def prove_kernels(self, dtypes: Collection[DType], every_path: bool) -> KernelReport:
        # Not at the top, where it would fail in a thread that outlives the main one.
        from concurrent.futures import ThreadPoolExecutor

        programs = [program for dtype in dtypes for program in catalogue.array_programs(dtype)]
        if self.has_matrix_kernels:
            programs += [program for x in dtypes for program in catalogue.matrix_programs(x)]
        programs = programs if every_path else catalogue.one_of_each(programs)
        programs = list({*programs, *verdicts.failed_programs()})
        with ThreadPoolExecutor() as threads:  # NVRTC releases the GIL.
            list(threads.map(self._loader.compile, programs))
        for program in programs:  # One at a time, so that a fault is laid to the right one.
            self._loader.is_usable(program)
        return KernelReport(len(programs), sorted(set(self._loader.obstacles.values())))

    def _allocate(self, nbytes: int) -> Memory:
        return PooledMemory(self, self.pool, nbytes, self.thread.queue)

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
        # Handles are reused, and PyTorch wraps a stream anew each time, but its id is for life.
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

    def _in_order(
        self, written: _Views, read: _Views, work: Callable[..., _Result], *arguments: Any
    ) -> _Result:
        writes = [view.memory.usage for view in written if type(view) is View]
        reads = [view.memory.usage for view in read if type(view) is View]
        return in_order(self.thread.queue, writes, reads, work, *arguments)

    def users_handle(self, binding: Any) -> int:
        handle = self._in_order((), (), partial(self._resources.users_handle, binding))
        # Raw calls do not pass through us, so the handle's context must stay current.
        check(cu.cuCtxSetCurrent, self.context.handle)
        return handle

    @step
    def upload(self, target: View, source: HostArray) -> None:
        copy_now(self._bus, target, source, to_device=True)

    @step
    def download(self, target: HostArray, source: View) -> None:
        copy_now(self._bus, source, target, to_device=False)

    def new_async_copies(self) -> AsyncCopies:
        # Watchers time and check one step after another.
        return AsyncCopies(self) if tracing.watchers() else CudaAsyncCopies(self, self._bus)

    def new_graph(self, jobs: list[Recorded]) -> Graph:
        try:
            return CudaGraph(self, jobs, self._products, self._resources)
        except NoKernel:  # A graph cannot hold a job that the host does.
            return Graph(self, jobs)

    @step
    def replay(self, graph: Graph) -> None:
        graph.launch()

    @step
    @or_on_host
    def copy(self, target: View, source: View) -> None:
        self._in_order((target,), (source,), self._elementwise.copy, target, source)

    @step
    @or_on_host
    def fill(self, target: View, value: HostArray) -> None:
        self._in_order((target,), (), self._elementwise.fill, target, value)

    @step
    @or_on_host
    def scale(self, target: View, factor: complex) -> None:
        self._in_order((target,), (), self._elementwise.scale, target, factor)

    @step
    @or_on_host
    def keep_triangle(self, target: View, lower: bool, unit: bool) -> None:
        self._in_order((target,), (), self._elementwise.keep_triangle, target, lower, unit)

    @step
    @or_on_host
    def mirror(self, target: View) -> None:
        self._in_order((target,), (), self._elementwise.mirror, target)

    @step
    @or_on_host
    def combine(
        self, operator: Operator, target: View, left: View | HostArray, right: View | HostArray
    ) -> None:
        work = self._elementwise.combine
        self._in_order((target,), (left, right), work, operator, target, left, right)

    @step
    @or_on_host
    def gather(self, target: View, source: View, axis: int, indices: View) -> None:
        work = self._elementwise.move_indexed
        self._in_order((target,), (source, indices), work, "gather", target, source, axis, indices)

    @step
    @or_on_host
    def scatter(self, target: View, source: View, axis: int, indices: View) -> None:
        work = self._elementwise.move_indexed
        self._in_order((target,), (source, indices), work, "scatter", target, source, axis, indices)

    @step
    @or_on_host
    def reduce(self, kind: Reduction, target: View, a: View, b: View) -> None:
        self._in_order((target,), (a, b), self._reductions.reduce, kind, target, a, b)

    @step
    @or_on_host
    def sparse_product(
        self, target: View, starts: View, indices: View, values: View, x: View
    ) -> None:
        read = starts, indices, values, x
        self._in_order((target,), read, spmm.multiply, self._loader, target, *read)

    def obstacle_to(self, method: Method, dtype: DType, shape: Shape) -> str | None:
        if method != "emulated":
            return None
        return emulation.obstacle(self.context.architecture, dtype, shape)

    def require_sound_solve(self, dtype: DType, shape: Shape) -> None:
        emulation.refuse_if_wrong(dtype, shape)

    def prepare_gemm(self, call: Gemm, method: Method) -> PreparedGemm:
        return self._products.prepared(call, method)

    @step
    def gemm(
        self, call: Gemm, alpha: complex, a: View, b: View, beta: complex, c: View, method: Method
    ) -> None:
        self._products.prepared(call, method)(alpha, a, b, beta, c)

    @step
    def herk(self, call: Herk, alpha: float, a: View, beta: float, c: View) -> None:
        self._in_order((c,), (a,), self._blas.herk, call, alpha, a, beta, c)

    @step
    def trsm(self, call: TriangularCall, alpha: complex, a: View, b: View) -> None:
        self._in_order((b,), (a,), self._blas.trsm, call, alpha, a, b)

    @step
    def trmm(self, call: TriangularCall, alpha: complex, a: View, b: View) -> None:
        self._in_order((b,), (a,), self._blas.trmm, call, alpha, a, b)

    def offers_solve(self, job: Solve) -> bool:
        return self._triangular.can_solve(job)

    def offers_find_zero(self, job: Solve) -> bool:
        return self._triangular.can_search(job)

    def offers_factor(self, job: Factor) -> bool:
        return self._cholesky.can_factor(job)

    @step
    def solve(self, job: Solve, alpha: complex, a: View, b: View, x: View) -> None:
        self._in_order((x,), (a, b), self._triangular.solve, job, alpha, a.ptr, b.ptr, x.ptr)

    @step
    def find_zero(self, job: Solve, a: View) -> PivotCheck:
        return self._in_order((), (a,), self._triangular.find_zero, job, a.ptr)

    @step
    def factor(self, job: Factor, a: View, x: View) -> PivotCheck:
        return self._in_order((x,), (a,), self._cholesky.factor, job, a.ptr, x.ptr)

    @step
    def trtri(self, triangle: Triangle, a: View) -> int:
        return self._in_order((a,), (), self._lapack.trtri, triangle, a)

    @step
    def potrf(self, triangle: Triangle, a: View) -> int:
        return self._in_order((a,), (), self._lapack.potrf, triangle, a)

    @step
    def getrf(self, a: View, pivots: View) -> None:
        self._in_order((a, pivots), (), self._lapack.getrf, a, pivots)

    @step
    @or_on_host
    def row_order(self, order: View, pivots: View) -> None:
        self._in_order((order,), (pivots,), row_order, self._loader, order, pivots)

    @step
    def getrs(self, a: View, pivots: View, b: View) -> None:
        self._in_order((b,), (a, pivots), self._lapack.getrs, a, pivots, b)

    @step
    def geqrf(self, a: View, tau: View) -> None:
        self._in_order((a, tau), (), self._lapack.geqrf, a, tau)

    @step
    def orgqr(self, a: View, tau: View) -> None:
        self._in_order((a,), (tau,), self._lapack.orgqr, a, tau)

    @step
    @or_on_host
    def load(
        self, target: View, source: View, lower: bool | None, bounds: tuple[float, float]
    ) -> bool:
        work = self._loading.load
        return self._in_order((target,), (source,), work, target, source, lower, bounds)

    def has_quick_eigh(self, dtype: DType, n: int, count: int = 1) -> bool:
        return self._eigh.takes(dtype, count, n)

    @step
    def eigh_kernel(self, a: View, values: View, vectors: bool) -> bool:
        return self._in_order((a, values), (), self._eigh.diagonalise, a, values, vectors)

    @step
    def syevd(self, a: View, values: View, vectors: bool) -> HostArray:
        return self._in_order((a, values), (), self._lapack.syevd, a, values, vectors)

    @step
    def gesvd(self, a: View, s: View, u: View | None, vh: View | None) -> int:
        return self._in_order((a, s, u, vh), (), self._lapack.gesvd, a, s, u, vh)

    @step
    def gesvdp(self, a: View, s: View, u: View, v: View) -> bool:
        return self._in_order((a, s, u, v), (), self._lapack.gesvdp, a, s, u, v)

    def export_dlpack(self, view: View, stream: Any, max_version: tuple[int, int] | None) -> Any:
        consumer = None  # The stream -1 asks for no ordering.
        if stream in (None, 0, LEGACY_STREAM):
            consumer = self._default_queue
        elif stream != -1:
            consumer = CudaQueue(self.context, stream)
        with self.context:
            self._bound_quarantine(consumer or self.thread.queue)
            return exports.dlpack(view, consumer, max_version)

    def export_cuda_interface(self, view: View) -> dict[str, Any]:
        with self.context:
            self._bound_quarantine(self.thread.queue)
            return exports.cuda_interface(view, self.thread.queue)

    def _bound_quarantine(self, consumer: CudaQueue) -> None:
        """Only exports fill it, so only they pay for freeing it."""
        quarantine, queue = self.pool.quarantine, self.thread.queue
        if quarantine.is_full and not (queue.is_capturing() or consumer.is_capturing()):
            quarantine.free(queue)


class _TrialBackend(CudaBackend):
    """The same GPU, for the proofs of new kernels.

    A proof starts in the middle of a call, so it has its own stream, workspace and flags.
    """

    def __init__(self, owner: CudaBackend) -> None:
        self.context, self.pool, self._bus = owner.context, owner.pool, owner._bus
        self.name, self.total_bytes = owner.name, owner.total_bytes
        Backend.__init__(self, owner.new_queue())
        self._candidates = TrialLoader(self.context)
        self._equip(self._candidates)

    def free_cache(self) -> None:
        self.context.make_room()  # It knows when a capture forbids that.

    def prove(self, program: Program, code: bytes, module: Any) -> str:
        """Run the program's proof, and record its verdict."""
        self._candidates.admit(program, module)
        try:
            failure = proofs.run(program, self)
        except DeviceError as error:
            # A fault of earlier work shows in the uploads, which come before the kernel is served.
            fault = fault_name(cu.cuStreamSynchronize(self.thread.queue.stream)[0])
            if fault and self._candidates.has_served(program):
                verdicts.record(program, code, self.context, f"it ended in {fault}")
                error.add_note(f"It came in the proof of {program}, which no later process uses.")
            raise
        finally:
            self.drop_workspace()
        assert self._candidates.has_served(program), f"The proof of {program} did not launch it."
        verdicts.record(program, code, self.context, failure)
        return failure
