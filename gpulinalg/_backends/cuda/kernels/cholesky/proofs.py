"""The proofs of the Cholesky kernels."""

from typing import Any

import numpy as np

from gpulinalg._backends.cuda.kernels.jit.trial import (
    Trial,
    element_strides_of,
    element_type,
    in_double,
    require,
)
from gpulinalg._backends.cuda.kernels.triangular.proofs import dominant_triangles
from gpulinalg._backends.seam.descriptors import Factor
from gpulinalg._base import tuning
from gpulinalg._base.dtypes import DType

_SLACK = 500  # in eps


def _factor(trial: Trial, dtype: DType, count: int, n: int) -> None:
    """Factor a column-major stack out of place, a row-major one in place, then a bad pivot."""
    factor = in_double(dominant_triangles(trial, count, n, dtype))
    factor[:, range(n), range(n)] = abs(factor.diagonal(0, 1, 2))
    lower_part = np.where(np.tri(n, dtype=bool), factor @ factor.mT.conj(), np.nan)
    for in_place in (False, True):
        x = trial.stack(count, n, n, dtype)
        a, x = (x.mT, x.mT) if in_place else (trial.stack(count, n, n, dtype), x)
        a[...] = lower_part.conj() if in_place else lower_part
        conjugate = in_place and dtype.kind == "c"
        call = Factor(dtype, count, n, n, conjugate, element_strides_of(a), element_strides_of(x))
        failed = trial.backend.factor(call, trial.twin(a), trial.twin(x))()
        require(not failed, "it refused a positive definite matrix")
        x[...] = factor
        trial.compare(f"a Cholesky factor of size {n}", _SLACK)
    a[...] = lower_part
    a[-1, -1, -1] = -1
    require(trial.backend.factor(call, trial.twin(a), trial.twin(x))(), "it missed a bad pivot")
    trial.adopt(x)
    trial.compare("a bad pivot")


def prove_small_cholesky(trial: Trial, macros: dict[str, Any]) -> None:
    for n in (macros["SIZE"] - 1, macros["SIZE"]):
        _factor(trial, element_type(macros), 2 * macros["THREADS"] // macros["SIZE"] + 1, n)


def prove_block_cholesky(trial: Trial, macros: dict[str, Any]) -> None:
    n = macros["SIDE"] * macros["TILES"] - 1
    _factor(trial, element_type(macros), 3 if tuning.whole_cholesky_pays(3, n) else 16, n)


def prove_tiled_cholesky(trial: Trial, macros: dict[str, Any]) -> None:
    _factor(trial, element_type(macros), 2, 139)
