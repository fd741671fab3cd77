"""The norms that take only one reduction or two, whose launches are kept prepared."""

from collections.abc import Callable
from math import inf

from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._ops.arrays import device_copy
from gpulinalg._ops.arrays.reductions import over_axes


def reductions_for(x: View, axis_count: int, order: float | str) -> tuple[View, list[str]]:
    """Return the reductions that give the norms over the last axes, and the view to start from.

    There are none if the order needs other work. Of two, each takes the last axis.
    """
    if order == ("fro" if axis_count == 2 else 2):
        return x, ["norm"]
    if axis_count == 2 and not isinstance(order, str) and abs(order) != 2:
        lines = x.transposed() if abs(order) == 1 else x
        return lines, ["absolute_sum", "max" if order > 0 else "min"]
    if axis_count == 1 and order == 1:
        return x, ["absolute_sum"]
    return x, ["largest"] if order == inf and x.dtype.kind == "f" else []


def compute(x: View, axis_count: int, kinds: list[str]) -> View:
    for kind in kinds:
        x = over_axes(kind, x, -1 if len(kinds) == axis_count else (-2, -1))
    return x


def prepare(x: View, kept: int, kinds: list[str], result: View) -> Callable[[View], View]:
    """Bind `compute` to a layout. The function takes any view that starts where such an x would."""
    backend, new = backend_of(x), device_copy.prepare_empty(result)
    target = device_copy.empty(backend, x.shape[:kept], result.dtype)
    if len(kinds) == 1:
        only = backend.prepare_reduce(kinds[0], target, x, x, 0)

        def in_one(a: View) -> View:
            only(norms := new(), a, a)
            return norms

        return in_one
    example = device_copy.empty(backend, x.shape[:-1], result.dtype)
    new_sums = device_copy.prepare_empty(example)
    first = backend.prepare_reduce(kinds[0], example, x, x, 0)
    second = backend.prepare_reduce(kinds[1], target, example, example, 0)

    def in_two(a: View) -> View:
        first(sums := new_sums(), a, a)
        second(norms := new(), sums, sums)
        return norms

    return in_two
