"""Runs the kernels of the large SVD on a few multiprocessors, which the CPU device emulates."""

from functools import partial

import emulated_sytrd
import emulated_tridiagonal
import emulator

from gpulinalg._backends.cuda.kernels.svd.launch import GebrdKernels
from gpulinalg._base import tuning


def emulate(monkeypatch, backend, kernel, queue):
    emulator.install_job(monkeypatch, backend, "gebrd", partial(kernel.reduce, queue))
    monkeypatch.setitem(vars(backend), "gebrd_needs", kernel.needs)
    emulator.install_job(monkeypatch, backend, "gebrd_panel", partial(kernel.reduce_panel, queue))
    monkeypatch.setitem(vars(backend), "offers_gebrd_panel", kernel.offers_panel)
    monkeypatch.setitem(vars(backend), "gebrd_panel_bytes", kernel.panel_bytes)


def _shrink_shared_memory(kernel, shared_bytes):
    """Plan for less. A kernel keeps the limit of its first launch, so that stays the device's."""
    withheld = kernel._shared_bytes - shared_bytes

    def plan(real, *problem):
        if (found := real(*problem)) is None:
            return None
        limit = found.launch.max_shared_bytes + withheld
        return found._replace(launch=found.launch._replace(max_shared_bytes=limit))

    kernel._shared_bytes = shared_bytes
    kernel._plan = partial(plan, kernel._plan)
    kernel._panel_plan = partial(plan, kernel._panel_plan)


def take_panels(monkeypatch, width):
    """Give panels every matrix that has room for one."""
    monkeypatch.setattr(tuning, "GEBRD_PANEL_WIDTH", width)
    monkeypatch.setattr(tuning, "GEBRD_STEPS", 8)  # Panels need the rest to stay aligned.
    monkeypatch.setattr(tuning, "gebrd_panel_pays", lambda dtype, m, n: True)


def install(monkeypatch, backend, folder, multiprocessors, shared_bytes=None):
    """Return the launcher. With little shared memory, small matrices leave it as large ones do."""
    if emulated_tridiagonal.install(monkeypatch, backend):
        gpu = emulated_sytrd.Gpu(folder, multiprocessors)
        emulate(monkeypatch, backend, kernel := GebrdKernels(gpu), gpu)
    else:
        monkeypatch.setattr(backend, "_gebrd", kernel := GebrdKernels(backend._loader))
    kernel._multiprocessors = multiprocessors
    if shared_bytes:
        _shrink_shared_memory(kernel, shared_bytes)
    return kernel
