"""The suite runs on the default device. With GPULINALG_DEVICE=cuda, a missing GPU is a failure.

pytest                      the quick tests
pytest -m slow              the others
pytest -m "not whole_gpu"   both, less those that need a GPU to themselves
pytest -n 0 -m whole_gpu    those, one at a time
"""

import gc
import os
import sys
import tempfile
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import gpulinalg as gl
from gpulinalg._base import tracing
from gpulinalg._ops.linalg import batched

pytest.register_assert_rewrite("judging", "operations")

for _name, _examples in (("quick", 150), ("thorough", 3000)):
    settings.register_profile(
        _name,
        max_examples=_examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
settings.load_profile("quick")

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# The workers inherit this folder, so they share the kernels that they compile.
if "GPULINALG_CACHE_DIR" not in os.environ:
    _kernel_cache = tempfile.TemporaryDirectory()
    os.environ["GPULINALG_CACHE_DIR"] = _kernel_cache.name

SLOW_FOLDER = Path(__file__).parent / "slow"
MAX_AUTO_WORKERS = 4  # Each one holds memory on the same GPU.


@pytest.hookimpl(wrapper=True)
def pytest_xdist_auto_num_workers():
    """Caps -n auto. The option --maxprocesses would also cap a number that was asked for."""
    return min((yield), MAX_AUTO_WORKERS)


def pytest_configure(config):
    # With this in addopts, a slow test would be left out even when it is named.
    if config.args_source != pytest.Config.ArgsSource.ARGS and not config.option.markexpr:
        config.option.markexpr = "not slow"
    # Each worker would otherwise start a BLAS thread for every core.
    if config.option.numprocesses:
        for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
            os.environ.setdefault(name, "1")


@pytest.hookimpl(tryfirst=True)  # before -m is applied
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(SLOW_FOLDER):
            item.add_marker("slow")


def pytest_collection_finish():
    """Many tests collect garbage, which is slow if it has to walk every module and test."""
    gc.collect()
    gc.freeze()


def pytest_report_header(config):
    if config.option.markexpr == "not slow":
        return "The slow tests are left out. Run them with: pytest -m slow"
    return None


@pytest.fixture(scope="session", autouse=True)
def device():
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "gpulinalg is running on the CPU")
        return gl.current_device()


@pytest.fixture(autouse=True)
def _skip_without_gpu(request, device):
    if any(map(request.node.get_closest_marker, ("gpu", "whole_gpu"))) and device == "cpu":
        pytest.skip("needs an NVIDIA GPU, and the current device is the CPU")


@pytest.fixture(autouse=True)
def whole_gpu(request, _skip_without_gpu):
    """Such a test starts with nothing held, not even by the last failure's traceback."""
    if request.node.get_closest_marker("whole_gpu"):
        if getattr(request.config, "workerinput", {}).get("workercount", 1) > 1:
            pytest.skip("needs the GPU to itself. Run: pytest -n 0 -m whole_gpu")
        for name in ("last_exc", "last_value", "last_traceback"):
            vars(sys).pop(name, None)
        gc.collect()
        gl.free_unused_memory()


@pytest.fixture(autouse=True)
def _no_kernel_falls_back(device):
    """A test that hides warnings could otherwise pass on the vendor's routine."""
    obstacles = {} if device == "cpu" else gl.empty(0)._view.backend._loader.obstacles
    before = len(obstacles)
    yield
    assert list(obstacles.values())[before:] == []


@pytest.fixture(autouse=True)
def _kernels_are_launched(request, device):
    marker = request.node.get_closest_marker("kernels")
    if not (marker and device != "cpu" and gl.empty(0)._view.backend.has_matrix_kernels):
        yield
        return
    with mock.patch.object(tracing, "running", wraps=tracing.running) as running, gl.profile():
        yield
    assert set(marker.args) <= {call.args[0].routine for call in running.call_args_list}


@pytest.fixture
def fast_fp64(device):
    """The backend, if its hardware takes our matrix kernels."""
    backend = gl.empty(0)._view.backend
    if device == "cpu" or not backend.has_matrix_kernels:
        pytest.skip("needs a GPU with fast FP64")
    return backend


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=["host", "device"])
def put(request):
    """Leaves an array on the host, or puts it on the device."""
    return np.asarray if request.param == "host" else gl.asarray


@pytest.fixture
def baseline():
    """The bytes in use before the test. Any limit that the test sets ends with it."""
    gc.collect()
    yield gl.memory_info().used
    gl.set_memory_limit(None)


@pytest.fixture
def vendor_calls(monkeypatch):
    """The gemm calls that reach the seam, as (descriptor, A's address, B's, C's)."""
    backend, calls = gl.empty(0)._view.backend, []

    def spy(call, alpha, a, b, beta, c, method):
        calls.append((call, a.ptr, b.ptr, c.ptr))
        type(backend).gemm(backend, call, alpha, a, b, beta, c, method)

    monkeypatch.setitem(vars(backend), "gemm", spy)
    with gl.profile():  # An unwatched product may be prepared, and skip the seam.
        yield calls


@pytest.fixture
def _fresh_plans():
    """For a test that changes which kernels are offered, since plans remember that."""
    batched.cached.cache_clear()
    yield
    batched.cached.cache_clear()


@pytest.fixture
def teams(request, monkeypatch, device, _fresh_plans):
    """The kernels of teams, emulated if there is no GPU. A parameter limits their shared memory."""
    pytest.importorskip("cuda.bindings")
    import emulator

    shared_bytes = getattr(request, "param", None)
    backend = gl.empty(0)._view.backend
    if shared_bytes:  # Such a test is of the routes that follow the pipeline's.
        monkeypatch.setitem(vars(backend), "offers_pipelined_qr", lambda call: False)
    return emulator.install(monkeypatch, backend, shared_bytes)


@pytest.fixture
def without_teams(monkeypatch, _fresh_plans):
    """Small matrices then take the routes of large ones."""
    for name in ("holds", "offers", "offers_pipelined_qr"):
        monkeypatch.setitem(vars(gl.empty(0)._view.backend), name, lambda problem: False)


@pytest.fixture(params=["usual", "without teams"])
def both_routes(request, device):
    if request.param != "usual":
        if device == "cpu":
            pytest.skip("the CPU has no teams to do without")
        request.getfixturevalue("without_teams")


@pytest.fixture
def vendors_eigh(monkeypatch, device, without_teams):
    """As on a GPU that cannot run our eigensolvers."""
    if device != "cpu":
        monkeypatch.setattr(gl.empty(0)._view.backend._eigh, "_refused_blocks", 0)
        monkeypatch.setattr(gl.empty(0)._view.backend._gebrd, "_is_refused", True)


@pytest.fixture
def stall():
    """Queues tens of milliseconds of work on the current stream."""
    a, out = gl.ones((4096, 4096)), gl.empty((4096, 4096))

    def queue_slow_work():
        for _ in range(15):
            gl.gemm(a, a, out=out)

    # Loading a kernel or creating a handle waits for the device, which would hide a fault.
    queue_slow_work()
    gl.ones((64, 64)) @ gl.ones((64, 64))
    gl.synchronize()
    return queue_slow_work
