"""How to cut a product that does not fit the device into tiles that do. Pure."""

import itertools
from functools import lru_cache
from math import prod
from typing import NamedTuple

from gpulinalg._layout import Shape

A, B, C = range(3)
# Only the ratios matter: the time of a byte on the bus and of a step, in floating-point operations.
_BYTE, _STEP = 1700, 10**10
_HALF_SPEED_SIDE = 64  # A product whose side is cut to this runs at about half speed.
_THIN = 512
_ALIGNED = 128  # cuBLAS is fastest on whole tiles of its own.
_BATCH_BYTES = 256 << 20


class Problem(NamedTuple):
    batch: Shape
    m: int
    n: int
    k: int
    itemsize: int
    on_host: tuple[bool, bool, bool]  # A, B and C
    reads_c: bool
    hermitian: bool = False  # A is the adjoint of B, and only C's lower tiles are computed.


class Tiling(NamedTuple):
    """The sides of a tile. The matrix that `stays` changes least often, and with no overlap."""

    batch: Shape
    m: int
    n: int
    k: int
    stays: int | None


def _sides(length: int, least: int) -> set[int]:
    counts = {*range(1, 9), *(3 << bit >> 1 for bit in range(3, 48)), *(2**x for x in range(48))}
    sides = (max(-(-length // count), min(least, length)) for count in counts)
    return {min(side + -side % _ALIGNED, length) if side > _ALIGNED else side for side in sides}


def slots(problem: Problem, tiling: Tiling, which: int) -> int:
    """How many tiles of a host matrix are on the device at once."""
    if which == A and problem.hermitian and tiling.n == problem.n:
        return 0
    return 1 if which == tiling.stays else 2 + (which == C and problem.reads_c)


def needed_bytes(problem: Problem, tiling: Tiling) -> int:
    """A matrix on the device gets room for one tile too, in case that must be repacked."""
    batch, m, n, k, _ = tiling
    a, b, c = (slots(problem, tiling, x) if problem.on_host[x] else 1 for x in (A, B, C))
    c += problem.hermitian and n < problem.n  # for a tile's adjoint
    return prod(batch) * (a * m * k + b * k * n + c * m * n) * problem.itemsize


def _time(problem: Problem, tiling: Tiling) -> float:
    (_, m, n, k, size, on_host, *_), stays = problem, tiling.stays or A
    down, across, along = -(-m // tiling.m), -(-n // tiling.n), -(-k // tiling.k)
    moved = [m * k * (1 if stays == A else across), k * n * (1 if stays == B else down), m * n]
    tiles = [tiling.m * tiling.k, tiling.k * tiling.n, tiling.m * tiling.n]
    streamed = [x for x in (A, B, C) if x != stays and on_host[x]]
    cut = [side for side, whole in zip(tiling[1:4], (m, n, k), strict=True) if side < whole]
    computing = 2 * m * n * k * (1 + sum(_HALF_SPEED_SIDE / side for side in cut))
    ways = sum(moved[x] for x in streamed if x != C), moved[C] * (C in streamed)
    hidden = size * _BYTE * (max(ways) + min(ways) / 2)
    exposed = size * _BYTE * (moved[stays] * on_host[stays] + sum(tiles[x] for x in streamed))
    return float(max(computing, hidden) + exposed + _STEP * down * across * along)


def _whole_matrices(problem: Problem, nbytes: int) -> Tiling | None:
    one = Tiling((), problem.m, problem.n, problem.k, None)
    count = nbytes // needed_bytes(problem, one)
    if not count or prod(problem.batch) == 1:
        return None
    count, sides = max(min(count, _BATCH_BYTES // needed_bytes(problem, one)), 1), []
    for length in reversed(problem.batch):
        sides.append(min(length, count))
        count = max(count // length, 1)
    return one._replace(batch=tuple(reversed(sides)))


@lru_cache(maxsize=64)
def plan_tiles(problem: Problem, nbytes: int) -> Tiling:
    """The quickest that fits `nbytes`, which is room for six elements or more."""
    if tiling := _whole_matrices(problem, nbytes):
        return tiling
    # Thin tiles are never the quickest, and there are many, so they are the last resort.
    fitting = _fitting(problem, nbytes, _THIN) or _fitting(problem, nbytes, 1)
    return min(fitting, key=lambda tiling: _time(problem, tiling))


def _fitting(problem: Problem, nbytes: int, least_side: int) -> list[Tiling]:
    single, most = (1,) * len(problem.batch), nbytes // problem.itemsize
    # A sum is cut only while C stays, or C would cross the bus again and again.
    candidates = (
        Tiling(single, m, n, k, stays)
        for m, n, k in itertools.product(*(_sides(x, least_side) for x in problem[1:4]))
        if m * n <= most and (m == n or not problem.hermitian)
        for stays in ((A, B, C) if k == problem.k and not problem.hermitian else (C,))
    )
    return [tiling for tiling in candidates if needed_bytes(problem, tiling) <= nbytes]
