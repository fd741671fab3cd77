"""The launcher for batched_product.cu."""

import struct

from gpulinalg._backends.cuda.kernels.batched_plan import THREADS
from gpulinalg._backends.cuda.kernels.compiler import Program
from gpulinalg._backends.cuda.kernels.loader import Loader, pack
from gpulinalg._backends.cuda.streams import CudaQueue
from gpulinalg._backends.protocol import Gemm
from gpulinalg._tracing import starting

_JOB = struct.Struct("QqqqQqqqQqqqqddddiiiii4x")


class BatchedKernel:
    """Loaded and ready to launch, for one call's sizes and strides."""

    def __init__(self, loader: Loader, program: Program, call: Gemm) -> None:
        self._file = program.file
        self._kernel = loader.kernel(program, "multiply", THREADS)
        self._blocks = -(-call.batch // (THREADS // 32))
        self._a = (call.stride_a, *((1, call.lda) if call.op_a == "N" else (call.lda, 1)))
        self._b = (call.stride_b, *((1, call.ldb) if call.op_b == "N" else (call.ldb, 1)))
        self._c_and_count = call.stride_c, 1, call.ldc, call.batch
        self._sizes = call.m, call.n, call.k, call.op_a == "C", call.op_b == "C"

    def run(self, queue: CudaQueue, alpha: complex, a: int, b: int, beta: complex, c: int) -> None:
        job = pack(
            _JOB, a, *self._a, b, *self._b, c, *self._c_and_count,
            alpha.real, alpha.imag, beta.real, beta.imag, *self._sizes,
        )  # fmt: skip
        starting(self._file)
        self._kernel.launch(queue, self._blocks, job)
