"""Column-major matrices in flat buffers, as the routines in BLAS order take them."""

import numpy as np

from gpulinalg._base.dtypes import HostArray


def matrices_in(flat: HostArray, shape: tuple[int, int, int], ld: int, stride: int) -> HostArray:
    """Return a view of the buffer's matrices. `shape` is the count, the rows and the columns."""
    count, rows, columns = shape
    if count * rows * columns and (count - 1) * stride + (columns - 1) * ld + rows > len(flat):
        raise IndexError(f"{len(flat)} elements cannot hold {shape} with ld={ld}.")
    byte_strides = [elements * flat.strides[0] for elements in (stride, 1, ld)]
    return np.lib.stride_tricks.as_strided(flat, shape, byte_strides)


def as_flagged(flag: str, matrices: HostArray) -> HostArray:
    """Return op(matrices) for BLAS's flag N, T or C. Applying it twice gives the original."""
    flag = flag.upper()
    if flag == "N":
        return matrices
    return matrices.mT.conj() if flag == "C" else matrices.mT
