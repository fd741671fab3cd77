"""Elementwise +, -, * and /, with broadcasting."""

from functools import lru_cache
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpulinalg._backends.seam.descriptors import Operator, PreparedCombine
from gpulinalg._backends.seam.protocol import Backend, backend_of
from gpulinalg._backends.seam.view import Signature, View
from gpulinalg._base import tracing
from gpulinalg._base.dtypes import (
    BLAS_TYPES,
    COMPLEX64,
    FLOAT32,
    DType,
    HostArray,
    compute_type,
    native,
)
from gpulinalg._base.layout import (
    Order,
    Shape,
    Strides,
    broadcast_shape,
    contiguous_strides,
    nearest_order,
)
from gpulinalg._ops.arrays import device_copy, placement
from gpulinalg._ops.checks import arguments
from gpulinalg._ops.checks.operands import Operand, check_writable, common_backend, views_overlap
from gpulinalg.errors import DTypeError

# As in NumPy, a Python number takes the other operand's precision.
Term: TypeAlias = Operand | float | complex
_Described: TypeAlias = tuple[DType, Shape, Strides]
_NUMBERS: dict[type, _Described] = {float: (FLOAT32, (), ()), complex: (COMPLEX64, (), ())}


def _described(term: Term) -> _Described:
    if isinstance(term, (View, np.ndarray)):
        return term.dtype, term.shape, term.strides
    return _NUMBERS[type(term)]


@lru_cache(maxsize=1024)
def _plan(routine: str, left: _Described, right: _Described) -> tuple[DType, Shape, Order]:
    """Return the result's type, shape and order."""
    left_type, left_shape, _ = left
    right_type, right_shape, _ = right
    dtype = np.result_type(
        compute_type(f"{routine}: x", left_type), compute_type(f"{routine}: y", right_type)
    )
    shape = broadcast_shape(left_shape, right_shape)
    if shape is None:
        problem = f"the shapes {left_shape} and {right_shape} do not broadcast"
        fix = "Counted from the last, matching axes must be equal, or 1"
        raise arguments.refusal(routine, "y", right_shape, problem, fix)
    # Only an operand that is not broadcast has a say in the order.
    orders = {nearest_order(own, strides) for _, own, strides in (left, right) if own == shape}
    return dtype, shape, "F" if orders == {"F"} else "C"


def _operand(backend: Backend, term: Term, dtype: DType, target: View) -> View | HostArray:
    """Return a term as the `combine` job takes it: broadcast to the target, or a host scalar."""
    if isinstance(term, View):
        view = placement.place(backend, term, term.dtype if term.dtype in BLAS_TYPES else dtype)
        if views_overlap(target, view) and view.region != target.region:
            view = device_copy.duplicate(view)
    elif np.ndim(term):
        view = placement.place(backend, np.asarray(term), dtype)
    else:
        with np.errstate(all="ignore"):
            return np.array(term, dtype)
    return device_copy.broadcast(view, target.shape)


def _check_in_place(routine: str, target: View, dtype: DType, shape: Shape) -> None:
    if target.shape != shape:
        problem = f"the result has shape {shape}, but x has shape {target.shape}"
        raise arguments.refusal(routine, "y", shape, problem, "Assign the result to a new array")
    if target.dtype.kind not in ("c", dtype.kind):
        raise DTypeError(
            f"{routine}: the result has type {dtype}, which {target.dtype} cannot hold."
        )
    check_writable(routine, "x", target)


class _FastPlan(NamedTuple):
    shape: Shape
    strides: Strides
    dtype: DType
    nbytes: int
    prepared: dict[Operator, PreparedCombine]  # filled as each operator is first used


@lru_cache(maxsize=1024)
def _fast_plan(left: Signature | type, right: Signature | type) -> _FastPlan | None:
    """Plan the result for views that need no copy or broadcast, or one such view and a number."""
    views = [term for term in (left, right) if isinstance(term, Signature)]
    first = views[0]
    if not all(
        x.is_computable and x.backend is first.backend and x.shape == first.shape for x in views
    ):
        return None
    terms = (
        _NUMBERS[x] if isinstance(x, type) else (x.dtype, x.shape, x.strides) for x in (left, right)
    )
    dtype, shape, order = _plan("", *terms)
    return _FastPlan(
        shape,
        contiguous_strides(shape, dtype.itemsize, order),
        dtype,
        prod(shape) * dtype.itemsize,
        {},
    )


def _fast_key(term: Term) -> Signature | type | None:
    """Return what a term's plan depends on, or None if it needs the general path."""
    if type(term) is View:
        return term.signature or term.find_signature()
    # Converting any other number could overflow or underflow, of which NumPy would warn.
    return float if type(term) is float and 1e-37 < abs(term) < 1e38 else None


def _try_fast_path(operator: Operator, left: Any, right: Any) -> View | None:
    left_key, right_key = _fast_key(left), _fast_key(right)
    if not (left_key and right_key and (plan := _fast_plan(left_key, right_key))):
        return None
    shape, strides, dtype, nbytes, prepared = plan
    backend = backend_of((right if left_key is float else left).memory)
    if left_key is float:
        left = np.array(left, dtype)
    elif right_key is float:
        right = np.array(right, dtype)
    memory = backend.allocate(nbytes)
    target = View(memory, memory.ptr, shape, strides, dtype)
    if tracing.active:
        backend.combine(operator, target, left, right)
        return target
    if operator not in prepared:
        prepared[operator] = backend.prepare_combine(operator, target, left, right)
    prepared[operator](target, left, right)
    return target


def combine(operator: Operator, left: Term, right: Term, in_place: bool = False) -> View:
    """Return `left operator right`. At least one is a view, and `left` is if `in_place`."""
    if not in_place and (done := _try_fast_path(operator, left, right)):
        return done
    routine = f"x {operator}= y" if in_place else f"x {operator} y"
    dtype, shape, order = _plan(routine, _described(left), _described(right))
    backend = common_backend(routine, x=left, y=right)
    if in_place:
        assert isinstance(left, View)
        _check_in_place(routine, left, dtype, shape)
        if device_copy.is_plain(left):
            target = left
        else:
            target = device_copy.empty(backend, shape, native(left.dtype))
    else:
        target = device_copy.empty(backend, shape, dtype, order)
    if target.size:
        operands = (_operand(backend, term, dtype, target) for term in (left, right))
        backend.combine(operator, target, *operands)
    if isinstance(left, View) and in_place and target is not left:
        device_copy.copy(left, target)
    return target


def negate(view: View) -> View:
    """Return -0.0 - x, which gets every sign right. Multiplying by a complex -1 makes Inf NaN."""
    return combine("-", complex(-0.0, -0.0) if view.dtype.kind == "c" else -0.0, view)
