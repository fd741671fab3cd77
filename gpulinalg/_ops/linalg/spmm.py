"""The product of a sparse CSR matrix from SciPy or CuPy with a dense block, for gl.lobpcg."""

from typing import Any, NamedTuple

import numpy as np

from gpulinalg._backends.seam.protocol import Backend, backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import DType
from gpulinalg._ops.arrays import device_copy, matrices, placement
from gpulinalg._ops.checks import arguments
from gpulinalg._ops.checks.operands import Operand, as_operand


class Csr(NamedTuple):
    starts: Operand
    indices: Operand
    values: Operand

    def on(self, backend: Backend, dtype: DType) -> "Csr":
        """Return the matrix as packed vectors on the device, with values of `dtype`."""
        index = np.result_type(self.starts.dtype, self.indices.dtype, np.int32)
        parts = (
            placement.place(backend, *pair)
            for pair in zip(self, (index, index, dtype), strict=True)
        )
        return Csr(
            *(x if x.strides == (x.dtype.itemsize,) else device_copy.duplicate(x) for x in parts)
        )

    def times(self, x: View) -> View:
        """Return the product with `x`, a plain matrix of the same type.

        This matrix must be square, and on the device.
        """
        backend = backend_of(x)
        x = device_copy.duplicate(x) if x.conj else x
        order = matrices.result_order(x.shape, x.strides)
        result = device_copy.empty(backend, x.shape, x.dtype, order)
        starts, indices, values = (part for part in self if isinstance(part, View))
        backend.sparse_product(result, starts, indices, values, x)
        return result


def as_csr(routine: str, name: str, matrix: Any) -> Csr:
    """Convert to CSR and check the indices, but move nothing to the device yet.

    A bad index would make the kernel read outside its arrays.
    """
    csr = matrix.tocsr()
    starts, indices = csr.indptr, csr.indices
    rows, columns = csr.shape
    count = int(starts[-1]) if len(starts) == rows + 1 else -1
    valid = 0 <= count <= min(len(indices), len(csr.data)) and int(starts[0]) == 0
    valid = valid and not (starts[1:] < starts[:-1]).any()
    if not valid or (count and not 0 <= indices[:count].min() <= indices[:count].max() < columns):
        problem = f"{name} is a damaged sparse matrix, whose indices do not fit its shape"
        raise arguments.refusal(routine, name, None, problem, "Build it again from valid indices")
    return Csr(*(as_operand(routine, name, x) for x in (starts, indices[:count], csr.data[:count])))
