"""Runs the kernels of the large SVD on a few multiprocessors, which the CPU device emulates."""

import emulated_sytrd
import emulated_tridiagonal

from gpulinalg._backends.cuda.kernels.svd.launch import GebrdKernel
from gpulinalg._backends.seam.watching import watched


def emulate(monkeypatch, backend, kernel, queue):
    def gebrd(backend, *arguments):
        return kernel.reduce(queue, *arguments)

    monkeypatch.setitem(vars(backend), "gebrd", watched(gebrd)._watched.__get__(backend))
    monkeypatch.setitem(vars(backend), "gebrd_needs", kernel.needs)


def install(monkeypatch, backend, folder, multiprocessors, shared_bytes=None):
    """Return the launcher. With little shared memory, small matrices leave it as large ones do."""
    if emulated_tridiagonal.install(monkeypatch, backend):
        gpu = emulated_sytrd.Gpu(folder, multiprocessors)
        emulate(monkeypatch, backend, kernel := GebrdKernel(gpu), gpu)
    else:
        monkeypatch.setattr(backend, "_gebrd", kernel := GebrdKernel(backend._loader))
    kernel._multiprocessors = multiprocessors
    kernel._shared_bytes = shared_bytes or kernel._shared_bytes
    return kernel
