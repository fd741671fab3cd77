"""Full-rank least squares for matrices that fit shared memory, in one launch of lstsq_small.cu."""

from math import floor, log2, prod

import numpy as np

from gpulinalg._backends.seam.descriptors import PivotCheck, Problem
from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import Signature, View
from gpulinalg._base import tuning
from gpulinalg._base.dtypes import BLAS_TYPES, is_single
from gpulinalg._ops.checks import shapes
from gpulinalg._ops.linalg import batched
from gpulinalg._ops.linalg.batched import Layout


def _plan(a: Signature, b: Signature, rcond: float) -> batched.Plan | None:
    (m, n), sides = a.shape[-2:], b.shape[-1]
    batch = shapes.common_batch("lstsq", a.shape, b.shape)
    is_shared = prod(batch) > prod(a.shape[:-2])
    if m < n or rcond >= 1 or (is_shared and n > tuning.MAX_SHARED_LSTSQ_COLUMNS):
        return None
    real = BLAS_TYPES[a.dtype].real
    x, residuals = (
        Layout.of_result((*batch, n, sides), a.dtype),
        Layout.packed((*batch, sides), real),
    )
    ranks, values = Layout.packed(batch, np.dtype(np.int64)), Layout.packed((*batch, n), real)
    operands = [Layout.of(a), Layout.of(b), x, residuals.as_columns()]
    operands += [ranks.as_columns().as_columns(), values.as_columns()]
    problem = Problem("small_lstsq", a.dtype, m, n, sides)
    call = batched.describe(problem, batch, operands, (a.conj, b.conj))
    # The kernel's cutoff is no lower than `rcond`, nor than its bisection reaches.
    bits = min(floor(-log2(rcond)), 28 if is_single(a.dtype) else 60)
    call = call and call._replace(cutoff_bits=bits)
    return batched.plan_if_offered(backend_of(a), call, x, residuals, ranks, values)


def start(a: View, b: View, rcond: float) -> tuple[list[View], PivotCheck] | None:
    """Launch the kernel on plain matrices of one type that are not empty, or return None.

    The results are those of lstsq. The check tells if a matrix has been left with a rank of -1,
    because it is not finite or may be rank deficient.
    """
    signatures = a.signature or a.find_signature(), b.signature or b.find_signature()
    if not (plan := batched.cached(_plan, *signatures, rcond)):
        return None
    backend = backend_of(a.memory)
    x, residuals, ranks, values = results = plan.share(backend.allocate(plan.joint_bytes))
    return results, backend.small_lstsq(plan.call, a, b, x, residuals, ranks, values)
