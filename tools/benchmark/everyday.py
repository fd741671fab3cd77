"""The map's other operations. Where a peer lacks one, it gets the few lines that a user writes."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import scipy.linalg

import gpulinalg as gl
from benchmark.operations import Operation, adjoint, system
from benchmark.solvers import best_form

Function = Callable[..., Any]
_POWER = 10
_SANDWICH = "...ij,...jk,...lk->...il"
_SUMMED_AXES = [1, 2], [1, 0]


def _scipy(title: str) -> Any:
    return import_module("jax.scipy.linalg" if title == "JAX" else "cupyx.scipy.linalg")


def _mapped(function: Function) -> Function:
    """Give a batch to a function of JAX that takes one matrix."""
    vmap = import_module("jax").vmap
    return lambda a, *others: (vmap(function) if a.ndim > 2 else function)(a, *others)


def _linalg(name: str, *after: Any, **options: Any) -> Callable[[str, Any], Function]:
    """Return the peers' function of that name, with these arguments after the matrix."""

    def theirs(title: str, module: Any) -> Function:
        function = getattr(module.linalg, name)
        return lambda a: function(a, *after, **options)

    return theirs


def _lstsq(title: str, module: Any) -> Function:
    # PyTorch's gives no rank and no singular values on a GPU, and is right only at full rank.
    return _mapped(module.linalg.lstsq) if title == "JAX" else module.linalg.lstsq


def _lu_factor(title: str, module: Any) -> Function:
    if title == "PyTorch":
        return lambda a: module.linalg.lu_factor_ex(a)[:2]
    return partial(_scipy(title).lu_factor, check_finite=False)


def _lu_solve(title: str, module: Any) -> Function:
    if title == "PyTorch":
        return module.linalg.lu_solve
    solve = partial(_scipy(title).lu_solve, check_finite=False)
    return (_mapped if title == "JAX" else lambda x: x)(lambda lu, piv, b: solve((lu, piv), b))


def _cho_solve(title: str, module: Any) -> Function:
    if title == "PyTorch":
        return lambda c, b: module.cholesky_solve(b, c)
    if title == "CuPy":  # It may write over b.
        potrs = import_module("cupyx.lapack").potrs
        return lambda c, b: potrs(c, b.copy(), True)
    return lambda c, b: _scipy(title).cho_solve((c, True), b)


def _pstrf(a: np.ndarray) -> np.ndarray:
    packed, pivots, rank, _ = scipy.linalg.get_lapack_funcs("pstrf", (a,))(a, lower=True)
    return np.tril(packed)[np.argsort(pivots), :rank]


def _qr_r(title: str, module: Any) -> Function:
    qr = partial(module.linalg.qr, mode="r")
    return (lambda a: qr(a)[1]) if title == "PyTorch" else qr


def _eigh_type_2(title: str, module: Any) -> Function:
    cholesky, eigh = (best_form(name, title, module) for name in ("cholesky", "eigh"))
    if title == "PyTorch":
        solve = partial(module.linalg.solve_triangular, upper=True)
    else:
        solve = _scipy(title).solve_triangular

    def reduced(a: Any, b: Any) -> Any:
        factor = cholesky(b)
        upper = adjoint(factor)
        values, vectors = eigh(upper @ a @ factor)
        return values, solve(upper, vectors)

    return reduced


def _expm(title: str, module: Any) -> Function:
    return module.linalg.matrix_exp if title == "PyTorch" else _scipy(title).expm


def _polar(title: str, module: Any) -> Function:
    if title == "JAX":
        return _mapped(_scipy(title).polar)

    def by_svd(a: Any) -> Any:
        u, s, vh = module.linalg.svd(a, full_matrices=False)
        return u @ vh, adjoint(vh) * s[..., None, :] @ vh

    return by_svd


def _equal_to(reference: Function) -> Function:
    """Return the `sides` that compare a result with the host's."""
    return lambda x, *operands: ([np.atleast_2d(x)], [np.atleast_2d(reference(*operands))])


def _same_gram(factors: list[Any], a: Any) -> tuple[list[Any], list[Any]]:
    """Compare a product with A, up to a unitary factor on the left, such as a permutation."""
    return [*map(adjoint, reversed(factors)), *factors], [adjoint(a), a]


def _solves(x: Any, a: Any, b: Any) -> tuple[list[Any], list[Any]]:
    return [a, x], [b]


def _eigenpairs(w: Any, v: Any, a: Any) -> tuple[list[Any], list[Any]]:
    return [a, v], [v * w]


