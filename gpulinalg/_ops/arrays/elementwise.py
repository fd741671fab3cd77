"""Element-wise functions, with NumPy's broadcasting and types. seam/functions.py lists them."""

import struct
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from gpulinalg._backends.seam.functions import (
    COMPARISONS,
    MAX_OPERANDS,
    OPERATORS,
    OperandType,
    types_of,
)
from gpulinalg._backends.seam.jobs.arrays import PreparedApply
from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base import tracing
from gpulinalg._base.dtypes import (
    BOOL,
    STORAGE_TYPES,
    DType,
    HostArray,
    compute_type,
    native,
    quiet_array,
)
from gpulinalg._base.layout import Order, Shape, Strides, broadcast_shape, nearest_order
from gpulinalg._ops.arrays import device_copy, placement, reductions
from gpulinalg._ops.arrays.prepared import PreparedCalls
from gpulinalg._ops.checks import arguments
from gpulinalg._ops.checks.operands import Operand, check_writable, common_backend, views_overlap
from gpulinalg.errors import DTypeError

Term: TypeAlias = Operand | complex
_Described: TypeAlias = tuple[OperandType, Shape, Strides]

_NAMES = "x", "y", "z"
_CONNECTIVES = frozenset(["bitwise_and", "bitwise_or", "logical_and", "logical_or"])
# The numbers that a prepared call takes as they are.
NUMBERS = frozenset([bool, int, float, complex, *(dtype.type for dtype in STORAGE_TYPES)])
# A prepared call cannot pack a number that overflows its type.
_DOES_NOT_FIT = OverflowError, struct.error
# Calls that needed no copy, by their function, and the signatures or types of their operands and
# of `out`. Each comes with a function that allocates its result, unless it has an `out`.
_prepared: PreparedCalls[tuple[PreparedApply, Any]] = PreparedCalls()


def try_unary(name: str, a: View) -> View | None:
    """Do `apply` in less host time if a call like it has been prepared, or else return None."""
    found = _prepared.get((name, a.signature or a.find_signature(), None))
    if found is None or tracing.active:
        return None
    run, new = found
    result: View = new()
    run(result, a)
    return result


def try_binary(name: str, a: Any, b: Any) -> View | None:
    """Do as `try_unary` for two operands, of any types."""
    left = (a.signature or a.find_signature()) if type(a) is View else type(a)
    right = (b.signature or b.find_signature()) if type(b) is View else type(b)
    found = _prepared.get((name, left, right, None))
    if found is None or tracing.active:
        return None
    run, new = found
    result: View = new()
    try:
        run(result, a, b)
    except _DOES_NOT_FIT:
        return None
    return result


def apply(name: str, *operands: Any, out: View | None = None, routine: str = "") -> View:
    """Apply NumPy's function `name` to views, host arrays and numbers.

    "+", "-", "*" and "/" name the operators of an Array, in which integers count as float64.
    `routine` is the call's name in messages.
    """
    keys: list[object] = [name]
    for x in operands:
        keys.append((x.signature or x.find_signature()) if type(x) is View else type(x))
    key = (*keys, out and (out.signature or out.find_signature()))
    found = _prepared.get(key)
    if found and not tracing.active and (out is None or _are_apart(out, operands)):
        run, new = found
        try:
            run(result := out or new(), *operands)
        except _DOES_NOT_FIT:
            pass
        else:
            return result
    return _apply_and_prepare(key, name, operands, out, routine)


def _are_apart(out: View, operands: tuple[Any, ...]) -> bool:
    return not any(type(x) is View and x is not out and views_overlap(out, x) for x in operands)


def _described(term: Term) -> _Described:
    if isinstance(term, (View, np.ndarray)):
        return term.dtype, term.shape, term.strides
    return type(term), (), ()


