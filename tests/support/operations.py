"""Every operation as a function of two matrices, beside NumPy's, for tests that sweep them all.

`a` is positive definite, and `b` is any matrix of its shape. At n = 8 and n = 256 together, they
reach the small, tall, batched and tiled kernels, and the vendor's routines.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

import gpulinalg as gl
from gpulinalg.conformance._engine.storage import host
from gpulinalg.conformance._engine.values import random

SIZES = (8, 256)


class Operation(NamedTuple):
    call: Any
    expected: Any

    def is_right(self, result, a, b):
        found, wanted = host(result), self.expected(a, b)
        return found.shape == wanted.shape and bool(
            np.linalg.norm(found - wanted) <= 1e-11 * np.linalg.norm(wanted)
        )


def operands(n, dtype=float, batch=(), seed=0):
    rng = np.random.default_rng(seed)
    root, b = (random(rng, (*batch, n, n), dtype, False) for _ in "ab")
    a = _adjoint(root) @ root / n
    return (a + _adjoint(a)) / 2 + 4 * np.eye(n), b + 4 * n**0.5 * np.eye(n)


def _adjoint(x):
    return x.conj().mT


def _same(function):
    """For code that NumPy can run as it is."""
    return Operation(lambda a, b: function(gl.asarray(a), gl.asarray(b)), function)


def _tall(x):
    return x.reshape(-1, 4)


def _by_eigh(a, b):
    values, vectors = gl.eigh(a)
    return vectors * values[..., None, :] @ _adjoint(vectors)


def _generalised_values(a, b):
    inverse = np.linalg.inv(np.linalg.cholesky(a))
    return np.linalg.eigvalsh(inverse @ b @ _adjoint(b) @ _adjoint(inverse))


def _by_svd(a, b):
    u, s, vh = gl.svd(b)
    return u * s[..., None, :] @ vh


def _by_qr(b, method):
    q, r = gl.qr(b, method=method)
    return q @ r


def _scattered(a, b):
    result = a.copy()
    result[..., [2, 0, 1]] = b[..., :3]
    return result


def _scaled(a, b):
    return gl.gemm(a, b, alpha=0, beta=3, out=gl.asarray(b, copy=True))


def _in_blas_order(a, b):
    n, letter = len(a), "z" if a.dtype.kind == "c" else "d"
    factor, x = (gl.asarray(matrix).T.copy("C").reshape(-1) for matrix in (a, b))
    getattr(gl.lapack, f"{letter}potrf")("L", n, factor, n)
    getattr(gl.blas, f"{letter}trsm")("L", "L", "N", "N", n, n, 1, factor, n, x, n)
    return x.reshape(n, n).T


def _captured(a, b):
    left, right = gl.asarray(a), gl.asarray(b)
    return gl.capture(lambda: gl.gemm(left, right, method="vendor") - right.mT)()


def _with_method(method):
    gemm, trsm = partial(gl.gemm, method=method), partial(gl.trsm, method=method)
    inverse, solve = np.linalg.inv, np.linalg.solve
    table = {
        "gemm": (gemm, np.matmul),
        "gram": (lambda a, b: gl.gram(b, method=method), lambda a, b: _adjoint(b) @ b),
        "trtri": (
            lambda a, b: gl.trtri(b, lower=True, method=method),
            lambda a, b: inverse(np.tril(b)),
        ),
        "trsm": (partial(trsm, lower=False), lambda a, b: solve(np.triu(a), b)),
        "cholesky": (
            lambda a, b: gl.cholesky(a, method=method),
            lambda a, b: np.linalg.cholesky(a),
        ),
        "qr": (lambda a, b: _by_qr(b, method), lambda a, b: b),
    }
    return {f"{name}, {method}": Operation(*pair) for name, pair in table.items()}


# These take batches too.
BATCHED = {
    **_with_method("auto"),
    **_with_method("vendor"),
    "trmm": Operation(partial(gl.trmm, lower=True), lambda a, b: np.tril(a) @ b),
    "eigh": Operation(_by_eigh, lambda a, b: a),
    "eigh with b": Operation(
        lambda a, b: gl.eigh(gl.gram(_adjoint(b)), a, eigvals_only=True), _generalised_values
    ),
    "svd": Operation(_by_svd, lambda a, b: b),
    "solve": Operation(gl.solve, np.linalg.solve),
    "inv": Operation(lambda a, b: gl.inv(b), lambda a, b: np.linalg.inv(b)),
    "norm": Operation(lambda a, b: gl.norm(b, axis=-2), lambda a, b: np.linalg.norm(b, axis=-2)),
    "vdot": Operation(gl.vdot, np.vdot),
    "trace": Operation(lambda a, b: gl.trace(b), lambda a, b: np.linalg.trace(b)),
    "concat": Operation(lambda a, b: gl.concat([a, b], -1), lambda *x: np.concatenate(x, -1)),
    "arithmetic": _same(lambda a, b: 2 * a - b),
    "copy": _same(lambda a, b: b.mT.copy("C")),
    "gather": _same(lambda a, b: b[..., [2, 0, 1]]),
    "scatter": _same(_scattered),
    "scale": Operation(_scaled, lambda a, b: 3 * b),
}
OPERATIONS = {
    **BATCHED,
    "tall inner": _same(lambda a, b: _adjoint(_tall(a)) @ _tall(b)),
    "tall apply": _same(lambda a, b: _tall(b) @ a[:4, :4]),
    "tall qr": Operation(lambda a, b: _by_qr(_tall(b), "auto"), lambda a, b: _tall(b)),
    "many products": _same(lambda a, b: a.reshape(-1, 4, 4) @ b.reshape(-1, 4, 4)),
    "BLAS order": Operation(_in_blas_order, lambda a, b: np.linalg.solve(np.linalg.cholesky(a), b)),
    "capture": Operation(_captured, lambda a, b: a @ b - b.mT),
    "lobpcg": Operation(
        lambda a, b: gl.lobpcg(a, b[:, :2], largest=True, tol=1e-8).eigenvalues,
        lambda a, b: np.linalg.eigvalsh(a)[:-3:-1],
    ),
}


def outcomes(a, b, given=None, names=OPERATIONS):
    """For each operation "right", "wrong" or its error. `given` holds copies of `a` and `b`."""
    found = {}
    for name in names:
        operation = OPERATIONS[name]
        try:
            is_right = operation.is_right(operation.call(*given or (a, b)), a, b)
            found[name] = "right" if is_right else "wrong"
        except Exception as error:
            found[name] = f"{type(error).__name__}: {error}"
    return found


def all_but(found, *starts):
    """The outcomes that start in none of these ways."""
    return {name: outcome for name, outcome in found.items() if not outcome.startswith(starts)}
