"""Reductions: NumPy's over any axes, cumsum, norm, vdot and trace. seam/totals.py lists them."""

from collections.abc import Callable
from math import prod
from typing import Any

from gpulinalg._backends.seam.descriptors import MAX_MERGED_AXES
from gpulinalg._backends.seam.jobs.arrays import PreparedReduce
from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.totals import TOTALS
from gpulinalg._backends.seam.view import View
from gpulinalg._base import tracing
from gpulinalg._base.dtypes import DType, compute_type, native, widened
from gpulinalg._base.layout import contiguous_strides, merged_axes, nearest_order
from gpulinalg._ops.arrays import device_copy, matrices, placement, views
from gpulinalg._ops.arrays.prepared import PreparedCalls
from gpulinalg._ops.checks import arguments, shapes
from gpulinalg._ops.checks.operands import Operand, common_backend

# Reductions that needed no copy, by their arguments. The second function allocates a result.
_prepared: PreparedCalls[tuple[PreparedReduce, Callable[[], View]]] = PreparedCalls()
# Only a broadcast view has over 2^40 terms. Nothing could interrupt the kernel that summed them.
MAX_TERM_BITS = 40


def _require_bounded(routine: str, a: Operand) -> None:
    if a.size > 2**MAX_TERM_BITS:
        problem = f"it would sum {a.size:,} terms, which is past the limit of 2^{MAX_TERM_BITS}"
        raise arguments.refusal(routine, "a", a.shape, problem, "Take the broadcast axes out")


def _has_few_axes(kept: int, a: View, b: View) -> bool:
    """Tell if the kept axes and the reduced ones each merge into few enough for the backend."""
    if len(a.shape) <= MAX_MERGED_AXES:
        return True
    parts = slice(kept), slice(kept, None)
    return kept <= MAX_MERGED_AXES and all(
        len(merged_axes(a.shape[part], a.strides[part], b.strides[part])) <= MAX_MERGED_AXES
        for part in parts
    )


def reduce(kind: str, kept: int, a: View, b: View | None = None, ddof: float = 0) -> View:
    """Reduce plain views over all but their first `kept` axes, and return a new array."""
    b = b or a
    signatures = a.signature or a.find_signature(), b.signature or b.find_signature()
    key = kind, kept, *signatures, ddof
    if (found := _prepared.get(key)) and not tracing.active:
        run, new = found
        result = new()
        run(result, a, b)
        return result
    backend, total = backend_of(a), TOTALS[kind]
    result = device_copy.empty(backend, a.shape[:kept], total.result_type(a.dtype))
    if not a.size:
        device_copy.fill(result, total.of_nothing or 0)
        return result
    # A position is counted in C order, so its axes may not merge.
    has_many = kind.startswith("arg") and len(a.shape) > MAX_MERGED_AXES
    if has_many or not _has_few_axes(kept, a, b):
        shape = result.size, a.size // result.size
        flat = views.reshaped(a, shape)
        other = flat if b is a else views.reshaped(b, shape)
        backend.reduce(kind, views.reshaped(result, -1), flat, other, ddof)
        return result
    backend.reduce(kind, result, a, b, ddof)
    if not tracing.active:
        _remember(key, backend.prepare_reduce(kind, result, a, b, ddof), result)
    return result


def _remember(key: tuple[object, ...], run: PreparedReduce, result: View) -> None:
    _prepared.add(key, (run, device_copy.prepare_empty(result)))


def _axes(routine: str, axis: object, ndim: int) -> list[int]:
    return list(range(ndim)) if axis is None else arguments.axes(routine, axis, ndim)


def _loadable_type(name: str, dtype: DType) -> DType:
    if dtype.kind in "biu" and not TOTALS[name].reads_b:
        return widened(native(dtype))
    return compute_type(f"{name}: a", dtype)


def over_axes(name: str, a: View, axis: Any = None, keepdims: Any = False, ddof: float = 0) -> View:
    """Reduce as NumPy's function `name` does, and return a new array."""
    key = None
    # True equals 1 as a key, but is no axis. A tuple of axes could hide one.
    if (axis is None or type(axis) is int) and type(keepdims) is bool and not tracing.active:
        key = name, a.signature or a.find_signature(), axis, keepdims, ddof
        if found := _prepared.get(key):
            run, new = found
            b = over_axes("mean", a, axis) if TOTALS[name].reads_b else a
            result = new()
            run(result, a, b)
            return result
    keepdims = arguments.switch(name, "keepdims", keepdims)
    if name.startswith("arg") and axis is not None:
        axis = arguments.integer(name, "axis", axis)
    ndim, total, backend = len(a.shape), TOTALS[name], backend_of(a)
    # As in NumPy, the one element of a 0-d array may be named as an axis.
    reduced = _axes(name, None if not ndim and axis in (0, -1) else axis, ndim)
    kept = [each for each in range(ndim) if each not in reduced]
    if total.of_nothing is None and not prod(a.shape[each] for each in reduced):
        problem = f"an array of shape {a.shape} has no elements along axis={axis}"
        raise arguments.refusal(name, "a", a.shape, problem, "Pass at least one element")
    _require_bounded(name, a)
    source = placement.place(backend, a, _loadable_type(name, a.dtype)).permuted(kept + reduced)
    means = None
    if total.reads_b:
        means = reduce("mean", len(kept), source)
        means = means.window(source.shape, means.strides + (0,) * len(reduced))
    result = target = reduce(name, len(kept), source, means, ddof)
    if keepdims:
        shape = tuple(1 if each in reduced else n for each, n in enumerate(a.shape))
        result = target.window(shape, contiguous_strides(shape, target.dtype.itemsize, "C"))
    if key and source.memory is a.memory and a.size and ndim <= MAX_MERGED_AXES:
        _remember(key, backend.prepare_reduce(name, target, source, means or source, ddof), result)
    return result


def cumsum(a: View, axis: Any = None) -> View:
    """Return the running sums along an axis, or with no axis those of all elements in C order."""
    if axis is None or not a.shape:
        a = a if len(a.shape) == 1 else views.reshaped(a, -1)
    along = arguments.axis("cumsum", 0 if axis is None else axis, len(a.shape))
    backend = backend_of(a)
    source = placement.place(backend, a, _loadable_type("sum", a.dtype))
    dtype, order = TOTALS["sum"].result_type(source.dtype), nearest_order(a.shape, a.strides)
    result = device_copy.empty(backend, a.shape, dtype, order)
    if result.size and along == len(a.shape) - 1:
        backend.cumsum(result, source)
    elif result.size:
        axes = [*(each for each in range(len(a.shape)) if each != along), along]
        backend.cumsum(result.permuted(axes), source.permuted(axes))
    return result


def norm(a: Operand, axis: object) -> Operand:
    dtype = shapes.common_type("norm", a.dtype, None)
    summed = _axes("norm", axis, len(a.shape))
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
