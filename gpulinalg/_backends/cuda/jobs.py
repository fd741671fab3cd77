"""The CUDA device's jobs. Each goes to a kernel of ours or to the vendor's routine."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from types import MethodType
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from gpulinalg._backends.cuda import gemm
from gpulinalg._backends.cuda.host_fallback import HostFallback
from gpulinalg._backends.cuda.kernels.cholesky.launch import CholeskyKernels
from gpulinalg._backends.cuda.kernels.eigh.launch import EighKernel
from gpulinalg._backends.cuda.kernels.elementwise.launch import Elementwise
from gpulinalg._backends.cuda.kernels.elementwise.loading import Loading
from gpulinalg._backends.cuda.kernels.elementwise.reduce import Reductions
from gpulinalg._backends.cuda.kernels.jit.loader import Loader, NoKernel
from gpulinalg._backends.cuda.kernels.lu.launch import row_order
from gpulinalg._backends.cuda.kernels.qr.launch import QrColumns
from gpulinalg._backends.cuda.kernels.spmm import launch as spmm
from gpulinalg._backends.cuda.kernels.teams.launch import TeamKernels
from gpulinalg._backends.cuda.kernels.triangular.launch import TriangularKernels
from gpulinalg._backends.cuda.runtime.ordering import Usage, in_order
from gpulinalg._backends.cuda.runtime.streams import CudaQueue
from gpulinalg._backends.cuda.vendor import emulation
from gpulinalg._backends.cuda.vendor.blas import Blas
from gpulinalg._backends.cuda.vendor.handles import ThreadResources
from gpulinalg._backends.cuda.vendor.lapack import Lapack
from gpulinalg._backends.cuda.vendor.stacks import Stacks
from gpulinalg._backends.cuda.vendor.workspaces import take_scratch
from gpulinalg._backends.seam.declarations import job_finder
from gpulinalg._backends.seam.descriptors import (
    Batched,
    Factor,
    Gemm,
    Method,
    Operator,
    PivotCheck,
    PreparedCombine,
    PreparedGemm,
    Problem,
    Reduction,
    Solve,
)
from gpulinalg._backends.seam.protocol import Backend
from gpulinalg._backends.seam.view import View
from gpulinalg._backends.seam.watching import watched
from gpulinalg._base.dtypes import DType, HostArray
from gpulinalg._base.layout import Shape
from gpulinalg._routines.family import Routine

_Jobs = TypeVar("_Jobs", bound="CudaJobs")
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def _usages_at(positions: tuple[int, ...], arguments: tuple[Any, ...]) -> list[Usage]:
    usages = []
    for at in positions:  # A comprehension would take twice the time before Python 3.12.
        if type(view := arguments[at]) is View:
            usages.append(view.memory.usage)
    return usages


def on_stream(
    work: Callable[Concatenate[_Jobs, CudaQueue, _Arguments], _Result],
) -> Callable[Concatenate[_Jobs, _Arguments], _Result]:
    """Queue a job on the thread's stream, after other streams' work on the views it declares."""
    find_job = job_finder(work.__name__)

    @wraps(work)
    def ordered(backend: _Jobs, *arguments: Any) -> Any:
        job, queue = find_job(arguments), backend.thread.queue
        written, read = _usages_at(job.written, arguments), _usages_at(job.read, arguments)
        try:
            return in_order(queue, written, read, MethodType(work, backend), *arguments)
        except NoKernel:
            if not job.has_host_fallback or queue.is_capturing():
                raise
        return in_order(queue, written, read, backend.host_fallback.run, job, *arguments)

    return cast(Callable[Concatenate[_Jobs, _Arguments], _Result], watched(ordered))


class CudaJobs(Backend):
    needs_result_checks = True
    host_fallback: HostFallback

    def _equip(self, loader: Loader) -> None:
        self._loader = loader
        self._resources = ThreadResources(self.allocate_workspace)
        self._elementwise = Elementwise(loader)
        self._products = gemm.Products(self, loader, self._resources)
        self._triangular = TriangularKernels(loader)
        self._cholesky = CholeskyKernels(loader, self._resources)
        self._eigh = EighKernel(loader, self._resources)
        self._reductions = Reductions(loader, self._resources)
        self._loading = Loading(loader)
        self._qr_columns = QrColumns(loader)
        self._teams = TeamKernels(loader, partial(take_scratch, self, self._resources))
        self._blas = Blas(self._resources)
        self._lapack = Lapack(self, self._resources)
        self._stacks = Stacks(self, self._resources)

    @on_stream
    def copy(self, queue: CudaQueue, target: View, source: View) -> None:
        self._elementwise.copy(queue, target, source)

    @on_stream
    def fill(self, queue: CudaQueue, target: View, value: HostArray) -> None:
        self._elementwise.fill(queue, target, value)

    @on_stream
    def scale(self, queue: CudaQueue, target: View, factor: complex) -> None:
        self._elementwise.scale(queue, target, factor)

    @on_stream
    def keep_triangle(self, queue: CudaQueue, target: View, lower: bool, unit: bool) -> None:
        self._elementwise.keep_triangle(queue, target, lower, unit)

    @on_stream
    def mirror(self, queue: CudaQueue, target: View) -> None:
        self._elementwise.mirror(queue, target)

    @on_stream
    def combine(
        self,
        queue: CudaQueue,
        operator: Operator,
        target: View,
        left: View | HostArray,
        right: View | HostArray,
    ) -> None:
        self._elementwise.combine(queue, operator, target, left, right)

    def prepare_combine(
        self, operator: Operator, target: View, left: View | HostArray, right: View | HostArray
    ) -> PreparedCombine:
        with suppress(NoKernel), self._loader.context:
            if run := self._elementwise.prepare_combine(self.thread, operator, target, left, right):
                return run
        return super().prepare_combine(operator, target, left, right)

    @on_stream
    def gather(
        self, queue: CudaQueue, target: View, source: View, axis: int, indices: View
    ) -> None:
        self._elementwise.move_indexed(queue, "gather", target, source, axis, indices)

    @on_stream
    def scatter(
        self, queue: CudaQueue, target: View, source: View, axis: int, indices: View
    ) -> None:
        self._elementwise.move_indexed(queue, "scatter", target, source, axis, indices)

    @on_stream
    def reduce(self, queue: CudaQueue, kind: Reduction, target: View, a: View, b: View) -> None:
        self._reductions.reduce(queue, kind, target, a, b)

    @on_stream
    def sparse_product(
        self, queue: CudaQueue, target: View, starts: View, indices: View, values: View, x: View
    ) -> None:
        spmm.multiply(queue, self._loader, target, starts, indices, values, x)

    def obstacle_to(self, method: Method, dtype: DType, shape: Shape) -> str | None:
        if method != "emulated":
            return None
        return emulation.obstacle(self._loader.context.architecture, dtype, shape)

    def can_mirror(self, call: Gemm) -> bool:
        return self._products.small_plan(call._replace(mirrors=True), "auto") is not None

    def require_sound_solve(self, dtype: DType, shape: Shape) -> None:
        emulation.refuse_if_wrong(dtype, shape)

    def prepare_gemm(self, call: Gemm, method: Method) -> PreparedGemm:
        return self._products.prepared(call, method)

    @watched  # Not `on_stream`: a prepared product does its own ordering, in less host time.
    def gemm(
        self, call: Gemm, alpha: complex, a: View, b: View, beta: complex, c: View, method: Method
    ) -> None:
        self._products.prepared(call, method)(alpha, a, b, beta, c)

    @on_stream
    def call(self, queue: CudaQueue, routine: Routine, *arguments: Any) -> Any:
        if routine.family.standard == "LAPACK":
            return self._lapack.call(queue, routine, arguments)
        return self._blas.caller_of(routine)(queue, arguments)

    def offers_solve(self, call: Solve) -> bool:
        return self._triangular.can_solve(call)

    def offers_find_zero(self, call: Solve) -> bool:
        return self._triangular.can_search(call)

    def offers_factor(self, call: Factor) -> bool:
        return self._cholesky.can_factor(call)

    @on_stream
    def solve(
        self, queue: CudaQueue, call: Solve, alpha: complex, a: View, b: View, x: View
    ) -> None:
        self._triangular.solve(queue, call, alpha, a.ptr, b.ptr, x.ptr)

    @on_stream
    def find_zero(self, queue: CudaQueue, call: Solve, a: View) -> PivotCheck:
        return self._triangular.find_zero(queue, call, a.ptr)

    @on_stream
    def factor(self, queue: CudaQueue, call: Factor, a: View, x: View) -> PivotCheck:
        return self._cholesky.factor(queue, call, a.ptr, x.ptr)

    @on_stream
    def getrf(self, queue: CudaQueue, a: View, pivots: View) -> None:
        self._stacks.getrf(queue, a, pivots)

    @on_stream
    def row_order(self, queue: CudaQueue, order: View, pivots: View) -> None:
        row_order(queue, self._loader, order, pivots)

    @on_stream
    def getrs(self, queue: CudaQueue, a: View, pivots: View, b: View) -> None:
        self._stacks.getrs(queue, a, pivots, b)

    @on_stream
    def balance_columns(self, queue: CudaQueue, a: View, scales: View) -> None:
        self._qr_columns.balance(queue, a, scales)

    @on_stream
    def extract_r(
        self, queue: CudaQueue, a: View, scales: View, r: View, signs: View, lost_rank: View
    ) -> PivotCheck:
        return self._qr_columns.extract(queue, a, scales, r, signs, lost_rank)

    @on_stream
    def geqrf(self, queue: CudaQueue, a: View, tau: View) -> None:
        self._stacks.geqrf(queue, a, tau)

    @on_stream
    def orgqr(self, queue: CudaQueue, a: View, tau: View) -> None:
        self._stacks.orgqr(queue, a, tau)

    @on_stream
    def load(
        self,
        queue: CudaQueue,
        target: View,
        source: View,
        lower: bool | None,
        bounds: tuple[float, float],
    ) -> bool:
        return self._loading.load(queue, target, source, lower, bounds)

    def eigh_launches(self, dtype: DType, n: int, count: int = 1) -> int:
        return self._eigh.launches(dtype, count, n)

    @on_stream
    def eigh_kernel(self, queue: CudaQueue, a: View, values: View, vectors: bool) -> bool:
        return self._eigh.diagonalise(queue, a, values, vectors)

    @on_stream
    def syevd(
        self, queue: CudaQueue, a: View, values: View, vectors: bool, batched: bool
    ) -> HostArray:
        return self._stacks.syevd(queue, a, values, vectors, batched)

    @on_stream
    def gesvd(self, queue: CudaQueue, a: View, s: View, u: View | None, vh: View | None) -> int:
        return self._stacks.gesvd(queue, a, s, u, vh)

    @on_stream
    def gesvdp(self, queue: CudaQueue, a: View, s: View, u: View, v: View) -> bool:
        return self._stacks.gesvdp(queue, a, s, u, v)

    def holds(self, problem: Problem) -> bool:
        return self._teams.holds(problem)

    def offers(self, problem: Problem) -> bool:
        return self._teams.offers(problem)

    @on_stream
    def small_qr(self, queue: CudaQueue, call: Batched, a: View, q: View, r: View) -> None:
        self._teams.launch(queue, call, (a, q, r))

    @on_stream
    def qr_panel(self, queue: CudaQueue, call: Batched, a: View, v: View, w: View) -> None:
        self._teams.launch(queue, call, (a, v, w))

    @on_stream
    def small_eigh(
        self, queue: CudaQueue, call: Batched, a: View, values: View, vectors: View | None
    ) -> PivotCheck:
        return self._teams.launch_checked(queue, call, (a, values, vectors))

    @on_stream
    def small_svd(
        self,
        queue: CudaQueue,
        call: Batched,
        a: View,
        values: View,
        u: View | None,
        vh: View | None,
    ) -> PivotCheck:
        return self._teams.launch_checked(queue, call, (a, values, u, vh))

    @on_stream
    def small_solve(
        self,
        queue: CudaQueue,
        call: Batched,
        a: View,
        b: View | None,
        x: View,
        factors: View | None,
        pivots: View | None,
    ) -> PivotCheck:
        return self._teams.launch_checked(queue, call, (a, b, x, factors, pivots))

    @on_stream
    def lu_panel(self, queue: CudaQueue, call: Batched, a: View, pivots: View) -> None:
        self._teams.launch(queue, call, (a, pivots))

    @on_stream
    def small_trsm(self, queue: CudaQueue, call: Batched, a: View, b: View, x: View) -> None:
        self._teams.launch(queue, call, (a, b, x))

    @on_stream
    def checked_trsm(
        self, queue: CudaQueue, call: Batched, a: View, b: View, x: View
    ) -> PivotCheck:
        return self._teams.launch_checked(queue, call, (a, b, x))
