"""Choosing the BLAS call for a product, and the copies that it needs.

A plan depends only on types, shapes and strides, so plans are cached.
"""

from functools import lru_cache
from math import prod
from typing import NamedTuple

from gpulinalg._backends.seam.descriptors import Gemm, Op
from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import Signature, View
from gpulinalg._base.dtypes import DType
from gpulinalg._base.layout import (
    Axis,
    Order,
    Shape,
    Strides,
    contiguous_strides,
    leading_dimension,
    merged_axes,
    nearest_order,
    stored_size,
    swap_last_two,
)
from gpulinalg._base.overlap import overlaps_itself
from gpulinalg._ops.checks.arguments import refusal
from gpulinalg._ops.checks.shapes import common_batch


class Layout(NamedTuple):
    shape: Shape
    strides: Strides
    conj: bool = False

    def transposed(self) -> "Layout":
        return Layout(swap_last_two(self.shape), swap_last_two(self.strides), self.conj)


def layout_of(view: Signature | View) -> Layout:
    return Layout(view.shape, view.strides, view.conj)


class ProductPlan(NamedTuple):
    """A gemm call, with the copies and the loops around it.

    BLAS writes a column-major C, so a row-major one is computed as C^T = B^T A^T (`swap`). BLAS
    cannot conjugate without transposing, but conj(C) = conj(A) conj(B) (`conjugate`) can move the
    conjugate to an operand that is transposed.
    """

    call: Gemm
    swap: bool
    conjugate: bool
    copy_a: bool
    copy_b: bool
    new_order: Order | None  # of the new array that the product goes to; None for `out` itself
    loops: tuple[Axis, ...]  # batch axes left to the host, with byte strides in out, a and b


@lru_cache(maxsize=1024)
def result_shape(a: Shape, b: Shape) -> Shape:
    for name, shape in (("a", a), ("b", b)):
        if not shape:
            problem = f"{name} is a scalar"
            fix = "Pass a vector or matrix, and scale by alpha"
            raise refusal("gemm", name, shape, problem, fix)
    inner = b[-2] if len(b) > 1 else b[0]
    if a[-1] != inner:
        fix = f"b must have {a[-1]} {'rows' if len(b) > 1 else 'elements'}"
        if len(a) > 1 and a[-2] == inner:
            fix += ", or a may be meant transposed"
        elif len(b) > 1 and b[-1] == a[-1]:
            fix += ", or may be meant transposed"
        problem = (
            f"a has shape {a} and b has shape {b}, so the inner sizes {a[-1]} and {inner} differ"
        )
        raise refusal("gemm", "b", b, problem, fix)
    batch = common_batch("gemm", a, b)
    return batch + a[-2:-1] + (b[-1:] if len(b) > 1 else ())


def _with_unit_axis(layout: Layout, position: int) -> Layout:
    """Insert an axis of length 1, so that it becomes axis -1 or -2."""
    shape, strides = layout.shape, layout.strides
    at = len(shape) + position + 1
    return Layout((*shape[:at], 1, *shape[at:]), (*strides[:at], 0, *strides[at:]), layout.conj)


def _addressing(layout: Layout, itemsize: int, flip: bool) -> tuple[Op, int] | None:
    """Return the op and ld that present the matrix to BLAS, conjugated if `flip`, or None."""
    conj = layout.conj != flip
    if not conj and (ld := leading_dimension(layout.shape, layout.strides, itemsize, "F")):
        return "N", ld
    if ld := leading_dimension(layout.shape, layout.strides, itemsize, "C"):
        return "C" if conj else "T", ld
    return None


def _batch_strides(layout: Layout, batch: Shape) -> Strides:
    own = zip(layout.shape[:-2], layout.strides[:-2], strict=True)
    missing = len(batch) + 2 - len(layout.shape)
    return (0,) * missing + tuple(stride if n > 1 else 0 for n, stride in own)


def natural_order(a: Layout, b: Layout) -> Order:
    """Choose a new result's order: that of the tall operand, or C for a batch."""
    if len(a.shape) > 2 or len(b.shape) > 2:
        return "C"
    m, n = a.shape[-2], b.shape[-1]
    leading = [a, b]
    if m != n:
        leading = [a] if m > n else [b]
    return "F" if all(nearest_order(x.shape, x.strides) == "F" for x in leading) else "C"


