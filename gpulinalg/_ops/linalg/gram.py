"""The Gram matrix A^H A, exactly Hermitian.

A narrow A goes to gemm, and a wide one to herk or syrk. The lower triangle is then mirrored,
unless a kernel of ours has done that.
"""

from dataclasses import replace
from functools import lru_cache, partial
from math import prod
from typing import NamedTuple

import numpy as np

from gpulinalg._backends.seam.descriptors import Gemm, PreparedGemm
from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import Signature, View
from gpulinalg._base import tracing, tuning
from gpulinalg._base.layout import Shape, Strides, swap_last_two
from gpulinalg._ops.arrays import device_copy, matrices, placement, resident
from gpulinalg._ops.checks import arguments, shapes
from gpulinalg._ops.checks.operands import Operand, common_backend
from gpulinalg._ops.linalg.gemm import dispatch, out_of_core
from gpulinalg._ops.linalg.gemm.dispatch import ONE, ZERO
from gpulinalg._ops.linalg.gemm.plan import plan_without_copies
from gpulinalg._routines.blas3 import HERK
from gpulinalg.errors import DTypeError


def _herk_can_write(a: View, c: View) -> bool:
    """Tell if herk can write C as it is stored.

    A row-major layout and a conjugated view each conjugate a complex result. The effects of A and
    of C must cancel.
    """
    flips = {(matrices.as_stored(x, True)[0] == "C") != x.conj for x in (a, c)}
    return len(flips) == 1 or a.dtype.kind != "c"


def update_lower(alpha: float, a: View, beta: float, c: View) -> None:
    """Compute the lower triangle of C = alpha A^H A + beta C. `_herk_can_write` must hold."""
    order, stored = matrices.as_stored(a, True)
    _, triangle = matrices.as_stored(c, True)
    head = triangle.uplo, "C" if order == "F" else "N", triangle.n, a.shape[-2], alpha
    for matrix, result in matrices.each_matrix(a, c):
        backend_of(a).call(HERK[a.dtype], *head, matrix, stored.ld, beta, result, triangle.ld)


def _compute(alpha: float, a: View, beta: float, c: View, vendor: bool) -> None:
    if not vendor and a.shape[-1] < tuning.MIN_HERK_WIDTH[a.dtype.kind]:
        if beta != 0 and c.dtype.kind == "c":  # The diagonal's imaginary parts must not count.
            backend_of(c).mirror(c)
        dispatch.gemm(a.adjoint(), a, alpha, beta, c, "auto")
    elif _herk_can_write(a := matrices.addressable(a), c):
        update_lower(alpha, a, beta, c)
    else:
        held = c.conjugated()
        if beta != 0:
            device_copy.copy(held, c)
        update_lower(alpha, a, beta, held)
        device_copy.copy(c, held)


class _FastPlan(NamedTuple):
    call: Gemm
    product: PreparedGemm
    shape: Shape
    strides: Strides
    nbytes: int


@lru_cache(maxsize=1024)
def _fast_plan(a: Signature) -> _FastPlan | None:
    """Plan A^H A as one product with no copy, or return None."""
    if len(a.shape) < 2:
        return None
    adjoint = replace(
        a,
        shape=swap_last_two(a.shape),
        strides=swap_last_two(a.strides),
        conj=a.conj != (a.dtype.kind == "c"),
    )
    if not (planned := plan_without_copies(adjoint, a, None)) or planned[0].loops:
        return None
    backend, (plan, shape, strides) = backend_of(a), planned
    call = plan.call._replace(mirrors=backend.can_mirror(plan.call))
    if not call.mirrors and a.shape[-1] >= tuning.MIN_HERK_WIDTH[a.dtype.kind]:
        return None
    product = backend.prepare_gemm(call, "auto")
    return _FastPlan(call, product, shape, strides, prod(shape) * a.dtype.itemsize)


