"""Products: dot, matmul, einsum and their kin. A sum of products of integers is float64."""

from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import chain, pairwise
from typing import Any, TypeAlias

import numpy as np

from gpulinalg._api import linalg
from gpulinalg._array.array import Array, unwrap, wrap
from gpulinalg._array.base import device_out
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import BLAS_TYPES, FLOAT64, DType, compute_type, requested_type
from gpulinalg._base.layout import MAX_AXES, Shape, Strides, broadcast_shape
from gpulinalg._numpy.shapes import is_packed, moved
from gpulinalg._numpy.table import deliver, forwards, held_type, refuse_options, serves, view_of
from gpulinalg._ops.arrays import device_copy, elementwise, matrices, placement, reductions, views
from gpulinalg._ops.checks import arguments
from gpulinalg._ops.checks.operands import Operand, common_backend
from gpulinalg._ops.linalg.einsum import contract, subscripts
from gpulinalg._ops.linalg.einsum.path import Contraction, Search
from gpulinalg._ops.linalg.gemm.dispatch import ONE, ZERO, try_fast_path
from gpulinalg.errors import DTypeError

_Window: TypeAlias = tuple[Shape, Strides]


@lru_cache(maxsize=1024)
def product_type(routine: str, *types: DType) -> DType:
    """Return NumPy's result type, or float64 if that is not one that BLAS has."""
    for at, dtype in enumerate(types):
        if dtype.kind not in "biu":
            compute_type(f"{routine}: operand {at}", dtype)
    dtype = np.result_type(*types)
    return dtype if dtype in BLAS_TYPES else FLOAT64


def _run(routine: str, plan: Contraction, a: Operand, b: Operand) -> View:
    return contract.run(routine, plan, (a, b), product_type(routine, a.dtype, b.dtype))


@lru_cache(maxsize=256)
def _term_type(routine: str, *types: DType) -> DType:
    """Return the type of products that are not summed, in which integers stay integers."""
    inexact = product_type(routine, *types)
    is_integer = all(dtype.kind in "biu" for dtype in types)
    return held_type(routine, np.result_type(*types)) if is_integer else inexact


def _placed(routine: str, a: Any, b: Any, is_summed: bool = True) -> tuple[View, View]:
    """Return two operands on their device, in the type of their product. They may not be plain."""
    left, right = unwrap(routine, "a", a), unwrap(routine, "b", b)
    dtype = (product_type if is_summed else _term_type)(routine, left.dtype, right.dtype)
    if type(left) is View and type(right) is View and left.dtype == right.dtype == dtype:
        return left, right
    backend = common_backend(routine, a=left, b=right)
    return placement.place(backend, left, dtype), placement.place(backend, right, dtype)


@forwards(np.matmul, np.linalg.matmul)
def matmul(x1: Any, x2: Any, /, out: Any = None, **options: Any) -> Any:
    routine = "numpy.matmul"
    if options:
        refuse_options(routine, **options)
    if (out := _only(out)) is None:
        return linalg.gemm(x1, x2)
    return _matmul_into(routine, x1, x2, out)


def _matmul_into(routine: str, x1: Any, x2: Any, out: Any) -> Any:
    dtype = device_out(routine, out).dtype
    if dtype in BLAS_TYPES and all(getattr(x, "dtype", "") is dtype for x in (x1, x2)):
        return linalg.gemm(x1, x2, out=out)
    return deliver(routine, view_of(routine, "the result", linalg.gemm(x1, x2), out), out)


def _only(out: Any) -> Any:
    """Return the one `out` of a ufunc, which NumPy passes in a tuple."""
    return out[0] if type(out) is tuple else out


def _dot(routine: str, a: Operand, b: Operand) -> View:
    if not (a.shape and b.shape):
        return elementwise.apply("multiply", a, b, routine=routine)
    is_matmul = max(len(a.shape), len(b.shape)) == 2
    if is_matmul and type(a) is View and type(b) is View and a.shape[-1] == b.shape[0]:
        done = try_fast_path(a, b, ONE, ZERO, None, "auto")
        if done is not None:
            return done
    axes = (-1,), (max(len(b.shape) - 2, 0),)
    return _run(routine, contract.plan_tensordot(routine, axes, a.shape, b.shape), a, b)


@serves(np.dot)
def dot(a: Any, b: Any, out: Any = None) -> Any:
    routine = "numpy.dot"
    if out is not None and type(a) is type(b) is Array and a.ndim == 2 and 0 < b.ndim <= 2:
        return _matmul_into(routine, a, b, out)
    return deliver(routine, _dot(routine, unwrap(routine, "a", a), unwrap(routine, "b", b)), out)


@serves(np.vdot)
def vdot(a: Any, b: Any, /) -> Any:
    left, right = _placed("numpy.vdot", a, b)
    if left.shape != right.shape:
        return linalg.vdot(wrap(left), wrap(right))
    plan = contract.plan_tensordot("numpy.vdot", len(left.shape), left.shape, right.shape)
    return wrap(contract.run("numpy.vdot", plan, (left.conjugated(), right), left.dtype))


