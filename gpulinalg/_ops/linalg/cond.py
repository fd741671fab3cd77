"""cond: the condition number, from the singular values or from the norms of A and its inverse."""

import numbers
from functools import partial
from math import inf
from typing import Any

from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._ops.arrays import device_copy, matrices, placement, reductions
from gpulinalg._ops.arrays.elementwise import apply
from gpulinalg._ops.checks import arguments, shapes
from gpulinalg._ops.checks.operands import Operand, common_backend
from gpulinalg._ops.linalg import lu, lu_small, norms, svd
from gpulinalg.errors import SingularMatrixError

_ORDERS = None, 2, -2, 1, -1, inf, -inf, "fro", "nuc"


def cond(a: Operand, p: Any) -> Operand:
    is_simple = isinstance(p, (str, numbers.Real, type(None)))
    if not is_simple or p not in _ORDERS:
        problem, fix = f"p={arguments.shown(p)} is not valid", f"Use {arguments.either(_ORDERS)}"
        raise arguments.refusal("cond", "p", p, problem, fix)
    dtype = shapes.common_type("cond", a.dtype, None)
    by_inverse = p not in (None, 2, -2)
    shapes.require_matrix("cond", "a", a.shape, square=by_inverse)
    if 0 in a.shape[-2:]:
        problem = f"a has shape {a.shape}, and an empty matrix has no condition number"
        raise arguments.refusal("cond", "a", a.shape, problem, "Pass at least one row and column")
    source = placement.place(common_backend("cond", a=a), a, dtype)
    if not by_inverse:
        result = svd.with_factors(
            "cond", source, partial(_ratio, is_inverted=p == -2), vectors=False
        )
    elif p == "nuc":
        result = svd.with_factors("cond", source, _nuclear, vectors=False)
    else:
        result = _from_inverse(source, p)
    return matrices.deliver(result, None, a)


def _nan_as_inf(x: View) -> View:
    """As in NumPy, 0 / 0 from a zero matrix and NaN from an overflow both count as Inf."""
    return apply("where", apply("isnan", x), inf, x)


def _ratio(s: View, is_inverted: bool) -> View:
    last = (s.shape[-1] - 1) * s.strides[-1]
    ends = [s.window(s.shape[:-1], s.strides[:-1], offset) for offset in (0, last)]
    return _nan_as_inf(apply("divide", *(ends[::-1] if is_inverted else ends)))


def _nuclear(s: View) -> View:
    total = reductions.over_axes("sum", s, -1, keepdims=True)
    return _nan_as_inf(reductions.over_axes("sum", apply("divide", total, s), -1))


def _from_inverse(a: View, p: float | str) -> View:
    sizes = norms.of_matrices(a, p)
    try:
        inverse = lu.inv(a)
    except SingularMatrixError:
        inverse = _inverse_or_nan(a)
    assert isinstance(inverse, View)
    result = _nan_as_inf(apply("multiply", sizes, norms.of_matrices(inverse, p)))
    return apply("where", apply("isnan", sizes), sizes, result)


def _inverse_or_nan(a: View) -> View:
    """Invert a batch in which some matrices are singular. Those give NaN."""
    backend = backend_of(a)
    work = device_copy.duplicate(a, order="C")
    stack = matrices.as_stack(work)
    # Most are found at once by their factors. `inv` may round otherwise, and so find others.
    factors = matrices.column_major(backend, stack.shape, a.dtype)
    device_copy.copy(factors, stack)
    backend.getrf(factors, device_copy.empty(backend, stack.shape[:2], lu_small.PIVOT))
    is_regular = reductions.over_axes("all", factors.diagonal(), -1, keepdims=True)
    apply("where", matrices.with_axis(is_regular, -1), stack, float("nan"), out=stack)
    while True:
        try:
            inverse = lu.inv(work)
        except SingularMatrixError as error:
            at = error.batch_index or ()
            offset = sum(index * stride for index, stride in zip(at, work.strides, strict=False))
            device_copy.fill(work.window(work.shape[-2:], work.strides[-2:], offset), float("nan"))
        else:
            assert isinstance(inverse, View)
            return inverse
