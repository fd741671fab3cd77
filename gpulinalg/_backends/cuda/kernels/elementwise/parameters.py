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

# The Axis and the Walk of walk.cuh.
_AXIS = Struct(length=LONG_LONG, strides=CArray(LONG_LONG, 3))
_WALK = Struct(size=LONG_LONG, axis_count=LONG_LONG, axes=CArray(_AXIS, MAX_MERGED_AXES))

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

_OPERAND = Struct(value=ELEMENT, array=POINTER, conjugate=LONG_LONG)
ARITHMETIC = Struct(left=_OPERAND, right=_OPERAND, target=POINTER, conjugate=LONG_LONG, walk=_WALK)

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
    results=_WALK,
    terms=_WALK,
)

PARAMETERS = {
    "arithmetic.cu": ARITHMETIC,
    "elementwise.cu": ELEMENTWISE,
    "loading.cu": LOADING,
    "reduce.cu": REDUCE,
}
