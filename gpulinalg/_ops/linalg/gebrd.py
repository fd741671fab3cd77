"""The reduction of one matrix to a real upper bidiagonal Q^H A P, as LAPACK's gebrd does.

A large matrix goes in panels where `tuning` says so, each with one launch and one product. Once the
rest fits the GPU's shared memory, one launch finishes it.
"""

from gpulinalg._backends.seam.jobs.gebrd import PANEL_ALIGNMENT
from gpulinalg._backends.seam.protocol import Backend, backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base import tuning
from gpulinalg._base.dtypes import FLOAT64, DType
from gpulinalg._base.layout import divide_up
from gpulinalg._ops.arrays import device_copy, matrices
from gpulinalg._routines.blas3 import GEMM


def _takes_panel(backend: Backend, dtype: DType, m: int, n: int) -> bool:
    return tuning.gebrd_panel_pays(dtype, m, n) and backend.offers_gebrd_panel(dtype, m, n)


def _padded_rows(backend: Backend, dtype: DType, m: int, n: int) -> int:
    """Count the rows once a matrix that will take panels has aligned columns. Zeros do no harm."""
    unit = PANEL_ALIGNMENT // dtype.itemsize
    rows, starts = unit * divide_up(m, unit), range(0, n, tuning.GEBRD_STEPS)
    return rows if any(_takes_panel(backend, dtype, rows - x, n - x) for x in starts) else m


def offers(backend: Backend, dtype: DType, m: int, n: int) -> bool:
    m = _padded_rows(backend, dtype, m, n)
    return _takes_panel(backend, dtype, m, n) or backend.gebrd_needs(dtype, m, n) is not None


def reduce(a: View, bands: View, taus: View) -> bool:
    """Reduce a packed column-major matrix in place, as the job `gebrd` says.

    Return False if our kernels could not run after all. The matrix is then spoilt.
    """
    backend, (m, n) = backend_of(a), a.shape
    if (rows := _padded_rows(backend, a.dtype, m, n)) == m:
        return _reduce_in_place(a, bands, taus)
    padded = device_copy.workspace(backend, (rows, n), a.dtype)
    inside = matrices.block(padded, range(m), range(n))
    device_copy.fill(matrices.block(padded, range(m, rows), range(n)), 0)
    device_copy.copy(inside, a)
    has_run = _reduce_in_place(padded, bands, taus)
    device_copy.copy(a, inside)
    return has_run


def _reduce_in_place(a: View, bands: View, taus: View) -> bool:
    backend, (m, n), first = backend_of(a), a.shape, 0
    panels = None
    while rest := range(first, n):
        trailing = matrices.block(a, range(first, m), rest)
        results = [matrices.block(x, rest, range(2)) for x in (bands, taus)]
        if _takes_panel(backend, a.dtype, *trailing.shape):
            panels = panels or _Panels(a)
            steps = panels.reduce(trailing, first, *results)
        else:
            steps = _reduce_unblocked(trailing, *results)
        if not steps:
            return False
        first += steps
    return True


def _zeros(backend: Backend, nbytes: int) -> View:
    scratch = device_copy.workspace(backend, (divide_up(nbytes, 8), 1), FLOAT64)
    device_copy.fill(scratch, 0)
    return scratch


def _reduce_unblocked(a: View, bands: View, taus: View) -> int:
    """Take some steps, or all if A fits shared memory. Return how many, or 0 if refused."""
    backend, steps, tiles = backend_of(a), a.shape[1], None
    if (needs := backend.gebrd_needs(a.dtype, *a.shape)) is None:
        return 0
    if needs.tile_bytes:
        steps = min(steps, tuning.GEBRD_STEPS)
        tiles = device_copy.workspace(backend, (needs.tile_bytes // 8, 1), FLOAT64)
    messages = _zeros(backend, needs.message_bytes)
    return steps if backend.gebrd(a, steps, bands, taus, messages, tiles) else 0


class _Panels:
    """The scratch that all the panels of one matrix share."""

    def __init__(self, a: View) -> None:
        backend, m = backend_of(a), a.shape[0]
        self._terms = device_copy.workspace(backend, (m, 4 * tuning.GEBRD_PANEL_WIDTH), a.dtype)
        self._messages = _zeros(backend, backend.gebrd_panel_bytes(a.dtype, m))

    def reduce(self, a: View, first: int, bands: View, taus: View) -> int:
        """Reduce one panel of the trailing matrix and update the rest. Return its width, or 0."""
        backend, width, ld = backend_of(a), tuning.GEBRD_PANEL_WIDTH, self._terms.shape[0]
        if not backend.gebrd_panel(a, first, bands, taus, self._terms, self._messages):
            return 0
        rows, columns = (range(width, length) for length in a.shape)
        p = matrices.block(self._terms, rows, range(2 * width))
        q = matrices.block(self._terms, columns, range(2 * width, 4 * width))
        sizes, rest = (len(rows), len(columns), 2 * width), matrices.block(a, rows, columns)
        backend.call(GEMM[a.dtype], "N", "T", *sizes, -1.0, p, ld, q, ld, 1.0, rest, ld)
        return width
