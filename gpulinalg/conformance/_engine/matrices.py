"""Builds the random matrices for the factorisations' cases."""

import numpy as np

from gpulinalg._base.dtypes import DType, HostArray, is_single
from gpulinalg._base.layout import Shape
from gpulinalg.conformance import oracles
from gpulinalg.conformance._engine.values import phases, powers_of_two, random, sentinels


def used_part(n: int, lower: bool, unit: bool = False) -> HostArray:
    used = np.tri(n, k=-unit, dtype=bool)
    return used if lower else used.T


def one_triangle(matrices: HostArray, lower: bool, unit: bool = False) -> HostArray:
    """Return a copy with sentinels in the part that a routine must not read."""
    kept = matrices.copy()
    np.copyto(kept, sentinels((), kept.dtype), where=~used_part(kept.shape[-1], lower, unit))
    return kept


def kernel_factor(n: int, dtype: DType) -> HostArray:
    return oracles.gaussian_kernel_factor(n, 1e-5 if is_single(dtype) else 1e-12)


def _orthonormal(rng: np.random.Generator, shape: Shape, dtype: DType) -> HostArray:
    q: HostArray = np.linalg.qr(random(rng, shape, np.result_type(dtype, np.float64))).Q
    return q


def general(rng: np.random.Generator, shape: Shape, dtype: DType, kind: str) -> HostArray:
    """Return random matrices of a `kind`.

    The kinds are "normal", "scaled" (by column), "graded", "ill", "low rank", "tiny" and "huge".
    The condition number is eps^-0.5 if graded, and 1 / (100 eps) if ill.
    """
    values = random(rng, shape, dtype)
    limits = np.finfo(dtype)
    *batch, m, n = shape
    k = min(m, n)
    if kind in ("graded", "ill") and values.size:
        smallest = float(limits.eps) ** 0.5 if kind == "graded" else 100 * float(limits.eps)
        left = _orthonormal(rng, (*batch, m, k), dtype) * np.geomspace(1, smallest, k)
        values = left @ _orthonormal(rng, (*batch, n, k), dtype).mT
    elif kind == "low rank":
        values = values[..., rng.integers(0, max(n // 2, 1), n)] * (rng.random(n) < 0.8)
    elif kind == "scaled":
        values = values * powers_of_two(rng, (n,), dtype)
    elif kind in ("tiny", "huge"):  # so that no square is in range
        values = values * 2.0 ** (int(limits.maxexp) * (-3 if kind == "tiny" else 3) // 4)
    return values.astype(dtype)


def hermitian(rng: np.random.Generator, shape: Shape, dtype: DType, kind: str) -> HostArray:
    """Return Hermitian matrices. `kind` is "repeated", "clustered", or one of `general`'s."""
    if kind in ("repeated", "clustered") and 0 not in shape:
        spread = float(np.finfo(dtype).eps) ** 0.7 if kind == "clustered" else 0.0
        values = rng.integers(-1, 3, shape[-1]) + spread * rng.random(shape[-1])
        vectors = _orthonormal(rng, shape, dtype)
        matrices = (vectors * values) @ vectors.mT.conj()
    else:
        matrices = general(rng, shape, dtype, kind)
    return oracles.hermitian(matrices.astype(dtype), lower=True)


def definite(rng: np.random.Generator, shape: Shape, dtype: DType, kind: str) -> HostArray:
    """Return positive definite matrices: "well" or "ill" conditioned, or widely "scaled"."""
    n = shape[-1]
    if kind == "ill":
        factor = oracles.gaussian_kernel_factor(n, 1e-3 if is_single(dtype) else 1e-11)
        factor = factor * phases(rng, shape[:-1], dtype)[..., None]
    else:
        factor = np.eye(n) + random(rng, shape, dtype) / (6 * np.sqrt(max(n, 1)))
    if kind == "scaled":
        factor = factor * powers_of_two(rng, shape[:-1], dtype)[..., None]
    return oracles.hermitian((factor @ factor.mT.conj()).astype(dtype), lower=True)
