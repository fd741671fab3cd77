"""rotmg.cu, on a GPU or else emulated."""

import itertools

import numpy as np
import pytest
import scipy.linalg

pytest.importorskip("cuda.bindings")

import emulator
from wheels import require

import gpulinalg as gl
from gpulinalg._backends.cuda.kernels.jit.trial import Trial
from gpulinalg._backends.cuda.kernels.rotmg import launch, proofs

UNSET = 7


@pytest.fixture(autouse=True)
def backend(device, monkeypatch):
    backend = gl.empty(0)._view.backend
    if device == "cpu":
        require(emulator._find_compiler, "g++ to emulate kernels")
        gpu = emulator.Gpu()

        def call(routine, *buffers):
            launch.find_rotation(gpu, gpu, buffers)

        emulator.install_job(monkeypatch, backend, "call", call)
    return backend


def rotmg(*given):
    """Return d1, d2, x1 and param."""
    *numbers, param = np.split(np.array([*given, *[UNSET] * 5], float), range(1, 5))
    gl.blas.drotmg(*numbers, param)
    return *np.concatenate(numbers[:3]), param


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_it_passes_its_proof(backend, dtype):
    with gl.profile() as profile:
        proofs.prove_rotmg(Trial(backend), dict(launch.program(np.dtype(dtype)).macros))
    assert "rotmg.cu" in {call.routine for call in profile.calls}


@pytest.mark.parametrize(
    ("d1", "d2"), [*itertools.product([1e-90, 3e-8, 0.7, 2e7, 1e90], repeat=2)]
)
def test_weights_of_any_size(d1, d2):
    *weights, x1, param = rotmg(d1, d2, 0.3, -1.9)
    h = np.array(scipy.linalg.blas.drotm([1, 0], [0, 1], param))
    rotation = np.sqrt(weights)[:, None] * h / np.sqrt([d1, d2])
    assert np.allclose(rotation @ rotation.T, np.eye(2), 0, 1e-14)
    assert np.allclose(h @ [0.3, -1.9], [x1, 0], 1e-14, 1e-14 * abs(h[1]).max())
    assert all(2**-24 < weight < 2**24 for weight in weights)


@pytest.mark.parametrize("given", [(-1, 1, 1, 1), (1, -4, 1, 1), (0, -1, 1, 1e-200)])
def test_negative_weights_that_allow_no_rotation_give_zeros(given):
    *numbers, param = rotmg(*given)
    assert [*numbers, *param] == [0, 0, 0, -1, 0, 0, 0, 0]


def test_a_small_negative_weight_gives_a_hyperbolic_rotation():
    *numbers, param = rotmg(3, -1.5, 1, 1)
    assert [*numbers, *param] == [6, -3, 0.5, 0, UNSET, -1, -0.5, UNSET]


@pytest.mark.parametrize("bad", [np.inf, np.nan])
def test_a_weight_that_is_not_finite_ends_and_shows(bad):
    assert not np.isfinite(rotmg(bad, 1, 1, 1)[0])
