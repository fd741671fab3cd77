"""The proofs of gebrd.cu, gebrd_panel.cu and bidiagonal.cu."""

from typing import Any

import numpy as np

from gpulinalg._backends.cuda.kernels.eigh.proofs import merged_vectors
from gpulinalg._backends.cuda.kernels.jit.trial import (
    Trial,
    element_type,
    in_double,
    require,
    tiny_scale,
)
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


def _new_results(dtype: DType, steps: int) -> tuple[HostArray, HostArray]:
    return np.zeros((steps, 2), order="F"), np.zeros((steps, 2), dtype, "F")


def _adopt(trial: Trial, a: HostArray, *others: HostArray) -> None:
    for each in (a, *others):
        trial.adopt_only(each)
    trial.compare("a reduction of {} x {}".format(*a.shape))


def _require_reduced(given: HostArray, a: HostArray, bands: HostArray, taus: HostArray) -> None:
    """Require Q^H A P to be what the job says, after some steps on a tiny multiple of `given`."""
    (m, n), steps, scale = a.shape, len(bands), tiny_scale(a.dtype)
    d, e = np.pad(bands / scale, ((0, m - steps), (0, 0))).T[..., None]
    expected = d * np.eye(m, n) + e * np.eye(m, n, 1) + 0j
    expected[steps:, steps:] = in_double(a[steps:, steps:]) / scale
    error = abs(_reflected(given, in_double(a), in_double(taus)) - expected).max()
    bound = _SLACK * np.finfo(a.dtype).eps * abs(expected).max()
    require(error < bound, f"a reduction of {m} x {n} is off by {error:.1e}")


def prove_gebrd(trial: Trial, macros: dict[str, Any]) -> None:
    dtype, twin = element_type(macros), trial.twin
    # The second is too large for the shared memory of the few blocks that a trial has.
    m, n, steps = (75, 41, 41) if macros["IN_SHARED"] else (531, 501, 3)
    if (needs := trial.backend.gebrd_needs(dtype, m, n)) is None:
        return
    a, (bands, taus) = trial.stack(1, m, n, dtype)[0], _new_results(dtype, steps)
    given = in_double(a)
    a *= tiny_scale(dtype)
    messages, tiles = (np.zeros(size // 8) for size in needs)
    room = twin(tiles) if tiles.size else None
    # A process with part of the GPU may be refused the launch, and never makes it.
    if trial.backend.gebrd(twin(a), steps, twin(bands), twin(taus), twin(messages), room):
        _adopt(trial, a, bands, taus, messages, *([tiles] if tiles.size else []))
        _require_reduced(given, a, bands, taus)


def prove_gebrd_panel(trial: Trial, macros: dict[str, Any]) -> None:
    dtype, backend, width = element_type(macros), trial.backend, macros["WIDTH"]
    # Each block has more columns than stages. Some threads have two chunks of one, if that fits.
    n, heights = width + 4 * macros["MOST_STAGES"] + 1, [x // dtype.itemsize for x in (8448, 4096)]
    if not (m := next((x for x in heights if backend.offers_gebrd_panel(dtype, x, n)), 0)):
        return
    a, (bands, taus) = trial.stack(1, m, n, dtype, pad=4)[0], _new_results(dtype, width)
    given = in_double(a)
    a *= tiny_scale(dtype)
    terms = np.zeros((m + 4, 4 * width), dtype, "F")[:m]
    messages = np.zeros(backend.gebrd_panel_bytes(dtype, m) // 8)
    if backend.gebrd_panel(trial.twin(a), 0, *map(trial.twin, (bands, taus, terms, messages))):
        _adopt(trial, a, bands, taus, terms, messages)
        a[width:, width:] -= terms[width:, : 2 * width] @ terms[width:n, 2 * width :].T
        _require_reduced(given, a, bands, taus)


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