def _try_fast_path(a: View) -> View | None:
    """Compute A^H A by a cached plan, or return None.

    The general path takes about as much host time as a tall block takes on a GPU.
    """
    if not (fast := _fast_plan(a.signature or a.find_signature())):
        return None
    backend = backend_of(a.memory)
    memory = backend.allocate(fast.nbytes)
    result = View(memory, memory.ptr, fast.shape, fast.strides, a.dtype)
    # The descriptor holds the transpose and the conjugate, so both operands are `a` itself.
    if tracing.active:
        backend.gemm(fast.call, ONE, a, a, ZERO, result, "auto")
    else:
        fast.product(ONE, a, a, ZERO, result)
    if not fast.call.mirrors:
        backend.mirror(result)
    return result


def of_view(a: View) -> View:
    """Return A^H A as a new array, for plain matrices."""
    result = _try_fast_path(a) or gram(a, ONE, ZERO, None, "auto")
    assert isinstance(result, View)
    return result


def _add_tile(
    alpha: float, beta: float, method: str, a: View | None, b: View, c: View, is_first: bool
) -> None:
    """Add one tile's product to C. `a` is None for a tile on the diagonal."""
    if a is None:
        gram(b, alpha, beta if is_first else ONE, c, method)
    else:
        dispatch.gemm(a, b, alpha, beta if is_first else ONE, c, method)


def gram(a: Operand, alpha: complex, beta: complex, out: Operand | None, method: object) -> Operand:
    vendor = arguments.is_vendor("gram", method)
    dtype = shapes.common_type("gram", a.dtype, None)
    for name, value in (("alpha", alpha), ("beta", beta)):
        if type(value) is complex:
            raise DTypeError(f"gram: {name}={value} must be real, for the result to be Hermitian.")
    is_usual = out is None and alpha == 1 and beta == 0 and not vendor
    if is_usual and type(a) is View and (done := _try_fast_path(a)):
        return done
    is_vector = len(a.shape) == 1
    if not is_vector:
        shapes.require_matrix("gram", "a", a.shape)
    shape = () if is_vector else (*a.shape[:-2], a.shape[-1], a.shape[-1])
    dispatch.check_out_or_beta("gram", out, shape, dtype, beta)
    alpha = arguments.rounded("gram", "alpha", alpha, dtype).real
    beta = arguments.rounded("gram", "beta", beta, dtype).real
    backend = common_backend("gram", a=a, out=out)
    has_terms = alpha != 0 and a.size > 0
    served = (has_terms and resident.device_view(backend, a)) or a
    add_tile = partial(_add_tile, alpha if has_terms else ONE, beta, "vendor" if vendor else "auto")
    to_host = out is None and not isinstance(a, View)
    call = out_of_core.Call("gram", backend, dtype, shape, out, to_host, beta != 0, add_tile)
    may_be_cut = has_terms or (0 not in shape and (to_host or isinstance(out, np.ndarray)))
    if may_be_cut and not has_terms:  # One row of zeros gives the same result.
        leading = (1,) * (len(a.shape) - 1)
        served = np.zeros(1 if is_vector else (*leading, shape[-1]), dtype)
    if may_be_cut and out_of_core.is_needed(call, served):
        return out_of_core.multiply(call, None, served)
    source = placement.place(backend, served, dtype) if has_terms else None

    inputs = [source] if source else []
    if isinstance(out, View) and not is_vector and matrices.can_compute_in(out, *inputs):
        work = out
    else:
        work = device_copy.empty(backend, shape, dtype, matrices.result_order(a.shape, a.strides))
        if out is not None and beta != 0:
            placement.assign(work, out)
    if work.size:
        c = work.window((1, 1), (0, 0)) if is_vector else work
        if source:
            matrix = matrices.with_axis(source, -1) if is_vector else source
            _compute(alpha, matrix, beta, c, vendor)
        else:
            if beta != 0:
                backend.mirror(c)
            device_copy.scale(c, beta)
        backend.mirror(c)
    return matrices.deliver(work, out, a)