@serves(np.vecdot, np.linalg.vecdot)
def vecdot(x1: Any, x2: Any, /, out: Any = None, *, axis: int = -1, **options: Any) -> Any:
    routine = "numpy.vecdot"
    if options:
        refuse_options(routine, **options)
    a, b = _placed(routine, x1, x2)
    if axis != -1 or not (a.shape and b.shape):
        a, b = (
            moved(x, [arguments.axis(routine, axis, len(x.shape))], [len(x.shape) - 1])
            for x in (a, b)
        )
    plan = _plan_vecdot(a.shape, b.shape)
    return deliver(routine, contract.run(routine, plan, (a.conjugated(), b), a.dtype), _only(out))


@lru_cache(maxsize=1024)
def _plan_vecdot(a: Shape, b: Shape) -> Contraction:
    if a[-1] != b[-1] or broadcast_shape(a, b) is None:
        problem = f"with the vectors' axis last, x1 has shape {a} and x2 has shape {b}"
        fix = "The vectors must be of one length, and the other axes must broadcast"
        raise arguments.refusal("numpy.vecdot", "x2", b, problem, fix)
    return contract.plan_einsum("...i,...i->...", (a, b))


@serves(np.outer)
def outer(a: Any, b: Any, out: Any = None) -> Any:
    routine = "numpy.outer"
    column, row = _placed(routine, a, b, is_summed=False)
    column = matrices.with_axis(
        column if len(column.shape) == 1 else views.reshaped(column, -1), -1
    )
    row = row if len(row.shape) == 1 else views.reshaped(row, -1)
    return deliver(routine, elementwise.apply("multiply", column, row, routine=routine), out)


@serves(np.linalg.outer)
def linalg_outer(x1: Any, x2: Any, /) -> Any:
    routine = "numpy.linalg.outer"
    for name, x in (("x1", x1), ("x2", x2)):
        if len(shape := unwrap(routine, name, x).shape) != 1:
            problem = f"{name} has shape {shape}"
            raise arguments.refusal(routine, name, shape, problem, "Pass a vector")
    return outer(x1, x2)


def _in_turn(first: Shape, second: Shape) -> Shape:
    return tuple(chain.from_iterable(zip(first, second, strict=True)))


@lru_cache(maxsize=256)
def _plan_kron(
    a: Shape, a_strides: Strides, b: Shape, b_strides: Strides
) -> tuple[_Window, _Window, Shape]:
    """Return layouts in which the operands' axes take turns, and the shape that joins each pair."""
    count = max(len(a), len(b))
    if 2 * count > MAX_AXES:
        problem, fix = f"an operand has {count} axes", f"Use at most {MAX_AXES // 2}"
        raise arguments.refusal("numpy.kron", "a", count, problem, fix)
    a, a_strides = (1,) * (count - len(a)) + a, (0,) * (count - len(a)) + a_strides
    b, b_strides = (1,) * (count - len(b)) + b, (0,) * (count - len(b)) + b_strides
    ones, zeros = (1,) * count, (0,) * count
    of_a = _in_turn(a, ones), _in_turn(a_strides, zeros)
    of_b = _in_turn(ones, b), _in_turn(zeros, b_strides)
    return of_a, of_b, tuple(m * n for m, n in zip(a, b, strict=True))


@serves(np.kron)
def kron(a: Any, b: Any) -> Any:
    left, right = _placed("numpy.kron", a, b, is_summed=False)
    of_a, of_b, shape = _plan_kron(left.shape, left.strides, right.shape, right.strides)
    left, right = left.window(*of_a), right.window(*of_b)
    product = elementwise.apply("multiply", left, right, routine="numpy.kron")
    return wrap(views.reshaped(product, shape))


@serves(np.trace)
def trace(
    a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None
) -> Any:
    view = view_of("numpy.trace", "a", a, out)
    is_usual = type(offset) is type(axis1) is type(axis2) is int and dtype is out is None
    if is_usual and (len(view.shape), axis1, axis2) == (2, 0, 1) and view.dtype in BLAS_TYPES:
        return wrap(reductions.over_axes("sum", view.diagonal(offset)))
    return wrap(view).trace(offset, axis1, axis2, dtype, out)


@forwards(np.linalg.trace)
def linalg_trace(x: Array, /, *, offset: int = 0, dtype: Any = None) -> Any:
    return x.trace(offset, -2, -1, dtype)


