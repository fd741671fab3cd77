"""The proof of eigh.cu."""

from typing import Any

import numpy as np

from gpulinalg._backends.cuda.kernels.jit.trial import (
    Trial,
    element_type,
    in_double,
    require,
)
from gpulinalg._base.dtypes import DType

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
