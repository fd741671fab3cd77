"""The norms of vectors and matrices, with the orders of numpy.linalg.norm."""

import numbers
from collections.abc import Callable
from math import inf, isnan

import numpy as np

from gpulinalg._backends.seam.descriptors import MAX_MERGED_AXES
from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base import tracing
from gpulinalg._base.dtypes import BLAS_TYPES
from gpulinalg._ops.arrays import device_copy, matrices, placement, reductions
from gpulinalg._ops.arrays.elementwise import apply
from gpulinalg._ops.arrays.prepared import PreparedCalls
from gpulinalg._ops.arrays.reductions import over_axes
from gpulinalg._ops.checks import arguments, shapes
from gpulinalg._ops.checks.operands import Operand, common_backend
from gpulinalg._ops.linalg import norms_by_sums, svd

_MATRIX_ORDERS = ("fro", "nuc", 1, -1, 2, -2, inf, -inf)
# The arguments that may be keys. True equals 1 as a key, but is no axis.
_INTEGER = frozenset([int])
_ORDER_TYPES = frozenset([int, float, str, type(None)])
_prepared: PreparedCalls[Callable[[View], View]] = PreparedCalls()


def norm(a: Operand, axis: object, order: object, keepdims: object) -> Operand:
    """Return the norms of the vectors or matrices on `axis`, or with no order over any axes."""
    is_usual = type(order) in _ORDER_TYPES and type(keepdims) is bool and not tracing.active
    if type(axis) is tuple:
        is_usual = is_usual and _INTEGER.issuperset(map(type, axis))
    elif axis is not None and type(axis) is not int:
        is_usual = False
    if not is_usual or type(a) is not View:
        return _checked_norm(a, axis, order, keepdims)
    signature = a.signature or a.find_signature()
    if run := _prepared.get(key := (signature, axis, order, keepdims)):
        return run(a)
    result = _checked_norm(a, axis, order, keepdims)
    if signature.is_computable and len(a.shape) <= MAX_MERGED_AXES:
        assert isinstance(result, View)
        _remember(key, a, axis, order, result)
    return result


def _remember(key: tuple[object, ...], a: View, axis: object, order: object, result: View) -> None:
    axes = _axes(a, axis)
    x, kinds = _with_axes_last(a, axes), ["norm"]
    if order is not None:
        x, kinds = norms_by_sums.reductions_for(x, len(axes), _checked_order(order, len(axes)))
    if kinds:
        _prepared.add(key, norms_by_sums.prepare(x, len(a.shape) - len(axes), kinds, result))


def _axes(a: Operand, axis: object) -> list[int]:
    return list(range(len(a.shape))) if axis is None else arguments.axes("norm", axis, len(a.shape))


def _with_axes_last(a: View, axes: list[int]) -> View:
    return a.permuted([axis for axis in range(len(a.shape)) if axis not in axes] + axes)


def _checked_norm(a: Operand, axis: object, order: object, keepdims: object) -> Operand:
    keepdims = arguments.switch("norm", "keepdims", keepdims)
    if order is None and not keepdims:
        return reductions.norm(a, axis)
    axes = _axes(a, axis)
    result = reductions.norm(a, axis) if order is None else _of_order(a, axes, order)
    if not keepdims:
        return result
    shape = tuple(1 if at in axes else length for at, length in enumerate(a.shape))
    if not isinstance(result, View):
        return result.reshape(shape)
    strides = list(result.strides)
    for at in sorted(axes):
        strides.insert(at, result.dtype.itemsize)
    return result.window(shape, tuple(strides))


