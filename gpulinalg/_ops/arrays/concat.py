"""Joining arrays along an axis."""

import numpy as np

from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import BOOL, compute_type, storage_type
from gpulinalg._base.layout import nearest_order
from gpulinalg._ops.arrays import device_copy, placement
from gpulinalg._ops.checks import arguments
from gpulinalg._ops.checks.operands import Operand, common_backend


def concat(parts: dict[str, Operand], asked: object, keeps_booleans: bool = False) -> View:
    """Join the parts along the axis `asked`. `parts` is keyed by name, and is not empty.

    Booleans count as float64, or with `keeps_booleans` take the other parts' type as in NumPy.
    """
    for name, part in parts.items():
        if not part.shape:
            problem = f"{name} is 0-d, so it has no axis to join along"
            raise arguments.refusal("concat", "arrays", (), problem, "Give it one, as with x[None]")
    first_name, first = next(iter(parts.items()))
    axis = arguments.axis("concat", asked, len(first.shape))
    before, after = first.shape[:axis], first.shape[axis + 1 :]
    for name, part in parts.items():
        others = part.shape[:axis], part.shape[axis + 1 :]
        if len(part.shape) != len(first.shape) or others != (before, after):
            problem = f"{first_name} has shape {first.shape}, but {name} has shape {part.shape}"
            fix = f"The shapes may differ only on axis {axis}"
            raise arguments.refusal("concat", "arrays", part.shape, problem, fix)
    types = {
        storage_type(f"concat: {name}", part.dtype)
        for name, part in parts.items()
        if not (keeps_booleans and part.dtype == BOOL)
    }
    if len(types) > 1:  # Mixed types are promoted as in arithmetic.
        types = {compute_type("", each) for each in types}
    dtype = np.result_type(BOOL, *types)
    # A single row or column has no order of its own.
    orders = {
        nearest_order(part.shape, part.strides)
        for part in parts.values()
        if sum(length > 1 for length in part.shape) > 1
    }
    shape = (*before, sum(part.shape[axis] for part in parts.values()), *after)
    backend = common_backend("concat", **parts)
    result = device_copy.empty(backend, shape, dtype, "F" if orders == {"F"} else "C")
    start = 0
    for part in parts.values():
        placement.assign(result.window(part.shape, result.strides, start), part)
        start += part.shape[axis] * result.strides[axis]
    return result
