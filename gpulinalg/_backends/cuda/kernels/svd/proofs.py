"""The proofs of gebrd.cu and bidiagonal.cu."""

from typing import Any

import numpy as np

from gpulinalg._backends.cuda.kernels.eigh.proofs import merged_vectors
from gpulinalg._backends.cuda.kernels.jit.trial import Trial, element_type, in_double, require
from gpulinalg._backends.seam.jobs.tridiagonal import MergeTree
from gpulinalg._base.dtypes import DType, HostArray

_SLACK = 200  # in eps, of the largest element


def _reflected(a: HostArray, reflectors: HostArray, taus: HostArray) -> HostArray:
    """Apply the reflectors of each side, as gebrd has stored them."""
    m, n = a.shape
    for at, (left, right) in enumerate(taus):
        u = np.where(np.arange(m) >= at, reflectors[:, at], 0)
        v = np.where(np.arange(n) > at, reflectors[at], 0)
        a = a - np.outer(left.conj() * u, u.conj() @ a)
        a = a - np.outer(a @ v.conj(), right * v)
    return a


def _reduce(trial: Trial, dtype: DType, m: int, n: int, steps: int, scale: float) -> None:
    """Take some steps, and require Q^H A P to be what the job says."""
    if (needs := trial.backend.gebrd_needs(dtype, m, n)) is None:
        return
    a = trial.stack(1, m, n, dtype)[0]
    given = in_double(a)
    a *= scale
    bands, taus = np.zeros((steps, 2), order="F"), np.zeros((steps, 2), dtype, "F")
    messages, tiles = (np.zeros(size // 8) for size in needs)
    twin, room = trial.twin, trial.twin(tiles) if tiles.size else None
    # A process with part of the GPU may be refused the launch, and never makes it.
    if not trial.backend.gebrd(twin(a), steps, twin(bands), twin(taus), twin(messages), room):
        return
    for each in (a, bands, taus, messages, *([tiles] if tiles.size else [])):
        trial.adopt_only(each)
    trial.compare(f"a reduction of {m} x {n}")

    d, e = np.pad(bands / scale, ((0, m - steps), (0, 0))).T[..., None]
    expected = d * np.eye(m, n) + e * np.eye(m, n, 1) + 0j
    expected[steps:, steps:] = in_double(a[steps:, steps:]) / scale
    error = abs(_reflected(given, in_double(a), in_double(taus)) - expected).max()
    bound = _SLACK * np.finfo(dtype).eps * abs(expected).max()
    require(error < bound, f"a reduction of {m} x {n} is off by {error:.1e}")


def prove_gebrd(trial: Trial, macros: dict[str, Any]) -> None:
    dtype = element_type(macros)
    tiny = float(2.0 ** (np.finfo(dtype).minexp * 2 // 3))  # Its square underflows.
    # The second is too large for the shared memory of the few blocks that a trial has.
    m, n, steps = (75, 41, 41) if macros["IN_SHARED"] else (531, 501, 3)
    _reduce(trial, dtype, m, n, steps, tiny)


def prove_bidiagonal(trial: Trial, macros: dict[str, Any]) -> None:
    """Decompose a matrix with a repeated block, a zero on its diagonal and a graded segment."""
    n = 171
    d, e = (np.arange(n) % 21 - 10.5) / 8, trial.rng.choice([-1, 1], n - 1) / 8
    d[50], e[20], e[146] = 0, 1e-9, 0
    for band in (d, e):
        band[147:] *= 1e-3 ** np.arange(len(band) - 147)
    matrix, values = np.diag(d) + np.diag(e, 1), np.zeros(n)
    tree = MergeTree.of(n, is_bidiagonal=True)
    record = np.zeros(tree.record_length)
    trial.backend.tridiagonal_values(tree, *map(trial.twin, (d, e, values, record)))
    trial.adopt(values)
    # The values come first, since a faulty sort would leave the vectors' kernel wild indices.
    exact, eps = np.linalg.svdvals(matrix)[::-1], np.finfo(float).eps
    require(np.allclose(values, exact, 1e-6, 1e-100), "a singular value is wrong")
    u, v = (merged_vectors(trial, tree._replace(is_left=x), record) for x in (True, False))
    trial.compare(f"a bidiagonal SVD of size {n}")
    error = abs(np.hstack([matrix @ v - u * values, u.T @ u - np.eye(n), v.T @ v - np.eye(n)]))
    require(error.max() < _SLACK * eps, f"a singular vector is off by {error.max():.1e}")
