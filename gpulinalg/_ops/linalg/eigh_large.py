"""eigh of large matrices: Householder's reduction, divide and conquer, and the way back."""

from typing import TypeAlias

from gpulinalg._backends.seam.protocol import Backend
from gpulinalg._backends.seam.view import View
from gpulinalg._base import tuning
from gpulinalg._base.dtypes import DType
from gpulinalg._ops.arrays import device_copy, matrices
from gpulinalg._ops.linalg import eigh_interval, sytrd, tridiagonal
from gpulinalg._ops.linalg.products import item

# The indices of some eigenpairs, or the bounds of those with low < w <= high.
Wanted: TypeAlias = range | tuple[float, float]


def suits(backend: Backend, dtype: DType, n: int) -> bool:
    if not tuning.large_eigh_pays(dtype, n):
        return False
    return sytrd.offers(backend, dtype, n) and tridiagonal.offers(backend, n)


def _indices(wanted: Wanted, values: View) -> range:
    if isinstance(wanted, range):
        return wanted
    return eigh_interval.indices_within(wanted, eigh_interval.on_host(values))


def diagonalise(stack: View, values: View, wanted: Wanted) -> bool:
    """Write all the eigenvalues of a stack, and overwrite its wanted columns with their vectors.

    Return False, with the stack spoilt, if the process has too little of the GPU.
    """
    count, n, _ = stack.shape
    for at in range(count):
        a = item(stack, at)
        if (reduced := sytrd.reduce(a)) is None:
            return False
        solved = tridiagonal.Eigenproblem(reduced.diagonal, reduced.couplings)
        device_copy.copy(item(values, at), solved.values)
        if columns := _indices(wanted, item(values, at)):
            vectors = solved.vectors(columns)
            if vectors.dtype != a.dtype:
                vectors = device_copy.duplicate(vectors, a.dtype, "F")
            sytrd.multiply_by_q(reduced, vectors)
            device_copy.copy(matrices.block(a, range(n), columns), vectors)
            del vectors  # The next matrix needs the room.
    return True
