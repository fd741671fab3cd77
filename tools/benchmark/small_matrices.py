"""The listed rows of batches, single small matrices and tall least squares, in float64."""

from collections.abc import Iterator

from benchmark import cells
from benchmark.cells import Cell
from benchmark.machine import Machine
from benchmark.timing import Row

BATCHES = (100_000, 3), (20_000, 8), (4000, 32), (1000, 64), (256, 128), (16, 512)
GOALS = {
    "qr": (3, 3, 8, 6, 8, 2),
    "svd": (200, 60, 5, 80, 25, 4),
    "eigh": (15, 6, 2, 2, 10, 5),
    "solve": (2.5, 2.5, 2.5, 1.5, 1.5, 1.5),
    "inv": (2, 2, 2.5, 1.5, 1.5, 1.5),
}
SINGLES = [
    *((operation, 16, 16, 1.5) for operation in GOALS),
    *((operation, 128, 128, 1.5) for operation in ("qr", "solve", "inv")),
    *(("qr", m, n, 0.95) for m, n in ((2000, 64), (20_000, 500), (1024, 1024))),
]


def _cell(target: str, operation: str, batch: tuple[int, ...], m: int, n: int, goal: float) -> Cell:
    return Cell(operation, "float64", batch, m, 1 if operation == "solve" else n, goal, target)


BATCH_CELLS = [
    _cell("batches", operation, (count,), n, n, goal)
    for operation, goals in GOALS.items()
    for (count, n), goal in zip(BATCHES, goals, strict=True)
]
SINGLE_CELLS = [_cell("small-matrices", operation, (), *rest) for operation, *rest in SINGLES]


# PyTorch's lstsq finds no singular values, and is wrong without full rank.
TALL_LSTSQ_CELLS = [
    Cell("lstsq", "float64", (), m, n, 1, "tall-lstsq")
    for m, n in ((4_985_944, 8), (1_000_000, 32), (200_000, 100), (20_000, 16))
]


def tall_lstsq(machine: Machine) -> Iterator[Row]:
    return cells.measure(TALL_LSTSQ_CELLS)


def batches(machine: Machine) -> Iterator[Row]:
    return cells.measure(BATCH_CELLS)


def single(machine: Machine) -> Iterator[Row]:
    return cells.measure(SINGLE_CELLS)
