"""The matrix product."""

from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from gpulinalg import _tracing
from gpulinalg._backends.protocol import Backend, Product
from gpulinalg._backends.view import Form, View, each_shifted
from gpulinalg._dtypes import DType
from gpulinalg._layout import Order, Shape, Strides, nearest_order
from gpulinalg._ops import arguments, copies, transfers
from gpulinalg._ops.operands import Operand, check_out, common_backend, region, views_overlap
from gpulinalg._ops.product_plan import (
    ProductPlan,
    plan_product,
    plan_without_copies,
    result_shape,
    result_type,
)

_TUNED = {"auto": True, "vendor": False}
_OPT_IN_METHODS = ("3m", "emulated")


def gemm(
    a: Operand, b: Operand, alpha: complex, beta: complex, out: Operand | None, method: object
) -> Operand:
    """Check everything, then compute. `alpha` and `beta` are each a float or a complex."""
    tuned = _TUNED.get(method) if isinstance(method, str) else None
    if tuned is None:
        raise _bad_method(method)
    if type(a) is View and type(b) is View:
        done = multiply_as_they_are(a, b, alpha, beta, out, tuned)
        if done is not None:
            return done
    dtype = result_type(a.dtype, b.dtype, type(alpha) is complex or type(beta) is complex)
    shape = result_shape(a.shape, b.shape)
    if out is not None:
        check_out("gemm", out, shape, dtype)
    elif beta != 0:
        problem = f"beta={beta} scales out, but there is no out"
        raise arguments.refusal("gemm", "beta", beta, problem, "Pass out=, or leave beta at 0")
    alpha = arguments.rounded("gemm", "alpha", alpha, dtype)
    beta = arguments.rounded("gemm", "beta", beta, dtype)
    backend = common_backend("gemm", a=a, b=b, out=out)
    to_host = out is None and not isinstance(a, View) and not isinstance(b, View)

    if alpha == 0 or a.shape[-1] == 0 or 0 in shape:
        result = copies.empty(backend, shape, dtype) if out is None else out
        scale(result, beta)
    else:
        left, right = _place_both(backend, a, b, dtype)
        result = _multiply(backend, left, right, alpha, beta, out, shape, tuned)
    return transfers.to_host(result) if to_host and isinstance(result, View) else result


def _place_both(backend: Backend, a: Operand, b: Operand, dtype: DType) -> tuple[View, View]:
    """X.T @ X and X @ X upload X once."""
    left = transfers.place(backend, a, dtype)
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and a.dtype == b.dtype:
        if region(a) == region(b):
            return left, left
        if a.ndim > 1 and region(a.mT) == region(b):
            return left, left.transposed()
    return left, transfers.place(backend, b, dtype)


def _bad_method(method: object) -> Exception:
    planned = isinstance(method, str) and method in _OPT_IN_METHODS
    state = "not available in this version" if planned else "not valid"
    problem = f"method={arguments.shown(method)} is {state}"
    return arguments.refusal("gemm", "method", method, problem, "Use 'auto' or 'vendor'")


class _Ready(NamedTuple):
    plan: ProductPlan
    product: Product | None  # if the plan is one call with the scalars as given
    shape: Shape
    strides: Strides
    nbytes: int


@lru_cache(maxsize=1024)
def _ready(backend: Backend, a: Form, b: Form, out: Form | None, tuned: bool) -> _Ready | None:
    if (planned := plan_without_copies(a, b, out)) is None:
        return None
    plan, shape, strides = planned
    product = None if plan.loops or plan.conjugate else backend.prepare_gemm(plan.call, tuned)
    return _Ready(plan, product, shape, strides, prod(shape) * plan.call.dtype.itemsize)


