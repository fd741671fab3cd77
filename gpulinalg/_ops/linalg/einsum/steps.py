"""One step of a contraction: a view, a sum, an element-wise product, dot products or a gemm.

For a gemm, the axes fall into four groups: the batch, the summed axes, and each operand's free
axes. Each group must merge into one axis. An operand is copied only if its strides forbid that.
"""

import itertools
from collections.abc import Iterable
from functools import lru_cache, partial
from math import prod
from typing import NamedTuple

from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import Signature, View
from gpulinalg._base import tuning
from gpulinalg._base.layout import (
    Order,
    contiguous_strides,
    leading_dimension,
    stored_order,
)
from gpulinalg._ops.arrays import device_copy, elementwise, reductions
from gpulinalg._ops.arrays.reductions import MAX_TERM_BITS
from gpulinalg._ops.checks import arguments
from gpulinalg._ops.linalg.einsum import direct
from gpulinalg._ops.linalg.einsum.direct import Run, Window
from gpulinalg._ops.linalg.einsum.path import Step
from gpulinalg._ops.linalg.einsum.subscripts import Labels
from gpulinalg._ops.linalg.gemm import dispatch
from gpulinalg._ops.linalg.gemm.dispatch import ONE, ZERO


class _Axes:
    """A tensor's long axes. A repeated label is one axis, along the diagonal."""

    def __init__(
        self, labels: Labels, window: Window, lengths: dict[int, int], conj: bool = False
    ) -> None:
        self.lengths, self.conj = lengths, conj
        self.strides: dict[int, int] = {}
        for label, length, stride in zip(labels, *window, strict=True):
            if length > 1:
                self.strides[label] = self.strides.get(label, 0) + stride
        self.size = self.count(self.strides)

    def count(self, labels: Iterable[int]) -> int:
        return prod(self.lengths[label] for label in labels)

    def window(self, labels: Labels) -> Window:
        """Return the layout with these axes. Those that the tensor lacks are broadcast."""
        shape = tuple(self.lengths[label] for label in labels)
        return shape, tuple(self.strides.get(label, 0) for label in labels)

    def as_stored(self, labels: Iterable[int]) -> Labels:
        """Sort labels so that the one with the smallest stride is last."""
        return tuple(sorted(labels, key=lambda label: -abs(self.strides[label])))

    def merged(self, *groups: Labels) -> Window | None:
        """Return the layout with one axis for each group, or None if some group does not merge."""
        strides = []
        for group in groups:
            own = self.window(group)
            for (_, outer), (length, inner) in itertools.pairwise(zip(*own, strict=True)):
                if outer != length * inner:
                    return None
            strides.append(own[1][-1] if group else 0)
        return tuple(map(self.count, groups)), tuple(strides)


def _packed(labels: Labels, lengths: dict[int, int], itemsize: int) -> _Axes:
    shape = tuple(lengths[label] for label in labels)
    return _Axes(labels, (shape, contiguous_strides(shape, itemsize, "C")), lengths)


class _Matrices(NamedTuple):
    """How gemm sees an operand: as `window`, of the operand itself or of a copy of `copied`."""

    window: Window
    copied: Window | None

    def of(self, operand: View) -> View:
        if self.copied:
            source, backend = operand.window(*self.copied), backend_of(operand.memory)
            operand = device_copy.empty(backend, source.shape, source.dtype)
            backend.copy(operand, source)
        return operand.window(*self.window)

    def bind(self, operand: View) -> tuple[View, Run | None]:
        """Return a view like that of `of`, and the function that makes the copy if there is one."""
        example, pack = direct.packing(operand, self.copied) if self.copied else (operand, None)
        return example.window(*self.window), pack

    def transposed(self) -> "_Matrices":
        (count, rows, columns), (following, down, across) = self.window
        return self._replace(window=((count, columns, rows), (following, across, down)))


def _as_matrices(x: _Axes, batch: Labels, free: Labels, summed: Labels, itemsize: int) -> _Matrices:
    window = x.merged(batch, free, summed)
    if window and stored_order(*window, itemsize) and window[1][0] >= 0:
        return _Matrices(window, None)
    own = tuple(label for label in batch if label in x.strides)
    # A copy is fastest if it keeps the innermost axis.
    is_free_innermost = x.as_stored(free + summed)[-1] in free
    labels = own + (summed + free if is_free_innermost else free + summed)
    window = _packed(labels, x.lengths, itemsize).merged(batch, free, summed)
    assert window is not None
    return _Matrices(window, x.window(labels))


class _Gemm(NamedTuple):
    """A plan for a gemm."""

    a: _Matrices
    b: _Matrices
    product: Window
    result: Window
    cost: int  # the elements that it copies


def _groupings(
    a: _Axes, b: _Axes, batch: Labels, summed: Labels, output: Labels
) -> Iterable[tuple[Labels, Labels, Labels, Labels]]:
    """Yield the orders of batch, rows, columns and summed axes that may spare a copy."""
    rows = tuple(label for label in output if label in a.strides and label not in batch)
    columns = tuple(label for label in output if label in b.strides and label not in batch)
    stored_rows, stored_columns = a.as_stored(rows), b.as_stored(columns)
    sums = dict.fromkeys([a.as_stored(summed), b.as_stored(summed)])
    choices = (
        dict.fromkeys([batch, a.as_stored(batch), b.as_stored(batch)]),
        dict.fromkeys([rows, stored_rows]),
        dict.fromkeys([columns, stored_columns]),
    )
    yield from itertools.product(*choices, sums)
    if batch:
        return
    for order in sums:
        for cut in range(1, len(rows)):
            if a.count(stored_rows[cut:]) >= tuning.MIN_SLICE_WIDTH:
                yield stored_rows[:cut], stored_rows[cut:], stored_columns, order
        for cut in range(1, len(columns)):
            if b.count(stored_columns[cut:]) >= tuning.MIN_SLICE_WIDTH:
                yield stored_columns[:cut], stored_rows, stored_columns[cut:], order


