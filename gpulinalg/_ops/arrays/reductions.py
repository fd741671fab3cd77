"""Reductions: norm, vdot and trace."""

from gpulinalg._backends.seam.descriptors import MAX_MERGED_AXES, Reduction
from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import BLAS_TYPES
from gpulinalg._base.layout import merged_axes
from gpulinalg._ops.arrays import device_copy, matrices, placement, views
from gpulinalg._ops.checks import arguments, shapes
from gpulinalg._ops.checks.operands import Operand, common_backend

# Only a broadcast view has over 2^40 terms. Nothing could interrupt the kernel that summed them.
_MAX_TERM_BITS = 40


def _require_bounded(routine: str, a: Operand) -> None:
    if a.size > 2**_MAX_TERM_BITS:
        problem = f"it would sum {a.size:,} terms, which is past the limit of 2^{_MAX_TERM_BITS}"
        raise arguments.refusal(routine, "a", a.shape, problem, "Take the broadcast axes out")


def _has_few_axes(kept: int, a: View, b: View) -> bool:
    """Tell if the kept axes and the reduced ones each merge into few enough for the backend."""
    parts = slice(kept), slice(kept, None)
    return kept <= MAX_MERGED_AXES and all(
        len(merged_axes(a.shape[part], a.strides[part], b.strides[part])) <= MAX_MERGED_AXES
        for part in parts
    )


def reduce(kind: Reduction, kept: int, a: View, b: View | None = None) -> View:
    """Reduce plain views over all but their first `kept` axes, and return a new array."""
    backend = backend_of(a)
    dtype = a.dtype if kind in ("sum", "dot") else BLAS_TYPES[a.dtype].real
    target = result = device_copy.empty(backend, a.shape[:kept], dtype)
    if not a.size:
        device_copy.fill(result, 0)
        return result
    if len(a.shape) > MAX_MERGED_AXES and not _has_few_axes(kept, a, b or a):
        shape = result.size, a.size // result.size
        a = views.reshaped(a, shape)
        b = views.reshaped(b, shape) if b else None
        target = views.reshaped(result, -1)
    backend.reduce(kind, target, a, b or a)
    return result


def _axes(axis: object, ndim: int) -> list[int]:
    if axis is None:
        return list(range(ndim))
    listed = axis if isinstance(axis, (tuple, list)) else [axis]
    axes = [arguments.axis("norm", each, ndim) for each in listed]
    if len(set(axes)) < len(axes):
        problem = f"axis={tuple(listed)} names an axis twice"
        raise arguments.refusal("norm", "axis", tuple(listed), problem, "Name each once")
    return axes


def norm(a: Operand, axis: object) -> Operand:
    dtype = shapes.common_type("norm", a.dtype, None)
    summed = _axes(axis, len(a.shape))
    _require_bounded("norm", a)
    kept = [axis for axis in range(len(a.shape)) if axis not in summed]
    source = placement.place(common_backend("norm", a=a), a, dtype)
    return matrices.deliver(reduce("norm", len(kept), source.permuted(kept + summed)), None, a)


def vdot(a: Operand, b: Operand) -> Operand:
    dtype = shapes.common_type("vdot", a.dtype, b.dtype)
    if a.size != b.size:
        problem = f"a has shape {a.shape} and b has shape {b.shape}, so their sizes differ"
        raise arguments.refusal("vdot", "b", b.shape, problem, f"b must have {a.size} elements")
    _require_bounded("vdot", a)
    backend = common_backend("vdot", a=a, b=b)
    left, right = (placement.place(backend, operand, dtype) for operand in (a, b))
    right = views.reshaped(right, left.shape)
    return matrices.deliver(reduce("dot", 0, left.conjugated(), right), None, a, b)


def trace(a: Operand) -> Operand:
    dtype = shapes.common_type("trace", a.dtype, None)
    shapes.require_matrix("trace", "a", a.shape)
    diagonal = a.diagonal() if isinstance(a, View) else a.diagonal(0, -2, -1)
    _require_bounded("trace", diagonal)
    source = placement.place(common_backend("trace", a=a), diagonal, dtype)
    return matrices.deliver(reduce("sum", len(a.shape) - 2, source), None, a)
