"""qr_pipeline.cu on the CPU device. A block waits only for earlier ones, so they run in turn."""

import ctypes
from functools import partial

import emulator
from wheels import require

from gpulinalg._backends.cuda.kernels.qr import pipeline


def install(monkeypatch, backend):
    """Give the CPU backend the kernel until the test ends, and return what stands for the GPU."""
    require(emulator._find_compiler, "g++ to emulate kernels")
    gpu = emulator.Gpu()
    launcher = pipeline.QrPipeline(gpu, emulator.take_scratch)
    monkeypatch.setattr(pipeline, "set_all_bits", lambda _, at, size: ctypes.memset(at, 255, size))
    emulator.install_job(monkeypatch, backend, "pipelined_qr", partial(launcher.factor, gpu))
    monkeypatch.setitem(vars(backend), "offers_pipelined_qr", launcher.offers)
    return gpu
