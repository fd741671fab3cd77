"""Putting an array's rows on the workers."""

import itertools
from collections.abc import Iterator, Sequence
from math import isnan
from typing import Any

import numpy as np
from distributed import get_client

import gpulinalg as gl
from gpulinalg._array.array import unwrap
from gpulinalg._backends.foreign import library_of
from gpulinalg._base.dtypes import HostArray, compute_type
from gpulinalg._ops.checks import arguments
from gpulinalg.distributed import _tasks
from gpulinalg.distributed._blocks import RowBlocks, assembled
from gpulinalg.distributed._cluster import Placement

_MAX_BLOCKS = 100_000


def _refusal(argument: str, value: object, problem: str, fix: str) -> gl.ArgumentError:
    return arguments.refusal("scatter", argument, value, problem, fix)


def _checked_client(client: Any) -> tuple[Any, list[str]]:
    """Check the client, and return it with its workers, sorted so that every call agrees."""
    fix = "Start a distributed.Client that is not asynchronous, and pass it"
    if client is None:
        try:
            client = get_client()
        except ValueError:
            raise _refusal("client", None, "there is no Dask client", fix) from None
    if not hasattr(client, "run_on_scheduler") or client.asynchronous or client.status != "running":
        raise _refusal("client", client, "client is not a running Dask client", fix)
    if not (workers := sorted(client.nthreads())):
        raise _refusal(
            "client", client, "the cluster has no workers", "Call wait_for_workers first"
        )
    return client, workers


def _partition(rows: int, blocks: Any) -> tuple[int, ...]:
    """Check `blocks`, and return the number of rows in each block."""
    fix = f"Pass a count from 1 to {_MAX_BLOCKS:,}, or each block's rows, which add up to {rows}"
    if not isinstance(blocks, Sequence) and not getattr(blocks, "shape", None):
        count = arguments.integer("scatter", "blocks", blocks)
        if not 1 <= count <= _MAX_BLOCKS:
            raise _refusal("blocks", count, f"blocks={arguments.shown(count)} is not valid", fix)
        return tuple(rows // count + (at < rows % count) for at in range(count))
    sizes = tuple(arguments.integer("scatter", "blocks", size) for size in blocks)
    if not 1 <= len(sizes) <= _MAX_BLOCKS or min(sizes) < 0 or sum(sizes) != rows:
        problem = (
            f"the {len(sizes)} blocks have {sum(sizes)} rows, the least {min(sizes, default=0)}"
        )
        raise _refusal("blocks", sizes, problem, fix)
    return sizes


def _send_chunks(x: HostArray, placement: Placement) -> Iterator[Any]:
    ends = itertools.pairwise(itertools.accumulate(placement.rows, initial=0))
    # A copy, since a worker in this process would get the array itself.
    return (
        placement.client.scatter([np.array(x[start:stop])], workers=[home], hash=False)[0]
        for (start, stop), home in zip(ends, placement.homes, strict=True)
    )


def _compute_chunks(x: Any, placement: Placement) -> list[Any]:
    chunks = x.rechunk((placement.rows, *x.shape[1:])).to_delayed().ravel()
    futures: dict[int, Any] = {}
    for worker in set(placement.homes):
        own = [at for at, home in enumerate(placement.homes) if home == worker]
        started = placement.client.compute(
            list(chunks[own]), workers=worker, allow_other_workers=True
        )
        futures.update(zip(own, started, strict=True))
    return [futures[at] for at in range(len(chunks))]


def _placement_like(other: RowBlocks, rows: int, client: Any) -> Placement:
    if client not in (None, other._placement.client):
        raise _refusal("client", client, "blocks belongs to another client", "Leave client out")
    _, workers = _checked_client(other._placement.client)
    _partition(rows, other.block_rows)
    return other._placement.where_now(other._futures, workers)


def scatter(
    x: Any, client: Any = None, blocks: int | Sequence[int] | RowBlocks | None = None
) -> RowBlocks:
    """Put the rows of a matrix or a vector on the workers' devices, in blocks dealt round robin.

    Args:
        x: A NumPy array, which is copied, or a dask.array. Only the blocks of a dask.array can be
            computed again if a worker is lost.
        client: A `distributed.Client`. The default is the current one.
        blocks: The number of blocks, or the rows of each, or other RowBlocks whose partition and
            workers to share. The default is a dask.array's own chunks, or else one for each worker.
    """
    is_lazy = "dask" in library_of(x) and hasattr(x, "rechunk")
    if not is_lazy and not isinstance(x := unwrap("scatter", "x", x), np.ndarray):
        raise _refusal("x", x, "x is on a device of this process", "Pass a NumPy array")
    dtype = compute_type("scatter: x", x.dtype)
    if x.ndim not in (1, 2):
        raise _refusal("x", x.shape, f"x has shape {x.shape}", "Pass a matrix or a vector")
    if any(map(isnan, x.shape)):
        raise _refusal("x", None, "x has chunks of unknown size", "Call x.compute_chunk_sizes()")
    if isinstance(blocks, RowBlocks):
        placement = _placement_like(blocks, x.shape[0], client)
    else:
        client, workers = _checked_client(client)
        if blocks is None:
            blocks = x.chunks[0] if is_lazy else len(workers)
        placement = Placement.dealt(client, _partition(x.shape[0], blocks), workers)
    chunks = _compute_chunks(x, placement) if is_lazy else _send_chunks(x, placement)
    shapes = [(rows, *x.shape[1:]) for rows in placement.rows]
    # Uploads go first, or a worker would hold all its chunks on the host at once.
    futures = placement.in_turn(_tasks.upload, chunks, placement.to_all(dtype), shapes, priority=1)
    return assembled(placement, list(futures), tuple(x.shape[1:]), dtype)
