"""The kernels of teams, compiled by g++ and run on the CPU device through their real launchers.

This tests their logic with no GPU. It says nothing of NVRTC's code, or of speed.
"""

import ctypes
import hashlib
import os
import shutil
import subprocess
import tempfile
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from wheels import require

from gpulinalg._backends.cuda.kernels.cholesky.pivoted import launch_panel
from gpulinalg._backends.cuda.kernels.jit import compiler
from gpulinalg._backends.cuda.kernels.qr.launch import QrColumns
from gpulinalg._backends.cuda.kernels.teams import plan
from gpulinalg._backends.cuda.kernels.teams.launch import TeamKernels
from gpulinalg._backends.seam.watching import watched

HEADER = Path(__file__).with_suffix(".hpp")
H100_SHARED_BYTES = 227 << 10
OUTCOMES = ("", "the threads fell out of step", "a write went outside the shared memory")
UNCHECKED_JOBS = (
    "small_qr", "qr_panel", "small_lu", "lu_panel", "finish_lu", "small_trsm",
    "small_expm", "complete_qr", "qr_blocks",
)  # fmt: skip
CHECKED_JOBS = (
    "small_eigh", "small_svd", "small_solve", "checked_trsm", "small_getrs", "exchange_rows",
    "small_eig", "small_lstsq",
)  # fmt: skip
# glibc's checked longjmp would refuse to change stacks.
FLAGS = "-O1 -std=c++17 -shared -fPIC -w -U_FORTIFY_SOURCE -fno-strict-aliasing -march=native"
FLAGS += " -fexpensive-optimizations -ffp-contract=fast"
FLAGS += " -fno-gnu-unique"  # or else the variants would share the statics of inline functions
LAUNCHER = """
static Parameters given;
extern "C" int launch(void (*kernel)(Parameters), const Parameters** params, int blocks,
                      int threads, int shared_bytes, int backwards) {
    static void (*chosen)(Parameters);
    chosen = kernel;
    std::memcpy(&given, *params, sizeof(given));
    return emulator::launch([] { chosen(given); }, blocks, threads, shared_bytes, backwards);
}
"""


@cache
def compiled(program):
    headers = {name.decode(): text for name, text in compiler._headers(program.file).items()}
    headers["hardware.cuh"] = headers["estimates.cuh"] = b""  # inline PTX
    source = HEADER.read_bytes() + compiler._sources()[program.file] + LAUNCHER.encode()
    key = hashlib.sha256(repr((program, headers, source, FLAGS)).encode()).hexdigest()
    folder = Path(os.environ["GPULINALG_CACHE_DIR"], "emulated", key)
    library = folder / "kernel.so"
    if not library.exists():
        folder.mkdir(parents=True, exist_ok=True)
        own = Path(tempfile.mkdtemp(dir=folder))  # Another worker may be compiling the same.
        for name, text in {**headers, "kernel.cpp": source}.items():
            (own / name).write_bytes(text)
        macros = [f"-D{name}={value}" for name, value in program.macros]
        subprocess.run(["g++", *FLAGS.split(), *macros, "kernel.cpp"], cwd=own, check=True)
        (own / "a.out").replace(library)
    return ctypes.PyDLL(library)  # It has global state, so it must keep the GIL.


class Kernel:
    def __init__(self, gpu, program, name, threads, shared_bytes=0):
        self.gpu, self.program, self.name = gpu, program, name
        self.threads, self.shared_bytes = threads, shared_bytes

    def with_threads(self, threads):
        return Kernel(self.gpu, self.program, self.name, threads, self.shared_bytes)

    def launcher(self, blocks, early):
        return lambda queue, params: self.launch(queue, blocks, params)

    def launch(self, queue, blocks, params):
        assert self.shared_bytes <= self.gpu.shared_bytes
        assert self.threads % 32 == 0
        self.gpu.launched.add(self.program)
        library, sizes = compiled(self.program), (blocks, self.threads, self.shared_bytes)
        entry_point, params = library[self.name], ctypes.c_void_p(params)
        outcome = library.launch(entry_point, params, *sizes, self.gpu.backwards)
        assert not outcome, f"In {self.program}, {OUTCOMES[outcome]}."


