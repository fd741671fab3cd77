"""The random matrices of the map's cells."""

import numpy as np

import gpulinalg as gl
from benchmark.operations import adjoint

_DISTINCT_ELEMENTS = 1 << 18  # A long batch repeats its first matrices past this.


def distinct(rng: np.random.Generator, shape: tuple[int, ...], dtype: str, kind: str) -> np.ndarray:
    """Return the first matrices of a batch, on the host."""
    *batch, m, n = shape
    count = min(batch[0] if batch else 1, max(_DISTINCT_ELEMENTS // (m * n), 1))
    parts = 2 if "complex" in dtype else 1
    a = rng.standard_normal((count, m, n * parts), np.finfo(dtype).dtype).view(dtype)
    if kind in ("general", "small"):  # The eigenvalues of a small one lie near the unit disc.
        return a if kind == "general" else a / n**0.5
    dominance = 6 * n**0.5 * np.eye(m, n, dtype=dtype)
    if kind == "identity":
        return np.eye(n, dtype=dtype)[None]
    if kind == "lower":
        return np.tril(a + dominance)
    if kind in ("invertible", "near unitary"):  # It is well conditioned, but needs rows exchanged.
        a = np.take_along_axis(a + dominance, rng.random((count, m, 1)).argsort(axis=1), axis=1)
        return a if kind == "invertible" else a / (6 * n**0.5)
    return (a + adjoint(a)) / 2 + (kind == "definite") * dominance


def on_device(matrices: np.ndarray, shape: tuple[int, ...]) -> gl.Array:
    """Repeat the matrices to fill the shape."""
    count = shape[0] if len(shape) > 2 else 1
    repeats = gl.full((-(-count // len(matrices)), *matrices.shape), matrices, matrices.dtype)
    return repeats.reshape(-1, *shape[-2:])[:count].reshape(shape)
