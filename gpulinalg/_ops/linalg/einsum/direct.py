"""The jobs of a step with all but the addresses bound, for operands like some that it has taken.

Profiles and captures do not see these calls. A bound job knows its layouts, so it takes any view
that starts at the right address.
"""

from collections.abc import Callable
from typing import TypeAlias

from gpulinalg._backends.seam.descriptors import MAX_MERGED_AXES
from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base import tracing
from gpulinalg._base.layout import Shape, Strides
from gpulinalg._ops.arrays import device_copy
from gpulinalg._ops.linalg.gemm.dispatch import ONE, ZERO
from gpulinalg._ops.linalg.gemm.plan import plan_without_copies

Run: TypeAlias = Callable[..., View]
Window: TypeAlias = tuple[Shape, Strides]


def after_first_call(general: Run, bind: Callable[..., Run | None]) -> Run:
    """Call `general` once, and then whatever `bind` makes of its result and its two operands."""
    bound: Run | None = None

    def run(a: View, b: View) -> View:
        nonlocal bound
        if tracing.active:
            return general(a, b)
        if bound:
            return bound(a, b)
        result = general(a, b)
        bound = bind(result, a, b) or general
        return result

    return run


def packing(operand: View, window: Window) -> tuple[View, Run]:
    """Return an array for a packed copy of a window, and a function that makes such copies."""
    source, backend = operand.window(*window), backend_of(operand)
    example = device_copy.empty(backend, source.shape, source.dtype)
    new, copy = device_copy.prepare_empty(example), backend.prepare_copy(example, source)
    shape, strides = window

    def pack(x: View) -> View:
        copy(packed := new(), x.window(shape, strides))
        return packed

    return example, pack


def product(
    result: View, a: View, b: View, c: View, pack_a: Run | None, pack_b: Run | None
) -> Run | None:
    """Bind C = A B, if one gemm does it. `result` is the caller's view of C."""
    planned = plan_without_copies(a.find_signature(), b.find_signature(), c.find_signature())
    if planned is None or planned[0].loops or planned[0].conjugate:
        return None
    gemm, swap = backend_of(c).prepare_gemm(planned[0].call, "auto"), planned[0].swap
    new = device_copy.prepare_empty(result)

    def multiply(x: View, y: View) -> View:
        x, y = pack_a(x) if pack_a else x, pack_b(y) if pack_b else y
        if swap:
            x, y = y, x
        gemm(ONE, x, y, ZERO, z := new())
        return z

    return multiply


def dots(result: View, a: View, b: View) -> Run | None:
    """Bind the sums of products over the axes that the result lacks."""
    if len(a.shape) > MAX_MERGED_AXES:
        return None
    reduce = backend_of(result).prepare_reduce("dot", result, a, b, 0)
    new = device_copy.prepare_empty(result)

    def run(x: View, y: View) -> View:
        reduce(z := new(), x, y)
        return z

    return run
