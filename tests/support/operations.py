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


def _by_slogdet(slogdet, a, b):
    sign, log = slogdet(b)
    return sign * log


def _by_polar(a, b):
    u, p = gl.polar(b)
    return u @ p


def _by_eig(a, b):
    values, vectors = gl.eig(b)
    return vectors * values[..., None, :] @ gl.inv(vectors)


def _by_pivoted_cholesky(a, b):
    factor = gl.pivoted_cholesky(a).l
    return factor @ _adjoint(factor)


def _by_complete_qr(a, b):
    q, r = gl.qr(b[..., : (b.shape[-1] + 1) // 2], mode="complete")
    return q @ r


def _exponential(a):
    values, vectors = np.linalg.eigh(a)
    return vectors * np.exp(values)[..., None, :] @ _adjoint(vectors)


def _of_b(name, *arguments, **options):
    ours, numpys = getattr(gl, name), getattr(np.linalg, name)
    return Operation(
        lambda a, b: ours(b, *arguments, **options), lambda a, b: numpys(b, *arguments, **options)
    )


_SANDWICH = "...ij,...jk,...lk->...il"
_EVERYDAY = {
    "lstsq": Operation(lambda a, b: gl.lstsq(b, a).solution, lambda a, b: np.linalg.solve(b, a)),
    "pinv": _of_b("pinv"),
    "matrix_rank": _of_b("matrix_rank"),
    "cond": _of_b("cond"),
    "cond by the inverse": _of_b("cond", 1),
    "det": Operation(lambda a, b: np.log(abs(gl.det(a))), lambda a, b: np.linalg.slogdet(a)[1]),
    "slogdet": Operation(partial(_by_slogdet, gl.slogdet), partial(_by_slogdet, np.linalg.slogdet)),
    "lu_solve": Operation(
        lambda a, b: gl.lu_solve(gl.lu_factor(b), a, trans=2),
        lambda a, b: np.linalg.solve(_adjoint(b), a),
    ),
    "cho_solve": Operation(lambda a, b: gl.cho_solve(gl.cho_factor(a), b), np.linalg.solve),
    "complete qr": Operation(_by_complete_qr, lambda a, b: b[..., : (b.shape[-1] + 1) // 2]),
    "R alone": Operation(
        lambda a, b: gl.qr(b, mode="r"),
        lambda a, b: np.linalg.cholesky(_adjoint(b) @ b, upper=True),
    ),
    "eigh of type 3": Operation(
        lambda a, b: gl.eigh(a, a, type=3).eigenvalues, lambda a, b: np.linalg.eigvalsh(a) ** 2
    ),
    "expm": Operation(lambda a, b: gl.expm(a), lambda a, b: _exponential(a)),
    "polar": Operation(_by_polar, lambda a, b: b),
    "matrix_power": _of_b("matrix_power", -3),
    "norm with ord": _of_b("norm", ord=1, axis=(-2, -1)),
    "einsum": Operation(lambda a, b: gl.einsum(_SANDWICH, b, a, b), lambda a, b: b @ a @ b.mT),
}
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
    **_EVERYDAY,
}
OPERATIONS = {
    **BATCHED,
    "tall inner": _same(lambda a, b: _adjoint(_tall(a)) @ _tall(b)),
    "tall apply": _same(lambda a, b: _tall(b) @ a[:4, :4]),
    "tall qr": Operation(lambda a, b: _by_qr(_tall(b), "auto"), lambda a, b: _tall(b)),
    "many products": _same(lambda a, b: a.reshape(-1, 4, 4) @ b.reshape(-1, 4, 4)),
    "BLAS order": Operation(_in_blas_order, lambda a, b: np.linalg.solve(np.linalg.cholesky(a), b)),
    "capture": Operation(_captured, lambda a, b: a @ b - b.mT),
    "tall lstsq": Operation(
        lambda a, b: gl.lstsq(_tall(b), _tall(a)).solution,
        lambda a, b: np.linalg.lstsq(_tall(b), _tall(a))[0],
    ),
    "pivoted_cholesky": Operation(_by_pivoted_cholesky, lambda a, b: a),
    "eigh by value": Operation(
        lambda a, b: gl.eigh(a, subset_by_value=(4.5, np.inf)).eigenvalues,
        lambda a, b: np.extract(np.linalg.eigvalsh(a) > 4.5, np.linalg.eigvalsh(a)),
    ),
    # The vendor takes a batch one matrix at a time, which is too slow for the sweeps of batches.
    "eig": Operation(_by_eig, lambda a, b: b),
    "tensordot": Operation(
        partial(gl.tensordot, axes=[[0], [1]]), partial(np.tensordot, axes=[[0], [1]])
    ),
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
