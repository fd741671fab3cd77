"""Choosing the tiles of a product that does not fit the device, by a model of their time.

This is only arithmetic on sizes, and touches no device.
"""

import itertools
from functools import lru_cache
from math import prod
from typing import NamedTuple

from gpulinalg._base.layout import Order, Shape, divide_up

A, B, C = range(3)
# Costs, as the floating-point operations that take as long. Only their ratios matter.
_BUS_BYTE_COST = 1700  # a byte on the bus
_TILE_COST = 10**10  # the overhead of one product of tiles
_FRESH_BYTE_COST = 1400  # The host clears each page of a new array at its first touch.
_HUGE_PAGE = 2 << 20
_HALF_SPEED_SIDE = 64  # A product whose side is cut to this runs at about half speed.
_THIN = 512  # A tile with a shorter side is thin.
_ALIGNED = 128  # cuBLAS is fastest on whole tiles of its own.
_BATCH_BYTES = 256 << 20


class Problem(NamedTuple):
    batch: Shape
    m: int
    n: int
    k: int
    itemsize: int
    staged: tuple[bool, bool, bool]  # whether the tiles of A, B and C are copies
    reads_c: bool
    hermitian: bool = False  # A is the adjoint of B, and only C's lower tiles are computed.
    replaced: int | None = None  # A or B, if C overwrites it row by row or column by column
    fresh_order: Order | None = None  # of C, if it is a new host array


class Tiling(NamedTuple):
    """The sides of a tile. The matrix that `stays` changes seldom, and the GPU waits for it."""

    batch: Shape
    m: int
    n: int
    k: int
    stays: int | None


def aligned(side: int) -> int:
    """Round a long side up to a multiple of cuBLAS's own tile."""
    return side + -side % _ALIGNED if side > _ALIGNED else side


def _sides(length: int, least: int) -> set[int]:
    """Return the sides worth trying for an axis: those that cut it into nearly equal parts."""
    powers_of_two = [2**bit for bit in range(48)]
    halfway_between = [3 * 2**bit for bit in range(2, 47)]
    counts = {*range(1, 9), *halfway_between, *powers_of_two}
    sides = (max(divide_up(length, count), min(least, length)) for count in counts)
    return {min(aligned(side), length) for side in sides}


def slots(problem: Problem, tiling: Tiling, which: int) -> int:
    """Count the tiles of matrix `which` that need room on the device at once."""
    if not problem.staged[which] or (which == A and problem.hermitian and tiling.n == problem.n):
        return 0
    if which == tiling.stays:
        return 1
    # One is in use and one is in transit. A C that is read travels both ways.
    return 3 if which == C and problem.reads_c else 2


def adjoint_slots(problem: Problem, tiling: Tiling) -> int:
    """Count the extra slots for tiles of a Hermitian C that are copied across its diagonal."""
    return int(problem.hermitian and tiling.n < problem.n and problem.staged[C])


def needed_bytes(problem: Problem, tiling: Tiling) -> int:
    batch, m, n, k, _ = tiling
    a, b, c = (slots(problem, tiling, x) for x in (A, B, C))
    c += adjoint_slots(problem, tiling)
    return prod(batch) * (a * m * k + b * k * n + c * m * n) * problem.itemsize


def _exposed_clearing(problem: Problem, tiling: Tiling, idle_host: float) -> float:
    """Return the cost of clearing the pages of a new C, less what the computation hides.

    A page is cleared during the first tile that touches it, which is free if the host is idle.
    """
    if problem.fresh_order is None:
        return 0
    run, line = (tiling.n, problem.n) if problem.fresh_order == "C" else (tiling.m, problem.m)
    first_to_touch = min(run / min(line, _HUGE_PAGE // problem.itemsize), 1)  # a share of the tiles
    hidden = 0 if tiling.stays == C else first_to_touch * idle_host
    return max(problem.m * problem.n * problem.itemsize * _FRESH_BYTE_COST - hidden, 0)


def _estimated_time(problem: Problem, tiling: Tiling) -> float:
    m, n, k = problem.m, problem.n, problem.k
    size, staged = problem.itemsize, problem.staged
    stays = tiling.stays
    assert stays is not None
    down, across, along = divide_up(m, tiling.m), divide_up(n, tiling.n), divide_up(k, tiling.k)
    moved = [m * k * (1 if stays == A else across), k * n * (1 if stays == B else down), m * n]
    tiles = [tiling.m * tiling.k, tiling.k * tiling.n, tiling.m * tiling.n]
    streamed = [x for x in (A, B, C) if x != stays and staged[x]]
    cut = [side for side, whole in ((tiling.m, m), (tiling.n, n), (tiling.k, k)) if side < whole]
    computing = 2 * m * n * k * (1 + sum(_HALF_SPEED_SIDE / side for side in cut))
    uploaded = sum(moved[x] for x in streamed if x != C)
    downloaded = moved[C] if C in streamed else 0
    hidden = size * _BUS_BYTE_COST * (max(uploaded, downloaded) + min(uploaded, downloaded) / 2)
    awaited = moved[stays] if staged[stays] else 0
    exposed = size * _BUS_BYTE_COST * (awaited + sum(tiles[x] for x in streamed))
    clearing = _exposed_clearing(problem, tiling, max(computing - hidden, 0))
    return float(max(computing, hidden) + exposed + clearing + _TILE_COST * down * across * along)


def _whole_matrices(problem: Problem, nbytes: int) -> Tiling | None:
    """Cut only the batch, or return None if there is no batch or one product does not fit."""
    one = Tiling((), problem.m, problem.n, problem.k, None)
    each = max(needed_bytes(problem, one), 1)
    count = nbytes // each
    if not count or prod(problem.batch) == 1:
        return None
    count = max(min(count, _BATCH_BYTES // each), 1)
    sides = []
    for length in reversed(problem.batch):
        sides.append(min(length, count))
        count = max(count // length, 1)
    return one._replace(batch=tuple(reversed(sides)))


@lru_cache(maxsize=64)
def plan_tiles(problem: Problem, nbytes: int) -> Tiling | None:
    """Return the quickest tiling that fits in `nbytes`, or None.

    Room for six elements is always enough, unless a matrix is `replaced`.
    """
    if tiling := _whole_matrices(problem, nbytes):
        return tiling
    # Thin tiles are never the quickest, and there are many, so they are the last resort.
    fitting = _fitting(problem, nbytes, _THIN) or _fitting(problem, nbytes, 1)
    return min(fitting, key=lambda tiling: _estimated_time(problem, tiling), default=None)


def _fitting(problem: Problem, nbytes: int, least_side: int) -> list[Tiling]:
    single = (1,) * len(problem.batch)
    most = nbytes // problem.itemsize
    # A tile of C may only overwrite rows of A, or columns of B, that no other tile needs.
    downs = {problem.m} if problem.replaced == B else _sides(problem.m, least_side)
    acrosses = {problem.n} if problem.replaced == A else _sides(problem.n, least_side)
    # A sum is cut only while C stays, or C would cross the bus again and again.
    candidates = (
        Tiling(single, m, n, k, stays)
        for m, n, k in itertools.product(downs, acrosses, _sides(problem.k, least_side))
        if m * n * problem.staged[C] <= most and (m == n or not problem.hermitian)
        for stays in ((A, B, C) if k == problem.k and not problem.hermitian else (C,))
    )
    return [tiling for tiling in candidates if needed_bytes(problem, tiling) <= nbytes]
