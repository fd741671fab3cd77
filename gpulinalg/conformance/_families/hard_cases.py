"""Fixed cases that take the hard matrices down every route of the solves and factorisations."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from gpulinalg._backends.cuda.kernels.triangular.plan import SMALL_SIZES
from gpulinalg._backends.seam.descriptors import WIDEST_SOLVE
from gpulinalg._base import tuning
from gpulinalg._base.dtypes import DType
from gpulinalg.conformance._engine import hard_matrices as hard
from gpulinalg.conformance._engine.case import Case
from gpulinalg.conformance._engine.draws import Options
from gpulinalg.conformance._engine.family import FixedCase
from gpulinalg.conformance._engine.matrices import one_triangle
from gpulinalg.conformance._engine.routes import (
    FEW,
    NORMAL,
    TALL,
    Route,
    fixed_cases_of,
    plain_storages,
)
from gpulinalg.conformance._engine.values import random

_UPPER, _RIGHT = {"lower": False}, {"side": "right"}
_EIGENVALUES, _SINGULAR_VALUES = {"eigvals_only": True}, {"compute_uv": False}
_THIN = {"full_matrices": False}
_ONES = ("triangle of ones",)
_PAST_SOLVE_KERNEL = WIDEST_SOLVE + 76  # Its last block has several panels.
# Past eigh.cu, which ends at 1056 on an H200, or at 672 if complex.
_PAST_EIGH_KERNEL = Route(1200, FEW[:1], alone=True, complex_n=700)
_CHOLESKY_IN_PANELS = Route(
    tuning.MAX_ONE_LAUNCH_CHOLESKY["f"] + 1,
    NORMAL,
    alone=True,
    complex_n=tuning.MAX_ONE_LAUNCH_CHOLESKY["c"] + 1,
)

_USUAL = {
    "trtri": [Route(24), Route(65, batch=40, keywords=_UPPER)],
    "trsm": [Route(40), Route(64, NORMAL, alone=True, sides=2000, keywords=_RIGHT)],
    "cholesky": [Route(24), Route(65, keywords=_UPPER), Route(8, batch=600)],
    "eigh": [Route(24), Route(65, keywords=_UPPER), Route(16, batch=600), _PAST_EIGH_KERNEL],
    "svd": [Route(9), Route(24), Route(24, rows=60, keywords=_THIN), Route(4, batch=600)],
    "qr": [Route(24), Route(9, rows=40), Route(4, batch=600)],
    "solve": [Route(24), Route(8, batch=600)],
    "inv": [Route(24), Route(8, batch=600), Route(_PAST_SOLVE_KERNEL, NORMAL, alone=True)],
}
# These add nothing on the CPU device, which has no kernels and few routes.
_EXTENDED = {
    "trtri": [
        *(Route(n, batch=600) for n in SMALL_SIZES),
        Route(33),
        Route(_PAST_SOLVE_KERNEL, NORMAL + _ONES, alone=True),
        Route(_PAST_SOLVE_KERNEL, NORMAL, alone=True, keywords=_UPPER),
    ],
    "trsm": [
        Route(65, sides=100, keywords=_UPPER),
        *(Route(n, sides=tuning.MIN_TALL_ROWS // 16, keywords=_RIGHT) for n in (1, 8, 27)),
        Route(33, NORMAL, alone=True, sides=100_001, keywords=_RIGHT),  # in two narrow blocks
        Route(tuning.TRSM_BLOCK + 40, NORMAL, alone=True, sides=tuning.MAX_UNBLOCKED_SIDES + 1),
        Route(tuning.TRSM_BLOCK + 40, NORMAL, alone=True, sides=1),  # in a chain of blocks
        Route(_PAST_SOLVE_KERNEL, NORMAL, alone=True, sides=65),
    ],
    "cholesky": [
        *(Route(n) for n in (3, 16, 32)),
        Route(40, batch=300),
        Route(300, FEW),
        _CHOLESKY_IN_PANELS,
    ],
    "eigh": [
        Route(16, keywords=_EIGENVALUES),
        Route(16, batch=600, keywords=_EIGENVALUES),
        Route(48, batch=150),
        Route(128, batch=60),
        Route(172, batch=100),  # in global memory, but for float32
        Route(300, FEW),
        _PAST_EIGH_KERNEL._replace(names=FEW[1:]),
        _PAST_EIGH_KERNEL._replace(names=("glued Wilkinson",), keywords=_EIGENVALUES),
        Route(2000, NORMAL, alone=True, complex_n=1400),  # in panels, until the rest fits
    ],
    "svd": [
        Route(24, keywords=_SINGULAR_VALUES),
        Route(65, rows=48),
        Route(130, FEW),  # in global memory
        Route(20, TALL, 200, keywords=_THIN),  # by QR first
        Route(100, FEW, alone=True),  # by our reduction, on a few blocks
        Route(tuning.MIN_POLAR_SVD_FOR_VALUES, FEW, alone=True, keywords=_SINGULAR_VALUES),
        Route(540, FEW),  # on all blocks
        *(Route(n, TALL, tuning.MIN_TALL_ROWS, alone=True, keywords=_THIN) for n in (8, 24)),
    ],
    "qr": [
        Route(40, rows=9),
        Route(70, batch=300),
        Route(200, FEW, 300),  # in a pipeline of blocks
        Route(200, FEW, 300, alone=True),
        Route(17, TALL, 4000, batch=12),  # in panels that do not fit shared memory
        Route(8, TALL, tuning.MIN_TALL_ROWS, alone=True),  # in a tree of pipelines
        Route(257, FEW, 520, alone=True),  # by Cholesky QR
    ],
    "solve": [
        *(Route(n, batch=600) for n in (3, 16, 40)),
        Route(24, alone=True, sides=100),
        Route(250, FEW),  # with a launch for each panel
        Route(250, FEW, sides=501),
        Route(tuning.MIN_LU_BY_OUR_SOLVES, FEW, alone=True),
        Route(_PAST_SOLVE_KERNEL, NORMAL, alone=True, sides=65),
    ],
    "inv": [Route(100), Route(250, FEW), Route(_PAST_SOLVE_KERNEL, _ONES, alone=True)],
}

# Each operation's square matrices, and its other arguments.
_SQUARE = {
    "trtri": hard.lower_triangle,
    "trsm": hard.lower_triangle,
    "cholesky": hard.definite,
    "eigh": hard.hermitian,
    "solve": hard.invertible,
    "inv": hard.invertible,
}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "trtri": {"lower": True, "unit_diagonal": False, "out": None},
    "trsm": {"b": None, "lower": True, "side": "left", "alpha": 1, "unit_diagonal": False,
             "out": None},
    "cholesky": {"lower": True, "out": None},
    "eigh": {"b": None, "lower": True, "eigvals_only": False, "subset_by_index": None},
    "svd": {"full_matrices": True, "compute_uv": True},
}  # fmt: skip


def _case(routine: str, route: Route, dtype: DType, on_device: bool) -> Case:
    a = route.matrices(_SQUARE.get(routine), dtype)
    arguments = {"a": a, **_DEFAULTS.get(routine, {}), **route.keywords}
    if not arguments.get("lower", True):
        arguments["a"] = a = a.mT.conj()
    if routine in ("trsm", "solve"):
        # Only a solution that is small beside the inverse exposes an unstable method.
        x = random(np.random.default_rng(0), (route.n, route.sides), dtype)
        arguments["b"] = x.T @ a if arguments.get("side") == "right" else a @ x
    if "lower" in arguments:
        arguments["a"] = one_triangle(a, arguments["lower"])
    ill = routine in ("trtri", "trsm") and route.names[: route.batch or None] != NORMAL
    return Case(routine, arguments, plain_storages(arguments, on_device), ill_conditioned=ill)


def fixed_cases(routine: str, dtype: DType, options: Options) -> Iterator[FixedCase]:
    build = partial(_case, routine, dtype=dtype, on_device=options.fixed_cases_on_device)
    for route in _USUAL.get(routine, ()):
        yield from fixed_cases_of(build, route, dtype, options, extended=False)
    for route in _EXTENDED.get(routine, ()):
        yield from fixed_cases_of(build, route, dtype, options, extended=True)
