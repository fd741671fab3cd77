"""A linear regression whose columns are dependent, as those of categories always are."""

import numpy as np

import gpulinalg as gl


def fit(design, y):
    """Return the coefficients of least norm, their standard errors, the rank and R squared."""
    coefficients, _, rank, _ = np.linalg.lstsq(design, y, rcond=None)
    unexplained = np.sum((y - design @ coefficients) ** 2)

    noise = unexplained / (len(y) - int(rank))
    covariance = noise * np.linalg.pinv(design.T @ design, rcond=1e-10)
    r_squared = 1 - unexplained / np.sum((y - y.mean()) ** 2)
    return coefficients, np.sqrt(np.diag(covariance)), int(rank), r_squared


def problem(rows=20_000, measurements=7, levels=8):
    """Return a design with three more columns than its rank, and the responses.

    It has an intercept, some measurements, their total, and the indicators of two categories.
    """
    rng = np.random.default_rng(0)
    measured = rng.standard_normal((rows, measurements))
    site, month = np.eye(levels)[rng.integers(levels, size=(2, rows))]
    design = np.column_stack([np.ones(rows), measured, measured.sum(axis=1), site, month])
    return design, design @ rng.standard_normal(design.shape[1]) + rng.standard_normal(rows)


if __name__ == "__main__":
    design, y = map(gl.asarray, problem())
    coefficients, errors, rank, r_squared = fit(design, y)
    print(f"{design.shape[1]} columns of rank {rank}, R squared {r_squared:.4f}")
    print(f"The first slope is {coefficients[1]:.4f} +- {errors[1]:.4f}")
