"""Builds matrices that expose the faults which random ones hide.

Each is a pattern, or a random matrix with scaled rows and columns. The same name and shape always
give the same matrix.
"""

from collections.abc import Callable

import numpy as np

from gpulinalg._base.dtypes import DType, HostArray
from gpulinalg.conformance._engine.rounding import one_norm
from gpulinalg.conformance._engine.values import random


def _normal(m: int, n: int, dtype: DType, seed: int = 0) -> HostArray:
    return random(np.random.default_rng(seed), (m, n), np.result_type(dtype, np.float64))


def _of_rank(rank: int, m: int, n: int, dtype: DType) -> HostArray:
    factor = _normal(max(m, n), rank, dtype)
    return np.asarray(factor[:m] @ factor[:n].conj().T)


def _repeated_rows(m: int, n: int, dtype: DType) -> HostArray:
    return _normal(m, n, dtype)[np.ix_(np.arange(m) // 3, np.arange(n) // 3)]


def _nonzero_rows(count: int) -> HostArray:
    return np.asarray(np.arange(count) % 5 != 0)


def _dead_rows(m: int, n: int, dtype: DType) -> HostArray:
    return np.asarray(_normal(m, n, dtype) * np.outer(_nonzero_rows(m), _nonzero_rows(n)))


def _graded_gram(m: int, n: int, dtype: DType) -> HostArray:
    """Return a Gram matrix of rank 10 with zero rows, formed in `dtype` as a program would."""
    rows = max(m, n)
    weights = np.logspace(0, -6, rows) * _nonzero_rows(rows)
    factor = (_normal(rows, 10, dtype) * weights[:, None]).astype(dtype)
    return np.asarray(factor[:m] @ factor[:n].conj().T)


def _with_values(spread: float, m: int, n: int, dtype: DType) -> HostArray:
    """Return a matrix whose eigenvalues (singular values if not square) cluster at 1, 2 and 3."""
    k = min(m, n)
    left = np.linalg.qr(_normal(m, k, dtype)).Q
    right = left if m == n else np.linalg.qr(_normal(n, k, dtype, seed=1)).Q
    values = 1 + np.arange(k) % 3 + spread * float(np.finfo(dtype).eps) * np.arange(k)
    return np.asarray((left * values) @ right.conj().T)


def _kahan(m: int, n: int, dtype: DType) -> HostArray:
    cosine = 0.285
    powers = (1 - cosine**2) ** (np.arange(m) / 2)
    return np.asarray(powers[:, None] * (np.eye(m, n) - cosine * np.tri(n, m, -1).T))


def _wilkinson(order: int, m: int, n: int, dtype: DType) -> HostArray:
    """Return copies of Wilkinson's matrix of that order, glued by small elements."""
    at = np.arange(max(m, n))[:, None] % order
    beside = np.where(at == order - 1, float(np.finfo(dtype).eps) ** 0.5, 1.0)
    diagonal = abs(at[:m] - (order - 1) / 2) * np.eye(m, n)
    return np.asarray(diagonal + beside[:m] * np.eye(m, n, 1) + beside[:n].T * np.eye(m, n, -1))


def _index_sums(m: int, n: int) -> HostArray:
    return np.add.outer(np.arange(m), np.arange(n))


_PATTERNS: dict[str, Callable[[int, int, DType], HostArray]] = {
    "normal": _normal,
    "zeros": lambda m, n, dtype: np.zeros((m, n)),
    "ones": lambda m, n, dtype: np.ones((m, n)),
    "checkerboard": lambda m, n, dtype: _index_sums(m, n) % 2.0,
    "triangle of ones": lambda m, n, dtype: np.tri(m, n),
    "rank one": lambda m, n, dtype: _of_rank(1, m, n, dtype),
    "low rank": lambda m, n, dtype: _of_rank(max(min(m, n) // 4, 2), m, n, dtype),
    "repeated rows": _repeated_rows,
    "dead rows": _dead_rows,
    "graded Gram": _graded_gram,
    "repeated values": lambda m, n, dtype: _with_values(0, m, n, dtype),
    "clustered values": lambda m, n, dtype: _with_values(4, m, n, dtype),
    "Hilbert": lambda m, n, dtype: 1 / (_index_sums(m, n) + 1),
    "Vandermonde": lambda m, n, dtype: np.vander(np.linspace(0, 1, m), n),
    "Kahan": _kahan,
    "shift": lambda m, n, dtype: np.eye(m, n, 1),
    "Wilkinson": lambda m, n, dtype: _wilkinson(min(m, n), m, n, dtype),
    "glued Wilkinson": lambda m, n, dtype: _wilkinson(min(21, min(m, n) // 2 | 1), m, n, dtype),
}
# The powers of two that scale the first and the last diagonal element. They take the bits of
# precision, and the widest exponent that leaves room for norms and inverses.
_SCALINGS: dict[str, Callable[[int, int], tuple[int, int]]] = {
    "graded": lambda bits, reach: (0, -2 * bits),
    "graded upwards": lambda bits, reach: (-bits, 0),
    "graded to underflow": lambda bits, reach: (0, -reach),
    "graded over the range": lambda bits, reach: (reach, -reach),
    "near overflow": lambda bits, reach: (reach, reach),
    "near underflow": lambda bits, reach: (-reach, -reach),
}
NAMES = (*_PATTERNS, *_SCALINGS)
# The matrices whose squared elements are out of range.
EXTREME = ("graded to underflow", "graded over the range", "near overflow", "near underflow")


def _pattern(name: str, m: int, n: int, dtype: DType) -> HostArray:
    a = _PATTERNS["normal" if name in _SCALINGS else name](m, n, dtype)
    if dtype.kind == "c" and a.dtype.kind != "c":
        # Powers of i round nothing, and change no eigenvalue or singular value.
        units = np.array([1, 1j, -1, -1j])[np.arange(max(m, n)) % 4]
        a = a * units[:m, None] * units[:n].conj()
    return a


def _scaled(name: str, a: HostArray, dtype: DType) -> HostArray:
    """Apply the named scaling to rows and columns alike, so that a Hermitian matrix stays one."""
    if name in _SCALINGS:
        limits = np.finfo(dtype)
        reach = int(limits.maxexp) - 8 - 2 * max(a.shape).bit_length()
        ends = _SCALINGS[name](int(limits.nmant), reach)
        rows, columns = (np.exp2(np.linspace(*ends, count) / 2) for count in a.shape)
        a = a * np.outer(rows, columns)
    return a.astype(dtype)


def _normalised(a: HostArray) -> HostArray:
    return np.asarray(a / (one_norm(a) or 1))


def _hermitian_part(a: HostArray) -> HostArray:
    return np.asarray((a + a.conj().T) / 2)


def general(name: str, rows: int, columns: int, dtype: DType) -> HostArray:
    return _scaled(name, _pattern(name, rows, columns, dtype), dtype)


def hermitian(name: str, n: int, dtype: DType) -> HostArray:
    return _scaled(name, _hermitian_part(_pattern(name, n, n, dtype)), dtype)


def definite(name: str, n: int, dtype: DType) -> HostArray:
    """Return the pattern's Gram matrix, shifted so that rounding cannot make it indefinite."""
    a = _pattern(name, n, n, dtype)
    if name == "normal" or name in _SCALINGS:
        a = _hermitian_part(a) / (4 * np.sqrt(n)) + np.eye(n)
    else:
        shift = 10 * n * float(np.finfo(dtype).eps)
        a = _normalised(_hermitian_part(a @ a.conj().T)) + shift * np.eye(n)
    return _scaled(name, a, dtype)


def semidefinite(name: str, n: int, dtype: DType) -> HostArray:
    """Return the pattern's Gram matrix as it is, or a definite one if the name is a scaling."""
    if name in _SCALINGS:
        return definite(name, n, dtype)
    a = _pattern(name, n, n, dtype)
    return _hermitian_part(a @ a.conj().T).astype(dtype)


def invertible(name: str, n: int, dtype: DType) -> HostArray:
    """Return the pattern with noise in the lower half of its digits, unless its pivots are safe."""
    a = _pattern(name, n, n, dtype)
    if name == "normal":  # Well conditioned, or a large float32 inverse could hardly fail.
        a = np.roll(a / (4 * np.sqrt(n)) + np.eye(n), 1, axis=0)
    elif name not in ("triangle of ones", "Kahan", *_SCALINGS):
        a = _normalised(a) + float(np.finfo(dtype).eps) ** 0.5 * _normal(n, n, dtype, seed=1)
    return _scaled(name, a, dtype)


def lower_triangle(name: str, n: int, dtype: DType) -> HostArray:
    """Return the pattern if it is an invertible triangle, or else the factor of `definite`."""
    if name in ("triangle of ones", "Kahan"):
        a = general(name, n, n, dtype)
        return a.T if name == "Kahan" else a
    return np.linalg.cholesky(definite(name, n, dtype))
