"""A product, prepared once. Host time is most of what a small one costs."""

from gpulinalg import _tracing
from gpulinalg._backends.cuda.handles import ThreadResources
from gpulinalg._backends.cuda.kernels.batched import BatchedKernel
from gpulinalg._backends.cuda.kernels.tall import Finder
from gpulinalg._backends.cuda.kernels.tall_plan import BURST_BYTES
from gpulinalg._backends.cuda.ordering import Job
from gpulinalg._backends.protocol import Backend, Gemm, Product
from gpulinalg._backends.view import View
from gpulinalg._bindings import c_types, cublas
from gpulinalg._bindings.c_types import as_pointer

OPS = {op: int(c_types.cublasOperation_t[f"CUBLAS_OP_{op}"]) for op in "NTC"}


def prepare_batched(backend: Backend, kernel: BatchedKernel) -> Product:
    thread = backend.thread

    def run(alpha: complex, a: View, b: View, beta: complex, c: View) -> None:
        with Job(thread.queue, c.memory.usage, a.memory.usage, b.memory.usage) as queue:
            kernel.run(queue, alpha, a.ptr, b.ptr, beta, c.ptr)

    return run


def prepare(
    backend: Backend, resources: ThreadResources, tall: Finder | None, call: Gemm
) -> Product:
    """`tall` is given if a tall-skinny kernel may take the call."""
    dtype, batched, thread = call.dtype, call.batch > 1, backend.thread
    routine = (cublas.GEMM_BATCHED if batched else cublas.GEMM)[dtype]
    transa, transb, m, n, k, lda, ldb, ldc = routine.converted(
        transa=OPS[call.op_a], transb=OPS[call.op_b], m=call.m, n=call.n, k=call.k,
        lda=call.lda, ldb=call.ldb, ldc=call.ldc,
    )  # fmt: skip
    if batched:
        stride_a, stride_b, stride_c, count = routine.converted(
            strideA=call.stride_a, strideB=call.stride_b, strideC=call.stride_c,
            batchCount=call.batch,
        )  # fmt: skip

    def run(alpha: complex, a: View, b: View, beta: complex, c: View) -> None:
        with Job(thread.queue, c.memory.usage, a.memory.usage, b.memory.usage) as queue:
            if tall and (
                kernel := tall(
                    a.ptr % BURST_BYTES, b.ptr % BURST_BYTES, c.ptr % BURST_BYTES, beta != 0
                )
            ):
                kernel.run(queue, alpha, a.ptr, b.ptr, beta, c.ptr, resources)
                return
            handle = as_pointer(resources.cublas(queue))
            alpha_ptr, beta_ptr = resources.scalars(dtype, alpha, beta)
            a_ptr, b_ptr, c_ptr = as_pointer(a.ptr), as_pointer(b.ptr), as_pointer(c.ptr)
            if _tracing.active:
                _tracing.starting(routine.name)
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

    return run
