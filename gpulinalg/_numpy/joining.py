"""concatenate, stack, hstack and vstack, of Arrays and host arrays in any mixture."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np

from gpulinalg._array.array import unwrap
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import DType, native, requested_type
from gpulinalg._base.layout import MAX_AXES
from gpulinalg._numpy.table import deliver, held_type, serves
from gpulinalg._ops.arrays import concat, placement, views
from gpulinalg._ops.checks import arguments
from gpulinalg._ops.checks.operands import Operand, common_backend
from gpulinalg.errors import DTypeError

_Parts = dict[str, Operand]
_CASTINGS = ("no", "equiv", "safe", "same_kind", "unsafe")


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


@serves(np.hstack)
def hstack(tup: Iterable[Any], *, dtype: Any = None, casting: str = "same_kind") -> Any:
    parts = _at_least(_parts("numpy.hstack", tup), 1)
    axis = 0 if len(parts["arrays[0]"].shape) == 1 else 1
    return _join("numpy.hstack", parts, axis, None, dtype, casting)


@serves(np.vstack)
def vstack(tup: Iterable[Any], *, dtype: Any = None, casting: str = "same_kind") -> Any:
    return _join("numpy.vstack", _at_least(_parts("numpy.vstack", tup), 2), 0, None, dtype, casting)
