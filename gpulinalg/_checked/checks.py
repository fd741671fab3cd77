"""The checks of the routines in reference BLAS order: flags, sizes, buffers and overlap."""

from typing import Any, NamedTuple

import numpy as np

from gpulinalg._array.array import unwrap_scalar
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import BLAS_TYPES, DType
from gpulinalg._base.overlap import may_overlap, overlaps_itself
from gpulinalg._ops.arrays import device_copy
from gpulinalg._ops.checks import arguments
from gpulinalg._ops.checks.operands import Operand, check_writable, region
from gpulinalg.errors import ArgumentError, DTypeError


class MatrixLayout(NamedTuple):
    """How a matrix lies in its buffer. `why` says so in a sentence for messages."""

    name: str
    rows: int
    columns: int
    why: str
    other_flag: str = ""  # the flag that would store it the other way round


class Batch(NamedTuple):
    size: int
    stride: int


class Checker:
    """Checks one call's arguments. `parameters` lists their names in BLAS order."""

    def __init__(
        self, routine: str, standard: str, dtype: DType, parameters: tuple[str, ...]
    ) -> None:
        self.routine = routine
        self.dtype = dtype
        self._standard = standard
        self._parameters = parameters

    def label(self, name: str, value: object = ...) -> str:
        given = "" if value is ... else f"={arguments.shown(value)}"
        return f"{name}{given} ({self._standard} argument {self._parameters.index(name) + 1})"

    def refusal(self, name: str, value: object, problem: str, fix: str) -> ArgumentError:
        problem = f"{self.label(name, value)} {problem}"
        return arguments.refusal(self.routine, name, None if value is ... else value, problem, fix)

    def flag(self, name: str, value: object, letters: str) -> str:
        if isinstance(value, str) and len(value) == 1 and value.upper() in letters:
            return value.upper()
        raise self.refusal(name, value, "is not a valid flag", f"Use {arguments.either(letters)}")

    def size(self, name: str, value: object) -> int:
        size = arguments.integer(self.routine, name, value, self.label(name, value))
        if not 0 <= size < 2**63:
            problem = "is negative" if size < 0 else "does not fit 64 bits"
            raise self.refusal(name, size, problem, "Use a value from 0 to 2^63 - 1")
        return size

    def scalar(self, name: str, given: Any, real: bool = False) -> complex:
        value = unwrap_scalar(self.routine, name, given)
        if isinstance(value, complex) and (real or self.dtype.kind != "c"):
            reason = "must be real" if real else "the routine is real"
            raise DTypeError(f"{self.routine}: {self.label(name, value)} is complex, but {reason}.")
        return arguments.rounded(self.routine, name, value, self.dtype)

    def matrix(
        self, stored: MatrixLayout, buffer: Operand, ld: Any, batch: Batch | None
    ) -> Operand:
        """The column-major matrix, or batch of them, that the routine addresses in `buffer`."""
        name, rows, columns = stored[:3]
        self._check_buffer(name, buffer)
        ld = self._leading_dimension(stored, ld)
        count, stride = batch or Batch(1, 0)
        needed = (count - 1) * stride + (columns - 1) * ld + rows if rows * columns * count else 0
        if buffer.shape[0] < needed:
            spacing = f", {count} times with stride_{name}={stride}" if batch else ""
            raise arguments.refusal(
                self.routine,
                name,
                buffer.shape[0],
                f"{self.label(name)} has {buffer.shape[0]} elements, which is too short",
                f"{stored.why} with ld{name}={ld}{spacing}, so it needs at least {needed}",
            )
        axes = [(count, stride), (rows, 1), (columns, ld)][0 if batch else 1 :]
        # Lengths and strides that address nothing may be of any size, so they are not kept.
        shape = tuple(n if needed else min(n, 1) for n, _ in axes)
        strides = tuple(step * self.dtype.itemsize if n > 1 and needed else 0 for n, step in axes)
        if isinstance(buffer, View):
            return buffer.window(shape, strides)
        return np.lib.stride_tricks.as_strided(buffer, shape, strides)

    def _check_buffer(self, name: str, buffer: Operand) -> None:
        if buffer.dtype != self.dtype:
            fits = BLAS_TYPES.get(buffer.dtype)
            other = f" {fits.letter}{self.routine[1:]} takes {buffer.dtype}." if fits else ""
            raise DTypeError(
                f"{self.routine}: {self.label(name)} has type {buffer.dtype}, but must have type "
                f"{self.dtype}.{other}"
            )
        flat = "Pass a one-dimensional contiguous array"
        if len(buffer.shape) != 1:
            fix = f"{flat}. For a block, pass the whole matrix's buffer from the block's offset"
            raise self.refusal(name, ..., f"has shape {buffer.shape}", fix)
        if buffer.shape[0] > 1 and buffer.strides[0] != self.dtype.itemsize:
            problem = f"is not contiguous: its stride is {buffer.strides[0]} bytes"
            raise self.refusal(name, ..., problem, flat)
        if isinstance(buffer, View) and buffer.conj:
            raise self.refusal(name, ..., "is a conjugated view", f"Pass {name}.copy()")
        if isinstance(buffer, View) and buffer.size and not device_copy.is_plain(buffer):
            problem = f"is misaligned: it starts at address {buffer.ptr:#x}"
            fix = f"A device buffer of {self.dtype} must be aligned to {self.dtype.itemsize} bytes"
            raise self.refusal(name, ..., problem, fix)

    def _leading_dimension(self, stored: MatrixLayout, value: object) -> int:
        name, least = f"ld{stored.name}", max(stored.rows, 1)
        ld = arguments.integer(self.routine, name, value, self.label(name, value))
        if ld < least:
            fix = f"{stored.why}, so {name} must be at least {least}"
            if stored.other_flag and ld >= max(stored.columns, 1):
                fix += f". {name}={ld} would fit {stored.other_flag}"
            raise self.refusal(name, ld, "is too small", fix)
        return self.size(name, ld)

    def output(self, name: str, matrix: Operand, batch: Batch | None, **inputs: Operand) -> None:
        if batch and overlaps_itself(matrix.shape, matrix.strides, self.dtype.itemsize):
            span = matrix.shape[-1] * max(matrix.strides[-1] // self.dtype.itemsize, 1)
            fix = f"stride_{name}={max(span, matrix.shape[-2])} would keep them apart"
            raise self.refusal(f"stride_{name}", batch.stride, "makes the results overlap", fix)
        check_writable(self.routine, name, matrix)
        for other, operand in inputs.items():
            if may_overlap(region(matrix), region(operand)):
                fix = f"Use disjoint blocks, or pass a copy of {other}"
                raise self.refusal(name, ..., f"overlaps {self.label(other)}", fix)
