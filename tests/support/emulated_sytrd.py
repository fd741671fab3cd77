"""The kernels of the large reduction on the CPU device, with all their blocks running at once."""

import ctypes
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

import emulator
from wheels import require

from gpulinalg._backends.cuda.kernels.sytrd import plan
from gpulinalg._backends.cuda.kernels.sytrd.launch import SytrdKernels


@cache
def _copy_for(program, block, folder):
    """Load a library again under another name, so that the block has its own static memory."""
    library = Path(emulator.compiled(program)._name)
    return ctypes.CDLL(shutil.copy(library, folder / f"{library.parent.name}-{block}.so"))


class Kernel(emulator.Kernel):
    def limit_shared_memory(self, percent):
        pass

    def launch_together(self, queue, blocks, params):
        assert self.shared_bytes <= self.gpu.shared_bytes
        if blocks > self.gpu.granted:
            return False
        self.gpu.launched.add(self.program)
        sizes = blocks, self.threads, self.shared_bytes, self.gpu.backwards

        def run(block):
            library = libraries[block]
            ctypes.c_int.in_dll(library, "only_block").value = block
            return library.launch(library[self.name], ctypes.c_void_p(params), *sizes)

        libraries = [_copy_for(self.program, block, self.gpu.folder) for block in range(blocks)]
        with ThreadPoolExecutor(blocks) as pool:
            outcome = max(pool.map(run, range(blocks)))
        assert not outcome, f"In {self.program}, {emulator.OUTCOMES[outcome]}."
        return True


class Gpu(emulator.Gpu):
    def __init__(self, folder, multiprocessors):
        super().__init__(multiprocessors=multiprocessors)
        self.folder, self.granted = folder, multiprocessors

    def attribute(self, name):
        return name == "COOPERATIVE_LAUNCH" or super().attribute(name)

    def can_offer(self, program):
        return True

    def planned(self, launch):
        return Kernel(self, launch.program, launch.name, launch.threads, launch.shared_bytes)


def emulate(monkeypatch, backend, gpu):
    """Give the CPU backend the CUDA backend's methods for these kernels, until the test ends."""
    kernels = SytrdKernels(gpu)
    emulator.install_job(monkeypatch, backend, "sytrd", partial(kernels.reduce, gpu))
    monkeypatch.setitem(vars(backend), "offers_sytrd", kernels.offers)
    monkeypatch.setitem(vars(backend), "sytrd_message_bytes", plan.message_bytes)


def install(monkeypatch, backend, folder, multiprocessors):
    """Run the kernels on only a few multiprocessors, so that small matrices take panels."""
    if backend.name == "cpu":
        require(emulator._find_compiler, "g++ to emulate kernels")
        gpu = Gpu(folder, multiprocessors)
        emulate(monkeypatch, backend, gpu)
        return gpu
    kernels = SytrdKernels(backend._loader)
    kernels._gpu = kernels._gpu._replace(multiprocessors=multiprocessors)
    monkeypatch.setattr(backend, "_sytrd", kernels)
    return None
