"""What runs on the workers. No task changes its inputs, so Dask can run any of them again."""

from typing import Any

import numpy as np
from dask.sizeof import sizeof

import gpulinalg as gl
from gpulinalg._base.dtypes import DType, HostArray

Factors = tuple[gl.Array, HostArray]


@sizeof.register(gl.Array)  # type: ignore[untyped-decorator]
def _true_size(block: gl.Array) -> int:
    return block.nbytes


def upload(chunk: Any, dtype: DType, shape: tuple[int, ...]) -> gl.Array:
    block = gl.asarray(chunk, dtype, copy=True)
    if block.shape != shape:
        raise gl.ArgumentError(
            f"scatter: a chunk of x has shape {block.shape}, but x.chunks promises {shape}. "
            "Pass the right chunks to map_blocks, or call x.compute_chunk_sizes().",
            argument="x",
            value=block.shape,
            expected=f"a chunk of shape {shape}",
        )
    return block


def download(block: gl.Array) -> HostArray:
    return block.get()


def columns(block: gl.Array, key: Any) -> gl.Array:
    """Copy the chosen columns. A view would hold more memory than Dask is told of."""
    return block[:, key].copy()


def inner(x: gl.Array, y: gl.Array, conjugate: bool) -> HostArray:
    if x is y and (conjugate or x.dtype.kind != "c"):
        return np.asarray(gl.gram(x).get())
    return ((x.H if conjugate else x.T) @ y).get()


def factor(block: gl.Array) -> Factors:
    q, r = gl.qr(block)
    return q, r.get()


def triangle(factors: Factors) -> HostArray:
    return factors[1]


def rotate(factors: Factors, expected: HostArray, rotation: HostArray) -> gl.Array:
    """Return the block's Q times `rotation`, which was worked out for the triangle `expected`."""
    q, r = factors
    if not np.array_equal(r, expected, equal_nan=True):
        allowed = 30 * max(r.shape) * np.finfo(r.dtype).eps * abs(expected).max()
        if not abs(r - expected).max() <= allowed:
            raise gl.DeviceError(
                "A lost block was factored again, and came out differently: it is ill conditioned "
                "and met another kind of device, or its source has changed.",
                "Call qr or svd again.",
            )
    return q @ rotation