EVERYDAY = {
    "lstsq": Operation(
        gl.lstsq,
        _lstsq,
        lambda x, a, b: ([adjoint(a), a, x], [adjoint(a), b]),
        "invertible",
        lambda m, n: [(m, n), (m, 1)],
        checked=1,
        unbatched=("CuPy",),
    ),
    "pinv": Operation(gl.pinv, _linalg("pinv"), lambda x, a: ([a, x, a], [a]), "invertible"),
    "matrix_rank": Operation(
        gl.matrix_rank, _linalg("matrix_rank"), _equal_to(np.linalg.matrix_rank), "invertible"
    ),
    "cond": Operation(gl.cond, _linalg("cond"), _equal_to(np.linalg.cond), "invertible"),
    "det": Operation(gl.det, _linalg("det"), _equal_to(np.linalg.det), "near unitary"),
    "slogdet": Operation(
        gl.slogdet,
        _linalg("slogdet"),
        lambda sign, log, a: _equal_to(lambda a: np.prod(np.linalg.slogdet(a)))(sign * log, a),
        "invertible",
    ),
    "lu_factor": Operation(
        gl.lu_factor,
        _lu_factor,
        lambda lu, a: _same_gram([np.tril(lu, -1) + np.eye(len(a)), np.triu(lu)], a),
        "invertible",
        checked=1,
        unbatched=("CuPy",),
    ),
    "lu_solve": Operation(
        lambda lu, piv, b: gl.lu_solve((lu, piv), b),
        _lu_solve,
        _solves,
        "invertible",
        system,
        factored_by="lu_factor",
        unbatched=("CuPy",),
    ),
    "cho_factor": Operation(
        lambda a: gl.cho_factor(a, lower=True)[0],
        partial(best_form, "cholesky"),
        lambda c, a: ([np.tril(c), adjoint(np.tril(c))], [a]),
        "definite",
    ),
    "cho_solve": Operation(
        lambda c, b: gl.cho_solve((c, True), b),
        _cho_solve,
        _solves,
        "definite",
        system,
        factored_by="cho_factor",
    ),
    "pivoted_cholesky": Operation(
        gl.pivoted_cholesky,
        lambda title, module: None,
        lambda x, a: ([x, adjoint(x)], [a]),
        "definite",
        checked=1,
        on_host=_pstrf,
    ),
    "qr_r": Operation(partial(gl.qr, mode="r"), _qr_r, lambda r, a: _same_gram([r], a)),
    "qr_complete": Operation(
        partial(gl.qr, mode="complete"),
        _linalg("qr", mode="complete"),
        lambda q, r, a: ([q, adjoint(q), q, r], [a]),
    ),
    # The peers find every eigenpair, and are not charged for choosing among them.
    "eigh_by_value": Operation(
        partial(gl.eigh, subset_by_value=(0, np.inf)),
        partial(best_form, "eigh"),
        _eigenpairs,
        "Hermitian",
    ),
    "eigh_type_2": Operation(
        partial(gl.eigh, type=2),
        _eigh_type_2,
        lambda w, v, a, b: ([a, b, v], [v * w]),
        "Hermitian",
        lambda m, n: [(n, n)] * 2,
    ),
    "eig": Operation(gl.eig, _linalg("eig"), _eigenpairs),
    "eigvals": Operation(
        gl.eigvals,
        _linalg("eigvals"),
        lambda w, a: _equal_to(lambda a: np.sort(abs(np.linalg.eigvals(a))))(np.sort(abs(w)), a),
    ),
    "expm": Operation(gl.expm, _expm, _equal_to(scipy.linalg.expm), "small", unbatched=("CuPy",)),
    "polar": Operation(
        gl.polar, _polar, lambda u, p, a: ([u, adjoint(u), u, adjoint(p)], [a]), "invertible"
    ),
    "matrix_power": Operation(
        lambda a: gl.matrix_power(a, _POWER),
        _linalg("matrix_power", _POWER),
        lambda x, a: ([x], [a] * _POWER),
        "near unitary",
    ),
    "norm_1": Operation(
        partial(gl.norm, ord=1, axis=(-2, -1)),
        _linalg("norm", 1, (-2, -1)),
        _equal_to(partial(np.linalg.norm, ord=1)),
    ),
    "tensordot": Operation(
        partial(gl.tensordot, axes=_SUMMED_AXES),
        lambda _, module: lambda a, b: module.tensordot(a, b, _SUMMED_AXES),
        lambda x, a, b: ([x], [a.reshape(len(a), -1), b.swapaxes(0, 1).reshape(-1, len(b))]),
        shapes=lambda m, n: [(m, 2, n), (n, 2, n)],
    ),
    "einsum": Operation(
        partial(gl.einsum, _SANDWICH),
        lambda _, module: partial(module.einsum, _SANDWICH),
        lambda x, a, b, c: ([x], [a, b, c.T]),
        shapes=lambda m, n: [(n, n)] * 3,
    ),
}
