"""The routes to the eigenpairs of Hermitian matrices that are loaded and scaled.

Small matrices take the kernels of eigh_small.py, which give each a team of threads. A few larger
ones take eigh.cu, which gives them the whole GPU, and large ones take eigh_large.py. The others go
to cuSOLVER, which can report success on a wrong result for a rank-deficient or graded matrix. So
its results are checked, and redone by other routes. Each of those takes a stack, and returns the
indices of the matrices that failed.

The "safe range" is that of scaling.py.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from gpulinalg._backends.seam.descriptors import MAX_BATCH_COUNT, WORKSPACE_BYTES
from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base import tuning
from gpulinalg._base.dtypes import HostArray
from gpulinalg._base.layout import spans
from gpulinalg._ops.arrays import device_copy, matrices, placement
from gpulinalg._ops.linalg import eigh_large, eigh_small, residuals, scaling

_Reload: TypeAlias = Callable[[View], object]
_Route: TypeAlias = Callable[[View, View, bool], HostArray]


def diagonalise(
    work: View,
    values: View,
    vectors: bool,
    reload: _Reload,
    vendor_first: bool = False,
    wanted: eigh_large.Wanted | None = None,
) -> int | None:
    """Overwrite packed matrices with their eigenvectors, and write their eigenvalues.

    Return the index of a matrix on which every route failed, or None. The matrices must be in the
    safe range, with both triangles filled. `reload` writes them again, to an array like `work`.
    If only some vectors are `wanted`, the other columns may be left with anything.
    """
    stack, values = matrices.as_stack(work), matrices.as_stack(values, 1)
    backend = backend_of(work)
    count, n, _ = stack.shape
    problem = None if vendor_first else eigh_small.problem_for(backend, work.dtype, stack.shape)
    if problem and backend.offers(problem):
        if eigh_small.diagonalise_in_place(problem, stack, values, vectors):
            return None
        reload(work)
    if not vendor_first and eigh_large.suits(backend, work.dtype, n):
        if eigh_large.diagonalise(stack, values, (wanted or range(n)) if vectors else range(0)):
            return None
        reload(work)
    launches = 0 if vendor_first else backend.eigh_launches(work.dtype, n, count)
    kernel_pays = launches > 0 and tuning.eigh_kernel_pays(work.dtype, n, launches)
    if kernel_pays and backend.eigh_kernel(stack, values, vectors):
        return None
    failed = _by_vendor(stack, values, vectors)
    for route in (_by_kernel, _by_vendor_with_noise, _on_host):
        if failed.size == count:
            reload(work)
            failed = route(stack, values, vectors)
        elif failed.size:
            failed = _redo_some(route, failed, work, values, vectors, reload)
    return int(failed[0]) if failed.size else None


def _redo_some(
    route: _Route, chosen: HostArray, work: View, values: View, vectors: bool, reload: _Reload
) -> HostArray:
    """Run a route on the chosen matrices only, and return the indices of those that fail again.

    The results of the other matrices do not change by a bit.
    """
    backend = backend_of(work)
    stack = matrices.as_stack(work)
    n = work.shape[-1]
    table = placement.to_device(backend, chosen, np.dtype(np.int64))
    some = matrices.column_major(backend, (chosen.size, n, n), work.dtype)
    fresh = matrices.column_major(backend, work.shape, work.dtype)
    reload(fresh)
    backend.gather(some, matrices.as_stack(fresh), 0, table)
    del fresh  # The route needs room of its own.
    their_values = device_copy.empty(backend, (chosen.size, n), values.dtype)
    failed = route(some, their_values, vectors)
    backend.scatter(stack, some, 0, table)
    backend.scatter(values, their_values, 0, table)
    return np.asarray(chosen[failed])


def _matrices_of(stack: View, chosen: range) -> View:
    offset = chosen.start * stack.strides[0]
    return stack.window((len(chosen), *stack.shape[1:]), stack.strides, offset)


def _by_vendor(stack: View, values: View, vectors: bool) -> HostArray:
    """Run the vendor's syevd, on as many matrices at a time as the workspace can check."""
    count, n, _ = stack.shape
    chunks = max(WORKSPACE_BYTES // (MAX_BATCH_COUNT * residuals.scratch_bytes(n, stack.dtype)), 1)
    parts = (
        (_matrices_of(stack, x), _matrices_of(values, x))
        for x in spans(count, chunks * MAX_BATCH_COUNT)
    )
    are_right = np.concatenate([_checked_syevd(*part, vectors) for part in parts])
    return np.flatnonzero(~are_right)


def _checked_syevd(stack: View, values: View, vectors: bool) -> HostArray:
    """Run the vendor's syevd, and return whether each matrix's result is right."""
    backend = backend_of(stack)
    check = None
    if backend.needs_result_checks:
        check = residuals.EigenpairCheck(stack) if vectors else residuals.EigenvalueCheck(stack)
    count, n, _ = stack.shape
    infos = backend.syevd(stack, values, vectors, tuning.syev_batched_pays(stack.dtype, count, n))
    matrices.failure_in("eigh", int(infos.min()))  # Raises if an argument was refused.
    if check is None:
        return np.asarray(infos == 0)
    are_right, found = check.judge(values)
    _sort(found, values, stack if vectors else None)
    return np.asarray(are_right & (infos == 0))


def _sort(found: HostArray, values: View, vectors: View | None) -> None:
    """Sort the eigenpairs, since cuSOLVER can leave close eigenvalues out of order.

    `found` is a host copy of `values`.
    """
    count, n = found.shape
    flat = found.ravel()
    descents = flat[1:] < flat[:-1]
    descents[n - 1 :: n] = False  # These compare one matrix with the next.
    if not descents.any():
        return
    order = (found.argsort(kind="stable") + n * np.arange(count)[:, None]).ravel()
    placement.upload(values, flat[order].reshape(count, n))
    if vectors:
        columns = vectors.window((n, count * n), vectors.strides[1:])
        backend = backend_of(values)
        table = placement.to_device(backend, order, np.dtype(np.int64))
        backend.gather(columns, device_copy.duplicate(columns), 1, table)


def _by_kernel(stack: View, values: View, vectors: bool) -> HostArray:
    """Run our kernel, which is right where cuSOLVER fails, though slower on a long batch."""
    has_run = backend_of(stack).eigh_kernel(stack, values, vectors)
    return np.arange(0 if has_run else stack.shape[0])


def _by_vendor_with_noise(stack: View, values: View, vectors: bool) -> HostArray:
    """Run the vendor's syevd after changing each element by a rounding error of the largest.

    No column is then near underflow. The noise is a Hankel matrix, which is symmetric and needs
    only 2n numbers.
    """
    backend = backend_of(stack)
    count, n, _ = stack.shape
    size = values.dtype.itemsize
    amplitudes = np.finfo(values.dtype).eps * scaling.largest(stack, 1)
    drawn = np.outer(amplitudes, np.random.default_rng(0).uniform(-1, 1, 2 * n))
    noise = placement.to_device(backend, drawn, values.dtype)
    backend.combine("+", stack, stack, noise.window((count, n, n), (2 * n * size, size, size)))
    return _by_vendor(stack, values, vectors)


def _on_host(stack: View, values: View, vectors: bool) -> HostArray:
    """Run LAPACK on the host. This is the last resort, as it is slow on a large matrix."""
    failed = []
    for at, (a, column) in enumerate(matrices.each_matrix(stack, matrices.with_axis(values, -1))):
        try:
            found, basis = np.linalg.eigh(placement.to_host(a))
        except np.linalg.LinAlgError:
            failed.append(at)
            continue
        placement.upload(column, found[:, None])
        if vectors:
            placement.upload(a, basis)
    return np.array(failed, np.int64)
