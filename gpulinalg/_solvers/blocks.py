"""Blocks of vectors that carry their images under A and B, and their B-orthonormalisation.

Small matrices are handled on the host, in double precision.
"""

from typing import NamedTuple

import numpy as np

from gpulinalg._array.array import Array
from gpulinalg._array.creation import concat
from gpulinalg._dtypes import HostArray
from gpulinalg._linalg import gemm, gram, norm
from gpulinalg._solvers.operators import Apply
from gpulinalg.errors import ConvergenceError, NotPositiveDefiniteError

_MOST_PASSES = 4


class Block(NamedTuple):
    """V, A V and B V. For B = I, `bv` is `v` itself."""

    v: Array
    av: Array
    bv: Array

    def times(self, small: HostArray) -> "Block":
        small = small.astype(self.v.dtype)
        v = self.v @ small
        return Block(v, self.av @ small, v if self.bv is self.v else self.bv @ small)

    def first(self, count: int) -> "Block":
        v = self.v[:, :count]
        return Block(v, self.av[:, :count], v if self.bv is self.v else self.bv[:, :count])

    def joined(self, other: "Block") -> "Block":
        v = concat([self.v, other.v], axis=1)
        bv = v if self.bv is self.v else concat([self.bv, other.bv], axis=1)
        return Block(v, concat([self.av, other.av], axis=1), bv)


def fetched(small: Array) -> HostArray:
    values = small.get()
    if not np.isfinite(values).all():
        raise ConvergenceError(
            "lobpcg: the iteration met NaN or Inf. Check x, and what a, b and the preconditioner "
            "hold or return."
        )
    return values.astype(np.result_type(values, float))


def inner(left: Array, right: Array) -> HostArray:
    return fetched(gram(left) if left is right else left.H @ right)


def hermitian(matrix: HostArray) -> HostArray:
    result: HostArray = (matrix + matrix.conj().T) / 2
    return result


def not_definite() -> NotPositiveDefiniteError:
    return NotPositiveDefiniteError(
        "lobpcg: b is not Hermitian and positive definite, or is singular to rounding."
    )


def _whitening(overlap: HostArray, rounding: float) -> tuple[HostArray, bool]:
    """T with T^H overlap T = I, less the directions lost to rounding; and if it needs no repeat."""
    squares = overlap.diagonal().real
    scales = np.divide(1, np.sqrt(abs(squares)), out=np.zeros(len(squares)), where=squares != 0)
    values, vectors = np.linalg.eigh(hermitian(overlap) * np.outer(scales, scales))
    if values[0] < -(rounding**0.5) * abs(values).max():
        raise not_definite()
    kept = values > 8 * rounding * values[-1]
    transform = scales[:, None] * vectors[:, kept] / np.sqrt(values[kept])
    return transform, bool(values[0] > 0.1)


def orthonormalised(w: Array, b: Apply | None, basis: Block | None = None) -> tuple[Array, Array]:
    """W and B W, for a B-orthonormal basis of what `w` adds to `basis`. It may have no columns.

    A pass that cancels much leaves errors that are large beside what remains, so it is repeated.
    """
    rounding = float(np.finfo(w.dtype).eps)
    lengths = fetched(norm(w, axis=0))
    w = w / np.where(lengths > 0, lengths, 1).astype(w.dtype)
    for _ in range(_MOST_PASSES):
        removed = np.zeros(w.shape[1])
        if basis:
            parts = basis.bv.H @ w
            gemm(basis.v, parts, alpha=-1, beta=1, out=w)
            removed = np.square(abs(fetched(parts))).sum(axis=0)
        bw = b(w) if b else w
        overlap = inner(w, bw)
        # What is left of a column that lay in the basis is rounding error.
        alive = abs(overlap.diagonal()) > (8 * rounding) ** 2 * removed
        transform, is_final = _whitening(overlap * np.outer(alive, alive), rounding)
        w = w @ transform.astype(w.dtype)
        if not w.size or (is_final and (overlap.diagonal().real > 0.1 * removed).all()):
            return w, bw @ transform.astype(w.dtype) if b else w
    return w[:, :0], w[:, :0]
