"""The choice of eigenpairs by `subset_by_value`."""

import numpy as np

from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import HostArray
from gpulinalg._ops.arrays import device_copy, matrices, placement, views
from gpulinalg._ops.checks import arguments
from gpulinalg._ops.linalg import eigh_small

_NAME = "subset_by_value"
# Past this, the chosen vectors are copied, so that the memory of the others can be freed.
_MAX_HELD_BYTES = 1 << 20


def checked(value: object, subset_by_index: object) -> tuple[float, float]:
    if subset_by_index is not None:
        problem = f"subset_by_index and {_NAME} are both given"
        raise arguments.refusal("eigh", _NAME, value, problem, "Pass only one of them")
    fix = "Pass [low, high] with low < high. Either may be infinite"
    value = value.tolist() if isinstance(value, np.ndarray) else value
    if not isinstance(value, (tuple, list)) or len(value) != 2:
        problem = f"{_NAME}={arguments.shown(value)} is not a pair"
        raise arguments.refusal("eigh", _NAME, value, problem, fix)
    low, high = (arguments.scalar("eigh", _NAME, end) for end in value)
    if isinstance(low, complex) or isinstance(high, complex) or not low < high:
        problem = f"{_NAME}=[{low}, {high}] is not an interval"
        raise arguments.refusal("eigh", _NAME, (low, high), problem, fix)
    return low, high


def on_host(values: View) -> HostArray:
    return placement.to_host(values).astype(float, copy=False)  # so that no bound is rounded


def indices_within(bounds: tuple[float, float], found: HostArray) -> range:
    """Return the places of low < w <= high among one matrix's eigenvalues, from `on_host`."""
    return range(*found.searchsorted(bounds, "right").tolist())


def _run_within(
    bounds: tuple[float, float], found: HostArray, values: View, vectors: View | None
) -> tuple[View, View | None]:
    """Return the chosen eigenpairs of one matrix, which are adjacent. `found` has its values."""
    kept = indices_within(bounds, found)
    values = values.window((len(kept),), values.strides, kept.start * values.strides[0])
    if not vectors:
        return values, None
    columns = matrices.block(vectors, range(vectors.shape[0]), kept)
    is_large = vectors.size * vectors.dtype.itemsize > _MAX_HELD_BYTES
    return values, device_copy.duplicate(columns) if is_large else columns


def by_small_kernel(
    bounds: tuple[float, float], a: View, lower: bool, wants_vectors: bool
) -> tuple[View, View | None] | None:
    """Do as `eigh_small.diagonalise` and `chosen` for one matrix, with one wait for both."""
    if len(a.shape) != 2 or not (started := eigh_small.start(a, lower, wants_vectors)):
        return None
    values, vectors, has_failed = started
    found = on_host(values)
    return None if has_failed() else _run_within(bounds, found, values, vectors)


def chosen(
    bounds: tuple[float, float], values: View, vectors: View | None
) -> tuple[View, View | None]:
    """Return the eigenpairs with low < w <= high, which the host chooses from the eigenvalues."""
    backend, (*batch, n) = backend_of(values), values.shape
    found = on_host(values)
    if not batch:
        return _run_within(bounds, found, values, vectors)
    mask = (bounds[0] < found) & (found <= bounds[1])
    counts = mask.sum(axis=-1).ravel()
    count = int(counts[0]) if counts.size else 0
    if (others := np.flatnonzero(counts != count)).size:
        first, other = (matrices.batch_index(at, tuple(batch)) for at in (0, others[0]))
        problem = (
            f"{matrices.named('a', first)} has {count} eigenvalues in ({bounds[0]}, {bounds[1]}] "
            f"and {matrices.named('a', other)} has {counts[others[0]]}, which is not one shape"
        )
        fix = "Use subset_by_index, or take all the eigenpairs and mask them"
        raise arguments.refusal("eigh", _NAME, bounds, problem, fix)

    table = placement.to_device(backend, np.flatnonzero(mask), np.dtype(np.int64))

    def rows(source: View, width: int) -> View:
        kept = device_copy.empty(backend, (table.size, width), source.dtype)
        if kept.size:
            backend.gather(kept, views.reshaped(source, (values.size, width)), 0, table)
        return views.reshaped(kept, (*batch, count, width))

    kept_values = views.reshaped(rows(values, 1), (*batch, count))
    return kept_values, vectors and rows(vectors.transposed(), n).transposed()
