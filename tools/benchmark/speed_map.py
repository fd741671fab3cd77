"""The map: every operation in many forms and every type, at sizes that are drawn from a seed."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from benchmark import cells
from benchmark.cells import OPERATIONS, Cell
from benchmark.machine import Machine
from benchmark.operations import system
from benchmark.timing import Row

DTYPES = ("float32", "float64", "complex64", "complex128")
GOAL, GOAL_FOR_LONG_BATCHES = 0.9, 1.5
MIN_LONG_BATCH, MAX_SMALL = 500, 64
# Up to this size, a launch and a wait outlast LAPACK on the host, so against it there is no goal.
MAX_LEFT_TO_HOST = 160
FACTORISATIONS = (
    "cholesky", "qr", "eigh", "svd", "solve", "inv", "lstsq", "pinv", "matrix_rank",
    "cond", "det", "slogdet", "lu_factor", "cho_factor", "qr_r", "qr_complete", "eigh_type_2",
    "polar",
)  # fmt: skip


class Form(NamedTuple):
    name: str
    sizes: tuple[int, int]  # the range of the shorter side
    counts: tuple[int, int] | None = None
    aspects: tuple[int, int] = (1, 1)  # the range of the longer side over the shorter
    is_wide: bool = False


FORMS = [
    Form("batch, 2 to 5", (2, 5), (20_000, 100_000)),
    Form("batch, 6 to 12", (6, 12), (5000, 20_000)),
    Form("batch, 13 to 32", (13, 32), (1000, 4000)),
    Form("batch, 33 to 64", (33, 64), (500, 700)),
    Form("batch, 65 to 160", (65, 160), (30, 150)),
    Form("batch, 161 to 512", (161, 512), (4, 16)),
    Form("batch, tall", (3, 32), (200, 1000), (2, 30)),
    Form("batch, wide", (3, 32), (200, 1000), (2, 30), is_wide=True),
    Form("one, 4 to 32", (4, 32)),
    Form("one, 33 to 160", (33, 160)),
    Form("one, 161 to 512", (161, 512)),
    Form("one, 513 to 1300", (513, 1300)),
    Form("one, tall", (8, 128), aspects=(4, 400)),
    Form("one, wide", (8, 128), aspects=(4, 40), is_wide=True),
]
_NAMED = {form.name: form for form in FORMS}


def _forms(*names: str) -> list[Form]:
    return [_NAMED[name] for name in names]


_TINY, _SMALL, _LARGE = "batch, 2 to 5", "one, 4 to 32", "one, 513 to 1300"
_BY_ELIMINATION = _forms(_TINY, "batch, 33 to 64", _SMALL, _LARGE)
# The peers loop over a batch of SVDs past 32 x 32, and over any batch of general eigenproblems.
_BY_SVD = _forms(_TINY, "batch, 13 to 32", _SMALL, "one, 161 to 512")
_SINGLE = _forms(_SMALL, "one, 33 to 160", "one, 161 to 512", _LARGE)
_GENERAL_EIGENPROBLEM = [
    Form("batch, few tiny", (2, 5), (100, 150)),
    Form("batch, few small", (6, 32), (8, 24)),
    *_SINGLE[:2],
]
# To keep the map short, these operations have four forms, and each form has one of the types.
FOUR_FORMS = {
    "lstsq": _forms(_TINY, "batch, tall", _SMALL, "one, tall"),
    "pinv": [*_BY_SVD[:3], _NAMED["one, tall"]],
    **dict.fromkeys(("matrix_rank", "cond", "polar", "eigh_type_2"), _BY_SVD),
    **dict.fromkeys(
        ("det", "slogdet", "expm", "matrix_power", "norm_1", "einsum"), _BY_ELIMINATION
    ),
    **dict.fromkeys(("lu_factor", "lu_solve", "cho_factor", "cho_solve"), _BY_ELIMINATION),
    **dict.fromkeys(("pivoted_cholesky", "eigh_by_value", "tensordot"), _SINGLE),
    **dict.fromkeys(("eig", "eigvals"), _GENERAL_EIGENPROBLEM),
    "qr_r": _forms(_TINY, "batch, tall", _SMALL, "one, tall"),
    # A complete Q is as wide as A is tall.
    "qr_complete": [
        *_forms(_TINY, _SMALL),
        _NAMED["batch, tall"]._replace(aspects=(2, 3)),
        _NAMED["one, tall"]._replace(aspects=(4, 12)),
    ],
}


def _draw(rng: np.random.Generator, ends: tuple[int, int]) -> int:
    """Draw an integer whose logarithm is about uniform."""
    least, most = ends
    return min(int(math.exp(rng.uniform(math.log(least), math.log(most + 1)))), most)


def _cell(operation: str, dtype: str, form: Form, rng: np.random.Generator) -> Cell | None:
    """Draw the cell's sizes. Return None if the operation has no such form."""
    short = _draw(rng, form.sizes)
    long = short * _draw(rng, form.aspects) + (form.aspects[1] > 1) * int(rng.integers(short))
    m, n = (short, long) if form.is_wide else (long, short)
    if OPERATIONS[operation].shapes is system and operation != "trtri":
        # A wide solve has many right sides, and a square one few.
        if m > n:
            return None
        n = n if form.is_wide else _draw(rng, (1, min(m, 8)))
    elif m != n and operation not in ("gemm", "gram", "qr", "svd", *FOUR_FORMS):
        return None
    batch = (_draw(rng, form.counts),) if form.counts else ()
    is_long = math.prod(batch) >= MIN_LONG_BATCH and max(m, n) <= MAX_SMALL
    goal = GOAL_FOR_LONG_BATCHES if is_long and operation in FACTORISATIONS else GOAL
    if OPERATIONS[operation].on_host and n <= MAX_LEFT_TO_HOST:
        goal = 0
    return Cell(operation, dtype, batch, m, n, goal, "map", form.name)


def drawn_cells(operations: Sequence[str], seed: int) -> list[Cell]:
    drawn = []
    for operation in operations:
        # Each operation has its own generator, so it gets the same sizes when it runs alone.
        rng = np.random.default_rng([seed, list(OPERATIONS).index(operation)])
        if operation in FOUR_FORMS:
            pairs = zip(rng.permutation(DTYPES).tolist(), FOUR_FORMS[operation], strict=True)
        else:
            pairs = itertools.product(DTYPES, FORMS)
        drawn += [_cell(operation, dtype, form, rng) for dtype, form in pairs]
    return [cell for cell in drawn if cell]


def sweep(
    machine: Machine, operations: Sequence[str] = tuple(OPERATIONS), seed: int = 0
) -> Iterator[Row]:
    return cells.measure(drawn_cells(operations, seed))
