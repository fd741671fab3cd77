"""Prepares each gemm once, on a kernel of ours or on cuBLAS.

Host time is most of what a small product costs, so a repeated call does as little as it can.
"""

from functools import lru_cache

from gpulinalg._backends.cuda.kernels.gemm.small import prepare_small
from gpulinalg._backends.cuda.kernels.gemm.small_plan import plan_small
from gpulinalg._backends.cuda.kernels.gemm.tall import TallProducts
from gpulinalg._backends.cuda.kernels.gemm.tall_plan import BURST_BYTES, tall_form
from gpulinalg._backends.cuda.kernels.jit.compiler import Launch
from gpulinalg._backends.cuda.kernels.jit.loader import Loader
from gpulinalg._backends.cuda.runtime.ordering import product_in_order
from gpulinalg._backends.cuda.runtime.streams import CudaQueue
from gpulinalg._backends.cuda.vendor import emulation, gemm_splits
from gpulinalg._backends.cuda.vendor.blas import LONGEST_SUM
from gpulinalg._backends.cuda.vendor.flags import OPS
from gpulinalg._backends.cuda.vendor.handles import ThreadResources
from gpulinalg._backends.cuda.vendor.headroom import require_headroom
from gpulinalg._backends.seam.descriptors import Gemm, Method, PreparedGemm
from gpulinalg._backends.seam.protocol import Backend
from gpulinalg._backends.seam.view import View, each_shifted
from gpulinalg._base import tracing
from gpulinalg._bindings import cublas
from gpulinalg._bindings.c_types import as_pointer
from gpulinalg._bindings.defects import LONG_VECTOR, REFUSED_VECTOR, SHARED_OPERAND, Defect
from gpulinalg.errors import LibraryError


def _explaining_refusal(product: PreparedGemm) -> PreparedGemm:
    """Wrap a product, so that an error from the defect REFUSED_VECTOR explains itself.

    NVIDIA does not say which shapes have the defect, so they cannot be avoided.
    """

    def run(alpha: complex, a: View, b: View, beta: complex, c: View) -> None:
        try:
            product(alpha, a, b, beta, c)
        except LibraryError as error:
            if error.status_name == "CUBLAS_STATUS_NOT_SUPPORTED":
                defect = REFUSED_VECTOR
                error.add_note(f"This cuBLAS has a known defect. {defect.defect} {defect.cure}")
            raise

    return run