def multiply_as_they_are(
    a: View, b: View, alpha: complex, beta: complex, out: Operand | None, tuned: bool
) -> View | None:
    """The usual call, with its checks on layouts cached. None sends a call the long way round.

    The long way takes more host time than a mid-sized product takes on a GPU.
    """
    backend, dtype = a.memory.backend, a.dtype
    if out is None:
        ready = _ready(backend, a.form, b.form, None, tuned) if beta == 0 else None
    elif type(out) is View and out.memory.backend is backend:
        ready = _ready(backend, a.form, b.form, out.form, tuned)
    else:
        return None
    complex_scalar = type(alpha) is complex or type(beta) is complex
    if not ready or b.memory.backend is not backend or (complex_scalar and dtype.kind != "c"):
        return None
    plan, product, shape, strides, nbytes = ready
    if alpha != 1 or beta != 0:
        alpha = arguments.rounded("gemm", "alpha", alpha, dtype)
        beta = arguments.rounded("gemm", "beta", beta, dtype)
    if alpha == 0 or (out is not None and (views_overlap(out, a) or views_overlap(out, b))):
        return None
    if out is None:
        memory = backend.allocate(nbytes)
        out = View(memory, memory.ptr, shape, strides, dtype)
    if product is None or _tracing.active:
        _run(backend, plan, alpha, a, b, beta, out, tuned)
    elif plan.swap:
        product(alpha, b, a, beta, out)
    else:
        product(alpha, a, b, beta, out)
    return out


def scale(out: Operand, beta: complex) -> None:
    """All that is left of a product with no terms. beta=0 does not read `out`."""
    if isinstance(out, View):
        copies.scale(out, beta)
    elif beta == 0:
        out[...] = 0
    elif beta != 1:
        with np.errstate(all="ignore"):
            out *= beta


def _multiply(
    backend: Backend,
    a: View,
    b: View,
    alpha: complex,
    beta: complex,
    out: Operand | None,
    shape: Shape,
    tuned: bool,
) -> Operand:
    """The product of plain views of one type. Nothing is empty, and everything is checked."""
    dtype = a.dtype
    direct = None
    wanted: Order | None = None
    if isinstance(out, View) and _can_write_directly(out, a, b):
        direct = (out.shape, out.strides, out.conj)
    elif out is not None:
        wanted = nearest_order(out.shape, out.strides)
    while True:
        plan = plan_product(
            dtype, (a.shape, a.strides, a.conj), (b.shape, b.strides, b.conj), direct, wanted
        )
        if not (plan.copy_a or plan.copy_b):
            break
        a = _repacked(a, plan.conjugate) if plan.copy_a else a
        b = _repacked(b, plan.conjugate) if plan.copy_b else b

    if plan.new_order is None:
        assert isinstance(out, View)
        _run(backend, plan, alpha, a, b, beta, out, tuned)
        return out
    work = _new_result(backend, shape, dtype, plan)
    if out is not None and beta != 0:
        transfers.assign(work, out)
    _run(backend, plan, alpha, a, b, beta, work, tuned)
    if out is not None:
        transfers.assign(out, work)
        return out
    if work.conj:
        copies.copy(work.conjugated(), work)
        return work.conjugated()
    return work


def _can_write_directly(out: View, a: View, b: View) -> bool:
    return copies.is_plain(out) and not views_overlap(out, a) and not views_overlap(out, b)


def _new_result(backend: Backend, shape: Shape, dtype: DType, plan: ProductPlan) -> View:
    result = copies.empty(backend, shape, dtype, plan.new_order or "C")
    return result.conjugated() if plan.conjugate else result


def _repacked(operand: View, conjugate: bool) -> View:
    """A copy that BLAS can address either way round, under a plan with that `conjugate`."""
    source = copies.without_repeats(operand.conjugated() if conjugate else operand, kept_axes=2)
    packed = copies.duplicate(source, order="C" if len(source.shape) > 2 else None)
    return copies.repeated(packed.conjugated() if conjugate else packed, operand.shape)


def _run(
    backend: Backend,
    plan: ProductPlan,
    alpha: complex,
    a: View,
    b: View,
    beta: complex,
    c: View,
    tuned: bool,
) -> None:
    if plan.conjugate:
        alpha, beta = alpha.conjugate(), beta.conjugate()
    for c_part, a_part, b_part in each_shifted(plan.loops, c, a, b) if plan.loops else [(c, a, b)]:
        left, right = (b_part, a_part) if plan.swap else (a_part, b_part)
        backend.gemm(plan.call, alpha, left, right, beta, c_part, tuned)