def _operand_type(label: str, given: OperandType, counts_as_float: bool) -> OperandType:
    if isinstance(given, type):
        if counts_as_float:
            return complex if given is complex else float
        return BOOL if given is bool else given
    return (
        native(given) if given.kind in "biu" and not counts_as_float else compute_type(label, given)
    )


@lru_cache(maxsize=1024)
def _plan(
    routine: str, name: str, counts_as_float: bool, *terms: _Described
) -> tuple[tuple[DType, ...], Shape, Order]:
    """Return the types of the operands and of the result, and the result's shape and order."""
    given = [
        _operand_type(f"{routine}: {label}", term[0], counts_as_float)
        for label, term in zip(_NAMES, terms, strict=False)
    ]
    try:
        types = types_of(name, *given)
    except TypeError:
        listed = " and ".join(x.__name__ if isinstance(x, type) else x.name for x in given)
        fix = "Convert with .astype() first"
        if all(x == BOOL for x in given):
            fix = "Use ~, & and | on booleans, or convert them with .astype()"
        raise DTypeError(f"{routine} is not defined for {listed}. {fix}.") from None
    shapes = [own for _, own, _ in terms]
    shape: Shape = ()
    for own in shapes:
        if (wider := broadcast_shape(shape, own)) is None:
            problem = f"the shapes {' and '.join(map(str, shapes))} do not broadcast"
            fix = "Counted from the last, matching axes must be equal, or 1"
            raise arguments.refusal(routine, _NAMES[len(terms) - 1], shapes[-1], problem, fix)
        shape = wider
    # Only an operand that is not broadcast has a say in the order.
    orders = {nearest_order(own, strides) for _, own, strides in terms if own == shape}
    return types, shape, "F" if orders == {"F"} else "C"


def _check_out(routine: str, label: str, out: View, dtype: DType, shape: Shape) -> None:
    if broadcast_shape(shape, out.shape) != out.shape:
        problem = f"the result has shape {shape}, but {label} has shape {out.shape}"
        argument = "y" if label == "x" else label
        raise arguments.refusal(
            routine, argument, shape, problem, "Assign the result to a new array"
        )
    if native(out.dtype) not in STORAGE_TYPES or not np.can_cast(dtype, out.dtype, "same_kind"):
        raise DTypeError(f"{routine}: the result has type {dtype}, which {out.dtype} cannot hold.")
    check_writable(routine, label, out)


def _number(routine: str, label: str, value: Any, dtype: DType) -> HostArray:
    if type(value) is int and dtype.kind in "fc":
        value = arguments.scalar(routine, label, value)
    try:
        return quiet_array(value, dtype)
    except OverflowError:
        problem = f"{label}={arguments.shown(value)} does not fit {dtype}"
        fix = "Convert the array to a wider type with .astype()"
        raise arguments.refusal(routine, label, value, problem, fix) from None


def _placed(term: Operand, dtype: DType, keeps_integers: bool, target: View) -> View:
    """Return an array as the job takes it: plain, apart from the target, and broadcast to it."""
    backend = backend_of(target)
    if isinstance(term, View):
        own = native(term.dtype)
        is_loadable = own in STORAGE_TYPES and (keeps_integers or own.kind in "fc")
        view = placement.place(backend, term, own if is_loadable else dtype)
        is_target = view.region == target.region and view.dtype == target.dtype
        if not is_target and views_overlap(target, view):
            view = device_copy.duplicate(view)
    else:
        view = placement.place(backend, term, dtype)
    return device_copy.broadcast(view, target.shape)


def _require_no_negative_power(routine: str, exponent: Term) -> None:
    """Refuse what NumPy refuses, since an integer cannot hold such a power."""
    if isinstance(exponent, View):
        if exponent.dtype.kind != "i" or not exponent.size:
            return
        exponent = placement.to_host(reductions.over_axes("min", exponent))
    if np.any(np.less(exponent, 0)):
        problem, fix = "an integer cannot take a negative power", "Convert it with .astype(float)"
        raise arguments.refusal(routine, "y", None, problem, fix)