class Products:
    """A cache of prepared products, each of which uses a kernel of ours or cuBLAS."""

    def __init__(self, backend: Backend, loader: Loader, resources: ThreadResources) -> None:
        self._backend, self._loader, self._resources = backend, loader, resources
        self._tall = TallProducts(loader)
        self.prepared = lru_cache(maxsize=4096)(self._prepare)

    def small_plan(self, call: Gemm, method: Method) -> Launch | None:
        """Return the small kernel's plan, if it takes this call.

        Such a call needs no cuBLAS handle and no workspace.
        """
        plan = plan_small(call) if method == "auto" and not tall_form(call) else None
        return plan if plan and self._loader.can_offer(plan.program) else None

    def _has_defect(self, defect: Defect) -> bool:
        return defect.is_in(cublas.LIBRARY.version, (self._loader.context.capability,))

    def _prepare(self, call: Gemm, method: Method) -> PreparedGemm:
        if plan := self.small_plan(call, method):
            return prepare_small(self._backend, self._loader, plan, call)
        if call.k > LONGEST_SUM and not (method == "auto" and self._tall.finder(call)):
            return self._in_halves(call, method, "k")
        if (side := gemm_splits.overlong_side(call)) and self._has_defect(LONG_VECTOR):
            return self._in_halves(call, method, side)
        is_unsafe = self._has_defect(SHARED_OPERAND) and gemm_splits.shares_an_operand(call)
        # Do not join emulated products: the result could exceed the size that was checked.
        if is_unsafe and method != "emulated" and (whole := gemm_splits.joined(call)):
            return self.prepared(whole, method)
        strides = call.stride_a, call.stride_b, call.stride_c
        # cuBLAS has no batched 3M for complex128, and promises nothing for a negative stride.
        if call.batch > 1 and (method == "3m" or min(strides) < 0 or is_unsafe):
            product = self._one_by_one(call, method)
        else:
            product = self._tall_or_cublas(call, method)
        may_be_refused = gemm_splits.is_matrix_vector(call) and self._has_defect(REFUSED_VECTOR)
        return _explaining_refusal(product) if may_be_refused else product

    def _one_by_one(self, call: Gemm, method: Method) -> PreparedGemm:
        single = self._tall_or_cublas(call._replace(batch=1), method)
        strides = call.stride_a, call.stride_b, call.stride_c
        axis = (call.batch, *(stride * call.dtype.itemsize for stride in strides))

        def run(alpha: complex, a: View, b: View, beta: complex, c: View) -> None:
            for left, right, result in each_shifted((axis,), a, b, c):
                single(alpha, left, right, beta, result)

        return run

    def _in_halves(
        self, call: Gemm, method: Method, dimension: gemm_splits.Dimension
    ) -> PreparedGemm:
        front_call, back_call, offsets = gemm_splits.halves(call, dimension)
        front, back = self.prepared(front_call, method), self.prepared(back_call, method)

        def run(alpha: complex, a: View, b: View, beta: complex, c: View) -> None:
            front(alpha, a, b, beta, c)
            a, b, c = (x.window((), (), by) for x, by in zip((a, b, c), offsets, strict=True))
            back(alpha, a, b, 1.0 if dimension == "k" else beta, c)

        return run

    def _tall_or_cublas(self, call: Gemm, method: Method) -> PreparedGemm:
        thread, resources = self._backend.thread, self._resources
        dtype, batched = call.dtype, call.batch > 1
        is_huge = emulation.may_overflow(dtype, (call.m, call.n))
        tall = self._tall.finder(call) if method == "auto" else None
        handle_on = resources.emulating_cublas if method == "emulated" else resources.cublas
        single = cublas.GEMM_3M if method == "3m" else cublas.GEMM
        routine = (cublas.GEMM_BATCHED if batched else single)[dtype]
        name = f"{routine.name}, emulated" if method == "emulated" else routine.name
        transa, transb, m, n, k, lda, ldb, ldc = routine.converted(
            transa=OPS[call.op_a], transb=OPS[call.op_b], m=call.m, n=call.n, k=call.k,
            lda=call.lda, ldb=call.ldb, ldc=call.ldc,
        )  # fmt: skip
        if batched:
            stride_a, stride_b, stride_c, count = routine.converted(
                strideA=call.stride_a, strideB=call.stride_b, strideC=call.stride_c,
                batchCount=call.batch,
            )  # fmt: skip
        token = object()  # It stands for this product, and is quicker to hash than `call`.

        def by_cublas(queue: CudaQueue, operands: tuple[complex, int, int, complex, int]) -> None:
            alpha, a, b, beta, c = operands
            if is_huge:
                emulation.refuse_if_wrong(dtype, (call.m, call.n))
            handle = as_pointer(handle_on(queue))
            require_headroom(queue.context, routine.name, (token, not alpha, not beta))
            alpha_ptr, beta_ptr = resources.scalars(dtype, alpha, beta)
            a_ptr, b_ptr, c_ptr = as_pointer(a), as_pointer(b), as_pointer(c)
            if tracing.active:
                tracing.starting(name)
            if batched:
                routine.call_converted(
                    handle, transa, transb, m, n, k, alpha_ptr, a_ptr, lda, stride_a,
                    b_ptr, ldb, stride_b, beta_ptr, c_ptr, ldc, stride_c, count,
                )  # fmt: skip
            else:
                routine.call_converted(
                    handle, transa, transb, m, n, k,
                    alpha_ptr, a_ptr, lda, b_ptr, ldb, beta_ptr, c_ptr, ldc,
                )  # fmt: skip

        def run(alpha: complex, a: View, b: View, beta: complex, c: View) -> None:
            written, left, right = c.memory.usage, a.memory.usage, b.memory.usage
            queue, at_a, at_b, at_c = thread.queue, a.ptr, b.ptr, c.ptr
            if tall and (
                kernel := tall(
                    at_a % BURST_BYTES,
                    at_b % BURST_BYTES,
                    at_c % BURST_BYTES,
                    beta != 0,
                    at_a == at_b,
                )
            ):
                parameters = kernel.pack(queue, alpha, at_a, at_b, beta, at_c, resources)
                product_in_order(queue, written, left, right, kernel.launch, parameters)
            else:
                product_in_order(
                    queue, written, left, right, by_cublas, (alpha, at_a, at_b, beta, at_c)
                )

        return run
