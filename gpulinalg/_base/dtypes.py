"""The element types, and the rules that promote and convert them."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpulinalg.errors import DTypeError

DType: TypeAlias = np.dtype[Any]
HostArray: TypeAlias = np.ndarray[Any, np.dtype[Any]]


class BlasType(NamedTuple):
    letter: str
    c_name: str
    cuda_name: str
    real: DType


FLOAT32, FLOAT64 = np.dtype("float32"), np.dtype("float64")
COMPLEX64, COMPLEX128 = np.dtype("complex64"), np.dtype("complex128")
BOOL, INT32, INT64 = np.dtype("bool"), np.dtype("int32"), np.dtype("int64")

BLAS_TYPES: dict[DType, BlasType] = {
    FLOAT32: BlasType("s", "float", "CUDA_R_32F", FLOAT32),
    FLOAT64: BlasType("d", "double", "CUDA_R_64F", FLOAT64),
    COMPLEX64: BlasType("c", "cuComplex", "CUDA_C_32F", FLOAT32),
    COMPLEX128: BlasType("z", "cuDoubleComplex", "CUDA_C_64F", FLOAT64),
}
LETTERS = {kind.letter: dtype for dtype, kind in BLAS_TYPES.items()}
STORAGE_TYPES = frozenset([*BLAS_TYPES, BOOL, np.dtype("uint8"), INT32, INT64])

# Converts as numpy.array does, with no warning of overflow or underflow, as on a GPU.
quiet_array = np.errstate(all="ignore")(np.array)

_FOUR_TYPES = "float32, float64, complex64 or complex128"


def parts_of(dtype: DType) -> int:
    """Return the number of reals in an element: 2 for a complex type, and else 1."""
    return 2 if dtype.kind == "c" else 1


def is_single(dtype: DType) -> bool:
    return BLAS_TYPES[dtype].real == FLOAT32


def native(dtype: DType) -> DType:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def compute_type(label: str, dtype: DType) -> DType:
    """Return the type in which an operand takes part in arithmetic. Integers become float64."""
    if dtype.kind in "biu":
        return FLOAT64
    if dtype.kind in "fc" and native(dtype) in BLAS_TYPES:
        return native(dtype)
    raise DTypeError(
        f"{label} has type {dtype}, which is not supported. Convert it to {_FOUR_TYPES}."
    )


def storage_type(label: str, dtype: DType) -> DType:
    """Return the type in which an Array holds values of `dtype`."""
    if dtype.kind in "iu" and native(dtype) in STORAGE_TYPES:
        return native(dtype)
    return compute_type(label, dtype)


def widened(dtype: DType) -> DType:
    """Return the narrowest type of an Array that stands for one of NumPy's result types."""
    if dtype in STORAGE_TYPES:
        return dtype
    return np.promote_types(dtype, INT32 if dtype.kind in "iu" else FLOAT32)


def requested_type(routine: str, dtype: Any) -> DType:
    """Check a user's `dtype=` argument."""
    try:
        parsed: DType = native(np.dtype(dtype))
        if parsed in STORAGE_TYPES:
            return parsed
        shown = str(parsed)
    except (TypeError, ValueError):
        shown = repr(dtype)
    raise DTypeError(
        f"{routine}: dtype={shown} is not supported. Use {_FOUR_TYPES}, "
        "or bool, uint8, int32 or int64."
    )


def check_conversion(routine: str, source: DType, target: DType, *, explicit: bool) -> None:
    """Refuse to drop imaginary parts, and to narrow to integers unless the user asked for it."""
    if source.kind == "c" and target.kind != "c":
        raise DTypeError(
            f"{routine}: converting {source} to {target} would drop the imaginary parts. "
            "Take .real first if that is meant."
        )
    if target.kind in "biu" and not explicit and not np.can_cast(source, target):
        raise DTypeError(
            f"{routine}: storing {source} as {target} could change the values. "
            "Convert with .astype() first if that is meant."
        )
