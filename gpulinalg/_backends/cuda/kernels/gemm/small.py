"""The launcher for batched_product.cu and small_product.cu."""

import struct

from gpulinalg._backends.cuda.kernels.gemm.small_plan import THREADS, SmallPlan
from gpulinalg._backends.cuda.kernels.jit.loader import Loader, parameters
from gpulinalg._backends.cuda.runtime.ordering import product_in_order
from gpulinalg._backends.seam.descriptors import Gemm, Op, PreparedGemm
from gpulinalg._backends.seam.protocol import Backend
from gpulinalg._backends.seam.view import View
from gpulinalg._base import tracing

# The parts that no call changes are packed once, and go in as bytes.
_JOB = struct.Struct("Q24sQ24sQ32sdddd24s")


def _steps(stride: int, op: Op, ld: int) -> bytes:
    return struct.pack("qqq", stride, *((1, ld) if op == "N" else (ld, 1)))


def prepare_small(backend: Backend, loader: Loader, plan: SmallPlan, call: Gemm) -> PreparedGemm:
    with loader.context:
        kernel = loader.kernel(plan.program, "multiply", THREADS)
    launch, thread = kernel.launcher(plan.blocks, loader.launches_early), backend.thread
    a_strides = _steps(call.stride_a, call.op_a, call.lda)
    b_strides = _steps(call.stride_b, call.op_b, call.ldb)
    c_steps_and_count = _steps(call.stride_c, "N", call.ldc) + struct.pack("q", call.batch)
    sizes = struct.pack("iiiii4x", call.m, call.n, call.k, call.op_a == "C", call.op_b == "C")
    pack_into = _JOB.pack_into

    def run(alpha: complex, a: View, b: View, beta: complex, c: View) -> None:
        buffer, job = parameters.place
        pack_into(
            buffer, 0, a.ptr, a_strides, b.ptr, b_strides, c.ptr, c_steps_and_count,
            alpha.real, alpha.imag, beta.real, beta.imag, sizes,
        )  # fmt: skip
        if tracing.active:
            tracing.starting(plan.program.file)
        product_in_order(thread.queue, c.memory.usage, a.memory.usage, b.memory.usage, launch, job)

    return run
