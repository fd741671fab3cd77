"""Finds the elements of a dense matrix or vector in the flat buffer that a routine takes."""

from typing import NamedTuple

import numpy as np

from gpulinalg._base.dtypes import HostArray
from gpulinalg._base.layout import Shape
from gpulinalg._routines.parameters import Buffer
from gpulinalg._routines.sizes import Values, value_of
from gpulinalg.conformance._engine.matrices import used_part


class Layout(NamedTuple):
    stored: HostArray  # a mask of the dense operand's elements that the buffer holds
    positions: HostArray  # their places in the buffer, in the order of the mask

    def read(self, flat: HostArray) -> HostArray:
        """Return the dense operand, with zeros for what is not stored."""
        dense = np.zeros(self.stored.shape, flat.dtype)
        dense[self.stored] = flat[self.positions]
        return dense

    def write(self, flat: HostArray, dense: HostArray) -> None:
        flat[self.positions] = dense[self.stored]


def dense_shape(buffer: Buffer, values: Values) -> Shape:
    rows = value_of(buffer.rows, values)
    if buffer.storage in ("vector", "list"):
        return (rows,)
    batch = (values["batch_count"],) if buffer.is_batched else ()
    return *batch, rows, value_of(buffer.columns, values)


def has_unit_diagonal(buffer: Buffer, values: Values) -> bool:
    return buffer.structure == "triangular" and values.get("diag") == "U"


def layout_of(name: str, buffer: Buffer, values: Values) -> Layout:
    shape = dense_shape(buffer, values)
    stored = np.ones(shape, bool)
    if len(shape) == 1:
        step = values[f"inc{name}"] if buffer.storage == "vector" else 1
        positions = np.arange(shape[0]) * abs(step)
        return Layout(stored, positions[::-1] if step < 0 else positions)

    rows, columns = shape[-2:]
    i, j = np.arange(rows)[:, None], np.arange(columns)
    lower = values.get("uplo") == "L"
    if buffer.structure != "general":
        stored = used_part(rows, lower, has_unit_diagonal(buffer, values))
    if buffer.storage == "packed":
        positions = i + (j * (2 * rows - j - 1) if lower else j * (j + 1)) // 2
    elif buffer.storage == "band":
        if buffer.structure == "general":
            below, above = values["kl"], values["ku"]
        else:
            below, above = (values["k"], 0) if lower else (0, values["k"])
        stored = stored & (i - j <= below) & (j - i <= above)
        positions = above + i - j + j * values[f"ld{name}"]
    else:
        positions = i + j * values[f"ld{name}"]
    if buffer.is_batched:
        positions = positions + np.arange(shape[0])[:, None, None] * values[f"stride_{name}"]
    return Layout(stored, positions[stored])


def layout_after(name: str, buffer: Buffer, values: Values) -> Layout:
    """Return the layout of what the routine may write to an output."""
    return layout_of(name, as_written(buffer, values), values)


def as_written(buffer: Buffer, values: Values) -> Buffer:
    """Return the declaration that describes an output on exit."""
    if buffer.fills_square and buffer.fills_square(values):
        return buffer._replace(structure="general")
    return buffer


def whole(dense: HostArray, buffer: Buffer, values: Values) -> HostArray:
    """Add what one stored triangle stands for: its mirror image, or a unit diagonal."""
    if has_unit_diagonal(buffer, values):
        np.fill_diagonal(dense, 1)
    if buffer.structure in ("symmetric", "hermitian"):
        mirror = dense.T.conj() if buffer.structure == "hermitian" else dense.T
        return np.where(used_part(len(dense), values["uplo"] == "L"), dense, mirror)
    return dense


def extent_of(name: str, buffer: Buffer, values: Values) -> int:
    """Return the length of the shortest buffer that holds the operand."""
    rows, *rest = (value_of(size, values) for size in buffer.stored_shape)
    count = values["batch_count"] if buffer.is_batched else 1
    if 0 in (rows, *rest, count):
        return 0
    if buffer.storage == "vector":
        return int((rows - 1) * abs(values[f"inc{name}"]) + 1)
    if not rest:
        return rows
    last = (count - 1) * values.get(f"stride_{name}", 0)
    return int(last + (rest[0] - 1) * values[f"ld{name}"] + rows)
