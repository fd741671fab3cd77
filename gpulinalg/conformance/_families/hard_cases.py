"""Fixed cases that take the hard matrices down every route of the solves and factorisations."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpulinalg._backends.cuda.kernels.triangular.plan import SMALL_SIZES
from gpulinalg._backends.seam.descriptors import WIDEST_SOLVE
from gpulinalg._base import tuning
from gpulinalg._base.dtypes import DType, HostArray
from gpulinalg.conformance._engine import hard_matrices as hard
from gpulinalg.conformance._engine.case import Case
from gpulinalg.conformance._engine.draws import Options
from gpulinalg.conformance._engine.family import FixedCase
from gpulinalg.conformance._engine.matrices import one_triangle
from gpulinalg.conformance._engine.storage import Storage
from gpulinalg.conformance._engine.values import random


class _Route(NamedTuple):
    """A call on a batch with one matrix of each name."""

    n: int
    names: tuple[str, ...] = hard.NAMES
    rows: int = 0  # if the matrices are not square
    batch: int = 0  # the length of a long one, in which the names repeat
    alone: bool = False  # Each matrix gets its own call, because the route takes no batch.
    sides: int = 3  # a solve's right-hand sides
    keywords: Mapping[str, Any] = {}
    complex_n: int = 0  # if the route starts sooner in complex types


_UPPER, _RIGHT = {"lower": False}, {"side": "right"}
_EIGENVALUES, _SINGULAR_VALUES = {"eigvals_only": True}, {"compute_uv": False}
_THIN = {"full_matrices": False}
_NORMAL, _ONES = ("normal",), ("triangle of ones",)
# Subsets of the matrices, for sizes at which all of them would take too long.
_FEW = ("graded Gram", "ones", "clustered values", "glued Wilkinson", "graded")
_TALL = ("ones", "dead rows", "Vandermonde", "graded", "near overflow", "near underflow")
_PAST_SOLVE_KERNEL = WIDEST_SOLVE + 76  # Its last block has several panels.
# On an H200, our eigensolver ends at 1056, or at 672 if complex.
_PAST_EIGH_KERNEL = _Route(1200, _FEW[:1], alone=True, complex_n=700)
_CHOLESKY_IN_PANELS = _Route(
    tuning.MAX_ONE_LAUNCH_CHOLESKY["f"] + 1,
    _NORMAL,
    alone=True,
    complex_n=tuning.MAX_ONE_LAUNCH_CHOLESKY["c"] + 1,
)

_USUAL = {
    "trtri": [_Route(24), _Route(65, batch=40, keywords=_UPPER)],
    "trsm": [_Route(40), _Route(64, _NORMAL, alone=True, sides=2000, keywords=_RIGHT)],
    "cholesky": [_Route(24), _Route(65, keywords=_UPPER), _Route(8, batch=600)],
    "eigh": [_Route(24), _Route(65, keywords=_UPPER), _Route(16, batch=600), _PAST_EIGH_KERNEL],
    "svd": [_Route(9), _Route(24), _Route(24, rows=60, keywords=_THIN), _Route(4, batch=600)],
    "qr": [_Route(24), _Route(9, rows=40), _Route(4, batch=600)],
    "solve": [_Route(24), _Route(8, batch=600)],
    "inv": [_Route(24), _Route(8, batch=600), _Route(_PAST_SOLVE_KERNEL, _NORMAL, alone=True)],
}
# These add nothing on the CPU device, which has no kernels and few routes.
_EXTENDED = {
    "trtri": [
        *(_Route(n, batch=600) for n in SMALL_SIZES),
        _Route(33),
        _Route(_PAST_SOLVE_KERNEL, _NORMAL + _ONES, alone=True),
        _Route(_PAST_SOLVE_KERNEL, _NORMAL, alone=True, keywords=_UPPER),
    ],
    "trsm": [
        _Route(65, sides=100, keywords=_UPPER),
        *(_Route(n, sides=tuning.MIN_TALL_ROWS // 16, keywords=_RIGHT) for n in (1, 8, 27)),
        _Route(33, _NORMAL, alone=True, sides=100_001, keywords=_RIGHT),  # in two narrow blocks
        _Route(tuning.TRSM_BLOCK + 40, _NORMAL, alone=True, sides=tuning.MAX_UNBLOCKED_SIDES + 1),
        _Route(tuning.TRSM_BLOCK + 40, _NORMAL, alone=True, sides=1),  # by cuBLAS
        _Route(_PAST_SOLVE_KERNEL, _NORMAL, alone=True, sides=65),
    ],
    "cholesky": [
        *(_Route(n) for n in (3, 16, 32)),
        _Route(40, batch=300),
        _Route(300, _FEW),
        _CHOLESKY_IN_PANELS,
    ],
    "eigh": [
        _Route(16, keywords=_EIGENVALUES),
        _Route(16, batch=600, keywords=_EIGENVALUES),
        _Route(48, batch=150),
        _Route(128, batch=60),  # too few for a team each, and too many for the whole GPU each
        _Route(172, batch=100),  # The vendor's batched routine has another algorithm past 128.
        _Route(300, _FEW),
        _PAST_EIGH_KERNEL._replace(names=_FEW[1:]),
        _PAST_EIGH_KERNEL._replace(names=("glued Wilkinson",), keywords=_EIGENVALUES),
    ],
    "svd": [
        _Route(24, keywords=_SINGULAR_VALUES),
        _Route(65, rows=48),
        _Route(130, _FEW),  # in global memory
        _Route(20, _TALL, 200, keywords=_THIN),  # by QR first
        _Route(100, _FEW, alone=True),  # by the augmented matrix
        _Route(tuning.MIN_DIRECT_SVD_FOR_VALUES, _FEW, alone=True, keywords=_SINGULAR_VALUES),
        _Route(540, _FEW),  # too large to augment
        *(_Route(n, _TALL, tuning.MIN_TALL_ROWS, alone=True, keywords=_THIN) for n in (8, 24)),
    ],
    "qr": [
        _Route(40, rows=9),
        _Route(70, batch=300),
        _Route(200, _FEW, 300),  # in our panels
        _Route(200, _FEW, 300, alone=True),
        _Route(17, _TALL, 4000, batch=12),  # in panels that do not fit shared memory
        _Route(8, _TALL, tuning.MIN_TALL_ROWS, alone=True),
    ],
    "solve": [
        *(_Route(n, batch=600) for n in (3, 16, 40)),
        _Route(24, alone=True, sides=100),
        _Route(250, _FEW),  # in our panels
        _Route(250, _FEW, sides=501),  # by cuBLAS's batched routines
        _Route(tuning.MIN_LU_BY_OUR_SOLVES, _FEW, alone=True),
        _Route(_PAST_SOLVE_KERNEL, _NORMAL, alone=True, sides=65),
    ],
    "inv": [_Route(100), _Route(250, _FEW), _Route(_PAST_SOLVE_KERNEL, _ONES, alone=True)],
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


def _matrix(routine: str, route: _Route, dtype: DType, name: str) -> HostArray:
    if routine in _SQUARE:
        return _SQUARE[routine](name, route.n, dtype)
    return hard.general(name, route.rows or route.n, route.n, dtype)


def _case(routine: str, route: _Route, dtype: DType, on_device: bool) -> Case:
    names = route.names[: route.batch or None]
    stack = np.stack([_matrix(routine, route, dtype, name) for name in names])
    a = stack[0] if route.alone else stack[np.arange(route.batch) % len(stack)]
    arguments = {"a": a, **_DEFAULTS.get(routine, {}), **route.keywords}
    if not arguments.get("lower", True):
        arguments["a"] = a = a.mT.conj()
    if routine in ("trsm", "solve"):
        # Only a solution that is small beside the inverse exposes an unstable method.
        x = random(np.random.default_rng(0), (route.n, route.sides), dtype)
        arguments["b"] = x.T @ a if arguments.get("side") == "right" else a @ x
    if "lower" in arguments:
        arguments["a"] = one_triangle(a, arguments["lower"])
    arrays = (name for name, value in arguments.items() if isinstance(value, np.ndarray))
    ill = routine in ("trtri", "trsm") and names != _NORMAL
    return Case(routine, arguments, dict.fromkeys(arrays, Storage(on_device)), ill_conditioned=ill)


def _fixed_cases_of(
    routine: str, route: _Route, dtype: DType, options: Options, extended: bool
) -> Iterator[FixedCase]:
    if route.complex_n and dtype.kind == "c":
        route = route._replace(n=route.complex_n)
    allows_extremes = "odd_inputs" in options.demands
    names = tuple(name for name in route.names if allows_extremes or name not in hard.EXTREME)
    case = partial(_case, routine, dtype=dtype, on_device=options.fixed_cases_on_device)

    def stacked(length: int) -> Case:
        """Build a batch. Shrinking its length finds the first matrix that fails."""
        return case(route._replace(names=names, batch=length))

    def single(name: str, n: int) -> Case:
        return case(route._replace(n=n, names=(name,), alone=True))

    if not (route.alone or options.matrices_only):
        yield FixedCase(stacked, route.batch or len(names), extended)
    elif route.alone or not route.batch:
        yield from (FixedCase(partial(single, name), route.n, extended) for name in names)


def fixed_cases(routine: str, dtype: DType, options: Options) -> Iterator[FixedCase]:
    for route in _USUAL.get(routine, ()):
        yield from _fixed_cases_of(routine, route, dtype, options, extended=False)
    for route in _EXTENDED.get(routine, ()):
        yield from _fixed_cases_of(routine, route, dtype, options, extended=True)
