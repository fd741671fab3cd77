"""The CPU device's determinants, row exchanges and panels of pivoted Cholesky, by NumPy."""

import numpy as np

from gpulinalg._backends.cpu.arrays import ordered, stored
from gpulinalg._backends.seam.descriptors import Batched, PivotCheck, RankCheck
from gpulinalg._backends.seam.jobs.teams import FactorJobs
from gpulinalg._backends.seam.view import View
from gpulinalg._backends.seam.watching import watched
from gpulinalg._base.dtypes import FLOAT64, HostArray

_FRACTIONS_AT_ONCE = 512  # Their product cannot leave the range of float64.


def _times_power_of_two(x: HostArray, exponents: HostArray) -> HostArray:
    result = np.empty_like(x)
    result.real = np.ldexp(x.real, exponents)
    if x.dtype.kind == "c":
        result.imag = np.ldexp(x.imag, exponents)
    return result


def _split(x: HostArray) -> tuple[HostArray, HostArray]:
    """Do as `numpy.frexp`, on complex numbers too."""
    exponents = np.frexp(np.maximum(abs(x.real), abs(x.imag)))[1]
    return _times_power_of_two(x, -exponents), exponents


def _product(factors: HostArray) -> tuple[HostArray, HostArray]:
    """Multiply along the last axis, and return fractions and their powers of two."""
    fractions, exponents = _split(factors.astype(np.result_type(factors, FLOAT64)))
    product, exponent = np.ones(factors.shape[:-1], fractions.dtype), exponents.sum(axis=-1)
    for first in range(0, factors.shape[-1], _FRACTIONS_AT_ONCE):
        some = fractions[..., first : first + _FRACTIONS_AT_ONCE].prod(axis=-1)
        product, shift = _split(np.asarray(product * some))
        exponent += shift
    return product, exponent


def _store_determinants(pivots: HostArray, signs: View, logarithms: View | None) -> None:
    fraction, exponent = _product(pivots)
    if not logarithms:
        stored(signs)[...] = np.where(fraction == 0, 0, _times_power_of_two(fraction, exponent))
        return
    size = abs(fraction)
    stored(signs)[...] = np.where(size == 0, 0, np.sign(fraction))
    # A size near 1 then has no power of two, whose logarithm would cancel its own.
    is_doubled = size < 0.5**0.5
    logarithm = np.log(np.where(is_doubled, 2 * size, size)) + (exponent - is_doubled) * np.log(2)
    stored(logarithms)[...] = logarithm


def _order_after(pivots: HostArray) -> HostArray:
    """Return the row that the exchanges bring to each place."""
    flat = pivots.reshape(-1, pivots.shape[-1])
    each, order = np.arange(len(flat)), np.indices(flat.shape)[1]
    for k, others in enumerate(flat.T):
        order[each, k], order[each, others] = order[each, others], order[each, k]
    return np.asarray(order).reshape(pivots.shape)


def _sizes(remaining: HostArray, lowest: float) -> HostArray:
    """Rank diagonal elements as pivots. One that is under `lowest` or not finite counts as Inf."""
    return np.where(remaining >= lowest, np.maximum(remaining, 0), np.inf)


class CpuFactorJobs(FactorJobs):
    @watched
    @ordered
    def finish_lu(
        self,
        call: Batched,
        factors: View,
        rows: View,
        nans: View,
        pivots: View | None,
        signs: View | None,
        logarithms: View | None,
    ) -> None:
        is_finite = stored(nans) == 0
        steps, others = np.arange(rows.shape[-1]), stored(rows) - 1
        is_valid = is_finite[..., None] & (steps <= others) & (others < call.problem.m)
        others = np.where(is_valid, others, steps)
        stored(factors)[~is_finite] = np.nan
        if pivots:
            stored(pivots)[...] = others
        if signs:
            diagonal = stored(factors.diagonal())
            _store_determinants(np.where(others == steps, diagonal, -diagonal), signs, logarithms)

    @watched
    @ordered
    def exchange_rows(
        self, call: Batched, diagonal: View, pivots: View | None, b: View, x: View
    ) -> PivotCheck:
        is_bad = not stored(diagonal).all()
        sides = stored(b).conj() if any(call.conjugate) else stored(b)
        if pivots:
            steps, others = np.arange(call.problem.n), stored(pivots)
            is_valid = (steps <= others) & (others < len(steps))
            is_bad |= not is_valid.all()
            order = _order_after(np.where(is_valid, others, steps))
            order = order.argsort() if call.transposed else order
            sides = np.take_along_axis(sides, order[..., None], axis=-2)
        stored(x)[...] = sides
        return lambda: is_bad

    @watched
    @ordered
    def pivoted_panel(
        self,
        call: Batched,
        a: View,
        tolerance: View | None,
        panel: View,
        remaining: View,
        rows: View,
        reports: bool,
    ) -> RankCheck:
        matrix, columns, left = map(stored, (a, panel, remaining))
        n, width, start = call.problem.m, call.problem.n, call.start
        order, progress = np.split(stored(rows), [n])

        def rank() -> int:
            return int(progress[0]) if progress[1] < 0 else -1

        if not start:
            left[:n], order[...] = matrix.diagonal().real, range(n)
            left[n] = _sizes(left[:n], -np.inf).max()
        elif rank() < start:
            return rank
        rounding = np.finfo(a.dtype).eps / 2
        least = stored(tolerance)[()] if tolerance else n * rounding * left[n]
        lowest = -float(max(least, np.sqrt(rounding) * left[n]))
        for done, step in enumerate(range(start, start + width + 1)):
            progress[...] = step, -1
            if step == n:
                break
            sizes = _sizes(left[order[step:]], lowest)
            place, size = step + sizes.argmax(), sizes.max()
            row = order[place]
            if size == np.inf:
                progress[1] = row
            if size == np.inf or size <= least or done == width:
                break
            order[place], order[step] = order[step], row
            given = np.concatenate([matrix[row, :row].conj(), matrix[row:, row]])
            given = given.conj() if any(call.conjugate) else given
            column = (given - columns[:, :done] @ columns[row, :done].conj()) / np.sqrt(size)
            column[order[:step]], column[row] = 0, np.sqrt(size)
            columns[:, done] = column
            left[:n] -= column.real**2 + column.imag**2
        return rank
