"""A check for kernels whose blocks wait for each other, and so want the whole GPU."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

import gpulinalg as gl


def assert_same_on_competing_streams(compute, a, threads, repeats):
    """Require the same bits from `compute(a)` when each thread has a stream, with products too."""
    expected = compute(a).get()

    def agrees(_):
        with gl.stream(gl.Stream()):
            results = [(compute(a), a @ a) for _ in range(repeats)]
            return all(np.array_equal(found.get(), expected) for found, _ in results)

    with ThreadPoolExecutor(threads) as pool:
        assert all(pool.map(agrees, range(threads)))
