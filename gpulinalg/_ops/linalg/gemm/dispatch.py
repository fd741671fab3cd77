"""gemm: C = alpha A B + beta C. This file checks the arguments and chooses the path.

Device operands that need no copy take the fast path. Host matrices that do not fit the device go in
tiles (out_of_core.py), and a large result for the host goes in panels (panels.py). Any other
product is computed whole, by the BLAS call that plan.py chooses.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from math import prod
from typing import NamedTuple

import numpy as np

from gpulinalg._backends.seam import recording
from gpulinalg._backends.seam.descriptors import Method, PreparedGemm
from gpulinalg._backends.seam.protocol import Backend, backend_of
from gpulinalg._backends.seam.view import Memory, Signature, View, each_shifted, signature_of_new
from gpulinalg._base import tracing
from gpulinalg._base.dtypes import BLAS_TYPES, FLOAT64, DType
from gpulinalg._base.layout import Order, Shape, nearest_order
from gpulinalg._base.out_of_memory import host_empty
from gpulinalg._ops.arrays import device_copy, matrices, placement, resident
from gpulinalg._ops.checks import arguments
from gpulinalg._ops.checks.operands import Operand, check_out, common_backend, region, views_overlap
from gpulinalg._ops.checks.shapes import common_type
from gpulinalg._ops.linalg.gemm import out_of_core, panels
from gpulinalg._ops.linalg.gemm.plan import (
    ProductPlan,
    layout_of,
    plan_product,
    plan_without_copies,
    result_shape,
)

# The usual alpha and beta. The fast path recognises them with `is`, and skips their checks.
ONE, ZERO = 1.0, 0.0
_USUAL_METHODS: tuple[Method, ...] = ("auto", "vendor")
_METHODS: tuple[Method, ...] = (*_USUAL_METHODS, "3m", "emulated")


def gemm(
    a: Operand, b: Operand, alpha: complex, beta: complex, out: Operand | None, asked: object
) -> Operand:
    """Check everything, then compute. `alpha` and `beta` are each a float or a complex."""
    method = arguments.choice("gemm", "method", asked, _METHODS)
    if type(a) is View and type(b) is View and not isinstance(out, np.ndarray):
        done = try_fast_path(a, b, alpha, beta, out, method)
        if done is not None:
            return done
    dtype = common_type("gemm", a.dtype, b.dtype, type(alpha) is complex or type(beta) is complex)
    shape = result_shape(a.shape, b.shape)
    check_out_or_beta("gemm", out, shape, dtype, beta)
    alpha = arguments.rounded("gemm", "alpha", alpha, dtype)
    beta = arguments.rounded("gemm", "beta", beta, dtype)
    backend = common_backend("gemm", a=a, b=b, out=out)
    if method not in _USUAL_METHODS:
        _check_opt_in(backend, method, dtype, shape)
    to_host = out is None and not isinstance(a, View) and not isinstance(b, View)

    if alpha == 0 or a.shape[-1] == 0 or 0 in shape:
        if to_host:
            out = host_empty(arguments.shape("gemm", shape), dtype, "C")
        result = device_copy.empty(backend, shape, dtype) if out is None else out
        scale(result, beta)
    else:
        left, right = (resident.device_view(backend, operand) or operand for operand in (a, b))
        inputs = [left] if _is_same_upload(left, right) else [left, right]
        add_tile = partial(_add_tile, alpha, beta, method)
        call = out_of_core.Call("gemm", backend, dtype, shape, out, to_host, beta != 0, add_tile)
        if out_of_core.is_needed(call, *inputs):
            return out_of_core.multiply(call, left, right)
        if len(inputs) == 1:
            placed = placement.place(backend, left, dtype)
            right = placed if region(left) == region(right) else placed.transposed()
            left = placed
        if method != "vendor" and (to_host or isinstance(out, np.ndarray)):
            assert not isinstance(out, View)
            if cut := panels.plan_cut(left, right, out, shape, dtype):
                whole = host_empty(shape, dtype, cut.order) if out is None else out
                panels.multiply(backend, left, right, whole, cut, beta != 0, add_tile)
                return whole
        left, right = (placement.place(backend, operand, dtype) for operand in (left, right))
        result = _multiply(backend, left, right, alpha, beta, out, shape, method)
    return placement.to_host(result) if to_host and isinstance(result, View) else result


def _add_tile(
    alpha: complex, beta: complex, method: Method, a: View, b: View, c: View, is_first: bool = True
) -> None:
    gemm(a, b, alpha, beta if is_first else ONE, c, method)


def check_out_or_beta(
    routine: str, out: Operand | None, shape: Shape, dtype: DType, beta: complex
) -> None:
    if out is not None:
        check_out(routine, out, shape, dtype)
    elif beta != 0:
        problem = f"beta={beta} scales out, but there is no out"
        raise arguments.refusal(routine, "beta", beta, problem, "Pass out=, or leave beta at 0")


def _is_same_upload(a: Operand, b: Operand) -> bool:
    """Tell if two host operands are one array or its transpose, which is then uploaded once."""
    if isinstance(a, View) or isinstance(b, View) or a.dtype != b.dtype:
        return False
    return region(a) == region(b) or (a.ndim > 1 and region(a.mT) == region(b))


def _check_opt_in(backend: Backend, method: Method, dtype: DType, shape: Shape) -> None:
    """Raise if method="3m" or method="emulated" cannot run."""
    if method == "3m" and dtype.kind != "c":
        obstacle: str | None = f"it is for complex products, and this one is {dtype}"
    elif method == "emulated" and BLAS_TYPES[dtype].real != FLOAT64:
        obstacle = f"it is for double precision, and this product is {dtype}"
    else:
        obstacle = backend.obstacle_to(method, dtype, shape)
    if obstacle:
        problem = f"method={method!r} cannot run, because {obstacle}"
        raise arguments.refusal("gemm", "method", method, problem, "Use 'auto' or 'vendor'")


class _FastPlan(NamedTuple):
    method: Method
    plan: ProductPlan
    product: PreparedGemm | None  # if the plan is one call with the scalars as given
    result: Signature  # of a new one
    nbytes: int
    allocate: Callable[[], Memory]  # in less host time, but unseen by watchers


@lru_cache(maxsize=4096)
def _fast_plan(a: Signature, b: Signature, out: Signature | None, asked: str) -> _FastPlan | None:
    method = arguments.choice("gemm", "method", asked, _METHODS)
    if method not in _USUAL_METHODS or (planned := plan_without_copies(a, b, out)) is None:
        return None
    plan, shape, strides = planned
    is_one_call = not plan.loops and not plan.conjugate
    product = backend_of(a).prepare_gemm(plan.call, method) if is_one_call else None
    nbytes = prod(shape) * plan.call.dtype.itemsize
    allocate = backend_of(a).prepare_allocate(nbytes)
    result = signature_of_new(a.backend, shape, strides, a.dtype)
    return _FastPlan(method, plan, product, result, nbytes, allocate)


def try_fast_path(
    a: View, b: View, alpha: complex, beta: complex, out: View | None, method: str
) -> View | None:
    """Multiply with cached checks of the layouts. Return None if the general path is needed.

    The general path takes more host time than a mid-sized product takes on a GPU.
    """
    out_signature = out and (out.signature or out.find_signature())
    fast = _fast_plan(
        a.signature or a.find_signature(), b.signature or b.find_signature(), out_signature, method
    )
    if fast is None:
        return None
    if alpha is not ONE or beta is not ZERO:
        if (type(alpha) is complex or type(beta) is complex) and a.dtype.kind != "c":
            return None
        alpha = arguments.rounded("gemm", "alpha", alpha, a.dtype)
        beta = arguments.rounded("gemm", "beta", beta, a.dtype)
        if alpha == 0 or (out is None and beta != 0):
            return None
    if out is None:
        memory = backend_of(a.memory).allocate(fast.nbytes) if tracing.active else fast.allocate()
        out = View(memory, memory.ptr, fast.result.shape, fast.result.strides, a.dtype)
        out.signature = fast.result
    elif views_overlap(out, a) or views_overlap(out, b):
        return None
    plan, product = fast.plan, fast.product
    if product is None or tracing.active:
        _run(backend_of(a), plan, alpha, a, b, beta, out, fast.method)
    elif plan.swap:
        product(alpha, b, a, beta, out)
    else:
        product(alpha, a, b, beta, out)
    return out


def scale(out: Operand, beta: complex) -> None:
    """Compute out = beta * out, for a product with no terms. beta=0 does not read `out`."""
    if isinstance(out, View):
        device_copy.scale(out, beta)
        return
    recording.refuse("writes to a host array", "Pass a device array as out")
    if beta == 1:
        return
    resident.check_before_write(out)
    if beta == 0:
        out[...] = 0
    else:
        with np.errstate(all="ignore"):
            out *= beta
    resident.update_replicas(out)


def _multiply(
    backend: Backend,
    a: View,
    b: View,
    alpha: complex,
    beta: complex,
    out: Operand | None,
    shape: Shape,
    method: Method,
) -> Operand:
    """Multiply plain views of one type. Nothing may be empty, and everything must be checked."""
    dtype = a.dtype
    direct = None
    wanted: Order | None = None
    if isinstance(out, View) and _can_write_directly(out, a, b):
        direct = layout_of(out)
    elif out is not None:
        wanted = nearest_order(out.shape, out.strides)
    while True:
        plan = plan_product(dtype, layout_of(a), layout_of(b), direct, wanted)
        if not (plan.copy_a or plan.copy_b):
            break
        a = _repacked(a, plan.conjugate) if plan.copy_a else a
        b = _repacked(b, plan.conjugate) if plan.copy_b else b

    if plan.new_order is None:
        assert isinstance(out, View)
        _run(backend, plan, alpha, a, b, beta, out, method)
        return out
    work = _new_result(backend, shape, dtype, plan)
    if out is not None and beta != 0:
        placement.assign(work, out)
    _run(backend, plan, alpha, a, b, beta, work, method)
    if out is not None:
        placement.assign(out, work)
        return out
    if work.conj:
        device_copy.copy(work.conjugated(), work)
        return work.conjugated()
    return work


def _can_write_directly(out: View, a: View, b: View) -> bool:
    return device_copy.is_plain(out) and not views_overlap(out, a) and not views_overlap(out, b)


def _new_result(backend: Backend, shape: Shape, dtype: DType, plan: ProductPlan) -> View:
    result = device_copy.empty(backend, shape, dtype, plan.new_order or "C")
    return result.conjugated() if plan.conjugate else result


def _repacked(operand: View, conjugate: bool) -> View:
    """Copy an operand so that BLAS can address it, in a plan that has this `conjugate`."""
    if conjugate:
        return matrices.repacked(operand.conjugated()).conjugated()
    return matrices.repacked(operand)


def _run(
    backend: Backend,
    plan: ProductPlan,
    alpha: complex,
    a: View,
    b: View,
    beta: complex,
    c: View,
    method: Method,
) -> None:
    if plan.conjugate:
        alpha, beta = alpha.conjugate(), beta.conjugate()
    for c_part, a_part, b_part in each_shifted(plan.loops, c, a, b) if plan.loops else [(c, a, b)]:
        left, right = (b_part, a_part) if plan.swap else (a_part, b_part)
        backend.gemm(plan.call, alpha, left, right, beta, c_part, method)
