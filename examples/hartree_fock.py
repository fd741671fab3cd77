"""A self-consistent-field loop with DIIS, in a basis that is nearly linearly dependent."""

import numpy as np

import gpulinalg as gl


def extrapolate(focks, errors):
    """Return the mixture of Fock matrices whose mixed error is least: Pulay's DIIS."""
    rows = np.stack([error.ravel() for error in errors])
    products = rows @ rows.T
    weights = np.linalg.solve(products, np.ones_like(products[0]))
    return np.tensordot(weights / weights.sum(), np.stack(focks), axes=1)


def solve(overlap, core, repulsion, pairs):
    """Return the electronic energy and the occupied levels of restricted Hartree-Fock.

    `repulsion` holds density-fitted integrals: (ij|kl) is the sum over p of [p, i, j] [p, k, l].
    """
    # Combinations of basis functions that nearly vanish would only amplify rounding errors.
    values, vectors = np.linalg.eigh(overlap)
    keep = values > 1e-6
    basis = vectors[:, keep] / np.sqrt(values[keep])

    fock, old_energy, focks, errors = core, 0.0, [], []
    for _ in range(100):
        levels, orbitals = np.linalg.eigh(basis.T @ fock @ basis)
        occupied = basis @ orbitals[:, :pairs]
        density = 2 * occupied @ occupied.T

        coulomb = np.einsum("p,pij->ij", np.einsum("pij,ij->p", repulsion, density), repulsion)
        half = repulsion @ occupied
        fock = core + coulomb - np.tensordot(half, half, axes=([0, 2], [0, 2]))
        energy = 0.5 * np.sum(density * (core + fock))

        commutator = fock @ density @ overlap
        error = basis.T @ (commutator - commutator.T) @ basis
        if abs(energy - old_energy) < 1e-8 and np.max(abs(error)) < 1e-6:
            return energy, levels[:pairs]
        focks, errors, old_energy = [*focks[-7:], fock], [*errors[-7:], error], energy
        fock = extrapolate(focks, errors)
    raise RuntimeError("The field did not converge.")


def problem(molecules=6):
    """Return the integrals of a line of H2 molecules in one dimension, with a softened 1 / r."""
    nuclei = (4.5 * np.arange(molecules)[:, None] + [0, 1.5]).ravel()
    step = 0.3
    grid = np.arange(-15, nuclei[-1] + 15, step)

    # Each nucleus has five Gaussians. The widest are nearly combinations of their neighbours.
    exponents = np.tile(0.05 * 2.5 ** np.arange(5), len(nuclei))
    distances = grid[:, None] - np.repeat(nuclei, 5)
    functions = np.exp(-exponents * distances**2)
    functions /= np.linalg.norm(functions, axis=0)
    slopes = -2 * exponents * distances * functions

    attraction = np.sum(1 / np.hypot(grid[:, None] - nuclei, 1), axis=1)
    core = 0.5 * slopes.T @ slopes - functions.T @ (attraction[:, None] * functions)
    factor = np.linalg.cholesky(1 / np.hypot(grid[:, None] - grid, 1))
    repulsion = np.tensordot(factor.T, functions[:, :, None] * functions[:, None, :], axes=1)
    return functions.T @ functions, core, repulsion, molecules


if __name__ == "__main__":
    *integrals, pairs = problem()
    energy, levels = solve(*map(gl.asarray, integrals), pairs)
    print(f"Electronic energy {energy:.8f}, highest occupied level {levels[-1]:.5f}")
