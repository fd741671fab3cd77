"""Cheap checks of an eigendecomposition or an SVD, whose vendor routines can be silently wrong.

The residual and the loss of orthogonality are each multiplied by a few random vectors, the probes.
That takes O(n^2) work (Freivalds, 1977). Eigenvalues with no vectors are checked by their sums.
"""

import numpy as np

from gpulinalg._backends.seam.protocol import Backend, backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base import tracing
from gpulinalg._base.dtypes import BLAS_TYPES, DType, HostArray
from gpulinalg._ops.arrays import device_copy, host_copy, matrices, placement
from gpulinalg._ops.linalg.gemm import dispatch

_PROBES = 8
# An element of an error times the probes may reach this many eps, times the root of the size. For
# an error that is spread evenly, that is under LAPACK's limit.
_LIMIT = 15


def scratch_bytes(n: int, dtype: DType) -> int:
    """Return the scratch memory that the check of one eigendecomposition takes."""
    return 4 * n * min(n, _PROBES) * dtype.itemsize


def _make_probes(backend: Backend, key: bytes) -> View:
    """Make orthogonal columns with elements of about 1. For a small matrix, they span the space.

    `key` is the type's character followed by the number of rows.
    """
    n, dtype = int(key[1:]), np.dtype(key[:1].decode())
    basis = np.linalg.qr(np.random.default_rng(0).standard_normal((n, min(n, _PROBES)))).Q
    probes = device_copy.workspace(backend, basis.shape, dtype)
    host_copy.send(probes, basis * n**0.5)
    return probes


def _probes_for(matrix: View) -> View:
    backend = backend_of(matrix)
    key = f"{matrix.dtype.char}{matrix.shape[-1]}".encode()
    return _make_probes(backend, key) if tracing.watchers() else backend.kept(_make_probes, key)


def _multiply(a: View, b: View, out: View, alpha: float = 1.0, beta: float = 0.0) -> None:
    dispatch.gemm(a, b, alpha, beta, out, "auto")


def _reduced(kind: str, a: View, kept_axes: int) -> HostArray:
    backend = backend_of(a)
    real = BLAS_TYPES[a.dtype].real
    # A workspace has two axes or more.
    found = device_copy.workspace(backend, (1, *a.shape[:kept_axes]), real)
    backend.reduce(kind, found.window(found.shape[1:], found.strides[1:]), a, a)
    return np.asarray(placement.to_host(found)[0])


def _tolerance(values: HostArray) -> float:
    return _LIMIT * float(np.finfo(values.dtype).eps)


def _largest(values: HostArray) -> HostArray:
    """Return the largest magnitude in each row, which is sorted but for rounding.

    It is capped, because an Inf would excuse every error.
    """
    ends = np.maximum(abs(values[..., 0]), abs(values[..., -1]))
    return np.asarray(np.minimum(ends, np.finfo(values.dtype).max))


class EigenpairCheck:
    """A check of the eigenpairs of a stack in the safe range.

    Make it before the routine destroys the matrices. With X for the probes, it compares [A X, X]
    with V [diag(w) V^H X, V^H X].
    """

    def __init__(self, a: View) -> None:
        backend = backend_of(a)
        count, n, _ = a.shape
        self._vectors, self._probes = a, _probes_for(a)
        width = self._probes.shape[1]
        self._scratch = device_copy.workspace(backend, (count, n, 4 * width), a.dtype)
        _multiply(a, self._probes, self._blocks(0))
        second = self._blocks(1)
        backend.copy(second, device_copy.broadcast(self._probes, second.shape))

    def _blocks(self, first: int, number: int = 1) -> View:
        """Return adjacent blocks of the scratch, which has four of the probes' shape."""
        n, width = self._probes.shape
        columns = range(first * width, (first + number) * width)
        return matrices.block(self._scratch, range(n), columns)

    def judge(self, values: View) -> tuple[HostArray, HostArray]:
        """Return whether each matrix is right, and the values."""
        vectors = self._vectors
        scaled, projected = self._blocks(2), self._blocks(3)
        _multiply(vectors.adjoint(), self._probes, projected)
        value_of_row = values.window(projected.shape, (*values.strides, 0))
        backend_of(vectors).combine("*", scaled, projected, value_of_row)
        errors = self._blocks(0, 2)
        _multiply(vectors, self._blocks(2, 2), errors, -1.0, 1.0)

        count, n, _ = errors.shape
        size = errors.dtype.itemsize
        length = self._probes.size
        halves = errors.window((count, 2, length), (errors.strides[0], length * size, size))
        residual, loss = _reduced("largest", halves, 2).T
        found = placement.to_host(values)
        limit = _tolerance(found) * n**0.5
        return (loss <= limit) & (residual <= limit * _largest(found)), found


class EigenvalueCheck:
    """A check of eigenvalues by the trace and the Frobenius norm, used like `EigenpairCheck`."""

    def __init__(self, a: View) -> None:
        diagonal = a.diagonal().stored_part(0)
        self._traces, self._norms = _reduced("sum", diagonal, 1), _reduced("norm", a, 1)

    def judge(self, values: View) -> tuple[HostArray, HostArray]:
        found = placement.to_host(values)
        wide = found.astype(float)
        with np.errstate(all="ignore"):
            traces = np.einsum("ij->i", wide)
            norms = np.einsum("ij,ij->i", wide, wide) ** 0.5
            errors = np.maximum(abs(traces - self._traces), abs(norms - self._norms))
            return errors / (_tolerance(found) * found.shape[1]) <= _largest(found), found


class SvdCheck:
    """A check of the SVD of one matrix, which is in the safe range and not wide.

    Make it before the routine destroys the matrix.
    """

    def __init__(self, a: View) -> None:
        self._probes = _probes_for(a)
        width = self._probes.shape[1]
        # Three blocks for errors, padded below with zeros, and two for products.
        self._scratch = device_copy.workspace(backend_of(a), (5, a.shape[0], width), a.dtype)
        self._blocks = [block for (block,) in matrices.each_matrix(self._scratch)]
        device_copy.fill(self._scratch, 0)
        _multiply(a, self._probes, self._blocks[0])

    def _subtract_from_probes(self, q: View, probes: View, block: View, projected: View) -> View:
        """Write X - Q^H Q X to the top of the block, and return Q X."""
        columns = range(probes.shape[1])
        error = matrices.block(block, range(q.shape[1]), columns)
        projected = matrices.block(projected, range(q.shape[0]), columns)
        backend_of(q).copy(error, probes)
        _multiply(q, probes, projected)
        _multiply(q.adjoint(), projected, error, -1.0, 1.0)
        return projected

    def judge(self, u: View, s: View, v: View) -> tuple[bool, HostArray]:
        """Return whether the matrix is U diag(s) V^H, and the values."""
        residual, u_loss, v_loss, u_room, v_room = self._blocks
        self._subtract_from_probes(u, _probes_for(u), u_loss, u_room)
        projected = self._subtract_from_probes(v.adjoint(), self._probes, v_loss, v_room)
        backend_of(s).combine("*", projected, projected, s.window(projected.shape, (*s.strides, 0)))
        _multiply(
            matrices.block(u, range(u.shape[0]), range(s.size)), projected, residual, -1.0, 1.0
        )

        errors = _reduced("largest", self._scratch, 1)[:3]
        found = placement.to_host(s)
        size = max(u.shape[1], u.shape[0] ** 0.5)  # A thin U's errors hardly grow with its height.
        limits = _tolerance(found) * size**0.5 * np.array([_largest(found), 1, 1])
        descend = (np.diff(found, append=0) <= 0).all()
        return bool((errors <= limits).all() and descend), found
