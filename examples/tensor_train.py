"""The truncation of a tensor train, or matrix product state, to a given accuracy."""

import numpy as np

import gpulinalg as gl


def truncate(cores, tolerance=1e-4):
    """Return a train of smaller ranks, which differs by at most `tolerance` times the norm.

    Each core has shape (left rank, size, right rank).
    """
    cores = list(cores)
    # With orthonormal cores to its right, a core's singular values are the whole tensor's.
    for k in range(len(cores) - 1, 0, -1):
        left, size, right = cores[k].shape
        q, r = np.linalg.qr(cores[k].reshape(left, size * right).T)
        cores[k] = q.T.reshape(-1, size, right)
        cores[k - 1] = np.tensordot(cores[k - 1], r.T, axes=1)

    allowed = (tolerance * np.linalg.norm(cores[0])) ** 2 / (len(cores) - 1)
    for k in range(len(cores) - 1):
        left, size, right = cores[k].shape
        u, s, vh = np.linalg.svd(cores[k].reshape(left * size, right), full_matrices=False)
        rank = max(int(np.count_nonzero(np.cumsum(s[::-1] ** 2) > allowed)), 1)
        cores[k] = u[:, :rank].reshape(left, size, rank)
        cores[k + 1] = np.tensordot(s[:rank, None] * vh[:rank], cores[k + 1], axes=1)
    return cores


def inner(a, b):
    """Return the inner product of two real trains."""
    so_far = np.ones_like(a[0], shape=(1, 1))
    for x, y in zip(a, b, strict=True):
        so_far = np.tensordot(x, np.tensordot(so_far, y, axes=1), axes=([0, 1], [0, 1]))
    return so_far[0, 0]


def problem(length=12, rank=48, size=4):
    """Return a random train whose weights fall off along each bond, as a ground state's do."""
    rng = np.random.default_rng(0)
    ranks = [min(rank, size**k, size ** (length - k)) for k in range(length + 1)]
    cores = []
    for k in range(length):
        weights = 1e-8 ** (np.arange(ranks[k + 1]) / rank)
        core = rng.standard_normal((ranks[k], size, ranks[k + 1])) * weights
        cores.append(core / np.sqrt(size * np.sum(weights**2)))
    return cores


if __name__ == "__main__":
    train = [gl.asarray(core) for core in problem()]
    short = truncate(train)
    squares = inner(train, train) - 2 * inner(train, short) + inner(short, short)
    print("Ranks before:", *(core.shape[2] for core in train[:-1]))
    print("Ranks after: ", *(core.shape[2] for core in short[:-1]))
    print(f"Relative error {np.sqrt(squares / inner(train, train)):.1e}")
