"""The proofs of eigh.cu and tridiagonal.cu."""

from typing import Any

import numpy as np

from gpulinalg._backends.cuda.kernels.jit.trial import (
    Trial,
    element_type,
    in_double,
    require,
)
from gpulinalg._backends.seam.jobs.tridiagonal import MergeTree
from gpulinalg._base.dtypes import DType, HostArray

_SLACK = 500  # in eps


def _diagonalise(
    trial: Trial, dtype: DType, count: int, n: int, with_vectors: bool, scale: float = 1
) -> None:
    basis = np.linalg.qr(in_double(trial.integers((count, n, n), dtype))).Q
    spectrum = np.linspace(-1, 2, n) * scale
    a, values = trial.stack(count, n, n, dtype, pad=0), np.zeros((count, n), np.finfo(dtype).dtype)
    a[...] = np.where(np.tri(n, dtype=bool), (basis * spectrum) @ basis.mT.conj(), np.nan)
    # A process with part of the GPU is refused the larger launches, and never makes them.
    launched = trial.backend.eigh_kernel(trial.twin(a), trial.twin(values), with_vectors)
    trial.adopt(a)
    if launched:
        values[...] = spectrum
    trial.compare(f"an eigenproblem of size {n}", _SLACK)
    if launched and with_vectors:
        # Each vector is the known one times a phase, to about eps over the gap between values.
        error = abs(abs(basis.mT.conj() @ a) - np.eye(n)).max()
        require(error < 10 * n * np.finfo(dtype).eps, f"an eigenvector is off by {error:.1e}")


def prove_eigh(trial: Trial, macros: dict[str, Any]) -> None:
    dtype = element_type(macros)
    for count, n, with_vectors in ((1, 7, True), (3, 21, False), (1, 275, True)):
        _diagonalise(trial, dtype, count, n, with_vectors)
    _diagonalise(trial, dtype, 1, 12, True, float(np.finfo(dtype).tiny) ** 0.6)


def merged_vectors(trial: Trial, tree: MergeTree, record: HostArray) -> HostArray:
    """Write the factors of the vectors from a record on the device, and return their product."""
    levels, kept = range(tree.leaf_level, -1, -1), trial.twin(record)
    factors = [np.zeros((tree.size, min(tree.size >> x, tree.n)), order="F") for x in levels]
    trial.backend.leaf_vectors(trial.twin(factors[0]), tree, kept)
    for level, factor in zip(levels[1:], factors[1:], strict=True):
        trial.backend.merge_vectors(trial.twin(factor), tree, kept, level, (0, 0))
    for found in (record, *factors):
        trial.adopt(found)
    vectors = factors[0]
    for factor in factors[1:]:
        size, half = vectors.shape
        merged = vectors.reshape(-1, half, half) @ factor.reshape(size // half, half, -1)
        vectors = merged.reshape(factor.shape)
    return vectors[: tree.n]


def prove_tridiagonal(trial: Trial, macros: dict[str, Any]) -> None:
    """Diagonalise glued Wilkinson matrices, with one weak coupling and one that is zero."""
    n = 171
    d, e = abs(np.arange(n) % 21 - 10) / 8, trial.rng.choice([-1, 1], n - 1) / 8
    e[20], e[146] = 1e-9, 0
    matrix, values = np.diag(d) + np.diag(e, 1) + np.diag(e, -1), np.zeros(n)
    tree = MergeTree.of(n)
    record = np.zeros(tree.record_length)
    trial.backend.tridiagonal_values(tree, *map(trial.twin, (d, e, values, record)))
    vectors = merged_vectors(trial, tree, record)
    values[...] = np.linalg.eigvalsh(matrix)
    trial.compare(f"a tridiagonal eigenproblem of size {n}", _SLACK)
    error = abs(np.hstack([matrix @ vectors - vectors * values, vectors.T @ vectors - np.eye(n)]))
    require(error.max() < _SLACK * np.finfo(float).eps, f"a vector is off by {error.max():.1e}")
