"""Products, triangular solves, Cholesky factors and the table's routines on a GPU."""

from typing import Any

from gpulinalg._backends.cuda import gemm
from gpulinalg._backends.cuda.jobs.base import CudaJobs, on_stream
from gpulinalg._backends.cuda.kernels.cholesky.launch import CholeskyKernels
from gpulinalg._backends.cuda.kernels.jit.loader import Loader
from gpulinalg._backends.cuda.kernels.rotmg import launch as rotmg
from gpulinalg._backends.cuda.kernels.triangular.launch import TriangularKernels
from gpulinalg._backends.cuda.runtime.streams import CudaQueue
from gpulinalg._backends.cuda.vendor import emulation
from gpulinalg._backends.cuda.vendor.blas import Blas
from gpulinalg._backends.cuda.vendor.lapack import Lapack
from gpulinalg._backends.seam.descriptors import (
    Factor,
    Gemm,
    Method,
    PivotCheck,
    PreparedGemm,
    Solve,
)
from gpulinalg._backends.seam.view import View
from gpulinalg._backends.seam.watching import watched
from gpulinalg._base.dtypes import DType
from gpulinalg._base.layout import Shape
from gpulinalg._routines.blas1 import ROTMG
from gpulinalg._routines.family import Routine


class CudaMatrixJobs(CudaJobs):
    def _equip(self, loader: Loader) -> None:
        super()._equip(loader)
        self._products = gemm.Products(self, loader, self._resources)
        self._triangular = TriangularKernels(loader, self._resources)
        self._cholesky = CholeskyKernels(loader, self._resources)
        self._blas = Blas(self._resources)
        self._lapack = Lapack(self, self._resources)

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
        if routine.family is ROTMG:  # Some versions of cuBLAS get it wrong.
            return rotmg.find_rotation(queue, self._loader, arguments)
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
    def checked_solve(self, queue: CudaQueue, call: Solve, a: View, b: View, x: View) -> PivotCheck:
        return self._triangular.checked_solve(queue, call, a.ptr, b.ptr, x.ptr)

    @on_stream
    def find_zero(self, queue: CudaQueue, call: Solve, a: View) -> PivotCheck:
        return self._triangular.find_zero(queue, call, a.ptr)

    @on_stream
    def factor(self, queue: CudaQueue, call: Factor, a: View, x: View) -> PivotCheck:
        return self._cholesky.factor(queue, call, a.ptr, x.ptr)
