"""Each job of examples/ is right, and runs unchanged on Arrays without leaving the device."""

import functools
import runpy

import numpy as np
import pytest
import scipy.linalg
import scipy.stats
from processes import ROOT

import gpulinalg as gl
from examples import gaussian_process, hartree_fock, kalman_filters, regression, tensor_train


def on_device(job, arguments, *, max_bytes):
    """Run a job on Arrays, with at most `max_bytes` moved each way, and download its results."""
    placed = [gl.asarray(x) if isinstance(x, np.ndarray) else x for x in arguments]
    with gl.profile() as profile:
        results = job(*placed)
    assert profile.bytes_to_host <= max_bytes
    assert profile.bytes_to_device <= max_bytes
    assert all(isinstance(x, (gl.Array, int)) for x in results)
    return [x if isinstance(x, int) else x.get() for x in results]


def assert_agree(results, expected, tolerance):
    for got, right in zip(results, expected, strict=True):
        assert np.shape(got) == np.shape(right)
        assert np.max(np.abs(got - right)) <= tolerance * np.max(np.abs(right))


def test_the_gaussian_process():
    x, y, x_new = arguments = gaussian_process.problem(300, 50)
    expected = gaussian_process.predict(*arguments)
    assert_agree(on_device(gaussian_process.predict, arguments, max_bytes=64), expected, 1e-10)

    covariance = gaussian_process.kernel(x, x, 1) + 0.01 * np.eye(300)
    cross = gaussian_process.kernel(x_new, x, 1)
    weights = cross @ np.linalg.inv(covariance)
    likelihood = scipy.stats.multivariate_normal(cov=covariance).logpdf(y)
    assert_agree(expected, (weights @ y, 1 - np.diag(weights @ cross.T), likelihood), 1e-9)


def test_the_self_consistent_field():
    overlap, *_ = arguments = hartree_fock.problem(6)
    assert np.linalg.cond(overlap) > 1e15
    energy, levels = hartree_fock.solve(*arguments)
    # One matrix takes 28,800 bytes. The mask moves, and eigenvalues where cuSOLVER is checked.
    ours = on_device(hartree_fock.solve, arguments, max_bytes=7000)
    assert abs(ours[0] - energy) < 1e-8
    assert_agree([ours[1]], [levels], 1e-6)


def test_diis_reaches_the_field_that_plain_iteration_does():
    overlap, core, repulsion, pairs = hartree_fock.problem(1)
    integrals, fock = np.einsum("pij,pkl->ijkl", repulsion, repulsion), core
    for _ in range(50):
        levels, orbitals = scipy.linalg.eigh(fock, overlap)
        density = 2 * orbitals[:, :pairs] @ orbitals[:, :pairs].T
        fock = core + np.einsum("ijkl,kl", integrals - 0.5 * integrals.swapaxes(1, 2), density)
    expected = 0.5 * np.sum(density * (core + fock)), levels[:pairs]
    assert_agree(hartree_fock.solve(overlap, core, repulsion, pairs), expected, 1e-6)


def test_the_regression():
    design, y = arguments = regression.problem()
    expected = regression.fit(*arguments)
    assert expected[2] == design.shape[1] - 3
    # The design takes 4 MB. Up to seven matrices of 5,000 bytes move for Cholesky QR.
    assert_agree(on_device(regression.fit, arguments, max_bytes=36_000), expected, 1e-9)

    inverse = scipy.linalg.pinv(design)
    deviation = np.linalg.norm(y - design @ (inverse @ y)) / np.sqrt(len(y) - expected[2])
    assert_agree(expected[:2], (inverse @ y, deviation * np.linalg.norm(inverse, axis=1)), 1e-9)


def test_the_kalman_filters():
    arguments = kalman_filters.problem(filters=200, steps=10)
    expected = kalman_filters.track(*arguments)
    # That is less than one byte for each filter and step.
    assert_agree(on_device(kalman_filters.track, arguments, max_bytes=400), expected, 1e-10)


def test_a_filters_likelihood_is_that_of_all_its_readings_together():
    arguments = kalman_filters.problem(filters=2, steps=5)
    readings, motion, sensor, motion_noise, sensor_noise, _, prior = arguments
    power = functools.partial(np.linalg.matrix_power, motion)
    # Each reading is a linear function of the first state, and of every kick up to its time.
    effects = np.block(
        [[sensor @ power(t - k) * (k <= t) for k in range(6)] for t in range(1, 6)],
    )
    causes = scipy.linalg.block_diag(prior[1], *[motion_noise] * 5)
    covariance = effects @ causes @ effects.T + np.kron(np.eye(5), sensor_noise[1])
    expected = scipy.stats.multivariate_normal(cov=covariance).logpdf(readings[:, 1].ravel())
    assert kalman_filters.track(*arguments)[2][1] == pytest.approx(expected, rel=1e-10)


def test_the_tensor_train():
    def whole(cores):
        return functools.reduce(functools.partial(np.tensordot, axes=1), cores)

    train = tensor_train.problem(length=10, rank=100)
    expected = tensor_train.truncate(train)
    # One core takes 320 kB. The ranks move, and QR checks the end cores' Gram matrices on the host.
    ours = on_device(lambda *cores: tensor_train.truncate(cores), train, max_bytes=80_000)
    assert [core.shape for core in ours] == [core.shape for core in expected]
    assert_agree([whole(ours)], [whole(expected)], 1e-10)

    assert max(core.shape[2] for core in ours) <= 50
    error = np.linalg.norm(whole(ours) - whole(train)) / np.linalg.norm(whole(train))
    assert 1e-5 < error <= 1e-4


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_a_script_prints_on_the_device_what_it_does_with_numpy(script, capsys, monkeypatch):
    runpy.run_path(str(script), run_name="__main__")
    ours = capsys.readouterr().out
    monkeypatch.setattr(gl, "asarray", np.asarray)
    runpy.run_path(str(script), run_name="__main__")
    assert ours == capsys.readouterr().out != ""