@lru_cache(maxsize=1024)
def plan_product(
    dtype: DType,
    a: Layout,
    b: Layout,
    out: Layout | None,
    wanted_order: Order | None,
) -> ProductPlan:
    """Return the plan that copies the fewest elements. Shapes must be valid and not empty.

    `out` is None if the product cannot go straight there. A plan that asks for a copy of an operand
    has no valid call yet, so plan again with the copy.
    """
    size = dtype.itemsize
    shape = result_shape(a.shape, b.shape)
    row_vector, column_vector = len(a.shape) == 1, len(b.shape) == 1
    a = _with_unit_axis(a, -2) if row_vector else a
    b = _with_unit_axis(b, -1) if column_vector else b

    # Where the product could go, best first, each with the elements copied on its way to the user.
    targets: list[tuple[Order | None, Layout, int]] = []
    if out:
        targets.append((None, out, 0))
    first = wanted_order or natural_order(a, b)
    orders: tuple[Order, ...] = ("C",) if len(a.shape) > 2 or len(b.shape) > 2 else ("C", "F")
    for conj in (False, True) if dtype.kind == "c" else (False,):
        for order in sorted(orders, key=lambda order: order != first):
            moved = conj or out is not None or wanted_order not in (None, order)
            new = Layout(shape, contiguous_strides(shape, size, order), conj)
            targets.append((order, new, prod(shape) if moved else 0))

    candidates = []
    for new_order, c, cost in targets:
        c = _with_unit_axis(c, -1) if column_vector else c
        c = _with_unit_axis(c, -2) if row_vector else c
        for swap in (False, True):
            plan = _plan_for(dtype, a, b, c, swap, new_order)
            if plan:
                copied = stored_size(a.shape, a.strides) if plan.copy_a else 0
                copied += stored_size(b.shape, b.strides) if plan.copy_b else 0
                # On a tie, copy the result rather than an operand that BLAS can address.
                candidates.append(((cost + copied, copied), plan))
    return min(candidates, key=lambda candidate: candidate[0])[1]


def plan_without_copies(
    a: Signature, b: Signature, out: Signature | None
) -> tuple[ProductPlan, Shape, Strides] | None:
    """Return the plan and the result's layout, or None if the call is invalid or needs a copy."""
    dtype, size = a.dtype, a.dtype.itemsize
    for view in (a, b, out or a):
        if not view.is_computable or view.dtype != dtype or backend_of(view) is not backend_of(a):
            return None
    shape = result_shape(a.shape, b.shape)
    if out and (out.shape != shape or out.readonly or overlaps_itself(shape, out.strides, size)):
        return None
    plan = plan_product(dtype, layout_of(a), layout_of(b), layout_of(out) if out else None, None)
    if plan.copy_a or plan.copy_b or (plan.new_order if out else plan.conjugate):
        return None
    return plan, shape, contiguous_strides(shape, size, plan.new_order or "C")


def _plan_for(
    dtype: DType, a: Layout, b: Layout, c: Layout, swap: bool, new_order: Order | None
) -> ProductPlan | None:
    size, batch = dtype.itemsize, c.shape[:-2]
    axes = merged_axes(batch, *(_batch_strides(x, batch) for x in (c, a, b)))
    # The backend takes the longest batch axis.
    *loops, (count, *strides) = sorted(axes) or [(1, 0, 0, 0)]
    stride_c, stride_a, stride_b = (stride // size for stride in strides)
    if swap:
        a, b, c = b.transposed(), a.transposed(), c.transposed()
        stride_a, stride_b = stride_b, stride_a
    ldc = leading_dimension(c.shape, c.strides, size, "F")
    if ldc is None:
        return None
    left, right = _addressing(a, size, c.conj), _addressing(b, size, c.conj)
    op_a, lda = left or ("N", 0)
    op_b, ldb = right or ("N", 0)
    m, n = c.shape[-2:]
    k = a.shape[-1]
    call = Gemm(dtype, op_a, op_b, m, n, k, lda, ldb, ldc, count, stride_a, stride_b, stride_c)
    copy_a, copy_b = (not right, not left) if swap else (not left, not right)
    return ProductPlan(call, swap, c.conj, copy_a, copy_b, new_order, tuple(loops))
