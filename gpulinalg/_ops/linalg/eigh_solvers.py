"""Which routine diagonalises a stack of Hermitian matrices, and what redoes those that it fails on.

cuSOLVER can report success on a wrong result for a rank-deficient or graded matrix. So its results
are checked. Each route takes a stack, and returns the indices of the matrices that are still wrong.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from gpulinalg._backends.seam.descriptors import WORKSPACE_BYTES
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import HostArray
from gpulinalg._base.layout import spans
from gpulinalg._ops.arrays import device_copy, matrices, placement
from gpulinalg._ops.linalg import residuals, scaling

_CHUNK = 4096  # matrices, as the vendor takes them. The check takes whole chunks.

_Reload: TypeAlias = Callable[[View], object]
_Route: TypeAlias = Callable[[View, View, bool], HostArray]


def diagonalise(work: View, values: View, vectors: bool, reload: _Reload) -> int | None:
    """Replace the packed matrices by their eigenvectors. Return the index of one that no route can.

    They are in the safe range, with both triangles. `reload` writes them to such an array again.
    """
    stack, values = matrices.as_stack(work), matrices.as_stack(values, 1)
    backend, (count, n, _) = work.backend, stack.shape
    if backend.has_quick_eigh(work.dtype, n, count) and backend.eigh_kernel(stack, values, vectors):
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
    """The other matrices keep their bits."""
    backend, stack, n = work.backend, matrices.as_stack(work), work.shape[-1]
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


def _part(stack: View, chosen: range) -> View:
    offset = chosen.start * stack.strides[0]
    return stack.window((len(chosen), *stack.shape[1:]), stack.strides, offset)


def _by_vendor(stack: View, values: View, vectors: bool) -> HostArray:
    count, n, _ = stack.shape
    chunks = max(WORKSPACE_BYTES // (_CHUNK * residuals.scratch_bytes(n, stack.dtype)), 1)
    parts = ((_part(stack, x), _part(values, x)) for x in spans(count, chunks * _CHUNK))
    return np.concatenate([~_checked_syevd(*part, vectors) for part in parts]).nonzero()[0]


def _checked_syevd(stack: View, values: View, vectors: bool) -> HostArray:
    """Return whether each matrix is right."""
    check = None
    if stack.backend.needs_result_checks:
        check = residuals.EigenpairCheck(stack) if vectors else residuals.EigenvalueCheck(stack)
    infos = stack.backend.syevd(stack, values, vectors)
    matrices.failure_in("eigh", int(infos.min()))  # Raises if an argument was refused.
    if check is None:
        return np.asarray(infos == 0)
    are_right, found = check.judge(values)
    _sort(found, values, stack if vectors else None)
    return np.asarray(are_right & (infos == 0))


def _sort(found: HostArray, values: View, vectors: View | None) -> None:
    """cuSOLVER can leave close eigenvalues out of order. `found` is a copy of `values`."""
    (count, n), flat = found.shape, found.ravel()
    descents = flat[1:] < flat[:-1]
    descents[n - 1 :: n] = False
    if not descents.any():
        return
    order = (found.argsort(kind="stable") + n * np.arange(count)[:, None]).ravel()
    placement.upload(values, flat[order].reshape(count, n))
    if vectors:
        columns = vectors.window((n, count * n), vectors.strides[1:])
        table = placement.to_device(values.backend, order, np.dtype(np.int64))
        values.backend.gather(columns, device_copy.duplicate(columns), 1, table)


def _by_kernel(stack: View, values: View, vectors: bool) -> HostArray:
    """Ours is sound on such matrices, though slower on a long batch."""
    return np.arange(0 if stack.backend.eigh_kernel(stack, values, vectors) else stack.shape[0])


def _by_vendor_with_noise(stack: View, values: View, vectors: bool) -> HostArray:
    """Change each element by one rounding error of the largest. No column is then near underflow.

    The noise is a Hankel matrix, which is symmetric and needs only 2n numbers.
    """
    backend, (count, n, _), size = stack.backend, stack.shape, values.dtype.itemsize
    amplitudes = np.finfo(values.dtype).eps * scaling.largest(stack, 1)
    drawn = np.outer(amplitudes, np.random.default_rng(0).uniform(-1, 1, 2 * n))
    noise = placement.to_device(backend, drawn, values.dtype)
    backend.combine("+", stack, stack, noise.window((count, n, n), (2 * n * size, size, size)))
    return _by_vendor(stack, values, vectors)


def _on_host(stack: View, values: View, vectors: bool) -> HostArray:
    """By LAPACK, which is slow on a large matrix."""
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
