"""Jobs that check themselves. Each takes a matrix of small integers, on the device and the host."""

import importlib.util
from collections.abc import Callable
from typing import Any

import numpy as np

import gpulinalg as gl

_TALL_ROWS, _STAGED_BYTES = 16_411, 9 << 20
_PEERS = [name for name in ("cupy", "torch") if importlib.util.find_spec(name)]


def require_equal(found: Any, expected: np.ndarray) -> None:
    if not np.array_equal(found, expected):
        raise AssertionError(f"A wrong result:\n{found}\nin place of\n{expected}")


def _require_close(found: gl.Array, expected: np.ndarray) -> None:
    error = np.linalg.norm(found.get() - expected)
    allowed = 30 * max(expected.shape) * np.finfo(found.dtype).eps * np.linalg.norm(expected)
    if not error <= allowed:
        raise AssertionError(f"A result of shape {found.shape} is off by {error}, past {allowed}.")


def _definite(x: gl.Array, values: np.ndarray) -> tuple[gl.Array, np.ndarray]:
    """Make a positive definite matrix whose condition number is at most 2."""
    wide = values.astype(np.result_type(values, float))
    shift = float(np.linalg.norm(wide) ** 2 + 1)
    identity = gl.eye(x.shape[1], x.dtype)
    return gl.gram(x) / shift + identity, wide.conj().T @ wide / shift + np.eye(x.shape[1])


def _cholesky_and_triangles(x: gl.Array, values: np.ndarray, method: str) -> None:
    a, expected = _definite(x, values)
    factor = gl.cholesky(a, method=method)
    inverse = gl.trtri(factor, lower=True, method=method)
    _require_close(gl.trsm(inverse, factor.H, lower=True, method=method), expected)


def _solve(x: gl.Array, values: np.ndarray, method: str) -> None:
    a, expected = _definite(x, values)
    _require_close(gl.solve(gl.inv(a), gl.eye(len(a), a.dtype)), expected)


def _eigh(x: gl.Array, values: np.ndarray, method: str) -> None:
    a, expected = _definite(x, values)
    found, vectors = gl.eigh(a)
    _require_close(vectors * found @ vectors.H, expected)


def _qr(x: gl.Array, values: np.ndarray, method: str) -> None:
    q, r = gl.qr(x, method=method)
    _require_close(q @ r, values)


def _svd(x: gl.Array, values: np.ndarray, method: str) -> None:
    u, s, vh = gl.svd(x, full_matrices=False)
    _require_close(u * s @ vh, values)


def _sums(x: gl.Array, values: np.ndarray, method: str) -> None:
    _require_close(gl.norm(x, axis=0), np.linalg.norm(values.astype(complex), axis=0))


def _tall(x: gl.Array, values: np.ndarray, method: str) -> None:
    part = values[:, :8]
    tall, expected = gl.zeros((_TALL_ROWS, 8), x.dtype), np.zeros((8, 8), complex)
    tall[-len(part) :, : part.shape[1]] = x[:, :8]
    expected[: part.shape[1], : part.shape[1]] = part.conj().T @ part.astype(complex)
    _require_close(gl.gram(gl.gemm(tall, gl.eye(8, x.dtype), method=method)), expected)


def _large_transfers(x: gl.Array, values: np.ndarray, method: str) -> None:
    copies = gl.empty((_STAGED_BYTES // values.nbytes + 1, *x.shape), x.dtype)
    copies[...] = x
    require_equal(gl.asarray(copies.get())[-1].get(), values)


def _resident(x: gl.Array, values: np.ndarray, method: str) -> None:
    host, result = x.get(), np.zeros(values.shape, values.dtype)
    with gl.resident(host, result):
        gl.gemm(host, np.eye(x.shape[1], dtype=x.dtype), alpha=2, out=result, method=method)
        require_equal(gl.asarray(result.T).get(), 2 * values.T)


def _through_a_peer(x: gl.Array, values: np.ndarray, method: str) -> None:
    if x.device == "cpu":
        require_equal(np.from_dlpack(x.copy()), values)
        return
    for name in _PEERS:
        theirs = importlib.import_module(name).from_dlpack(x.copy())
        require_equal(gl.asarray(theirs).copy().get(), values)


def _failure(x: gl.Array, values: np.ndarray, method: str) -> None:
    try:
        gl.cholesky(-_definite(x, values)[0], method=method)
    except gl.NotPositiveDefiniteError as error:
        require_equal(error.index, np.array(0))
    else:
        raise AssertionError("A negative definite matrix was factored.")


JOBS: list[Callable[[gl.Array, np.ndarray, str], None]] = [
    _cholesky_and_triangles, _solve, _eigh, _qr, _svd, _sums, _tall, _large_transfers, _resident,
    _through_a_peer, _failure,
]  # fmt: skip
