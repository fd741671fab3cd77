"""Gaussian process regression, with the marginal likelihood that compares length scales."""

import numpy as np

import gpulinalg as gl


def kernel(a, b, length):
    """Return the squared-exponential covariance between the rows of `a` and those of `b`."""
    squares = np.sum(a**2, axis=1)[:, None] + np.sum(b**2, axis=1) - 2 * a @ b.T
    return np.exp(-0.5 * np.maximum(squares, 0) / length**2)


def predict(x, y, x_new, length=1.0, noise=0.1):
    """Return the mean and the variance at `x_new`, and the log marginal likelihood of `y`."""
    covariance = kernel(x, x, length) + np.diag(np.full_like(y, noise**2))
    factor = np.linalg.cholesky(covariance)

    whitened = np.linalg.solve(factor, np.hstack([y[:, None], kernel(x, x_new, length)]))
    z, v = whitened[:, 0], whitened[:, 1:]
    mean, variance = v.T @ z, 1 - np.sum(v**2, axis=0)

    log_determinant = 2 * np.sum(np.log(np.diag(factor)))
    likelihood = -0.5 * (z @ z + log_determinant + len(y) * np.log(2 * np.pi))
    return mean, variance, likelihood


def problem(points=1000, new_points=200):
    """Return noisy samples of a smooth function of four variables, and new places to predict."""
    rng = np.random.default_rng(0)
    x, x_new = rng.uniform(-2, 2, (points, 4)), rng.uniform(-2, 2, (new_points, 4))
    return x, np.sin(x).sum(axis=1) + 0.1 * rng.standard_normal(points), x_new


if __name__ == "__main__":
    x, y, x_new = map(gl.asarray, problem())
    for length in (0.5, 1.0, 2.0, 4.0, 8.0):
        mean, variance, likelihood = predict(x, y, x_new, length)
        error = np.max(abs(mean - np.sin(x_new).sum(axis=1)))
        print(f"Length {length}: log likelihood {likelihood:8.1f}, largest error {error:.3f}")
