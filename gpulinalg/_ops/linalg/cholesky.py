"""The Cholesky factorisation. An upper factor is the lower one of the transposed views."""

from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from gpulinalg._backends.seam.descriptors import Factor
from gpulinalg._backends.seam.protocol import Backend, backend_of
from gpulinalg._backends.seam.view import Signature, View
from gpulinalg._base import tuning
from gpulinalg._base.dtypes import DType, HostArray, compute_type
from gpulinalg._base.layout import Shape, Strides, contiguous_strides, merged_axes, swap_last_two
from gpulinalg._ops.arrays import device_copy, matrices, placement
from gpulinalg._ops.checks import arguments, shapes
from gpulinalg._ops.checks.operands import Operand, check_out, common_backend
from gpulinalg._ops.linalg import gram
from gpulinalg.errors import NotPositiveDefiniteError


def cholesky(a: Operand, lower: object, out: Operand | None, method: object) -> Operand:
    vendor = arguments.is_vendor("cholesky", method)
    lower = arguments.switch("cholesky", "lower", lower)
    is_usual = out is None and not vendor
    if (
        is_usual
        and type(a) is View
        and (fast := _fast_plan(a.signature or a.find_signature(), lower))
    ):
        return _factor_at_once("cholesky", "a", a, fast)
    dtype = compute_type("cholesky: a", a.dtype)
    shapes.require_matrix("cholesky", "a", a.shape, square=True)
    if out is not None:
        check_out("cholesky", out, a.shape, dtype)
    source = placement.place(common_backend("cholesky", a=a, out=out), a, dtype)
    # Never in `out`, which a failure must leave as it was.
    return matrices.deliver(factor("cholesky", "a", source, lower, vendor), out, a)


def factor(routine: str, name: str, a: View, lower: bool, vendor: bool = False) -> View:
    """Of a plain view, as a new array."""
    n, backend = a.shape[-1], backend_of(a)
    if not a.size:
        return device_copy.empty(backend, a.shape, a.dtype)
    if vendor or n >= tuning.MIN_VENDOR_CHOLESKY or not _is_offered(backend, a.dtype, n):
        return _factor_by_vendor(routine, name, a, lower)
    if fast := _fast_plan(a.signature or a.find_signature(), lower):
        return _factor_at_once(routine, name, a, fast)
    x = device_copy.duplicate(a, order=matrices.result_order(a.shape, a.strides))
    if fast := _fast_plan(x.find_signature(), lower):
        failed = backend.factor(fast.job, x, x)()
    else:
        each = matrices.each_matrix(x if lower else x.transposed())
        failed = any(_factor_in_panels(matrix) for (matrix,) in each)
    if failed:
        _refuse_bad_pivot(routine, name, placement.to_host(x.diagonal()))
    return x


@lru_cache(maxsize=1024)
def _is_offered(backend: Backend, dtype: DType, n: int) -> bool:
    """Whether our kernel for this size can be used. The layout and the batch choose no other."""
    packed = n * n, 1, n
    return backend.offers_factor(Factor(dtype, 1, n, n, False, packed, packed))


@lru_cache(maxsize=1024)
def _job(dtype: DType, shape: Shape, conjugate: bool, a: Strides, x: Strides) -> Factor | None:
    """None if the batch axes do not merge into one."""
    *loops, (count, a_next, x_next) = merged_axes(shape[:-2], a[:-2], x[:-2]) or [(1, 0, 0)]
    a_strides, x_strides = (
        matrices.element_strides(a_next, a, dtype),
        matrices.element_strides(x_next, x, dtype),
    )
    return (
        None
        if loops
        else Factor(dtype, count, shape[-2], shape[-1], conjugate, a_strides, x_strides)
    )


class _FastPlan(NamedTuple):
    job: Factor
    strides: Strides  # of the result
    nbytes: int


