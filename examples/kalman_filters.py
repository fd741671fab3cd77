"""Many Kalman filters at once, each with its own noise and its own likelihood."""

import numpy as np

import gpulinalg as gl


def track(readings, motion, sensor, motion_noise, sensor_noise, state, covariance):
    """Return each filter's last state and covariance, and the log likelihood of its readings.

    `readings` has shape (steps, filters, m, 1), and `state` (filters, n, 1).
    """
    likelihood = 0.0
    for reading in readings:
        state = motion @ state
        covariance = motion @ covariance @ motion.T + motion_noise

        innovation = reading - sensor @ state
        cross = sensor @ covariance
        spread = cross @ sensor.T + sensor_noise
        gain = np.linalg.solve(spread, cross).swapaxes(1, 2)
        state = state + gain @ innovation
        covariance = covariance - gain @ cross
        covariance = 0.5 * (covariance + covariance.swapaxes(1, 2))

        surprise = np.sum(innovation * np.linalg.solve(spread, innovation), axis=(1, 2))
        _, log_determinant = np.linalg.slogdet(2 * np.pi * spread)
        likelihood = likelihood - 0.5 * (surprise + log_determinant)
    return state, covariance, likelihood


def problem(filters=500, steps=20):
    """Return noisy positions of bodies that drift in space, and the arguments that model them."""
    rng = np.random.default_rng(0)
    motion, sensor = np.eye(6) + np.eye(6, k=3), np.eye(3, 6)
    blur = rng.uniform(0.5, 2, (filters, 1, 1))

    bodies, readings = rng.standard_normal((filters, 6, 1)), []
    for _ in range(steps):
        bodies = motion @ bodies + 0.1 * rng.standard_normal(bodies.shape)
        readings.append(sensor @ bodies + blur * rng.standard_normal((filters, 3, 1)))

    noises = 0.1**2 * np.eye(6), blur**2 * np.eye(3)
    prior = np.zeros((filters, 6, 1)), np.tile(np.eye(6), (filters, 1, 1))
    return np.stack(readings), motion, sensor, *noises, *prior


if __name__ == "__main__":
    state, covariance, likelihood = track(*map(gl.asarray, problem()))
    worst = np.argmin(likelihood)
    print(f"Mean log likelihood {likelihood.mean():.2f}")
    print(f"Filter {worst} fits worst, with {likelihood[worst]:.2f}")
