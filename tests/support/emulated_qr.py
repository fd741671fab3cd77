"""qr_pipeline.cu on the CPU device. A block waits only for earlier ones, so they run in turn."""

import ctypes

import emulator
from wheels import require

from gpulinalg._backends.cuda.kernels.qr import pipeline
from gpulinalg._backends.seam.watching import watched


def install(monkeypatch, backend):
    """Give the CPU backend the kernel until the test ends, and return what stands for the GPU."""
    require(emulator._find_compiler, "g++ to emulate kernels")
    gpu = emulator.Gpu()
    launcher = pipeline.QrPipeline(gpu, emulator.take_scratch)

    def pipelined_qr(backend, *arguments):
        launcher.factor(gpu, *arguments)

    monkeypatch.setattr(pipeline, "set_all_bits", lambda _, at, size: ctypes.memset(at, 255, size))
    job = watched(pipelined_qr)._watched.__get__(backend)
    monkeypatch.setitem(vars(backend), "pipelined_qr", job)
    monkeypatch.setitem(vars(backend), "offers_pipelined_qr", launcher.offers)
    return gpu
