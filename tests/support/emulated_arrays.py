"""The element-wise kernels and the reductions, compiled by g++ and run on the CPU device."""

from types import SimpleNamespace
from unittest import mock

import emulator
import numpy as np
from wheels import require

from gpulinalg._backends.cuda.kernels.elementwise.arithmetic import Arithmetic
from gpulinalg._backends.cuda.kernels.elementwise.cumsum import RunningSums
from gpulinalg._backends.cuda.kernels.elementwise.reduce import Reductions
from gpulinalg._ops.arrays import elementwise, reductions
from gpulinalg._ops.arrays.prepared import PreparedCalls

# math.h puts the overloads for float where CUDA has them.
FLAGS = emulator.FLAGS + " -include math.h -D__noinline__="


class Kernel(emulator.Kernel):
    def blocks_per_multiprocessor(self):
        return 2

    def launch(self, queue, blocks, params):
        with mock.patch.object(emulator, "FLAGS", FLAGS):
            super().launch(queue, blocks, params)

    def launcher(self, blocks, early):
        return lambda queue, params: self.launch(queue, blocks, params)


class Gpu(emulator.Gpu):
    def attribute(self, name):
        return {"MULTIPROCESSOR_COUNT": self.multiprocessors}[name]

    def kernel(self, program, name, threads, shared_bytes=0):
        return Kernel(self, program, name, threads, shared_bytes)


def install(monkeypatch, backend):
    """Give the CPU backend the CUDA backend's launchers until the test ends, and return the GPU."""
    require(emulator._find_compiler, "g++ to emulate kernels")
    gpu, scratch = Gpu(), np.full(1 << 20, 0xFF, np.uint8)
    resources = SimpleNamespace(workspace=lambda _: SimpleNamespace(ptr=scratch.ctypes.data))
    functions, totals = Arithmetic(gpu), Reductions(gpu, resources)
    running_sums, thread = RunningSums(gpu, resources), SimpleNamespace(queue=gpu)
    methods = {
        "apply": lambda *x: functions.apply(gpu, *x),
        "prepare_apply": lambda *x: (
            functions.prepare(thread, *x) or type(backend).prepare_apply(backend, *x)
        ),
        "reduce": lambda kind, target, a, b, ddof=0: totals.reduce(gpu, kind, target, a, b, ddof),
        "prepare_reduce": lambda *x: totals.prepare(thread, *x),
        "cumsum": lambda *x: running_sums.cumsum(gpu, *x),
    }
    for name, method in methods.items():
        monkeypatch.setitem(vars(backend), name, method)
    for module in (elementwise, reductions):
        monkeypatch.setattr(module, "_prepared", PreparedCalls())
    # There are no streams to order.
    for module in ("arithmetic", "reduce"):
        path = f"gpulinalg._backends.cuda.kernels.elementwise.{module}"
        monkeypatch.setattr(f"{path}.in_order", _at_once)
        monkeypatch.setattr(f"{path}.product_in_order", lambda queue, *x: x[3](queue, x[4]))
    return gpu


def _at_once(queue, written, read, work, *arguments):
    return work(queue, *arguments)
