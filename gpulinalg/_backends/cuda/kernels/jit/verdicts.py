"""What became of each cubin's proof, kept in the cache beside it."""

import functools
import json

from gpulinalg._backends.cuda.kernels.jit import cache
from gpulinalg._backends.cuda.kernels.jit.compiler import KERNELS_FOLDER, Program
from gpulinalg._backends.cuda.runtime.driver import Gpu


@functools.cache
def _proofs_key() -> bytes:
    """Hash the proofs' source, so that a release which changes a proof runs it again."""
    files = [*KERNELS_FOLDER.rglob("*proofs.py"), KERNELS_FOLDER / "jit" / "trial.py"]
    return cache.key_of(sorted(file.read_bytes() for file in files))


def _key(code: bytes, gpu: Gpu) -> bytes:
    return cache.key_of(code, gpu.gpu_name, gpu.driver_version, _proofs_key())


def _failures_key() -> bytes:
    """Return the key of the failed programs. Each release has its own, as kernels may change."""
    return cache.key_of("failed programs", _proofs_key())


def recall(code: bytes, gpu: Gpu) -> str | None:
    """Return how the cubin failed on this kind of GPU, "" if it passed, or None if it is new."""
    entry = cache.fetch(_key(code, gpu))
    return None if entry is None else entry.decode()


def record(program: Program, code: bytes, gpu: Gpu, failure: str) -> None:
    cache.store(_key(code, gpu), failure.encode())
    if failure:
        failed = {*failed_programs(), program}
        cache.store(_failures_key(), json.dumps(list(failed)).encode())


def failed_programs() -> list[Program]:
    """List the programs that have failed under any compiler, so that doctor tries them again."""
    listed = json.loads(cache.fetch(_failures_key()) or "[]")
    return [Program.of(file, **dict(macros)) for file, macros in listed]
