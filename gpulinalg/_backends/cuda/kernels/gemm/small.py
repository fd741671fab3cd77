"""The launcher for the kernels of product.cuh."""

from gpulinalg._backends.cuda.kernels.gemm.parameters import SMALL_PRODUCT
from gpulinalg._backends.cuda.kernels.jit.compiler import Launch
from gpulinalg._backends.cuda.kernels.jit.loader import Loader, parameter_buffer
from gpulinalg._backends.cuda.kernels.jit.parameters import Packer
from gpulinalg._backends.cuda.runtime.ordering import product_in_order
from gpulinalg._backends.seam.descriptors import ElementStrides, Gemm, Op, PreparedGemm
from gpulinalg._backends.seam.protocol import Backend
from gpulinalg._backends.seam.view import View
from gpulinalg._base import tracing

_PACKER = Packer(SMALL_PRODUCT, "a.data", "b.data", "c.data", "alpha", "beta")


def _strides(batch_stride: int, op: Op, ld: int) -> ElementStrides:
    """Return the strides of op(M), for a stack of column-major matrices M."""
    return (batch_stride, 1, ld) if op == "N" else (batch_stride, ld, 1)


def prepare_small(backend: Backend, loader: Loader, plan: Launch, call: Gemm) -> PreparedGemm:
    with loader.context:
        kernel = loader.planned(plan).with_threads(plan.threads)
    launch, thread = kernel.launcher(plan.blocks, loader.launches_early), backend.thread
    after_a, after_b, after_c, after_beta = _PACKER.constants(
        a=_strides(call.stride_a, call.op_a, call.lda),
        b=_strides(call.stride_b, call.op_b, call.ldb),
        c=_strides(call.stride_c, "N", call.ldc),
        count=call.batch,
        m=call.m,
        n=call.n,
        k=call.k,
        conjugate_a=call.op_a == "C",
        conjugate_b=call.op_b == "C",
        mirrors=call.mirrors,
    )
    pack_into = _PACKER.layout.pack_into

    def run(alpha: complex, a: View, b: View, beta: complex, c: View) -> None:
        buffer, params = parameter_buffer.place  # `pack`, inlined to save host time
        pack_into(
            buffer, 0, a.ptr, after_a, b.ptr, after_b, c.ptr, after_c,
            alpha.real, alpha.imag, beta.real, beta.imag, after_beta,
        )  # fmt: skip
        if tracing.active:
            tracing.starting(plan.program.file)
        product_in_order(
            thread.queue, c.memory.usage, a.memory.usage, b.memory.usage, launch, params
        )

    return run
