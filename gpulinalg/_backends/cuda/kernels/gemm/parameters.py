"""The argument structs of the matrix product kernels."""

from gpulinalg._backends.cuda.kernels.jit.parameters import (
    DOUBLE,
    INT,
    LONG_LONG,
    POINTER,
    STACK,
    CArray,
    Struct,
)

# Defined in product.cuh.
SMALL_PRODUCT = Struct(
    a=STACK,
    b=STACK,
    c=STACK,
    count=LONG_LONG,
    alpha=CArray(DOUBLE, 2),
    beta=CArray(DOUBLE, 2),
    m=INT,
    n=INT,
    k=INT,
    conjugate_a=INT,
    conjugate_b=INT,
    mirrors=INT,
)

# The Tall and the Scalar of tall_tile.cuh.
_TALL = Struct(data=POINTER, ld=LONG_LONG)
_SCALAR = Struct(re=DOUBLE, im=DOUBLE)

TALL_INNER = Struct(
    x=_TALL,
    y=_TALL,
    rows=LONG_LONG,
    partials=POINTER,
    c=POINTER,
    ldc=LONG_LONG,
    alpha=_SCALAR,
    beta=_SCALAR,
    conjugate_x=INT,
    conjugate_y=INT,
    blocks=LONG_LONG,
)

TALL_APPLY = Struct(
    x=_TALL,
    y=_TALL,
    rows=LONG_LONG,
    s=POINTER,
    s_down=LONG_LONG,
    s_across=LONG_LONG,
    alpha=_SCALAR,
    beta=_SCALAR,
    conjugate_x=INT,
    conjugate_s=INT,
)

PARAMETERS = {
    "batched_product.cu": SMALL_PRODUCT,
    "small_product.cu": SMALL_PRODUCT,
    "tall_apply.cu": TALL_APPLY,
    "tall_inner.cu": TALL_INNER,
    "tiled_product.cu": SMALL_PRODUCT,
    "tiny_product.cu": SMALL_PRODUCT,
}
