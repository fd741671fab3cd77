"""The CUDA device: puts each job on the thread's stream, after the work that it depends on."""

import ctypes
import weakref
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from gpulinalg._backends.cuda import borrowed, direct, exports, pinned, products
from gpulinalg._backends.cuda.courier import CudaCourier, transfer
from gpulinalg._backends.cuda.driver import Context, check, cu, fault_name
from gpulinalg._backends.cuda.graphs import CudaGraph
from gpulinalg._backends.cuda.handles import ThreadResources
from gpulinalg._backends.cuda.kernels.elementwise import Elementwise
from gpulinalg._backends.cuda.kernels.loader import Loader
from gpulinalg._backends.cuda.kernels.triangular import TriangularKernels
from gpulinalg._backends.cuda.memory import Pool, PooledMemory
from gpulinalg._backends.cuda.ordering import in_order
from gpulinalg._backends.cuda.staging import Bus
from gpulinalg._backends.cuda.streams import LEGACY_STREAM, CudaQueue, OwnStream
from gpulinalg._backends.protocol import (
    Backend,
    Courier,
    Gemm,
    Graph,
    Method,
    Op,
    Product,
    Side,
    Solve,
    Triangle,
)
from gpulinalg._backends.recording import Recorded
from gpulinalg._backends.steps import step
from gpulinalg._backends.view import Memory, View
from gpulinalg._bindings import c_types, cublas, cusolver
from gpulinalg._bindings.library import INSTALL_CURE
from gpulinalg._dtypes import DType, HostArray
from gpulinalg._tracing import starting, watchers
from gpulinalg.errors import DeviceError

_Result = TypeVar("_Result")
_SIDES = dict(zip("LR", c_types.cublasSideMode_t, strict=True))
_INFO_BYTES = 256  # One int32, padded so that the workspace behind it stays aligned.


def _flags(triangle: Triangle) -> tuple[int, int]:
    fill, diag = c_types.cublasFillMode_t, c_types.cublasDiagType_t
    return (
        fill.CUBLAS_FILL_MODE_LOWER if triangle.lower else fill.CUBLAS_FILL_MODE_UPPER,
        diag.CUBLAS_DIAG_UNIT if triangle.unit else diag.CUBLAS_DIAG_NON_UNIT,
    )