def _checked_order(order: object, axis_count: int) -> float | str:
    if axis_count not in (1, 2):
        problem = f"ord={arguments.shown(order)} is for one axis or two, and there are {axis_count}"
        fix = "Name one axis for vectors, or two for matrices"
        raise arguments.refusal("norm", "axis", axis_count, problem, fix)
    checked: float | str | None = None
    if isinstance(order, str):
        checked = "fro" if order == "f" else order
    elif isinstance(order, numbers.Real):
        checked = arguments.scalar("norm", "ord", order).real
    if axis_count == 1 and isinstance(checked, float) and not isnan(checked):
        return checked
    if axis_count == 2 and checked is not None and checked in _MATRIX_ORDERS:
        return checked
    kind = "vectors" if axis_count == 1 else "matrices"
    fix = "Use a real number" if axis_count == 1 else f"Use {arguments.either(_MATRIX_ORDERS)}"
    problem = f"ord={arguments.shown(order)} is not valid for {kind}"
    raise arguments.refusal("norm", "ord", order, problem, fix)


def _of_order(a: Operand, axes: list[int], asked: object) -> Operand:
    dtype = shapes.common_type("norm", a.dtype, None)
    order = _checked_order(asked, len(axes))
    if order == ("fro" if len(axes) == 2 else 2):
        return reductions.norm(a, axes)
    x = _with_axes_last(placement.place(common_backend("norm", a=a), a, dtype), axes)
    if not x.size:
        result = _of_empty(x, len(x.shape) - len(axes), order)
    elif len(axes) == 2:
        result = of_matrices(x, order)
    else:
        result = of_vectors(x, float(order))
    return matrices.deliver(result, None, a)


def _of_empty(x: View, kept: int, order: float | str) -> View:
    """Return what NumPy does: 0, or Inf for a negative power of an empty sum."""
    lengths = x.shape[kept:]
    is_negative = not isinstance(order, str) and order < 0
    is_vector = len(lengths) == 1
    # The least is taken over these axes.
    least_over = {-inf: lengths[:1], -1: lengths[1:], -2: () if is_vector else lengths}
    if not isinstance(order, str) and 0 in least_over.get(order, ()):
        problem = f"ord={order:g} takes the least of no values, for the lengths {lengths}"
        raise arguments.refusal("norm", "a", lengths, problem, "Pass an array that is not empty")
    result = device_copy.empty(backend_of(x), x.shape[:kept], BLAS_TYPES[x.dtype].real)
    device_copy.fill(result, inf if is_negative and is_vector else 0)
    return result


def of_vectors(x: View, p: float) -> View:
    """Return the p-norms over the last axis of a plain view that is not empty."""
    real = BLAS_TYPES[x.dtype].real
    if p == 0:
        return device_copy.duplicate(over_axes("count_nonzero", x, -1), real)
    x, kinds = norms_by_sums.reductions_for(x, 1, p)
    if kinds:
        return norms_by_sums.compute(x, 1, kinds)
    sizes = apply("absolute", x)
    if abs(p) < 1:  # Such powers narrow the range, and need no scaling.
        return _root_of_powers(sizes, p)
    extreme = over_axes("max" if p > 0 else "min", sizes, -1)
    if abs(p) == inf:
        return extreme
    # Scale the largest power to 1. The limits keep out 0 / 0 and Inf / Inf.
    limits = np.finfo(real)
    scale = apply("maximum", extreme, float(limits.smallest_subnormal))
    scale = apply("minimum", scale, float(limits.max))
    apply("divide", sizes, matrices.with_axis(scale, -1), out=sizes)
    return apply("multiply", _root_of_powers(sizes, p), scale)


def _root_of_powers(sizes: View, p: float) -> View:
    """Return the p-th root of the sum of p-th powers, overwriting `sizes`."""
    return apply("power", over_axes("sum", apply("power", sizes, p, out=sizes), -1), 1 / p)


def of_matrices(x: View, order: float | str) -> View:
    """Return the norms over the last two axes of a plain view that is not empty."""
    x, kinds = norms_by_sums.reductions_for(x, 2, order)
    if kinds:
        return norms_by_sums.compute(x, 2, kinds)
    (values,) = svd.svd(x, False, False)
    assert isinstance(values, View)
    return over_axes("sum" if isinstance(order, str) else "max" if order > 0 else "min", values, -1)
