"""The table of element-wise functions: what a GPU computes, what NumPy does, and in which types."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpulinalg._base.dtypes import BOOL, INT64, DType, widened

MAX_OPERANDS = 3
# An operand's type. As in NumPy, a Python int, float or complex takes the others' precision.
OperandType: TypeAlias = DType | type
# Takes the NumPy function and the operands' types. Returns the type that each operand is converted
# to, and then the result's. Raises TypeError if the function has no such form.
TypeRule: TypeAlias = Callable[[Any, tuple[OperandType, ...]], tuple[DType, ...]]


def _promoted(types: tuple[OperandType, ...]) -> DType:
    return np.result_type(*(each() if isinstance(each, type) else each for each in types))


def _as_ufunc(ufunc: np.ufunc, types: tuple[OperandType, ...]) -> tuple[DType, ...]:
    return ufunc.resolve_dtypes((*types, None))


def _common(_: object, types: tuple[OperandType, ...]) -> tuple[DType, ...]:
    return (_promoted(types),) * (len(types) + 1)


def _compared(_: object, types: tuple[OperandType, ...]) -> tuple[DType, ...]:
    common = _promoted(types)
    # A Python int need not fit the array's type: 300 is more than any uint8.
    if common.kind in "iu" and any(each is int for each in types):
        common = np.result_type(common, INT64)
    return common, common, BOOL


def _logical(_: object, types: tuple[OperandType, ...]) -> tuple[DType, ...]:
    return (BOOL,) * (len(types) + 1)


def _chosen(_: object, types: tuple[OperandType, ...]) -> tuple[DType, ...]:
    return BOOL, *_common(None, types[1:])


def _phase(_: object, types: tuple[OperandType, ...]) -> tuple[DType, ...]:
    result = np.angle(np.zeros(1, types[0])).dtype
    return np.result_type(types[0], result), result


class Function(NamedTuple):
    expression: str  # in the operands a, b and c, with the functions of functions.cuh
    numpy: Callable[..., Any]
    types: TypeRule = _as_ufunc


FUNCTIONS: dict[str, Function] = {
    "add": Function("a + b", np.add),
    "subtract": Function("a - b", np.subtract),
    "multiply": Function("a * b", np.multiply),
    "divide": Function("a / b", np.divide),
    "negative": Function("negative(a)", np.negative),
    "positive": Function("a", np.positive),
    "conjugate": Function("conjugate(a)", np.conjugate),
    "absolute": Function("absolute(a)", np.absolute),
    "sign": Function("sign(a)", np.sign),
    "angle": Function("angle(a)", np.angle, _phase),
    "square": Function("a * a", np.square),
    "sqrt": Function("sqrt(a)", np.sqrt),
    "power": Function("power(a, b)", np.power),
    "exp": Function("exp(a)", np.exp),
    "expm1": Function("expm1(a)", np.expm1),
    "log": Function("log(a)", np.log),
    "log1p": Function("log1p(a)", np.log1p),
    "sin": Function("sin(a)", np.sin),
    "cos": Function("cos(a)", np.cos),
    "tanh": Function("tanh(a)", np.tanh),
    "maximum": Function("maximum(a, b)", np.maximum),
    "minimum": Function("minimum(a, b)", np.minimum),
    "clip": Function("minimum(maximum(a, b), c)", np.clip, _common),
    "where": Function("a ? b : c", np.where, _chosen),
    "isfinite": Function("is_finite(a)", np.isfinite),
    "isnan": Function("is_nan(a)", np.isnan),
    "equal": Function("a == b", np.equal, _compared),
    "not_equal": Function("!(a == b)", np.not_equal, _compared),
    "less": Function("a < b", np.less, _compared),
    "less_equal": Function("a <= b", np.less_equal, _compared),
    "greater": Function("b < a", np.greater, _compared),
    "greater_equal": Function("b <= a", np.greater_equal, _compared),
    "logical_and": Function("a && b", np.logical_and, _logical),
    "logical_or": Function("a || b", np.logical_or, _logical),
    "logical_not": Function("!a", np.logical_not, _logical),
    "bitwise_and": Function("a & b", np.bitwise_and),
    "bitwise_or": Function("a | b", np.bitwise_or),
    "invert": Function("invert(a)", np.invert),
}
COMPARISONS = frozenset(name for name, row in FUNCTIONS.items() if row.types is _compared)
OPERATORS = {"+": "add", "-": "subtract", "*": "multiply", "/": "divide"}


def operand_count(name: str) -> int:
    function = FUNCTIONS[name].numpy
    return function.nin if isinstance(function, np.ufunc) else 1 if name == "angle" else 3


@lru_cache(maxsize=1024)
def types_of(name: str, *operands: OperandType) -> tuple[DType, ...]:
    """Return the type that each operand is converted to, and then the type of the result."""
    row = FUNCTIONS[name]
    return tuple(map(widened, row.types(row.numpy, operands)))
