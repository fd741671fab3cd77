"""The other modes of qr: R alone, and a square Q.

R alone of a tall, narrow matrix can be found by a tree (TSQR, of Demmel, Grigori, Hoemmen and
Langou). One launch factors every block of rows, and their Rs are stacked and factored in turn.
That is as stable as Householder QR at any rank, and never waits for the device.
"""

from collections.abc import Sequence
from math import prod

from gpulinalg._backends.seam.descriptors import Problem
from gpulinalg._backends.seam.protocol import Backend, backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import DType
from gpulinalg._base.layout import divide_up
from gpulinalg._ops.arrays import device_copy, matrices, placement, views
from gpulinalg._ops.checks import arguments, shapes
from gpulinalg._ops.checks.operands import Operand, common_backend
from gpulinalg._ops.linalg import batched, qr, qr_cholesky, qr_small

# A wider matrix would need too many levels of the tree, and one shorter matrix too few blocks.
MAX_TREE_COLUMNS, MIN_TREE_ROWS = 48, 4096
# A block of the tree takes about this much shared memory, and is at least this much taller than R.
TREE_BLOCK_BYTES, MIN_TREE_FAN_IN = 64 << 10, 4
_MAX_TREE_BLOCK_ROWS = 1024
# Up to this many elements, the tree saves Cholesky QR's waits. Past it, that has the faster passes.
MAX_ELEMENTS_FOR_TREE = 1 << 20
# Up to this size, a square Q comes from the matrix padded with zeros, in one launch.
MAX_PADDED_ROWS = 128


def factor(a: Operand, mode: object, method: object) -> list[Operand]:
    """Return [Q, R], or [R] alone."""
    mode = arguments.choice("qr", "mode", mode, ("reduced", "complete", "r"))
    vendor = arguments.is_vendor("qr", method)
    if mode == "r" and type(a) is View and not vendor and (r := qr_small.r_alone(a)):
        return [r]
    dtype = shapes.common_type("qr", a.dtype, None)
    shapes.require_matrix("qr", "a", a.shape)
    source = placement.place(common_backend("qr", a=a), a, dtype)
    if mode == "r":
        factors: Sequence[View] = [_r_alone(source, vendor)]
    elif mode == "complete" and a.shape[-2] > a.shape[-1]:
        factors = _complete(source, vendor)
    else:
        factors = qr.factor(source, vendor)
    return [matrices.deliver(x, None, a) for x in factors]


def _r_alone(a: View, vendor: bool) -> View:
    if vendor or not a.size:
        return qr.householder(a, vendor, q_columns=0)[1]
    m, n = a.shape[-2:]
    if m < n and (factors := qr.factor_if_wide(a)):
        return factors[1]
    if not beats_cholesky(a, n) and (factors := qr_cholesky.factor(a)):
        return factors[1]
    return rows_of_r([a], min(m, n))


def beats_cholesky(a: View, columns: int) -> bool:
    """Compare `rows_of_r` with Cholesky QR, on `a` and what makes it that many columns wide."""
    backend, m = backend_of(a), a.shape[-2]
    if qr_small.problem_for(a) and m < MIN_TREE_ROWS:
        return True
    is_small = m * columns <= MAX_ELEMENTS_FOR_TREE
    return m >= MIN_TREE_ROWS and is_small and _block_height(backend, a.dtype, columns) > 0


def rows_of_r(parts: list[View], kept: int) -> View:
    """Return the first rows of the R of some matrices side by side, which are not empty.

    The last part has the whole batch.
    """
    backend, dtype = backend_of(parts[0]), parts[0].dtype
    *batch, m, _ = parts[-1].shape
    n = sum(part.shape[-1] for part in parts)
    height = _block_height(backend, dtype, n) if prod(batch) > 1 or m >= MIN_TREE_ROWS else 0
    while height and m > height:
        blocks = divide_up(m, height)
        rows = max(divide_up(m, blocks), n)
        work = _side_by_side(parts, blocks * rows)
        tops = qr_small.r_alone(views.reshaped(work, (-1, rows, n)))
        if not tops:
            break
        m = blocks * kept
        parts = [views.reshaped(matrices.block(tops, range(kept), range(n)), (*batch, m, n))]
    work = _side_by_side(parts, m)
    r = qr_small.r_alone(batched.with_one_batch_axis(work)) if qr_small.problem_for(work) else None
    return matrices.block(r or qr.householder(work, False, q_columns=0)[1], range(kept), range(n))


def _block_height(backend: Backend, dtype: DType, n: int) -> int:
    """Return the most rows that a block of the tree may have, or 0 if the tree cannot be used."""
    height = min(TREE_BLOCK_BYTES // (n * dtype.itemsize), _MAX_TREE_BLOCK_ROWS)
    height = max(height, MIN_TREE_FAN_IN * n)
    is_narrow = n <= MAX_TREE_COLUMNS
    return height if is_narrow and backend.offers(Problem("small_qr", dtype, height, n)) else 0


def _side_by_side(parts: list[View], rows: int) -> View:
    """Join the parts' columns, and pad them below with zeros to that many rows."""
    *batch, m, _ = parts[-1].shape
    if len(parts) == 1 and rows == m:
        return parts[0]
    n, start = sum(part.shape[-1] for part in parts), 0
    work = device_copy.empty(backend_of(parts[0]), (*batch, rows, n), parts[0].dtype)
    for part in parts:
        columns = range(start, start + part.shape[-1])
        matrices.load(matrices.block(work, range(m), columns), part)
        start = columns.stop
    device_copy.fill(matrices.block(work, range(m, rows), range(n)), 0)
    return work


def _complete(a: View, vendor: bool) -> tuple[View, View]:
    """Return a square Q, and an R of the shape of A, which has more rows than columns."""
    backend = backend_of(a)
    *batch, m, n = a.shape
    is_small = m <= MAX_PADDED_ROWS and backend.holds(Problem("small_qr", a.dtype, m, m))
    if a.size and is_small and not vendor:
        # A column of zeros has the identity for its reflector, so Q is that of A.
        square = device_copy.empty(backend, (*batch, m, m), a.dtype)
        device_copy.fill(square, 0)
        device_copy.copy(matrices.block(square, range(m), range(n)), a)
        if factors := qr_small.factor(square):
            return factors[0], device_copy.duplicate(matrices.block(factors[1], range(m), range(n)))
    q, triangle = qr.householder(a, vendor, q_columns=m)
    return q, _side_by_side([triangle], m)