@serves(np.tensordot, np.linalg.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    routine = "numpy.tensordot"
    left, right = unwrap(routine, "a", a), unwrap(routine, "b", b)
    plan = contract.plan_tensordot(routine, subscripts.parse_axes(axes), left.shape, right.shape)
    return wrap(_run(routine, plan, left, right))


def _search(optimize: Any) -> Search:
    """Read `optimize`. It never turns the products off, and a limit on memory is not kept."""
    if optimize is None or isinstance(optimize, (bool, np.bool_)):
        return "greedy"
    if isinstance(optimize, (tuple, list)) and optimize and isinstance(optimize[0], str):
        if optimize[0] != "einsum_path":
            optimize = optimize[0]
        elif all(isinstance(group, (tuple, list)) for group in optimize[1:]):
            return tuple(
                tuple(arguments.integer("numpy.einsum", "optimize", at) for at in group)
                for group in optimize[1:]
            )
    return arguments.choice("numpy.einsum", "optimize", optimize, ("greedy", "optimal"))


def _asked_type(dtype: Any, casting: Any, operands: Sequence[Operand]) -> DType:
    asked = requested_type("numpy.einsum", dtype)
    if asked not in BLAS_TYPES:
        refuse_options("numpy.einsum", dtype=str(asked))
    rule = arguments.choice("numpy.einsum", "casting", casting, ("safe", "same_kind", "unsafe"))
    for x in operands:
        if not np.can_cast(x.dtype, asked, "safe" if rule == "safe" else "same_kind"):
            raise DTypeError(
                f"numpy.einsum: {x.dtype} cannot become {asked} with casting={rule!r}."
            )
    return asked


@serves(np.einsum)
def einsum(
    *given: Any,
    out: Any = None,
    optimize: Any = False,
    dtype: Any = None,
    order: Any = "K",
    casting: Any = "safe",
    **options: Any,
) -> Any:
    routine = "numpy.einsum"
    if options:
        refuse_options(routine, **options)
    is_text = given and isinstance(given[0], str)
    text, arrays = (given[0], given[1:]) if is_text else subscripts.from_sublists(given)
    operands = [x._view if type(x) is Array else unwrap(routine, "an operand", x) for x in arrays]
    search = "greedy" if optimize is False else _search(optimize)
    plan = contract.plan_einsum(text, tuple([x.shape for x in operands]), search)
    if dtype is None:
        dtype = product_type(routine, *[x.dtype for x in operands])
    else:
        dtype = _asked_type(dtype, casting, operands)
    result = contract.run(routine, plan, operands, dtype)
    if order != "K" and out is None:
        wanted = arguments.memory_order(routine, order)
        result = (
            result if is_packed(result, wanted) else device_copy.duplicate(result, order=wanted)
        )
    return deliver(routine, result, out)


@lru_cache(maxsize=256)
def _best_cuts(sides: Shape) -> dict[tuple[int, int], int]:
    """Solve the matrix chain problem: where to cut each run of matrices, for the least work."""
    cuts: dict[tuple[int, int], int] = {}

    @cache
    def work(start: int, stop: int) -> int:
        if stop - start == 1:
            return 0
        least, cuts[start, stop] = min(
            (work(start, cut) + work(cut, stop) + sides[start] * sides[cut] * sides[stop], cut)
            for cut in range(start + 1, stop)
        )
        return least

    for length in range(2, len(sides)):  # Short runs first, so that the recursion stays shallow.
        for start in range(len(sides) - length):
            work(start, start + length)
    return cuts


def _chain(
    operands: list[Operand], cuts: dict[tuple[int, int], int], start: int, stop: int
) -> Operand:
    if stop - start == 1:
        return operands[start]
    cut = cuts[start, stop]
    left, right = _chain(operands, cuts, start, cut), _chain(operands, cuts, cut, stop)
    return _dot("numpy.linalg.multi_dot", left, right)


@serves(np.linalg.multi_dot)
def multi_dot(arrays: Sequence[Any], *, out: Any = None) -> Any:
    routine = "numpy.linalg.multi_dot"
    if len(arrays) < 2:
        raise arguments.refusal(routine, "arrays", len(arrays), "there is one array", "Pass two")
    operands: list[Operand] = [view_of(routine, "an array", x, *arrays, out) for x in arrays]
    if len(operands) == 2:
        return deliver(routine, _dot(routine, *operands), out)
    # The first may be a row vector, and the last a column vector.
    shapes = [x.shape for x in operands]
    shapes[0] = (1, *shapes[0]) if len(shapes[0]) == 1 else shapes[0]
    shapes[-1] = (*shapes[-1], 1) if len(shapes[-1]) == 1 else shapes[-1]
    if any(len(a) != 2 or len(b) != 2 or a[1] != b[0] for a, b in pairwise(shapes)):
        given = tuple(x.shape for x in operands)
        fix = "Pass matrices whose inner sizes match, with a vector only at an end"
        raise arguments.refusal(routine, "arrays", given, f"the shapes are {given}", fix)
    cuts = _best_cuts((shapes[0][0], *(shape[1] for shape in shapes)))
    result = _chain(operands, cuts, 0, len(operands))
    assert isinstance(result, View)
    return deliver(routine, result, out)
