"""The map's products, solves and factorisations: our call, the peers' and a test of the result."""

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import gpulinalg as gl
from benchmark import solvers


class Operation(NamedTuple):
    ours: Callable[..., Any]
    # From a peer's title and module. It gives None if that peer has no such function.
    theirs: Callable[[str, Any], Callable[..., Any] | None]
    # From the results and the operands, two lists of matrices whose products must be equal.
    sides: Callable[..., tuple[list[Any], list[Any]]]
    kind: str = "general"  # of its first operand
    shapes: Callable[[int, int], list[tuple[int, ...]]] = lambda m, n: [(m, n)]
    checked: int | None = None  # how many results `sides` takes, if not all
    factored_by: str = ""  # the operation whose results, found beforehand, replace A
    unbatched: tuple[str, ...] = ()  # the peers that take only one matrix
    on_host: Callable[..., Any] | None = None  # SciPy's call, if no peer has one


def system(m: int, n: int) -> list[tuple[int, ...]]:
    """Return the shapes of m equations with n right sides."""
    return [(m, m), (m, n)]


def adjoint(x: Any) -> Any:
    return x.conj().swapaxes(-1, -2)


def _substitution(title: str, module: Any) -> Callable[..., Any]:
    if title == "PyTorch":
        return partial(module.linalg.solve_triangular, upper=False)
    scipy = importlib.import_module(f"{'jax' if title == 'JAX' else 'cupyx'}.scipy.linalg")
    return partial(scipy.solve_triangular, lower=True)


def _gram(title: str, module: Any) -> Callable[..., Any]:
    # CuPy's conj copies even a real array.
    return lambda a: (adjoint(a) if "complex" in str(a.dtype) else a.swapaxes(-1, -2)) @ a


CORE = {
    "gemm": Operation(
        gl.gemm,
        lambda _, module: module.matmul,
        lambda c, a, b: ([c], [a, b]),
        shapes=lambda m, n: [(m, n), (n, n)],
    ),
    "gram": Operation(gl.gram, _gram, lambda c, a: ([c], [adjoint(a), a])),
    "trsm": Operation(
        partial(gl.trsm, lower=True), _substitution, lambda x, a, b: ([a, x], [b]), "lower", system
    ),
    # The peers solve against the identity.
    "trtri": Operation(
        lambda a, _: gl.trtri(a, lower=True),
        _substitution,
        lambda x, a, b: ([a, x], [b]),
        "lower",
        system,
    ),
    "cholesky": Operation(
        gl.cholesky,
        partial(solvers.best_form, "cholesky"),
        lambda x, a: ([x, adjoint(x)], [a]),
        "definite",
    ),
    "qr": Operation(
        gl.qr, partial(solvers.best_form, "qr"), lambda q, r, a: ([q, adjoint(q), q, r], [a])
    ),
    "eigh": Operation(
        gl.eigh,
        partial(solvers.best_form, "eigh"),
        lambda w, v, a: ([v * w, adjoint(v)], [a]),
        "Hermitian",
    ),
    "svd": Operation(
        partial(gl.svd, full_matrices=False),
        lambda _, module: partial(module.linalg.svd, full_matrices=False),
        lambda u, s, vh, a: ([u * s, vh], [a]),
    ),
    "solve": Operation(
        gl.solve,
        partial(solvers.best_form, "solve"),
        lambda x, a, b: ([a, x], [b]),
        "invertible",
        system,
    ),
    "inv": Operation(
        gl.inv, partial(solvers.best_form, "inv"), lambda x, a: ([a, x, a], [a]), "invertible"
    ),
}
