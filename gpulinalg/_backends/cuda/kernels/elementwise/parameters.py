"""The argument structs of the element-wise kernels and the reductions."""

from gpulinalg._backends.cuda.kernels.jit.parameters import (
    DOUBLE,
    ELEMENT,
    INT,
    LONG_LONG,
    POINTER,
    STACK,
    CArray,
    Struct,
)
from gpulinalg._backends.seam.descriptors import MAX_MERGED_AXES


def _axis_and_walk(arrays: int) -> tuple[Struct, Struct]:
    """Declare the Axis and the Walk of walk.cuh."""
    axis = Struct(length=LONG_LONG, strides=CArray(LONG_LONG, arrays))
    return axis, Struct(size=LONG_LONG, axis_count=LONG_LONG, axes=CArray(axis, MAX_MERGED_AXES))


_AXIS, _WALK = _axis_and_walk(3)
_AXIS_OF_FOUR, _WALK_OF_FOUR = _axis_and_walk(4)

ELEMENTWISE = Struct(
    value=ELEMENT,
    target=POINTER,
    source=POINTER,
    indices=POINTER,
    index_stride=LONG_LONG,
    conjugate=INT,
    unit=INT,
    walk=_WALK,
    along=_AXIS,
    across=_AXIS,
    across_bits=LONG_LONG,
)

ARITHMETIC = Struct(
    a=ELEMENT,
    b=ELEMENT,
    c=ELEMENT,
    target=POINTER,
    conjugate=CArray(INT, 4),
    is_number=CArray(INT, 4),
    walk=_WALK_OF_FOUR,
    along=_AXIS_OF_FOUR,
    across=_AXIS_OF_FOUR,
    across_bits=LONG_LONG,
)

CUMSUM = Struct(
    a=POINTER,
    target=POINTER,
    chunk_sums=POINTER,
    conjugate=INT,
    splits=INT,
    sharers=INT,
    lines_adjacent=INT,
    chunk=LONG_LONG,
    along=_AXIS,
    lines=_WALK,
)

LOADING = Struct(
    target=STACK,
    source=STACK,
    rows=LONG_LONG,
    columns=LONG_LONG,
    lower_bound=DOUBLE,
    upper_bound=DOUBLE,
    findings=POINTER,
    conjugate=INT,
    side=INT,
)

REDUCE = Struct(
    a=POINTER,
    b=POINTER,
    target=POINTER,
    partials=POINTER,
    conjugate_a=INT,
    conjugate_b=INT,
    splits=INT,
    sharers=INT,
    results_adjacent=LONG_LONG,
    divisor=DOUBLE,
    results=_WALK,
    terms=_WALK,
)

PARAMETERS = {
    "arithmetic.cu": ARITHMETIC,
    "cumsum.cu": CUMSUM,
    "elementwise.cu": ELEMENTWISE,
    "loading.cu": LOADING,
    "reduce.cu": REDUCE,
}
