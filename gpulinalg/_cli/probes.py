"""The probes of `gpulinalg doctor`. Each runs in its own process, since it may crash or hang."""

import json
import signal
import subprocess
import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import gpulinalg as gl
from gpulinalg._backends import selection
from gpulinalg._base.dtypes import FLOAT64
from gpulinalg._bindings import cublas, cusolver
from gpulinalg._bindings.library import loaded_files

_SECONDS_ALLOWED = 90
_SECONDS_FOR_KERNELS = 600  # They may all have to be compiled, on one busy core.
_CHILD = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]); "
    "from gpulinalg._cli import probes; probes.answer(*sys.argv[2:])"
)
_ANSWER = "gpulinalg probe: "
_NVIDIA_FILES = "libcuda", "libcublas", "libcusolver", "libcusparse", "libnvrtc", "libnvJitLink"
_REINSTALL = "Reinstall gpulinalg in a fresh environment, with no other CUDA on the library path."
Facts = dict[str, Any]


def _trouble(cause: str, cure: str) -> Facts:
    return {"trouble": {"cause": cause, "cure": cure}}


def _attempt(examination: Callable[..., Facts], *arguments: Any) -> Facts:
    try:
        return examination(*arguments)
    except gl.DeviceError as error:
        return _trouble(error.cause, error.cure)
    except (gl.LibraryError, MemoryError) as error:
        return _trouble(str(error), "See nvidia-smi for the GPU's free memory and other users.")
    except ImportError as error:
        cure = "Reinstall that package. The CPU device needs SciPy, and a GPU cuda-bindings."
        return _trouble(f"ImportError: {error}".rstrip(".") + ".", cure)
    except Exception as error:
        return _trouble(f"{type(error).__name__}: {error}".rstrip(".") + ".", _REINSTALL)


def ask(probe: str, *arguments: str) -> Facts:
    """Run a probe in a child process. Return its facts, with "trouble" if it did not finish."""
    module_path = json.dumps(list(map(str, sys.path)))
    command = [sys.executable, "-P", "-c", _CHILD, module_path, probe, *arguments]
    seconds = _SECONDS_FOR_KERNELS if probe == "kernels" else _SECONDS_ALLOWED
    try:
        child = subprocess.run(command, capture_output=True, timeout=seconds, check=False)
    except subprocess.TimeoutExpired:
        cure = "If nvidia-smi hangs too, the machine's administrator must restart the driver."
        return _trouble(f"There was no answer in {seconds} s.", cure)
    except OSError as error:
        return _trouble(f"Python could not be started ({error}).", "Check the process limits.")
    answer = child.stdout.decode(errors="replace").partition(_ANSWER)[2].partition("\n")[0]
    if answer:
        return dict(json.loads(answer))
    code = child.returncode
    printed = child.stderr.decode(errors="replace").strip().splitlines()
    ending = (signal.strsignal(-code) if code < 0 else None) or f"exit status {code}"
    cure = "If nvidia-smi fails too, reinstall the driver." if probe == "driver" else _REINSTALL
    return _trouble(f"The process died ({'; '.join([ending, *printed[-1:]])}).", cure)


def answer(probe: str, *arguments: str) -> None:
    """Run a probe in this process, and print its facts for `ask` to read."""
    warnings.simplefilter("ignore")
    facts = _attempt(_PROBES[probe], *arguments)
    print(_ANSWER + json.dumps({**facts, "files": loaded_files(*_NVIDIA_FILES)}), flush=True)


def _driver() -> Facts:
    count, reason = selection.gpu_census()
    if not count and "shows no GPU" not in reason:
        return {"gpus": [], "reason": reason}
    from gpulinalg._backends.cuda.runtime import inventory

    gpus = [{"device": f"cuda:{at}", **_attempt(inventory.gpu_facts, at)} for at in range(count)]
    return {"cuda": inventory.supported_cuda(), "gpus": gpus, "reason": reason}


def _library(title: str) -> Facts:
    if title == "NVRTC":
        from gpulinalg._backends.cuda.kernels.jit.compiler import nvrtc_version

        version = nvrtc_version()
        paths = loaded_files("libnvrtc.")
        return {"version": version, "path": paths[0] if paths else None}
    library = {"cuBLAS": cublas, "cuSOLVER": cusolver}[title].LIBRARY
    return {"version": library.version, "path": library.path}


def _cuda_core() -> Facts:
    from gpulinalg._backends.cuda.runtime.core_utils import core_utils

    core_utils()
    return {}


def _default_device() -> Facts:
    return {"device": str(gl.current_device())}


def _compare(result: Any, expected: Any) -> Facts:
    """Report trouble unless the arrays are equal. The operands make every result exact."""
    if np.array_equal(result, expected):
        return {}
    return _trouble(
        f"The result is wrong by {abs(result - expected).max():.3g}.",
        "Unset the variables listed here that change results. Then run gpulinalg check.",
    )


def _tiny_jobs(name: str) -> Facts:
    a = np.arange(12.0).reshape(4, 3)
    z = a + 1j * a[::-1]
    fine = np.full((128, 128), 1 + 2**-12, np.float32)  # TF32 would round this to 1.
    factor, inverse = np.tri(4), np.eye(4) - np.eye(4, k=-1)

    def vendors_inverse() -> Facts:
        flat = factor.flatten("F")
        gl.lapack.dtrtri("L", "N", 4, flat, 4)
        return _compare(flat, inverse.flatten("F"))

    vendors = partial(gl.gemm, method="vendor")  # "auto" would give these sizes to our kernel.
    jobs: dict[str, Callable[[], Facts]] = {
        "dgemm": lambda: _compare(vendors(a.T, a), a.T @ a),
        "zgemm": lambda: _compare(vendors(z, z.T), z @ z.T),
        "sgemm": lambda: _compare(vendors(fine, np.eye(128, dtype=np.float32)), fine),
        "gemm": lambda: _compare(gl.gemm(a.T, a), a.T @ a),
        "dtrtri": vendors_inverse,
        "trtri": lambda: _compare(gl.trtri(factor, lower=True), inverse),
    }
    with gl.device(name):
        free = gl.memory_info().free
        return {"free_bytes": free, "jobs": {job: _attempt(run) for job, run in jobs.items()}}


def _kernels(name: str) -> Facts:
    tried, obstacles = selection.named(name).prove_kernels([FLOAT64], every_path=False)
    return {"tried": tried, "obstacles": [_trouble(*obstacle) for obstacle in obstacles]}


_PROBES: dict[str, Callable[..., Facts]] = {
    "driver": _driver,
    "library": _library,
    "core": _cuda_core,
    "default": _default_device,
    "jobs": _tiny_jobs,
    "kernels": _kernels,
}
