"""The demo's jobs: real problems at their real sizes, written with the public names."""

from collections.abc import Callable, Iterator
from importlib import resources
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

import gpulinalg as gl
from gpulinalg._dtypes import HostArray


class Job(NamedTuple):
    name: str
    size: str
    run: Callable[[str], Any]  # takes a method
    error: Callable[[Any], float]  # takes what `run` returned
    tolerance: float = 1e-12


def _error_against(reference: HostArray) -> Callable[[Any], float]:
    def error(result: Any) -> float:
        values = result.get() if isinstance(result, gl.Array) else result
        return float(np.abs(values - reference).max() / np.abs(reference).max())

    return error


def _eigensolver_step(rng: np.random.Generator) -> Job:
    """The residuals R = X - X L of a block eigensolver, and X^T R for the 7 active ones."""
    host_x, host_l = rng.standard_normal((4_985_944, 8)), rng.standard_normal((8, 8))
    x, identity_less_l = gl.asarray(host_x), gl.asarray(np.eye(8) - host_l)

    def run(method: str) -> Any:
        residuals = gl.gemm(x, identity_less_l, method=method)
        return gl.gemm(x.T, residuals[:, :7], method=method)

    reference = host_x.T @ (host_x - host_x @ host_l)[:, :7]
    return Job("Block eigensolver step", "4,985,944 x 8", run, _error_against(reference))


def _transposed_product(rng: np.random.Generator) -> Job:
    """The product for which a hand-written wrapper passes the wrong leading dimensions."""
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


def _chain(rng: np.random.Generator) -> Job:
    """Blocks of two host arrays, which are uploaded once. Each result feeds the next product."""
    host_a, host_b = rng.standard_normal((2, 1024, 1024))

    def run(method: str) -> Any:
        a, b = gl.asarray(host_a), gl.asarray(host_b)
        first = gl.gemm(a[:600, :400], b[100:500, :800], method=method)
        second = gl.gemm(first, a[:500, 200:1000].T, method=method)
        return gl.gemm(a[:600, :400].T, second, method=method).get()

    block = host_a[:600, :400]
    reference = block.T @ (block @ host_b[100:500, :800] @ host_a[:500, 200:1000].T)
    return Job("Chain on host blocks", "3 in 1024 x 1024", run, _error_against(reference))


def _inverse_factor(name: str, overlap: HostArray, tolerance: float) -> Job:
    n = len(overlap)
    host_factor = scipy.linalg.cholesky(overlap, lower=True)
    factor = gl.asarray(host_factor)
    return Job(
        name,
        f"n = {n}",
        lambda method: gl.trtri(factor, lower=True, method=method),
        _error_against(scipy.linalg.solve_triangular(host_factor, np.eye(n), lower=True)),
        tolerance,
    )


def _gaussian_overlap(n: int) -> HostArray:
    """The overlaps of unit Gaussians on a line, one apart."""
    centres = np.arange(n)
    overlap: HostArray = np.exp(-(np.subtract.outer(centres, centres) ** 2) / 2)
    return overlap


def load_benzene() -> tuple[HostArray, HostArray]:
    """The overlap matrix and the Fock matrix."""
    with (resources.files(__package__) / "data" / "benzene.npz").open("rb") as file:
        packed = dict(np.load(file))
    matrices = np.zeros((2, 414, 414))
    for matrix, name in zip(matrices, "SF", strict=True):
        matrix[np.tril_indices(414)] = packed[name]
        matrix += np.tril(matrix, -1).T
    return matrices[0], matrices[1]


def _orbital_energies(overlap: HostArray, host_fock: HostArray) -> Job:
    """F C = S C E as a standard eigenproblem. SciPy factors S and diagonalises, untimed."""
    factor, fock = gl.asarray(scipy.linalg.cholesky(overlap, lower=True)), gl.asarray(host_fock)

    def run(method: str) -> Any:
        inverse = gl.trtri(factor, lower=True, method=method)
        return gl.gemm(gl.gemm(inverse, fock, method=method), inverse.T, method=method)

    error = _error_against(scipy.linalg.eigh(host_fock, overlap, eigvals_only=True))
    return Job(
        "Benzene: orbital energies",
        "n = 414",
        run,
        lambda reduced: error(np.linalg.eigvalsh(reduced.get())),
        1e-10,
    )


def all_jobs() -> Iterator[Job]:
    """One at a time, so that each job's arrays are gone before the next."""
    rng = np.random.default_rng(0)
    for make in (_eigensolver_step, _transposed_product, _complex_product, _chain):
        yield make(rng)
    for n in (9, 248, 496, 744, 992):
        yield _inverse_factor("Inverse overlap factor", _gaussian_overlap(n), 1e-12)
    overlap, fock = load_benzene()
    # The factor's condition number is 7e3, which times rounding error is about 1e-12.
    yield _inverse_factor("Benzene: inverse factor", overlap, 1e-11)
    yield _orbital_energies(overlap, fock)
