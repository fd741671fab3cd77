"""Contractions of tensors, as matrix products."""

from typing import Any, overload

from gpulinalg._api.kinds import Array, HostArray, OnDevice
from gpulinalg._array.array import unwrap, wrap_result
from gpulinalg._base.tracing import traced
from gpulinalg._ops.checks import arguments
from gpulinalg._ops.linalg.einsum import contract


@overload
def tensordot(a: OnDevice, b: Any, axes: Any = ...) -> Array: ...
@overload
def tensordot(a: Any, b: OnDevice, axes: Any = ...) -> Array: ...
@overload
def tensordot(a: Any, b: Any, axes: Any = ...) -> HostArray: ...
@traced("tensordot")
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    """Sum the products of `a` and `b` over some axes, as `numpy.tensordot` does.

    `axes` is a count of the last axes of `a` and the first of `b`, or a pair that lists the axes
    of each. The result has the other axes of `a`, and then those of `b`.
    """
    operands = unwrap("tensordot", "a", a), unwrap("tensordot", "b", b)
    return wrap_result(contract.tensordot(*operands, axes))


@overload
def einsum(subscripts: str, first: OnDevice, /, *operands: Any) -> Array: ...
@overload
def einsum(subscripts: str, first: Any, second: OnDevice, /, *operands: Any) -> Array: ...
@overload
def einsum(subscripts: str, *operands: HostArray) -> HostArray: ...
@overload
def einsum(subscripts: str, *operands: Any) -> Any: ...
@traced("einsum")
def einsum(subscripts: str, *operands: Any) -> Any:
    """Evaluate a sum in Einstein's notation, as `numpy.einsum` does, and return a new array.

    The operands are contracted two at a time, as matrix products, in the order that
    `numpy.einsum_path` gives. Ellipses, diagonals, broadcasting and an implicit output all work.
    """
    if not isinstance(subscripts, str):
        problem = f"subscripts is of type {type(subscripts).__name__}"
        fix = "Pass a string first, such as 'ij,jk->ik'"
        raise arguments.refusal("einsum", "subscripts", subscripts, problem, fix)
    given = [
        x._view if type(x) is Array else unwrap("einsum", f"operands[{at}]", x)
        for at, x in enumerate(operands)
    ]
    return wrap_result(contract.einsum(subscripts, given))
