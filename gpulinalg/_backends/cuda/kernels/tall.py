"""Launchers for tall_inner.cu and tall_apply.cu."""

import struct
from functools import lru_cache

from gpulinalg._backends.cuda.handles import WORKSPACE_BYTES
from gpulinalg._backends.cuda.kernels.loader import Loader, pack
from gpulinalg._backends.cuda.kernels.tall_plan import (
    BURST_BYTES,
    FINISH_REALS,
    FINISH_THREADS,
    TallPlan,
    plan_tall,
    tall_form,
    vendor_is_as_fast,
)
from gpulinalg._backends.cuda.streams import CudaQueue
from gpulinalg._backends.protocol import Gemm
from gpulinalg._dtypes import DType, parts_of
from gpulinalg._tracing import starting

_INNER_JOB = struct.Struct("QqQqqQQqddddiiq")
_APPLY_JOB = struct.Struct("QqQqqQqqddddii")


class TallKernel:
    """A plan, loaded and ready to launch."""

    def __init__(self, loader: Loader, plan: TallPlan, dtype: DType) -> None:
        self._plan = plan
        form, tuning = plan.form, plan.tuning
        name = "partial_sums" if form.kind == "inner" else "apply"
        kernel = loader.kernel(plan.program, name, tuning.threads, plan.shared_bytes)
        kernel.limit_shared_memory(tuning.shared_percent)
        early = loader.context.architecture >= 90
        # The blocks of partial_sums must spread evenly, so they wait for an empty GPU.
        self._launch = kernel.launch_early if early and form.kind == "apply" else kernel.launch
        self._blocks, self._finish = plan.tiles, None
        if form.kind == "inner":
            multiprocessors = loader.context.attribute("MULTIPROCESSOR_COUNT")
            resident = multiprocessors * kernel.blocks_per_multiprocessor()
            reals = form.x.columns * form.y.columns * parts_of(dtype)
            self._blocks = min(plan.tiles, resident, WORKSPACE_BYTES // (8 * reals))
            finish = loader.kernel(plan.program, "finish", FINISH_THREADS)
            self._finish = finish.launch_early if early else finish.launch
            self._finish_blocks = -(-reals // FINISH_REALS)

    def run(
        self, queue: CudaQueue, alpha: complex, a: int, b: int, beta: complex, c: int, scratch: int
    ) -> None:
        plan = self._plan
        _, x, y, small = plan.form
        scalars = alpha.real, alpha.imag, beta.real, beta.imag
        starting(plan.program.file)
        if self._finish:
            job = pack(
                _INNER_JOB, a, plan.x.ld, b, plan.y.ld, x.rows, scratch, c, small.across,
                *scalars, x.conj, y.conj, self._blocks,
            )  # fmt: skip
            self._launch(queue, self._blocks, job)
            self._finish(queue, self._finish_blocks, job)
        else:
            x_ptr, s_ptr = (a, b) if x.name == "a" else (b, a)
            job = pack(
                _APPLY_JOB, x_ptr, plan.x.ld, c, plan.y.ld, x.rows, s_ptr, small.down, small.across,
                *scalars, x.conj, small.conj,
            )  # fmt: skip
            self._launch(queue, self._blocks, job)


class TallProducts:
    """Finds the kernel for a call, if one of ours should take it on this GPU."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        context = loader.context
        self._shared_limit = context.attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        self._cached = lru_cache(maxsize=1024)(self._load)

    def may_take(self, call: Gemm) -> bool:
        return self._loader.offers_matrix_kernels and tall_form(call) is not None

    def kernel_for(self, call: Gemm, a: int, b: int, c: int, reads_c: bool) -> TallKernel | None:
        return self._cached(call, a % BURST_BYTES, b % BURST_BYTES, c % BURST_BYTES, reads_c)

    def _load(self, call: Gemm, a: int, b: int, c: int, reads_c: bool) -> TallKernel | None:
        form = tall_form(call)
        if form is None or vendor_is_as_fast(form, call.dtype):
            return None
        plan = plan_tall(form, call.dtype, {"a": a, "b": b, "c": c}, reads_c)
        if plan.shared_bytes > self._shared_limit or not self._loader.can_offer(plan.program):
            return None
        return TallKernel(self._loader, plan, call.dtype)
