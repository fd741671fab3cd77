"""lu_step.cu on the CPU device, with its thread block clusters emulated as clusters.hpp says."""

import struct
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import emulator
import numpy as np

from gpulinalg._backends.cuda.kernels.jit import compiler
from gpulinalg._backends.cuda.kernels.jit.loader import parameter_buffer
from gpulinalg._backends.cuda.kernels.lu.parameters import STEP
from gpulinalg._backends.cuda.kernels.lu.steps import LuSteps

HEADER = Path(__file__).with_suffix(".hpp")
MOST_THREADS = 1024  # in a cluster
OFFSETS = {field.path: field.offset for field in STEP.fields}


def _given(name):
    return struct.unpack_from("i", parameter_buffer.place[0], OFFSETS[name])[0]


class Kernel(emulator.Kernel):
    def clusters_at_once(self, size):
        return self.gpu.multiprocessors // size if size * self.threads <= MOST_THREADS else 0

    def launcher(self, blocks, early, cluster):
        def launch(queue, params):
            # Only the blocks of a panel meet the same barriers, so the others run alone.
            factoring = _given("count") * cluster if _given("width") else 0
            groups = [(first, cluster) for first in range(0, factoring, cluster)]
            groups += [(first, 1) for first in range(factoring, blocks)]
            for first, size in reversed(groups) if self.gpu.backwards else groups:
                emulator.compiled(self.program).place_cluster(
                    first, self.threads, self.shared_bytes
                )
                sizes = size * self.threads, size * self.shared_bytes
                emulator.Kernel(self.gpu, self.program, self.name, *sizes).launch(queue, 1, params)

        return launch


class Gpu(emulator.Gpu, nullcontext):
    architecture, launches_early, enter_result = 90, True, None

    def __init__(self):
        super().__init__(shared_bytes=1 << 20, multiprocessors=7)

    def can_offer(self, program):
        return True

    def planned(self, launch):
        return Kernel(self, launch.program, launch.name, launch.threads, launch.shared_bytes)


def install(monkeypatch, backend):
    """Give the CPU backend the job `lu_steps`, until the test ends."""
    gpu, workspace = Gpu(), np.full(1 << 16, -1, np.int32)
    steps = LuSteps(
        gpu, SimpleNamespace(workspace=lambda queue: SimpleNamespace(ptr=workspace.ctypes.data))
    )
    monkeypatch.setitem(compiler._sources(), "cluster_messages.cuh", HEADER.read_bytes())
    emulator.install_job(monkeypatch, backend, "lu_steps", partial(steps.run, gpu))
    monkeypatch.setitem(vars(backend), "offers_lu_steps", steps.can_take)
    return gpu