def _ints_as_truth_values(name: str, terms: list[Term]) -> list[Term]:
    """Return the Python ints that stand where a mask is usual."""
    if name == "where":
        return [x for x in terms[:1] if type(x) is int]
    if name in _CONNECTIVES and any(type(x) is View and x.dtype.kind == "b" for x in terms):
        return [x for x in terms if type(x) is int]
    return []


def _require_no_inverted_bool(routine: str, values: list[Term]) -> None:
    """Refuse ~False and ~True, which a NumPy script makes of a comparison of 0-d Arrays."""
    for value in values:
        if value in (-1, -2):
            problem = f"{value} is used as a truth value, and is what ~{value == -2} gives"
            fix = "Comparing 0-d Arrays gives a Python bool, so negate it with `not`"
            raise arguments.refusal(routine, "condition", value, problem, fix)


def _counts_integers_as_float(name: str, terms: list[Term], out: View | None) -> bool:
    """Tell if this is arithmetic on an Array of numbers, whose result is never an integer."""
    if name not in OPERATORS or (out is not None and out.dtype.kind in "biu"):
        return False
    return not any(type(x) is View and x.dtype.kind == "b" for x in terms)


def _is_huge(term: object) -> bool:
    return type(term) is int and term.bit_length() > 63


def _apply_and_prepare(
    key: tuple[object, ...], name: str, operands: tuple[Any, ...], out: View | None, routine: str
) -> View:
    routine = routine or (f"x {name} y" if name in OPERATORS else name)
    terms = [np.asarray(x) if isinstance(x, np.generic) else x for x in operands]
    counts_as_float = _counts_integers_as_float(name, terms, out)
    name = OPERATORS.get(name, name)
    truth_values = _ints_as_truth_values(name, terms)
    _require_no_inverted_bool(routine, truth_values)
    if name in COMPARISONS:  # No integer array can hold these, so their size is all that counts.
        terms = [arguments.scalar(routine, "y", x) if _is_huge(x) else x for x in terms]
    (*types, dtype), shape, order = _plan(routine, name, counts_as_float, *map(_described, terms))
    backend = common_backend(routine, **dict(zip(_NAMES, terms, strict=False)), out=out)
    if out is not None:
        _check_out(routine, "x" if out is operands[0] else "out", out, dtype, shape)
    is_integer_power = name == "power" and dtype.kind == "i"
    if is_integer_power:
        _require_no_negative_power(routine, terms[1])
    if out is None:
        target = device_copy.empty(backend, shape, dtype, order)
    elif device_copy.is_plain(out):
        target = out
    else:
        target = device_copy.empty(backend, out.shape, native(out.dtype))
    if not target.size:
        return out or target
    placed: list[Any] = [
        _placed(x, each, not counts_as_float, target)
        if isinstance(x, View) or np.ndim(x)
        else _number(routine, label, x, each)
        for label, x, each in zip(_NAMES, terms, types, strict=False)
    ]
    backend.apply(name, target, *placed, *[None] * (MAX_OPERANDS - len(placed)))
    if out is not None and target is not out:
        device_copy.copy(out, target)
        return out
    # A prepared call checks no value. And an Array's 0-d comparison is a Python bool, so its
    # operators must not find one prepared.
    is_special = is_integer_power or truth_values or (name in COMPARISONS and not shape)
    if not tracing.active and not is_special and all(map(_is_as_given, operands, placed)):
        run = backend.prepare_apply(name, target, *placed)
        _prepared.add(key, (run, None if out else device_copy.prepare_empty(target)))
    return target


def _is_as_given(operand: Any, placed: View | HostArray) -> bool:
    """Tell if a prepared call could take such an operand with no copy or conversion."""
    if isinstance(placed, View):
        return type(operand) is View and placed.memory is operand.memory
    return type(operand) in NUMBERS and not _is_huge(operand)
