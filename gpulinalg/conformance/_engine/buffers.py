"""Column-major matrices in flat buffers, as the routines in BLAS order take them."""

from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

from gpulinalg._base.dtypes import HostArray
from gpulinalg.conformance._engine.case import Case
from gpulinalg.conformance._engine.draws import Options, among, one_in
from gpulinalg.conformance._engine.matrices import used_part
from gpulinalg.conformance._engine.storage import Storage
from gpulinalg.conformance._engine.values import sentinels


class Buffer(NamedTuple):
    flat: HostArray
    ld: int
    stride: int
    storage: Storage


def matrices_in(flat: HostArray, shape: tuple[int, int, int], ld: int, stride: int) -> HostArray:
    """Return a view of the buffer's matrices. `shape` is the count, the rows and the columns."""
    count, rows, columns = shape
    if count * rows * columns and (count - 1) * stride + (columns - 1) * ld + rows > len(flat):
        raise IndexError(f"{len(flat)} elements cannot hold {shape} with ld={ld}.")
    byte_strides = [elements * flat.strides[0] for elements in (stride, 1, ld)]
    return np.lib.stride_tricks.as_strided(flat, shape, byte_strides)


def matrix_in(flat: HostArray, rows: int, columns: int, ld: int) -> HostArray:
    return matrices_in(flat, (1, rows, columns), ld, 0)[0, ...]


def square_in(case: Case, name: str, flat: HostArray) -> HostArray:
    """Return the n x n matrix in a buffer that is laid out like the argument `name`."""
    n = case.arguments["n"]
    return matrix_in(flat, n, n, case.arguments[f"ld{name}"])


def written_triangle(name: str, case: Case) -> HostArray:
    """Return a mask of the buffer's elements that `uplo`, and `diag` if given, allow writing."""
    given = case.arguments
    written = np.zeros(len(given[name]), bool)
    unit = given.get("diag", "N") in "Uu"
    square_in(case, name, written)[...] = used_part(given["n"], given["uplo"] in "Ll", unit)
    return written


def to_buffer(
    matrices: HostArray, on_device: bool, *, pad: int = 0, gap: int = 0, offset: int = 0,
    tight: bool = False,
) -> Buffer:  # fmt: skip
    """Lay matrices out in a buffer of sentinels.

    `pad` lengthens each column, and `gap` each matrix. A `tight` buffer ends with its data.
    """
    count, rows, columns = matrices.shape
    ld = max(rows, 1) + pad
    stride = ld * columns + gap
    spare = gap + ld - rows if tight and matrices.size else 0
    flat = sentinels((count * stride - spare,), matrices.dtype)
    matrices_in(flat, (count, rows, columns), ld, stride)[...] = matrices
    return Buffer(flat, ld, stride, Storage(on_device, margins=(offset,)))


def draw_buffer(draw: st.DrawFn, matrices: HostArray, options: Options) -> Buffer:
    pads = [0, 0, 1, 2, 3, 8, 70 if matrices.shape[-1] < 1000 else 5]
    return to_buffer(
        matrices,
        draw(st.booleans()) if options.on_device is None else options.on_device,
        pad=draw(among(*pads)),
        gap=draw(st.integers(0, 2)) * (len(matrices) > 1),
        offset=draw(st.integers(0, 3)),
        tight="odd_inputs" in options.demands and draw(st.booleans()),
    )


def draw_flag(draw: st.DrawFn, letters: str, options: Options) -> str:
    letter: str = draw(among(*letters))
    return letter.lower() if "odd_inputs" in options.demands and draw(one_in(4)) else letter


def as_flagged(flag: str, matrices: HostArray) -> HostArray:
    """Return op(matrices) for BLAS's flag N, T or C. Applying it twice gives the original."""
    flag = flag.upper()
    if flag == "N":
        return matrices
    return matrices.mT.conj() if flag == "C" else matrices.mT
