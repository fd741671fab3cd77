"""gpulinalg.distributed, on a real cluster of worker processes on loopback."""

import asyncio
import importlib
import os
import pickle
import signal
import time
from contextlib import contextmanager

import numpy as np
import pytest
from processes import run_script

import gpulinalg as gl
from gpulinalg.conformance._engine.values import DTYPES, random

dask_distributed = pytest.importorskip("distributed")
da = pytest.importorskip("dask.array")
distributed = importlib.import_module("gpulinalg.distributed")


@contextmanager
def cluster_on(device):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": 0}
    environment = {"GPULINALG_DEVICE": str(device)}
    with (
        dask_distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, env=environment, **options
        ) as cluster,
        dask_distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def client(device):
    with cluster_on(device) as client:
        yield client


def largest_move(client):
    """The most bytes that a worker has had from another at once."""
    logs = client.run(lambda dask_worker: [x["total"] for x in dask_worker.transfer_incoming_log])
    return max((total for log in logs.values() for total in log), default=0)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("lazy", [False, True])
def test_results_match_numpy(client, rng, dtype, lazy):
    x, y, s = (random(rng, shape, dtype, True) for shape in ((1001, 5), (1001, 5), (5, 3)))
    X = distributed.scatter(da.from_array(x, (300, 2)) if lazy else x, client)
    Y = distributed.scatter(y, client, X)
    assert X.block_rows == ((300, 300, 300, 101) if lazy else (501, 500))
    for found, expected in [
        (X.H @ Y, x.conj().T @ y),
        (X.H @ X, x.conj().T @ x),
        (X.T @ X, x.T @ x),
    ]:
        assert (type(found), found.dtype) == (np.ndarray, dtype)
        assert np.array_equal(found, expected)
    for found, expected in [
        (X @ s, x @ s),
        (X @ gl.asarray(s[:, 0]), x @ s[:, 0]),
        (X @ np.eye(5, dtype=int), x @ np.eye(5)),
        (X + Y, x + y),
        (-X - Y / 2, -x - y / 2),
        (X * 2j, x * 2j),
        (np.float64(3) * X, np.float64(3) * x),
        (X * np.complex128(1j), x * np.complex128(1j)),
        (X * Y, x * y),
        (1 - X, 1 - x),
        (sum([X, Y]), x + y),
        (X - x[0], x - x[0]),
        (x[:1] - X, x[:1] - x),
        (X * [1, 2, 3, 4, 5], x * np.arange(1.0, 6)),
        (4 / (X * 0 + 2), x * 0 + 2),
        (X[:, 0] - 2, x[:, 0] - 2),
        (X * gl.ones((), dtype), x),
        (X[:, 1:4], x[:, 1:4]),
        (X[:, [3, 0]], x[:, [3, 0]]),
        (X[:, -1], x[:, -1]),
        (X, x),
    ]:
        assert (found.shape, found.dtype, found.block_rows) == (
            expected.shape,
            expected.dtype,
            X.block_rows,
        )
        assert np.array_equal(found.get(), expected)
    assert X.to_dask().chunks == (X.block_rows, (5,))
    assert np.array_equal(client.compute(X.to_dask() + 1).result(), x + 1)


def test_an_array_on_the_left_is_a_number_or_a_row(client):
    x, row = np.arange(1.0, 9).reshape(4, 2), np.array([8.0, 2])
    blocks = distributed.scatter(x, client)
    assert np.array_equal((gl.asarray(row) - blocks).get(), row - x)
    assert np.array_equal((gl.asarray(row)[0] * blocks).get(), 8 * x)


def test_blocks_are_snapshots_on_the_device_with_their_true_size(client, device):
    x, s = np.ones((100_000, 4), np.int8), np.eye(4)
    X = distributed.scatter(x, client, blocks=4)
    Y = X @ s
    x[...] = s[...] = 0
    assert np.all(Y.get() == 1)
    keys = [future.key for future in X._futures]
    sizes = client.nbytes(keys, summary=False)
    assert list(sizes.values()) == [25_000 * 4 * 8] * 4
    assert [len(held) for held in client.who_has(X._futures).values()] == [1] * 4
    assert len({held[0] for held in client.who_has(X._futures).values()}) == 2
    assert client.submit(lambda block: str(block.device), X._futures[0]).result() == device


def test_a_worker_holds_few_chunks_on_the_host(device):
    def count(chunk):
        time.sleep(0.05)
        held = dask_distributed.get_worker().data
        return chunk + sum(type(held.get(key)) is np.ndarray for key in list(held))

    with cluster_on(device) as client:
        lazy = da.zeros((60, 2), chunks=(1, 2)).map_blocks(count, meta=np.empty((0, 0)))
        assert distributed.scatter(lazy, client).get().max() < 15  # of each worker's 30


