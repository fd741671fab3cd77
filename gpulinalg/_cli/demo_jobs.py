"""The demo's problems: real ones at their real sizes, written with the public API."""

from collections.abc import Callable, Iterator
from importlib import resources
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse

import gpulinalg as gl
from gpulinalg._base.dtypes import HostArray


class Job(NamedTuple):
    name: str
    size: str
    run: Callable[[str], Any]  # takes a method
    error: Callable[[Any], float]  # takes what `run` returned
    tolerance: float = 1e-12
    has_methods: bool = True


def _error_against(reference: HostArray) -> Callable[[Any], float]:
    def error(result: Any) -> float:
        values = result.get() if isinstance(result, gl.Array) else result
        return float(np.abs(values - reference).max() / np.abs(reference).max())

    return error


def _eigensolver_step(rng: np.random.Generator) -> Job:
    """Set up a block eigensolver's residuals R = X - X L, and X^T R for the 7 active ones."""
    host_x, host_l = rng.standard_normal((4_985_944, 8)), rng.standard_normal((8, 8))
    x, ritz = gl.asarray(host_x), gl.asarray(host_l)
    active = np.arange(8) != 3

    def run(method: str) -> Any:
        residuals = x - gl.gemm(x, ritz, method=method)
        return gl.gemm(x.T, residuals[:, active], method=method)

    reference = (host_x.T @ (host_x - host_x @ host_l))[:, active]
    return Job("Block eigensolver step", "4,985,944 x 8", run, _error_against(reference))


def _eigensolver(rng: np.random.Generator) -> Job:
    """Set up LOBPCG for the lowest energy levels of a chain with a rising potential."""
    n, k = 100_000, 8
    diagonal, beside = np.arange(1.0, n + 1), np.full(n - 1, 0.4)
    a = scipy.sparse.diags([beside, diagonal, beside], [-1, 0, 1], format="csr")
    inverse = scipy.sparse.diags(1 / diagonal)
    start = gl.asarray(rng.standard_normal((n, k)))

    def run(method: str) -> Any:
        return gl.lobpcg(a, start, largest=False, preconditioner=inverse, tol=1e-7).eigenvalues

    reference = scipy.linalg.eigvalsh_tridiagonal(diagonal, beside, "i", (0, k - 1), tol=1e-300)
    return Job("LOBPCG", "100,000 x 8", run, _error_against(reference), has_methods=False)


def _transposed_product(rng: np.random.Generator) -> Job:
    """Set up the product for which hand-written wrappers pass the wrong leading dimensions."""
    host_a, host_b = rng.standard_normal((4, 8)), rng.standard_normal((4, 6))
    a, b = gl.asarray(host_a), gl.asarray(host_b)
    return Job(
        "A.T @ B",
        "8 x 6 x 4",
        lambda method: gl.gemm(a.T, b, method=method),
        _error_against(host_a.T @ host_b),
    )


def _complex_product(rng: np.random.Generator) -> Job:
    host_a = rng.standard_normal((512, 2 * 880)).view(np.complex128)
    host_b = rng.standard_normal((880, 2 * 544)).view(np.complex128)
    a, b = gl.asarray(host_a), gl.asarray(host_b)
    return Job(
        "Complex product",
        "512 x 544 x 880",
        lambda method: gl.gemm(a, b, method=method),
        _error_against(host_a @ host_b),
    )


def _chain(a: Any, b: Any, c: Any, method: str) -> Any:
    """Multiply blocks of the matrices in a chain, where each result feeds the next product."""
    gl.gemm(a[:600, :400], b[100:500, :500], out=c[:600, :500], method=method)
    gl.gemm(c[:600, :500], a[:500, 200:700].T, out=c[:600, 500:1000], method=method)
    return gl.gemm(a[:600, :400].T, c[:600, 500:1000], method=method)


def _chains(rng: np.random.Generator) -> Iterator[Job]:
    """Yield the chain on views and on resident arrays. Both upload each host array once."""
    a, b, c = rng.standard_normal((3, 1024, 1024))

    def on_views(method: str) -> Any:
        return _chain(gl.asarray(a), gl.asarray(b), gl.empty(c.shape), method).get()

    def resident(method: str) -> Any:
        with gl.resident(a, b, c):
            return _chain(a, b, c, method)

    block = a[:600, :400]
    error = _error_against(block.T @ (block @ b[100:500, :500] @ a[:500, 200:700].T))
    yield Job("Chain on views", "3 in 1024 x 1024", on_views, error)
    yield Job("Chain on resident arrays", "3 in 1024 x 1024", resident, error)


def _gaussians(n: int) -> tuple[HostArray, HostArray]:
    """Return the overlap and kinetic energy matrices of Gaussians on a line, one unit apart."""
    squares = np.subtract.outer(np.arange(n), np.arange(n)) ** 2
    overlap = np.exp(-squares / 2)
    return overlap, (1 - squares) / 2 * overlap


def load_benzene() -> tuple[HostArray, HostArray]:
    """Load benzene's overlap matrix and Fock matrix."""
    with (resources.files(__package__) / "data" / "benzene.npz").open("rb") as file:
        packed = dict(np.load(file))
    matrices = np.zeros((2, 414, 414))
    for matrix, name in zip(matrices, "SF", strict=True):
        matrix[np.tril_indices(414)] = packed[name]
        matrix += np.tril(matrix, -1).T
    return matrices[0], matrices[1]


def _energies(name: str, host_s: HostArray, host_f: HostArray, tolerance: float) -> Job:
    """Set up F C = S C E, reduced to standard form by the inverse of S's Cholesky factor."""
    overlap, fock = gl.asarray(host_s), gl.asarray(host_f)

    def run(method: str) -> Any:
        inverse = gl.trtri(gl.cholesky(overlap, method=method), lower=True, method=method)
        reduced = gl.gemm(gl.gemm(inverse, fock, method=method), inverse.T, method=method)
        return gl.eigh(reduced).eigenvalues

    error = _error_against(scipy.linalg.eigh(host_f, host_s, eigvals_only=True))
    return Job(name, f"n = {len(host_s)}", run, error, tolerance)


def all_jobs() -> Iterator[Job]:
    """Yield the problems lazily, so that each one's arrays are freed before the next."""
    rng = np.random.default_rng(0)
    for make in (_eigensolver_step, _eigensolver, _transposed_product, _complex_product):
        yield make(rng)
    yield from _chains(rng)
    for n in (9, 248, 496, 744, 992):
        yield _energies("Inverse factor, then eigh", *_gaussians(n), 1e-12)
    host_s, host_f = load_benzene()
    # S has a condition number of 5e7, which SciPy's answer suffers from too.
    by_hand = _energies("Benzene: inverse factor, then eigh", host_s, host_f, 1e-10)
    yield by_hand
    overlap, fock = gl.asarray(host_s), gl.asarray(host_f)
    yield by_hand._replace(
        name="Benzene: eigh(F, S)",
        run=lambda method: gl.eigh(fock, overlap).eigenvalues,
        has_methods=False,
    )
