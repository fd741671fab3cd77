"""Gives the CPU device the jobs of tridiagonal.cu, by emulating that under its real launcher."""

from functools import partial

import emulator
from wheels import require

from gpulinalg._backends.cuda.kernels.eigh.tridiagonal import TridiagonalKernels

JOBS = ("tridiagonal_values", "leaf_vectors", "merge_vectors")


def install(monkeypatch, backend):
    """Emulate the jobs until the test ends, and return the emulated GPU. A real one gives None."""
    if backend.name != "cpu":
        return None
    require(emulator._find_compiler, "g++ to emulate kernels")
    gpu = emulator.Gpu()
    gpu.can_offer = gpu.is_usable
    kernels = TridiagonalKernels(gpu)
    for name in JOBS:
        emulator.install_job(monkeypatch, backend, name, partial(getattr(kernels, name), gpu))
    monkeypatch.setitem(vars(backend), "offers_tridiagonal", kernels.offers)
    return gpu
