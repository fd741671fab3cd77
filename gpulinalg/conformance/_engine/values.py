"""Makes the numbers that fill cases: random values, scale factors and sentinels."""

from typing import Any

import numpy as np

from gpulinalg._base.dtypes import BLAS_TYPES, DType, HostArray, native
from gpulinalg._base.layout import Shape

DTYPES = list(BLAS_TYPES)

# Signalling NaNs, because arithmetic on a quiet one can write the same bits back.
_SENTINEL_BITS = {4: 0x7FA5A5A5, 8: 0x7FF4A5A5A5A5A5A5}


def sentinels(shape: Shape, dtype: DType) -> HostArray:
    """Return an array of the value that fills every place a routine must not read or write."""
    if dtype.kind not in "fc":
        return np.full(shape, 99, dtype)
    size = BLAS_TYPES[native(dtype)].real.itemsize
    bits = np.full((*shape, dtype.itemsize // size), _SENTINEL_BITS[size], f"u{size}")
    return bits.view(native(dtype))[..., 0].astype(dtype, copy=False)


def differs(first: HostArray, second: HostArray) -> HostArray:
    """Return a mask of where two arrays of one shape and type differ in their bytes."""
    if first.dtype.kind == "c":
        return np.asarray(differs(first.real, second.real) | differs(first.imag, second.imag))
    bits = f"u{first.itemsize}"
    return np.asarray(first.view(bits) != second.view(bits))


def random(rng: np.random.Generator, shape: Shape, dtype: Any, integers: bool = False) -> HostArray:
    """Return normal random values, or with `integers` small ones that make every product exact."""

    def draw() -> Any:
        return rng.integers(-3, 4, shape) if integers else rng.standard_normal(shape)

    return np.asarray(draw() + 1j * draw() if np.dtype(dtype).kind == "c" else draw()).astype(dtype)


def powers_of_two(rng: np.random.Generator, shape: Shape, dtype: DType) -> HostArray:
    """Return widely spread powers of two, of which a product of four stays in range."""
    reach = int(np.finfo(dtype).maxexp) // 6
    powers = np.exp2(rng.integers(-reach, reach + 1, shape))
    return np.asarray(powers, BLAS_TYPES[dtype].real)


def phases(rng: np.random.Generator, shape: Shape, dtype: DType) -> HostArray:
    """Return random signs, or complex numbers of modulus 1."""
    values = random(rng, shape, np.result_type(dtype, np.float64))
    return np.asarray(values / abs(values))
