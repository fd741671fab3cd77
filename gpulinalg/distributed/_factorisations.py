"""QR and the SVD of row blocks, by TSQR (tall-skinny QR) with one level of reduction.

Each worker factors its own blocks. The client factors their R factors, one above the other, and
each worker then multiplies its Q by its rows of the left factor. Only small matrices travel.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

import gpulinalg as gl
from gpulinalg._base.dtypes import HostArray
from gpulinalg._ops.checks import arguments
from gpulinalg.distributed import _tasks
from gpulinalg.distributed._blocks import RowBlocks, assembled


def _factored(routine: str, x: Any, factor: Callable[[HostArray], Any]) -> tuple[Any, ...]:
    """Run TSQR. `factor` takes the concatenated triangles, and returns its left factor first."""
    if not isinstance(x, RowBlocks) or x.ndim != 2:
        problem = "X is a vector" if isinstance(x, RowBlocks) else "X is not distributed"
        raise arguments.refusal(routine, "X", x, problem, "Pass a matrix from distributed.scatter")
    placement = x._placement
    factors = placement.each(_tasks.factor, x._futures)
    triangles = placement.fetch(placement.each(_tasks.triangle, factors))
    with gl.device("cpu"):  # The client may have no GPU.
        left, *rest = factor(np.concatenate(triangles))
    rotations = np.split(left, np.cumsum([len(r) for r in triangles[:-1]], dtype=int))
    futures = placement.each(_tasks.rotate, factors, triangles, rotations)
    return assembled(placement, futures, left.shape[1:], x.dtype), *rest


def qr(X: RowBlocks) -> tuple[RowBlocks, HostArray]:
    """Return the reduced factors: Q in the blocks of X, and r as a NumPy array.

    They are as accurate as those of `gl.qr` at any conditioning, and have its signs.
    """
    return _factored("qr", X, gl.qr)


def svd(X: RowBlocks) -> tuple[RowBlocks, HostArray, HostArray]:
    """Return the reduced factors: U in the blocks of X, and s and vh as NumPy arrays.

    Raises:
        ConvergenceError: X holds NaN or Inf.
    """
    return _factored("svd", X, lambda stacked: gl.svd(stacked, full_matrices=False))