def test_get_starts_few_downloads_at_a_time(client, monkeypatch):
    X, before = distributed.scatter(np.arange(30.0), client, 30), set(client.futures)
    gather, started = client.gather, []

    def counting(futures):
        started.append(len(set(client.futures) - before))
        client.sync(asyncio.sleep, 0)  # Dropped futures are released on the client's loop.
        return gather(futures)

    monkeypatch.setattr(client, "gather", counting)
    assert np.array_equal(X.get(), np.arange(30))
    assert max(started) <= 4


def assert_factors(q, r, x):
    unit = np.finfo(x.dtype).eps / 2 * 30 * max(x.shape[1], len(x) ** 0.5)
    assert np.linalg.norm(q.conj().T @ q - np.eye(q.shape[1])) < unit
    assert np.linalg.norm(q @ r - x) <= unit * np.linalg.norm(x)


@pytest.mark.parametrize("dtype", [float, np.complex64])
@pytest.mark.parametrize(
    ("shape", "blocks", "digits"),
    [
        ((30_000, 8), 3, 0),
        ((30_000, 8), 3, 15),
        ((30_000, 8), 3, 400),
        ((40, 12), (3, 0, 25, 1, 11), 5),
        ((5, 9), 2, 1),
        ((50, 4), 1, 1),
    ],
)
def test_qr_and_svd(client, rng, dtype, shape, blocks, digits):
    rank = min(shape)
    left, right = (np.linalg.qr(random(rng, (n, rank), dtype, False)).Q for n in shape)
    x = (left * np.logspace(0, -digits, rank) @ right.conj().T).astype(dtype)
    X = distributed.scatter(x, client, blocks)
    Q, r = distributed.qr(X)
    assert (Q.block_rows, Q.shape, r.shape) == (X.block_rows, (shape[0], rank), (rank, shape[1]))
    assert np.array_equal(r, np.triu(r))
    assert np.all(r.diagonal().real >= 0)
    assert_factors(Q.get(), r, x)
    U, s, vh = distributed.svd(X)
    assert_factors(U.get(), s[:, None] * vh, x)
    assert abs(s - np.linalg.svdvals(x)).max() < 300 * np.finfo(dtype).eps
    assert np.array_equal(X.get(), x)


def test_a_workers_error_reaches_the_caller(client):
    with pytest.raises(gl.ConvergenceError):
        distributed.svd(distributed.scatter(np.full((9, 2), np.nan), client))
    lying = da.ones((8, 2), chunks=4).map_blocks(lambda chunk: chunk[:1], dtype=float)
    with pytest.raises(gl.ArgumentError, match=r"shape \(1, 2\), but x.chunks promises \(4, 2\)"):
        distributed.scatter(lying, client).get()


def test_a_worker_that_runs_out_of_memory(client):
    client.run(gl.set_memory_limit, 1 << 20)
    try:
        with pytest.raises(gl.OutOfMemoryError) as caught:
            distributed.scatter(np.ones((400_000, 2)), client).get()
    finally:
        client.run(gl.set_memory_limit, None)
    assert caught.value.requested == 3_200_000


def test_a_block_that_is_factored_otherwise_the_second_time_is_refused():
    factors = gl.eye(2), np.eye(2)
    assert np.array_equal(
        distributed._tasks.rotate(factors, np.eye(2) + 1e-16, [1, 2]).get(), [1, 2]
    )
    with pytest.raises(gl.DeviceError, match="factored again"):
        distributed._tasks.rotate(factors, -np.eye(2), np.eye(2))


def test_no_block_moves_even_when_one_worker_is_idle_and_the_other_behind(device, rng):
    x = random(rng, (240_000, 4), float, True)
    with cluster_on(device) as client:
        X, Y = distributed.scatter(x, client, 12), distributed.scatter(x, client, 12)
        X.H @ Y
        busy = client.submit(time.sleep, 2.5, workers=[X._placement.homes[0]], priority=99)
        Z = (X + Y) @ np.eye(4) - X * 1
        Q, r = distributed.qr(Z)
        assert np.allclose(Q.H @ X, r)
        assert np.array_equal(Z.get(), x)
        assert busy.done()
        client.cluster.scale(3)
        client.wait_for_workers(3)
        beside = distributed.scatter(x, blocks=Q)
        assert np.allclose(Q.H @ beside, r)
        assert holders(beside) == holders(X)
        assert largest_move(client) < x.nbytes / 12 / 100


