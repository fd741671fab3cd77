"""Launchers for tall_inner.cu and tall_apply.cu."""

from collections.abc import Callable
from functools import cache, partial
from typing import TypeAlias

from gpulinalg._backends.cuda.kernels.gemm.parameters import TALL_APPLY, TALL_INNER
from gpulinalg._backends.cuda.kernels.gemm.tall_plan import (
    FINISH_REALS,
    FINISH_THREADS,
    TallPlan,
    plan_tall,
    tall_form,
    vendor_is_as_fast,
    with_one_address,
)
from gpulinalg._backends.cuda.kernels.jit.loader import Loader, pack
from gpulinalg._backends.cuda.kernels.jit.parameters import Packer
from gpulinalg._backends.cuda.runtime.streams import CudaQueue
from gpulinalg._backends.cuda.vendor.handles import ThreadResources
from gpulinalg._backends.seam.descriptors import WORKSPACE_BYTES, Gemm
from gpulinalg._base import tracing
from gpulinalg._base.dtypes import DType, parts_of
from gpulinalg._base.layout import divide_up

_INNER = Packer(
    TALL_INNER, "x", "y", "rows", "partials", "c", "ldc", "alpha", "beta",
    "conjugate_x", "conjugate_y", "blocks",
)  # fmt: skip
_APPLY = Packer(
    TALL_APPLY, "x", "y", "rows", "s", "s_down", "s_across", "alpha", "beta",
    "conjugate_x", "conjugate_s",
)  # fmt: skip


class TallKernel:
    """A plan, loaded and ready to launch."""

    def __init__(self, loader: Loader, plan: TallPlan, dtype: DType) -> None:
        self._plan = plan
        form, config = plan.form, plan.config
        name = "partial_sums" if form.kind == "inner" else "apply"
        kernel = loader.kernel(plan.program, name, config.threads, plan.shared_bytes)
        kernel.limit_shared_memory(config.shared_percent)
        early = loader.launches_early
        self._blocks, self._finish = plan.tiles, None
        if form.kind == "inner":
            resident = loader.multiprocessors * kernel.blocks_per_multiprocessor()
            reals = form.x.columns * form.y.columns * parts_of(dtype)
            self._blocks = min(plan.tiles, resident, WORKSPACE_BYTES // (8 * reals))
            finish = loader.kernel(plan.program, "finish", FINISH_THREADS)
            self._finish = finish.launcher(divide_up(reals, FINISH_REALS), early)
        # partial_sums is not launched early: its blocks spread evenly only over an idle GPU.
        self._launch = kernel.launcher(self._blocks, early and form.kind == "apply")
        x, y, small = form.x, form.y, form.small
        self._x_is_a, self._lds_and_rows = x.name == "a", (plan.x.ld, plan.y.ld, x.rows)
        self._small_strides = small.down, small.across
        self._conjugates = x.conj, y.conj if self._finish else small.conj

    def pack(
        self,
        queue: CudaQueue,
        alpha: complex,
        a: int,
        b: int,
        beta: complex,
        c: int,
        resources: ThreadResources,
    ) -> int:
        """Pack the kernel's struct, and return the `params` for `launch`."""
        (x_ld, y_ld, rows), (down, across) = self._lds_and_rows, self._small_strides
        conjugate_x, conjugate_other = self._conjugates
        if self._finish:
            params = pack(
                _INNER.layout, a, x_ld, b, y_ld, rows, resources.workspace(queue).ptr, c, across,
                alpha.real, alpha.imag, beta.real, beta.imag, conjugate_x, conjugate_other,
                self._blocks,
            )  # fmt: skip
        else:
            x, s = (a, b) if self._x_is_a else (b, a)
            params = pack(
                _APPLY.layout, x, x_ld, c, y_ld, rows, s, down, across,
                alpha.real, alpha.imag, beta.real, beta.imag, conjugate_x, conjugate_other,
            )  # fmt: skip
        if tracing.active:
            tracing.starting(self._plan.program.file)
        return params

    def launch(self, queue: CudaQueue, params: int) -> None:
        self._launch(queue, params)
        if self._finish:
            self._finish(queue, params)


# Takes the addresses of A, B and C modulo BURST_BYTES, whether C is read, and whether A is at B.
Finder: TypeAlias = Callable[[int, int, int, bool, bool], TallKernel | None]


class TallProducts:
    """Finds the kernel for a call, if one of ours should take it on this GPU."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        context = loader.context
        self._shared_limit = context.attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")

    def finder(self, call: Gemm) -> Finder | None:
        """Return the call's `Finder`, or None if no kernel of ours takes it at any address."""
        if not self._loader.offers_matrix_kernels or tall_form(call) is None:
            return None
        return cache(partial(self._load, call))

    def _load(
        self, call: Gemm, a: int, b: int, c: int, reads_c: bool, a_at_b: bool
    ) -> TallKernel | None:
        form = tall_form(call)
        if form is None or vendor_is_as_fast(form, call.dtype):
            return None
        form = with_one_address(form) if a_at_b else form
        plan = plan_tall(form, call.dtype, {"a": a, "b": b, "c": c}, reads_c)
        if plan.shared_bytes > self._shared_limit or not self._loader.can_offer(plan.program):
            return None
        with self._loader.context:
            return TallKernel(self._loader, plan, call.dtype)
