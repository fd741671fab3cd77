"""The kinds of parameter that a routine can have."""

from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from gpulinalg._base.dtypes import BLAS_TYPES, DType
from gpulinalg._routines.sizes import Formula, Size, Values, by_trans

PIVOT = np.dtype(np.int32)


class Flag(NamedTuple):
    """One letter. `enum` is the C type that the vendor takes in its place."""

    letters: str
    enum: str
    complex_letters: str = ""  # if a complex routine takes others

    def letters_for(self, dtype: DType) -> str:
        return self.complex_letters if self.complex_letters and dtype.kind == "c" else self.letters


TRANS = Flag("NTC", "cublasOperation_t")
UPLO = Flag("UL", "cublasFillMode_t")
DIAG = Flag("NU", "cublasDiagType_t")
SIDE = Flag("LR", "cublasSideMode_t")
JOB = Flag("NV", "cusolverEigMode_t")


class Integer(NamedTuple):
    """A size or a count, which is never negative, or else an increment."""

    is_increment: bool = False


SIZE, INCREMENT = Integer(), Integer(is_increment=True)


class Scalar(NamedTuple):
    """A number such as alpha."""

    is_real: bool = False  # even in a complex routine

    def dtype_for(self, dtype: DType) -> DType:
        return BLAS_TYPES[dtype].real if self.is_real else dtype


SCALAR, REAL_SCALAR = Scalar(), Scalar(is_real=True)


class Buffer(NamedTuple):
    """A matrix, a vector or a list of numbers in memory.

    A buffer named x is followed among the arguments by ldx or incx, as its `storage` needs. Only
    one triangle is stored of a matrix that is not general. The arguments `uplo` and `diag` say
    which, and a band's width is `kl` and `ku` if it is general and `k` if not.
    """

    storage: Literal["full", "band", "packed", "vector", "list"]
    rows: Size  # of the matrix that is stored, or the length of a vector or a list
    columns: Size = 1
    structure: Literal["general", "triangular", "symmetric", "hermitian"] = "general"
    intent: Literal["in", "out", "inout"] = "in"
    element: Literal["same", "real", "pivot"] = "same"
    trans: str = ""  # the flag that exchanges `rows` and `columns`, if one does
    is_batched: bool = False  # There are `batch_count` of them, and stride_x follows ldx.
    may_repeat: bool = False  # Its increment may be 0.
    may_be: tuple[str, ...] = ()  # the buffers that this output may be, element for element
    # For one triangle on entry, whether the whole square is written.
    fills_square: Callable[[Values], bool] | None = None

    def dtype_for(self, dtype: DType) -> DType:
        if self.element == "pivot":
            return PIVOT
        return BLAS_TYPES[dtype].real if self.element == "real" else dtype

    def spacing_of(self, name: str) -> str:
        """Name the leading dimension or the increment that follows the buffer, if one does."""
        if self.storage in ("full", "band"):
            return f"ld{name}"
        return f"inc{name}" if self.storage == "vector" else ""

    @property
    def stored_shape(self) -> tuple[Size, ...]:
        """The rows and columns in memory, or the one length of anything but a matrix."""
        if self.storage == "full":
            return self.rows, self.columns
        if self.storage == "band":
            return _GENERAL_BAND if self.structure == "general" else _HALF_BAND, self.columns
        return (_PACKED_LENGTH if self.storage == "packed" else self.rows,)

    def is_one_triangle(self, call: Values) -> bool:
        """Tell if only the `uplo` triangle of a square in full storage is read and written."""
        if self.storage != "full" or self.structure == "general":
            return False
        return not (self.fills_square and self.fills_square(call))


_GENERAL_BAND = Formula("(kl + ku + 1)", lambda call: call["kl"] + call["ku"] + 1)
_HALF_BAND = Formula("(k + 1)", lambda call: call["k"] + 1)
_PACKED_LENGTH = Formula("n (n + 1) / 2", lambda call: call["n"] * (call["n"] + 1) // 2)

Parameter: TypeAlias = Flag | Integer | Scalar | Buffer


def matrix(rows: Size, columns: Size) -> Buffer:
    return Buffer("full", rows, columns)


def op(flag: str, rows: Size, columns: Size) -> Buffer:
    """Declare a matrix that is rows x columns once the flag has been applied to it."""
    stored = by_trans(rows, columns, flag), by_trans(columns, rows, flag)
    return Buffer("full", *stored, trans=flag)


def triangular(n: Size) -> Buffer:
    return Buffer("full", n, n, "triangular")


def symmetric(n: Size) -> Buffer:
    return Buffer("full", n, n, "symmetric")


def hermitian(n: Size) -> Buffer:
    """Declare a Hermitian matrix, which in a real routine is a symmetric one."""
    return Buffer("full", n, n, "hermitian")


def band(whole: Buffer) -> Buffer:
    return whole._replace(storage="band")


def packed(whole: Buffer) -> Buffer:
    return whole._replace(storage="packed")


def batched(one: Buffer) -> Buffer:
    return one._replace(is_batched=True)


def vector(length: Size, may_repeat: bool = False) -> Buffer:
    return Buffer("vector", length, may_repeat=may_repeat)


def numbers(length: Size) -> Buffer:
    """Declare contiguous numbers of the routine's type."""
    return Buffer("list", length)


def reals(length: Size) -> Buffer:
    return Buffer("list", length, element="real")


def pivots(length: Size) -> Buffer:
    """Declare int32 row numbers, which count from 1."""
    return Buffer("list", length, element="pivot")


def out(buffer: Buffer, may_be: tuple[str, ...] = ()) -> Buffer:
    return buffer._replace(intent="out", may_be=may_be)


def inout(buffer: Buffer, fills_square: Callable[[Values], bool] | None = None) -> Buffer:
    return buffer._replace(intent="inout", fills_square=fills_square)