def _cost(x: _Axes, seen: _Matrices, is_outer: bool, itemsize: int) -> int:
    """Count the elements of an operand to copy. Its free axis `is_outer` in the result, or inner.

    BLAS conjugates only an operand that it also transposes, which the result's order decides.
    """
    order: Order = "F" if is_outer else "C"
    is_refused = x.conj and not leading_dimension(*seen.window, itemsize, order)
    return x.size if seen.copied or is_refused else 0


def _plan_gemm(
    a: _Axes, b: _Axes, batch: Labels, summed: Labels, output: Labels, itemsize: int
) -> _Gemm:
    """Return the plan that copies least, and of those the first, whose result is most in order."""
    long = [label for label in output if a.lengths[label] > 1]
    best = None
    for stack, rows, columns, order in _groupings(a, b, batch, summed, output):
        left = _as_matrices(a, stack, rows, order, itemsize)
        right = _as_matrices(b, stack, columns, order, itemsize)
        in_order = not (rows and columns) or long.index(rows[-1]) < long.index(columns[-1])
        for by_rows in (in_order, not in_order):
            cost = _cost(a, left, by_rows, itemsize) + _cost(b, right, not by_rows, itemsize)
            if best and cost >= best.cost:
                continue
            labels = stack + (rows + columns if by_rows else columns + rows)
            result = _packed(labels, a.lengths, itemsize)
            product = result.merged(stack, rows, columns)
            assert product is not None
            best = _Gemm(left, right.transposed(), product, result.window(output), cost)
            if not cost:
                return best
    assert best is not None
    return best


def _multiply(plan: _Gemm, nbytes: int, a: View, b: View) -> View:
    a, b = plan.a.of(a), plan.b.of(b)
    memory = backend_of(a.memory).allocate(nbytes)
    product = View(memory, memory.ptr, *plan.product, a.dtype)
    if not dispatch.try_fast_path(a, b, ONE, ZERO, product, "auto"):
        dispatch.gemm(a, b, ONE, ZERO, product, "auto")
    return product.window(*plan.result)


def _bind_multiply(plan: _Gemm, result: View, a: View, b: View) -> Run | None:
    (a, pack_a), (b, pack_b) = plan.a.bind(a), plan.b.bind(b)
    return direct.product(result, a, b, result.window(*plan.product), pack_a, pack_b)


def _plan_dots(kept: int, left: Window, right: Window) -> Run:
    return direct.after_first_call(
        lambda a, b: reductions.reduce("dot", kept, a.window(*left), b.window(*right)),
        lambda result, a, b: direct.dots(result, a.window(*left), b.window(*right)),
    )


def _require_bounded(terms: int) -> None:
    if terms > 2**MAX_TERM_BITS:
        problem = f"it would sum {terms:,} terms, which is past the limit of 2^{MAX_TERM_BITS}"
        raise arguments.refusal("einsum", "operands", terms, problem, "Take the broadcast axes out")


def _plan_one(x: _Axes, output: Labels) -> Run:
    summed = x.as_stored(label for label in x.strides if label not in output)
    window = x.window(output + summed)
    if not summed:
        return lambda a: a.window(*window)
    _require_bounded(x.size)
    return lambda a: reductions.reduce("sum", len(output), a.window(*window))


def _plan_two(a: _Axes, b: _Axes, output: Labels, itemsize: int) -> Run:
    summed = tuple(label for label in a.strides if label not in output)
    left, right = a.window(output + summed), b.window(output + summed)
    if not summed:
        return lambda x, y: elementwise.apply("multiply", x.window(*left), y.window(*right))
    batch = tuple(label for label in output if label in a.strides and label in b.strides)
    gemm = _plan_gemm(a, b, batch, summed, output, itemsize)
    count, *sides = gemm.product[0]
    # With a vector, each element is read once, which a reduction does at any strides.
    if min(sides) > 1 or (max(sides) > 1 and count == 1 and not gemm.cost):
        general = partial(_multiply, gemm, prod(gemm.product[0]) * itemsize)
        return direct.after_first_call(general, partial(_bind_multiply, gemm))
    _require_bounded(max(a.size, b.size))
    if a.size >= b.size:  # Its threads follow the layout of its first operand.
        return _plan_dots(len(output), left, right)
    swapped = _plan_dots(len(output), right, left)
    return lambda x, y: swapped(y, x)


@lru_cache(maxsize=4096)
def prepared(step: Step, *operands: Signature) -> Run:
    """Return the function that does a step on plain views of these layouts and of one type."""
    a, *others = (
        _Axes(labels, (x.shape, x.strides), step.lengths, x.conj)
        for labels, x in zip(step.inputs, operands, strict=True)
    )
    if not others:
        return _plan_one(a, step.output)
    return _plan_two(a, others[0], step.output, operands[0].dtype.itemsize)
