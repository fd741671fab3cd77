"""The proofs of sytrd_panel.cu and sytrd_rest.cu."""

from typing import Any

import numpy as np

from gpulinalg._backends.cuda.kernels.jit.trial import (
    Trial,
    element_type,
    in_double,
    require,
    tiny_scale,
)
from gpulinalg._base.dtypes import DType, HostArray

_SLACK = 200  # in eps, of the largest element


def _reflected(a: HostArray, reflectors: HostArray, tau: HostArray) -> HostArray:
    """Apply the reflectors to both sides of a Hermitian matrix."""
    for at, scale in enumerate(tau):
        v = np.where(np.arange(len(a)) > at, reflectors[:, at], 0)
        a = a - np.outer(a @ v, scale * v.conj())
        a = a - np.outer(scale.conj() * v, v.conj() @ a)
    return a


def _reduce(trial: Trial, dtype: DType, n: int, width: int | None, scale: float = 1) -> None:
    """Reduce a panel, or all if `width` is None, and require Q^H A Q to be what the job says."""
    lower = np.tril(in_double(trial.integers((n, n), dtype)))
    given, count = lower + lower.T.conj(), width or n - 1
    a = np.asfortranarray(np.where(np.tri(n, dtype=bool), given * scale, np.nan), dtype)
    d, e, tau = np.zeros(n), np.zeros(count), np.zeros(count, dtype)
    w = np.zeros((n, count), dtype, "F")
    messages = np.zeros(trial.backend.sytrd_message_bytes(dtype, n) // 8)
    results = trial.twin(d), trial.twin(e), trial.twin(tau), trial.twin(w) if width else None
    # A process with part of the GPU may be refused the launch, and never makes it.
    if not trial.backend.sytrd(trial.twin(a), 0, *results, trial.twin(messages)):
        return
    for each in (a[:, :count], d, e, tau, *([w] if width else [])):
        trial.adopt_only(each)
    trial.adopt(messages)
    trial.compare(f"a reduction of size {n}")

    v, w = np.tril(in_double(a[:, :count]), -1), in_double(w) / scale
    expected = np.diag(d / scale + 0j) + np.diag(np.pad(e / scale, (0, n - 1 - count)), -1)
    if width:
        expected[count:, count:] = (given - v @ w.T.conj() - w @ v.T.conj())[count:, count:]
    error = abs(np.tril(_reflected(given, v, in_double(tau)) - expected)).max()
    bound = _SLACK * np.finfo(dtype).eps * abs(expected).max()
    require(error < bound, f"a reduction of size {n} is off by {error:.1e}")


def prove_sytrd_panel(trial: Trial, macros: dict[str, Any]) -> None:
    dtype, width = element_type(macros), macros["WIDTH"]
    _reduce(trial, dtype, 251, width)
    _reduce(trial, dtype, width + 3, width, tiny_scale(dtype))


def prove_sytrd_rest(trial: Trial, macros: dict[str, Any]) -> None:
    dtype = element_type(macros)
    _reduce(trial, dtype, 61, None)
    _reduce(trial, dtype, 3, None, tiny_scale(dtype))
