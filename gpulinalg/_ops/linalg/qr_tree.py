"""Shortening tall, narrow matrices by a tree of QR factorisations, in qr_blocks.cu.

This is TSQR, of Demmel, Grigori, Hoemmen and Langou. One launch factors every block of rows, and
stacks their Rs. That is as stable as Householder QR at any rank, and never waits for the device.
"""

from math import prod

from gpulinalg._backends.seam.descriptors import Problem
from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import Signature, View
from gpulinalg._base import tuning
from gpulinalg._base.layout import divide_up
from gpulinalg._ops.checks import shapes
from gpulinalg._ops.linalg import batched
from gpulinalg._ops.linalg.batched import Layout

_MAX_BLOCK_ROWS = 1024
_MAX_COUNTED = 2**31 - 2 * _MAX_BLOCK_ROWS  # rows or blocks, which the kernel counts in 32 bits


def _plan(a: Signature, b: Signature | None) -> batched.Plan | None:
    (m, n), sides = a.shape[-2:], b.shape[-1] if b else 0
    batch = shapes.common_batch("", a.shape, (b or a).shape)
    count, kept = prod(batch), n + bool(sides)
    most = min(tuning.TREE_BLOCK_BYTES // ((n + sides) * a.dtype.itemsize), _MAX_BLOCK_ROWS)
    blocks = divide_up(m, max(most, tuning.MIN_TREE_FAN_IN * kept))
    is_shared = count > prod(a.shape[:-2])  # The tree would factor it for each B.
    is_small = count > 1 or m * n <= tuning.MAX_TREE_ELEMENTS
    pays = n <= tuning.MAX_TREE_COLUMNS and is_small and not is_shared
    if blocks == 1 or not pays or max(m, count * blocks) > _MAX_COUNTED:
        return None
    problem = Problem("qr_blocks", a.dtype, divide_up(m, blocks), n, sides)
    stacked = Layout.packed((*batch, blocks * kept, n + sides), a.dtype)
    operands = [Layout.of(a), Layout.of(b) if b else None, stacked]
    call = batched.describe(problem, batch, operands, (a.conj, bool(b and b.conj)))
    return batched.plan_if_offered(backend_of(a), call and call._replace(rows=m), stacked)


def shortened(a: View, b: View | None = None) -> tuple[View, View | None]:
    """Return an A and a B with fewer rows, or the same views where the tree does not pay.

    They keep the R of A, and the least-squares solutions and residual norms. Both must be plain,
    of one type, and not empty.
    """
    backend, n = backend_of(a.memory), a.shape[-1]
    while plan := batched.cached(
        _plan, a.signature or a.find_signature(), b and (b.signature or b.find_signature())
    ):
        (stacked,) = plan.allocate(backend)
        backend.qr_blocks(plan.call, a, b, stacked)
        *rows, width = stacked.shape
        a = stacked.window((*rows, n), stacked.strides)
        b = b and stacked.window((*rows, width - n), stacked.strides, n * a.dtype.itemsize)
    return a, b