@lru_cache(maxsize=1024)
def _fast_plan(a: Signature, lower: bool) -> _FastPlan | None:
    """The one job that factors such a view, if one does."""
    shape, dtype = a.shape, a.dtype
    shapes.require_matrix("cholesky", "a", shape, square=True)
    n = shape[-1]
    if (
        not a.is_computable
        or n > tuning.MAX_ONE_LAUNCH_CHOLESKY[dtype.kind]
        or not _is_offered(backend_of(a), dtype, n)
    ):
        return None
    strides = contiguous_strides(shape, dtype.itemsize, matrices.result_order(shape, a.strides))
    both = (each if lower else swap_last_two(each) for each in (a.strides, strides))
    job = _job(dtype, shape, a.conj, *both)
    return _FastPlan(job, strides, prod(shape) * dtype.itemsize) if job else None


def _factor_at_once(routine: str, name: str, a: View, fast: _FastPlan) -> View:
    backend = backend_of(a.memory)
    memory = backend.allocate(fast.nbytes)
    x = View(memory, memory.ptr, a.shape, fast.strides, a.dtype)
    if backend.factor(fast.job, a, x)():
        _refuse_bad_pivot(routine, name, placement.to_host(x.diagonal()))
    return x


def _factor_in_panels(x: View) -> bool:
    """In place, and lower. Returns whether a pivot was bad, which the last panel knows."""
    n, start = x.shape[-1], 0
    while True:
        stop = n if n - start <= tuning.CHOLESKY_TAIL else start + tuning.CHOLESKY_PANEL
        own, rest = range(start, stop), range(stop, n)
        panel = matrices.block(x, range(start, n), own)
        job = _job(x.dtype, panel.shape, False, x.strides, x.strides)
        assert job is not None
        has_failed = backend_of(x).factor(job, panel, panel)
        if not rest:
            # Queued before the wait, so that it runs while the host wakes.
            backend_of(x).keep_triangle(x, True, False)
            return has_failed()
        below = matrices.block(x, rest, own).adjoint()
        gram.update_lower(-1.0, below, 1.0, matrices.block(x, rest, rest))
        start = stop


def _refuse_bad_pivot(
    routine: str, name: str, diagonals: HostArray, batch: tuple[int, ...] = ()
) -> None:
    """`diagonals` are those of factors."""
    bad = ~(np.isfinite(diagonals) & (diagonals.real > 0))
    if bad.any():
        *inner, index = np.argwhere(bad)[0].tolist()
        batch = (*batch, *inner)
        raise NotPositiveDefiniteError(
            f"{routine}: {matrices.named(name, batch)} is not positive definite: the pivot of row "
            f"{index} is not positive and finite. Its leading {index + 1} x {index + 1} block is "
            "indefinite or singular to rounding, or holds NaN or Inf.",
            index=index,
            batch_index=batch or None,
        )


def factor_in_place(
    routine: str, name: str, matrix: View, lower: bool, batch: tuple[int, ...] = ()
) -> None:
    """The vendor's routine on one matrix that BLAS can address. Its `info` may miss a NaN."""
    info = backend_of(matrix).potrf(matrices.as_stored(matrix, lower)[1], matrix)
    diagonal = placement.to_host(matrix.diagonal())
    if matrices.failure_in(routine, info):
        diagonal[info - 1] = np.nan
    _refuse_bad_pivot(routine, name, diagonal, batch)


def _factor_by_vendor(routine: str, name: str, a: View, lower: bool) -> View:
    # cuSOLVER is twice as fast on a column-major lower triangle as on an upper one.
    stored = matrices.column_major(backend_of(a), a.shape, a.dtype)
    x = stored if lower else stored.transposed()
    device_copy.copy(x, a)
    for index, (matrix,) in zip(
        np.ndindex(a.shape[:-2]), matrices.each_matrix(stored), strict=True
    ):
        factor_in_place(routine, name, matrix, True, index)
    backend_of(a).keep_triangle(x, lower, False)
    return x
