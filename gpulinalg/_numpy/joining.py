"""concatenate, stack, hstack and vstack, of Arrays and host arrays in any mixture."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from gpulinalg._array.array import Array, unwrap, wrap
from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import Signature, View
from gpulinalg._base import tracing
from gpulinalg._base.dtypes import DType, native, requested_type
from gpulinalg._base.layout import (
    MAX_AXES,
    Order,
    Shape,
    Strides,
    contiguous_strides,
    nearest_order,
)
from gpulinalg._numpy.table import deliver, held_type, serves
from gpulinalg._ops.arrays import concat, device_copy, placement, views
from gpulinalg._ops.arrays.prepared import PreparedCalls
from gpulinalg._ops.checks import arguments
from gpulinalg._ops.checks.operands import Operand, common_backend
from gpulinalg.errors import DTypeError

_Parts = dict[str, Operand]
_CASTINGS = ("no", "equiv", "safe", "same_kind", "unsafe")
# A growing list would otherwise leave a long prepared call for each of its lengths.
_MAX_PREPARED_PARTS = 64
_prepared: PreparedCalls[Callable[[list[View]], View]] = PreparedCalls()


class _FastPlan(NamedTuple):
    shape: Shape
    order: Order
    places: tuple[tuple[Shape, Strides, int], ...]  # of each part in the result, with its offset


def _fast_plan(axis: int, is_stack: bool, *parts: Signature) -> _FastPlan | None:
    """Plan a join that only copies, or return None if it needs the general path and its checks."""
    first = parts[0]
    ndim = len(first.shape) + is_stack
    if not -ndim <= axis < ndim <= MAX_AXES:
        return None
    axis %= ndim
    shapes = [(*x.shape[:axis], 1, *x.shape[axis:]) if is_stack else x.shape for x in parts]
    before, after = shapes[0][:axis], shapes[0][axis + 1 :]
    for part, own in zip(parts, shapes, strict=True):
        is_alike = part.dtype == first.dtype and part.backend is first.backend
        fits = len(own) == ndim and (own[:axis], own[axis + 1 :]) == (before, after)
        if not (part.is_computable and is_alike and fits):
            return None
    # A single row or column has no order of its own.
    orders = {nearest_order(x.shape, x.strides) for x in parts if sum(n > 1 for n in x.shape) > 1}
    order: Order = "F" if orders == {"F"} else "C"
    starts = list(accumulate((own[axis] for own in shapes), initial=0))
    shape = (*before, starts.pop(), *after)
    strides = contiguous_strides(shape, first.dtype.itemsize, order)
    within = strides[:axis] + strides[axis + 1 :] if is_stack else strides
    places = ((x.shape, within, at * strides[axis]) for x, at in zip(parts, starts, strict=True))
    return _FastPlan(shape, order, tuple(places))


def _try_fast_path(arrays: Any, axis: Any, is_stack: bool = False) -> Array | None:
    is_usual = type(arrays) in (list, tuple) and type(axis) is int
    if not is_usual or set(map(type, arrays)) != {Array}:
        return None
    parts = [array._view for array in arrays]
    signatures = [x.signature or x.find_signature() for x in parts]
    key = axis, is_stack, *signatures
    if (run := _prepared.get(key)) and not tracing.active:
        return wrap(run(parts))
    if (plan := _fast_plan(axis, is_stack, *signatures)) is None:
        return None
    backend = backend_of(parts[0])
    result = device_copy.empty(backend, plan.shape, parts[0].dtype, plan.order)
    for part, place in zip(parts, plan.places, strict=True):
        backend.copy(result.window(*place), part)
    if not tracing.active and len(parts) <= _MAX_PREPARED_PARTS:
        _prepared.add(key, _prepare(result, parts, plan))
    return wrap(result)


def _prepare(example: View, parts: list[View], plan: _FastPlan) -> Callable[[list[View]], View]:
    new, prepare_copy = device_copy.prepare_empty(example), backend_of(example).prepare_copy
    copies = [
        (prepare_copy(example.window(*place), part), place)
        for part, place in zip(parts, plan.places, strict=True)
    ]

    def run(parts: list[View]) -> View:
        result = new()
        for (copy, place), part in zip(copies, parts, strict=True):
            copy(result.window(*place), part)
        return result

    return run


def _parts(routine: str, arrays: Iterable[Any]) -> _Parts:
    parts = {}
    for at, array in enumerate(arrays):
        name = f"arrays[{at}]"
        parts[name] = unwrap(routine, name, array)
    if not parts:
        raise arguments.refusal(routine, "arrays", (), "there are no arrays", "Pass one or more")
    return parts


def _with_axis(part: Operand, axis: int) -> Operand:
    if not isinstance(part, View):
        return np.expand_dims(part, axis)
    shape, strides = part.shape, part.strides
    return part.window((*shape[:axis], 1, *shape[axis:]), (*strides[:axis], 0, *strides[axis:]))


def _at_least(parts: _Parts, count: int) -> _Parts:
    """Give each part leading axes of length 1, until it has `count` axes."""
    for name, part in parts.items():
        while len(part.shape) < count:
            parts[name] = part = _with_axis(part, 0)
    return parts


@lru_cache(maxsize=256)
def _joined_type(routine: str, types: frozenset[DType], asked: DType | None, casting: Any) -> DType:
    for dtype in types:
        if dtype.kind not in "biufc":
            raise DTypeError(f"{routine}: an array has type {dtype}, which does not hold numbers.")
    target = held_type(routine, np.result_type(*types)) if asked is None else asked
    for dtype in types:
        drops_parts = dtype.kind == "c" and target.kind != "c"
        if drops_parts or not np.can_cast(native(dtype), target, casting):
            raise DTypeError(
                f"{routine}: {dtype} cannot become {target} with casting={casting!r}. "
                "Convert it first, with .astype() or .real."
            )
    return target


def _join(routine: str, parts: _Parts, axis: Any, out: Any, dtype: Any, casting: Any) -> Any:
    types = frozenset([part.dtype for part in parts.values()])
    asked = None if dtype is None else requested_type(routine, dtype)
    casting = arguments.choice(routine, "casting", casting, _CASTINGS)
    target = _joined_type(routine, types, asked, casting)
    # gl.concat has its own rules for mixed types.
    if types != {target}:
        backend = common_backend(routine, **parts)
        parts = {name: placement.place(backend, part, target) for name, part in parts.items()}
    return deliver(routine, concat.concat(parts, axis, keeps_booleans=True), out)


@serves(np.concatenate)
def concatenate(
    arrays: Iterable[Any],
    /,
    axis: int | None = 0,
    out: Any = None,
    *,
    dtype: Any = None,
    casting: str = "same_kind",
) -> Any:
    is_usual = out is None and dtype is None and casting == "same_kind"
    if is_usual and (done := _try_fast_path(arrays, axis)) is not None:
        return done
    parts = _parts("numpy.concatenate", arrays)
    if axis is None:
        axis = 0
        for name, part in parts.items():
            parts[name] = views.reshaped(part, -1) if isinstance(part, View) else part.ravel()
    return _join("numpy.concatenate", parts, axis, out, dtype, casting)


@serves(np.stack)
def stack(
    arrays: Iterable[Any],
    axis: int = 0,
    out: Any = None,
    *,
    dtype: Any = None,
    casting: str = "same_kind",
) -> Any:
    is_usual = out is None and dtype is None and casting == "same_kind"
    if is_usual and (done := _try_fast_path(arrays, axis, is_stack=True)) is not None:
        return done
    routine = "numpy.stack"
    parts = _parts(routine, arrays)
    shape = parts["arrays[0]"].shape
    if len(shape) == MAX_AXES:
        problem, fix = f"the result would have {MAX_AXES + 1} axes", f"Use at most {MAX_AXES}"
        raise arguments.refusal(routine, "arrays", shape, problem, fix)
    axis = arguments.axis(routine, axis, len(shape) + 1)
    for name, part in parts.items():
        if part.shape != shape:
            problem = f"arrays[0] has shape {shape}, but {name} has shape {part.shape}"
            raise arguments.refusal(routine, "arrays", part.shape, problem, "Pass equal shapes")
        parts[name] = _with_axis(part, axis)
    return _join(routine, parts, axis, out, dtype, casting)


def _first_ndim(arrays: Any) -> int:
    return getattr(arrays[0], "ndim", 0) if type(arrays) in (list, tuple) else 0


@serves(np.hstack)
def hstack(tup: Iterable[Any], *, dtype: Any = None, casting: str = "same_kind") -> Any:
    is_usual = dtype is None and casting == "same_kind"
    if is_usual and (done := _try_fast_path(tup, int(_first_ndim(tup) > 1))) is not None:
        return done
    parts = _at_least(_parts("numpy.hstack", tup), 1)
    axis = 0 if len(parts["arrays[0]"].shape) == 1 else 1
    return _join("numpy.hstack", parts, axis, None, dtype, casting)


@serves(np.vstack)
def vstack(tup: Iterable[Any], *, dtype: Any = None, casting: str = "same_kind") -> Any:
    ndim = _first_ndim(tup) if dtype is None and casting == "same_kind" else 0
    if ndim and (done := _try_fast_path(tup, 0, is_stack=ndim == 1)) is not None:
        return done
    return _join("numpy.vstack", _at_least(_parts("numpy.vstack", tup), 2), 0, None, dtype, casting)
