"""The proof of rotmg.cu. It has a case for each form of the rotation."""

from typing import Any

import numpy as np

from gpulinalg._backends.cuda.kernels.jit.trial import Trial, element_type
from gpulinalg._routines.blas1 import ROTMG

_UNSET = 7
# d1, d2, x1 and y1, and then what they and param must hold. The last rescales each weight twice.
_CASES = [
    ((4, 1, 1, 0), (4, 1, 1, 0, -2, _UNSET, _UNSET, _UNSET, _UNSET)),
    ((8, 2, 1, 1), (6.4, 1.6, 1.25, 1, 0, _UNSET, -1, 0.25, _UNSET)),
    ((2, 8, 1, 1), (6.4, 1.6, 1.25, 1, 1, 0.25, _UNSET, _UNSET, 1)),
    ((-1, 1, 1, 1), (0, 0, 0, 1, -1, 0, 0, 0, 0)),
    ((2**51, 2**-49, 2**-24, 2**25), (6.4, 0.4, 1.25, 2**25, -1, 2**24, -(2**25), 2**-27, 2**-24)),
]


def prove_rotmg(trial: Trial, macros: dict[str, Any]) -> None:
    dtype = element_type(macros)
    for given, expected in _CASES:
        numbers = np.array([*given, *[_UNSET] * 5], dtype)
        buffers = np.split(numbers, range(1, 5))
        trial.backend.call(ROTMG[dtype], *map(trial.twin, buffers))
        numbers[:] = expected
        trial.compare("a modified rotation")
