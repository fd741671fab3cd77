"""Blocks of vectors that carry their images under A and B, and their B-orthonormalisation.

Small matrices are handled on the host, in double precision.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpulinalg._api.linalg import gemm, gram, norm
from gpulinalg._array.array import Array
from gpulinalg._array.creation import asarray, empty
from gpulinalg._base.dtypes import HostArray
from gpulinalg._solvers.operators import Apply
from gpulinalg.errors import ConvergenceError, NotPositiveDefiniteError

_MAX_PASSES = 4


class Block(NamedTuple):
    """V, A V and B V, as the first `width` columns of arrays. For B = I there is no third."""

    arrays: tuple[Array, ...]
    width: int

    @classmethod
    def of(cls, v: Array, av: Array, bv: Array) -> "Block":
        return cls((v, av) if bv is v else (v, av, bv), v.shape[1])

    def parts(self) -> tuple[Array, Array, Array]:
        v, av, *bv = (array[:, : self.width] for array in self.arrays)
        return v, av, bv[0] if bv else v

    def times(self, small: HostArray, room: int) -> "Block":
        """Return the block times a small matrix, with `room` for that many more columns."""
        first, width = self.arrays[0], small.shape[1]
        factor = asarray(small, first.dtype)
        shape = len(first), width + room
        results = tuple(empty(shape, first.dtype, order="F") for _ in self.arrays)
        for array, result in zip(self.arrays, results, strict=True):
            gemm(array[:, : self.width], factor, out=result[:, :width])
        return Block(results, width)

    def extended(self, other: "Block") -> "Block":
        """Append the columns of `other`, in the room that `times` has left."""
        width = self.width + other.width
        for array, more in zip(self.arrays, other.arrays, strict=True):
            array[:, self.width : width] = more
        return Block(self.arrays, width)


def fetched(small: Array) -> HostArray:
    """Download a small matrix in double precision. Raise if it holds NaN or Inf."""
    values = small.get()
    if not np.isfinite(values).all():
        raise ConvergenceError(
            "lobpcg: the iteration met NaN or Inf. Check x, and what a, b and the preconditioner "
            "hold or return."
        )
    return values.astype(np.result_type(values, float))


def inner(left: Array, right: Array) -> Array:
    product: Array = gram(left) if left is right else left.H @ right
    return product


def hermitian(matrix: HostArray) -> HostArray:
    """Return the Hermitian part of a matrix."""
    result: HostArray = (matrix + matrix.conj().T) / 2
    return result


def not_definite() -> NotPositiveDefiniteError:
    return NotPositiveDefiniteError(
        "lobpcg: b is not Hermitian and positive definite, or is singular to rounding."
    )


def _whitening(overlap: HostArray, rounding: float) -> tuple[HostArray, bool]:
    """Return T with T^H overlap T = I, and whether it is accurate enough to need no second pass.

    Directions that are lost to rounding are dropped, so T may have fewer columns than rows.
    """
    squares = overlap.diagonal().real
    scales = np.divide(1, np.sqrt(abs(squares)), out=np.zeros(len(squares)), where=squares != 0)
    values, vectors = np.linalg.eigh(hermitian(overlap) * np.outer(scales, scales))
    if values[0] < -(rounding**0.5) * abs(values).max():
        raise not_definite()
    kept = values > 8 * rounding * values[-1]
    transform = scales[:, None] * vectors[:, kept] / np.sqrt(values[kept])
    return transform, bool(values[0] > 0.1)


def orthonormalised(
    w: Array, b: Apply | None, bases: Sequence[Block] = (), lengths: HostArray | None = None
) -> tuple[Array, Array]:
    """Return W and B W, where W is a B-orthonormal basis of what `w` adds to `bases`.

    W may have no columns. `w` is overwritten, and `lengths` are its column norms if known. A pass
    that cancels much leaves errors that are large beside what remains, so it is repeated.
    """
    rounding = float(np.finfo(w.dtype).eps)
    lengths = fetched(norm(w, axis=0)) if lengths is None else lengths
    if not np.all((rounding < lengths) & (lengths < 1 / rounding)):  # Squares must stay in range.
        w /= np.where(lengths > 0, lengths, 1).astype(w.dtype)
    for _ in range(_MAX_PASSES):
        shares = []
        for basis in bases:
            v, _, bv = basis.parts()
            shares.append(bv.H @ w)
            gemm(v, shares[-1], alpha=-1, beta=1, out=w)
        bw = b(w) if b else w
        overlap = fetched(inner(w, bw))
        removed = sum(
            (np.square(abs(fetched(x))).sum(axis=0) for x in shares), np.zeros(len(overlap))
        )
        # What is left of a column that lay in the basis is rounding error.
        alive = abs(overlap.diagonal()) > (8 * rounding) ** 2 * removed
        transform, is_final = _whitening(overlap * np.outer(alive, alive), rounding)
        factor = asarray(transform, w.dtype)
        w = w @ factor
        if not w.size or (is_final and (overlap.diagonal().real > 0.1 * removed).all()):
            return w, (bw @ factor if b else w)
    nothing = w[:, :0]
    return nothing, nothing