def holders(x):
    found = x._placement.client.who_has(x._futures)
    return [list(found[future.key]) for future in x._futures]


def kill(client, address):
    os.kill(client.run(os.getpid, workers=[address])[address], signal.SIGKILL)


def test_a_worker_is_killed_mid_run(device):
    def slowly(chunk):
        time.sleep(0.1)
        return chunk

    lazy = da.random.default_rng(0).standard_normal((80_000, 6), chunks=(10_000, 6))
    x = lazy.compute(scheduler="synchronous")
    with cluster_on(device) as client:
        X = distributed.scatter(lazy.map_blocks(slowly, dtype=float), client)
        sent = distributed.scatter(x, client, X)
        Q, r = distributed.qr(X)
        sent.H @ Q
        W = distributed.scatter((2 * lazy).map_blocks(slowly, dtype=float), client) - X
        kill(client, X._placement.homes[0])
        assert np.allclose(Q.H @ W, r)
        assert_factors(Q.get(), r, x)
        with pytest.raises(gl.DeviceError, match=r"lost with its worker.*dask\.array"):
            sent.get()
        assert np.array_equal(distributed.scatter(x, blocks=sent).get(), x)
    with pytest.raises(gl.DeviceError, match="closed"):
        X + X


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (
            lambda X, s: X.H @ s(np.ones((10, 2)), blocks=(5, 4, 1)),
            r"block 1 on.*\(5, 5\).*\(5, 4, 1",
        ),
        (lambda X, s: X + s(np.ones((10, 2)), blocks=3), r"blocks=X\)"),
        (lambda X, s: X - s(np.ones((10, 3))), "must be equal"),
        (lambda X, s: X.H @ s(np.ones((11, 2))), "rows must match"),
        (lambda X, s: X.H @ np.ones((10, 2)), "not distributed"),
        (lambda X, s: X @ X, r"X\.H @ Y"),
        (lambda X, s: X @ np.ones((3, 3)), "a row for each"),
        (lambda X, s: X @ np.ones((1, 2, 2)), "a matrix or a vector"),
        (lambda X, s: np.ones((2, 10)) @ X, "not distributed"),
        (lambda X, s: X[1:], "columns"),
        (lambda X, s: X[:, 2], "out of range"),
        (lambda X, s: s(np.ones(9), blocks=X), "add up to 9"),
        (lambda X, s: s(np.ones(4), blocks=[1, [3]]), "not an integer"),
        (lambda X, s: pickle.dumps(X), "Store"),
        (lambda X, s: X * np.ones(10), r"no number and no row.* of shape \(2,\)"),
        (lambda X, s: gl.ones(2) * X.H, "Bracket"),
        (lambda X, s: X - da.ones((10, 2)), "blocks=X"),
        (lambda X, s: X + "1", "not supported"),
        (lambda X, s: 2 * X.H @ X, "Bracket"),
        (lambda X, s: X - X.T, "Bracket"),
        (lambda X, s: X @ [["a"], ["b"]], "not supported"),
        (lambda X, s: np.asarray(X), r"\.get\(\)"),
        (lambda X, s: s(np.ones((2, 2, 2))), "a matrix or a vector"),
        (lambda X, s: s(gl.ones(3)), "on a device"),
        (lambda X, s: s(np.ones(4), blocks=0), "not valid"),
        (lambda X, s: s(np.ones(4), blocks=10**12), "not valid"),
        (lambda X, s: s(np.ones(4), blocks=(1, 2)), "add up to 4"),
        (lambda X, s: s(np.ones(4), blocks=2.0), "not an integer"),
        (lambda X, s: s(da.ones(4)[da.ones(4) > 0]), "compute_chunk_sizes"),
        (lambda X, s: distributed.scatter(np.ones(4)), "no Dask client"),
        (lambda X, s: distributed.scatter(np.ones(4), "tcp://"), "not a running Dask client"),
        (lambda X, s: distributed.qr(np.ones((4, 2))), "not distributed"),
    ],
)
def test_refusals(client, call, words):
    def scatter(x, **options):
        return distributed.scatter(x, client, **options)

    with pytest.raises(gl.Error, match=words):
        call(scatter(np.ones((10, 2))), scatter)


def test_without_dask_the_import_names_the_extra():
    result = run_script(
        "import sys; sys.modules['distributed'] = None; import gpulinalg.distributed"
    )
    assert "pip install 'gpulinalg[dask]'" in result.stderr