class Flag:
    def __init__(self):
        self.number = ctypes.c_int()
        self.address = ctypes.addressof(self.number)
        self.mark = self.mark_last = lambda queue: None

    def clear(self):
        self.number.value = 0

    def value(self):
        return self.number.value

    first_value = value

    def is_set(self):
        return bool(self.number.value)


class Gpu:
    """Stands in for the loader, its context and a queue."""

    stream = None

    def __init__(self, shared_bytes=H100_SHARED_BYTES, multiprocessors=4):
        self.shared_bytes, self.multiprocessors = shared_bytes, multiprocessors
        self.context, self.launched, self.backwards = self, set(), False

    def attribute(self, name):
        return {"MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": self.shared_bytes}[name]

    def is_usable(self, program):
        return True

    def kernel(self, program, name, threads):
        return Kernel(self, program, name, threads)

    def planned(self, launch):
        return Kernel(self, launch.program, launch.name, launch.threads, launch.shared_bytes)


def take_scratch(queue, nbytes):
    memory = np.full(nbytes, 0xFF, np.uint8)
    return SimpleNamespace(memory=memory, workspace=memory.ctypes.data)


def install_job(monkeypatch, backend, name, launch):
    """Make `launch` a job of the backend that gl.profile sees, until the test ends."""

    def job(backend, *arguments):
        return launch(*arguments)

    job.__name__ = name
    monkeypatch.setitem(vars(backend), name, watched(job)._watched.__get__(backend))


def emulate(monkeypatch, backend, gpu):
    """Give the CPU backend the CUDA backend's methods for these kernels, until the test ends."""
    teams, columns = TeamKernels(gpu, take_scratch), QrColumns(gpu)
    teams._thread, columns._thread = (SimpleNamespace(flag=Flag()) for _ in range(2))

    install = partial(install_job, monkeypatch, backend)
    for name in UNCHECKED_JOBS:
        install(name, lambda call, *views: teams.launch(gpu, call, views))
    for name in CHECKED_JOBS:
        install(name, lambda call, *views: teams.launch_checked(gpu, call, views))
    install(
        "pivoted_panel", lambda call, *rest: launch_panel(teams, gpu, call, rest[:-1], rest[-1])
    )
    install("balance_columns", lambda *views: columns.balance(gpu, *views))
    install("extract_r", lambda *views: columns.extract(gpu, *views))
    monkeypatch.setitem(vars(backend), "holds", teams.holds)
    monkeypatch.setitem(vars(backend), "offers", teams.offers)
    return teams


class Teams:
    """What a test may do with the kernels, real or emulated."""

    def __init__(self, loader, launcher):
        self.loader, self._planned = loader, set()
        prepare = launcher._prepared

        def noting(call):
            self._planned.add(plan.program_for(call.problem))
            return prepare(call)

        launcher._prepared = noting

    def programs(self):
        return self._planned

    def reverse_the_threads(self):
        """Emulate them in the other order. A GPU has its own."""
        if isinstance(self.loader, Gpu):
            self.loader.backwards = not self.loader.backwards


def _planned_within(loader, hardware, lowered, launch):
    if launch.max_shared_bytes == lowered.shared_bytes:  # It is a kernel of teams.
        launch = launch._replace(max_shared_bytes=hardware.shared_bytes)
    return type(loader).planned(loader, launch)


def _find_compiler():
    if not shutil.which("g++"):
        raise ImportError


def install(monkeypatch, backend, shared_bytes=None):
    """Give a backend a new launcher of these kernels, perhaps with less shared memory."""
    if backend.name == "cpu":
        require(_find_compiler, "g++ to emulate kernels")
        gpu = Gpu(shared_bytes or H100_SHARED_BYTES)
        return Teams(gpu, emulate(monkeypatch, backend, gpu))
    loader = backend._loader
    with monkeypatch.context() as patch:
        if shared_bytes:
            patch.setitem(vars(loader.context), "attribute", lambda name: shared_bytes)
        launcher = TeamKernels(loader, backend._teams._take_scratch)
    if shared_bytes:  # A kernel keeps the limit of its first launch, so set the real one again.
        planned = partial(_planned_within, loader, backend._teams._hardware, launcher._hardware)
        monkeypatch.setattr(loader, "planned", planned)
    monkeypatch.setattr(backend, "_teams", launcher)
    return Teams(loader, launcher)