class CudaBackend(Backend):
    def __init__(self, ordinal: int) -> None:
        # First, so that a missing library leaves no context behind on any GPU.
        needed, supported = cublas.LIBRARY.version[0], check(cu.cuDriverGetVersion) // 1000
        if needed > supported:
            raise DeviceError(
                f"{cublas.LIBRARY.path} needs CUDA {needed}, but the driver supports {supported}.",
                f"Update the driver, or match it. {INSTALL_CURE}",
            )
        self.context = context = Context(ordinal)
        self.name = f"cuda:{ordinal}"
        self.description = context.gpu_name
        self.dlpack_device = (2, ordinal)
        self.total_bytes = context.total_bytes
        self._default_queue = CudaQueue(context, 0)
        super().__init__(self._default_queue)
        with context:
            self.pool = Pool(context, self.out_of_memory)
            self._bus = Bus(context)
        self._queues: weakref.WeakValueDictionary[int, CudaQueue] = weakref.WeakValueDictionary()
        self._resources = ThreadResources(self.allocate_workspace)
        loader = Loader(context)
        self._elementwise = Elementwise(loader)
        self._products = products.Products(self, loader, self._resources)
        self._triangular = TriangularKernels(loader)

    @cached_property
    def can_solve(self) -> bool:  # type: ignore[override]
        return self._triangular.can_run()

    def _allocate(self, nbytes: int, counted: int) -> Memory:
        return PooledMemory(self, self.pool, nbytes, counted, self.thread.queue)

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
            self.context.drain()
            borrowed.give_back()

    def await_fault(self) -> str | None:
        with self.context:
            return fault_name(self.context.status_when_drained())

    def _in_order(
        self, written: View | None, read: View | None, work: Callable[..., _Result], *arguments: Any
    ) -> _Result:
        writes = (written.memory.usage,) if written else ()
        reads = (read.memory.usage,) if read else ()
        return in_order(self.thread.queue, writes, reads, work, *arguments)

    def users_handle(self, binding: Any) -> int:
        handle = self._in_order(None, None, partial(self._resources.users_handle, binding))
        # Raw calls do not pass through us, so the handle's context must stay current.
        check(cu.cuCtxSetCurrent, self.context.handle)
        return handle

    @step
    def upload(self, target: View, source: HostArray) -> None:
        transfer(self._bus, target, source, to_device=True)

    @step
    def download(self, target: HostArray, source: View) -> None:
        transfer(self._bus, source, target, to_device=False)

    def new_courier(self) -> Courier:
        # Watchers time and check one step after another.
        return Courier(self) if watchers() else CudaCourier(self, self._bus)

    def new_graph(self, jobs: list[Recorded]) -> Graph:
        return CudaGraph(self, jobs, self._products, self._resources)

    @step
    def replay(self, graph: Graph) -> None:
        graph.launch()

    @step
    def copy(self, target: View, source: View) -> None:
        self._in_order(target, source, self._elementwise.copy, target, source)

    @step
    def fill(self, target: View, value: HostArray) -> None:
        self._in_order(target, None, self._elementwise.fill, target, value)

    @step
    def scale(self, target: View, factor: complex) -> None:
        self._in_order(target, None, self._elementwise.scale, target, factor)

    @step
    def keep_triangle(self, target: View, lower: bool, unit: bool) -> None:
        self._in_order(target, None, self._elementwise.keep_triangle, target, lower, unit)

    def obstacle_to(self, method: Method, dtype: DType, elements: int) -> str | None:
        if method != "emulated":
            return None
        return products.obstacle_to_emulation(self.context, dtype, elements)

    def prepare_gemm(self, call: Gemm, method: Method) -> Product:
        return self._products.prepared(call, method)

    @step
    def gemm(
        self, call: Gemm, alpha: complex, a: View, b: View, beta: complex, c: View, method: Method
    ) -> None:
        self._products.prepared(call, method)(alpha, a, b, beta, c)

    @step
    def solve(self, job: Solve, a: View, x: View) -> None:
        self._in_order(x, a, self._triangular.solve, job, a.ptr, x.ptr)

    @step
    def find_zero(self, job: Solve, a: View) -> Callable[[], bool]:
        return self._in_order(None, a, self._triangular.find_zero, job, a.ptr)

    @step
    def trsm(self, side: Side, triangle: Triangle, op: Op, a: View, b: View, ldb: int) -> None:
        uplo, diag = _flags(triangle)

        def work(queue: CudaQueue) -> None:
            handle = self._resources.cublas(queue)
            one, _ = self._resources.scalars(a.dtype, 1, 0)
            starting(cublas.TRSM[a.dtype].name)
            cublas.TRSM[a.dtype](
                handle, _SIDES[side], uplo, products.OPS[op], diag, triangle.n, triangle.n,
                one, a.ptr, triangle.ld, b.ptr, ldb,
            )  # fmt: skip

        self._in_order(b, a, work)

    @step
    def trtri(self, triangle: Triangle, a: View) -> int:
        def work(queue: CudaQueue) -> int:
            handle, data_type = self._resources.cusolver(queue), cusolver.DATA_TYPES[a.dtype]
            matrix = (handle, *_flags(triangle), triangle.n, data_type, a.ptr, triangle.ld)
            on_device, on_host = ctypes.c_size_t(), ctypes.c_size_t()
            cusolver.trtri.query(*matrix, ctypes.byref(on_device), ctypes.byref(on_host))
            scratch = self.allocate_workspace(_INFO_BYTES + on_device.value)
            host_scratch = np.empty(on_host.value, np.uint8)
            check(cu.cuMemsetD8Async, scratch.ptr, 0, _INFO_BYTES, queue.stream)
            starting(cusolver.trtri.run.name)
            cusolver.trtri.run(
                *matrix, scratch.ptr + _INFO_BYTES, on_device.value,
                host_scratch.ctypes.data, on_host.value, scratch.ptr,
            )  # fmt: skip
            info = np.empty((), np.int32)
            direct.move(queue.stream, View(scratch, scratch.ptr, (), (), info.dtype), info, False)
            return int(info)

        return self._in_order(a, None, work)

    def export_dlpack(self, view: View, stream: Any, max_version: tuple[int, int] | None) -> Any:
        consumer = None  # The stream -1 asks for no ordering.
        if stream in (None, 0, LEGACY_STREAM):
            consumer = self._default_queue
        elif stream != -1:
            consumer = CudaQueue(self.context, stream)
        with self.context:
            return exports.dlpack(view, consumer, max_version)

    def export_cuda_interface(self, view: View) -> dict[str, Any]:
        with self.context:
            return exports.cuda_interface(view, self.thread.queue)
