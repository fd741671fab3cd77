"""The map: every operation in every form and type, at sizes that are drawn from a seed."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from benchmark import cells
from benchmark.cells import OPERATIONS, Cell
from benchmark.machine import Machine
from benchmark.timing import Row

DTYPES = ("float32", "float64", "complex64", "complex128")
GOAL, GOAL_FOR_LONG_BATCHES = 0.9, 1.5
MIN_LONG_BATCH, MAX_SMALL = 500, 64
FACTORISATIONS = ("cholesky", "qr", "eigh", "svd", "solve", "inv")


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


def _draw(rng: np.random.Generator, ends: tuple[int, int]) -> int:
    """Draw an integer whose logarithm is about uniform."""
    least, most = ends
    return min(int(math.exp(rng.uniform(math.log(least), math.log(most + 1)))), most)


def _cell(operation: str, dtype: str, form: Form, rng: np.random.Generator) -> Cell | None:
    """Draw the cell's sizes. Return None if the operation has no such form."""
    short = _draw(rng, form.sizes)
    long = short * _draw(rng, form.aspects) + (form.aspects[1] > 1) * int(rng.integers(short))
    m, n = (short, long) if form.is_wide else (long, short)
    if operation in ("solve", "trsm"):  # A wide solve has many right sides, and a square one few.
        if m > n:
            return None
        n = n if form.is_wide else _draw(rng, (1, min(m, 8)))
    elif m != n and operation not in ("gemm", "gram", "qr", "svd"):
        return None
    batch = (_draw(rng, form.counts),) if form.counts else ()
    is_long = math.prod(batch) >= MIN_LONG_BATCH and max(m, n) <= MAX_SMALL
    goal = GOAL_FOR_LONG_BATCHES if is_long and operation in FACTORISATIONS else GOAL
    return Cell(operation, dtype, batch, m, n, goal, "map", form.name)


def drawn_cells(operations: Sequence[str], seed: int) -> list[Cell]:
    drawn = []
    for operation in operations:
        # Each operation has its own generator, so it gets the same sizes when it runs alone.
        rng = np.random.default_rng([seed, list(OPERATIONS).index(operation)])
        drawn += [_cell(operation, dtype, form, rng) for dtype in DTYPES for form in FORMS]
    return [cell for cell in drawn if cell]


def sweep(
    machine: Machine, operations: Sequence[str] = tuple(OPERATIONS), seed: int = 0
) -> Iterator[Row]:
    return cells.measure(drawn_cells(operations, seed))
