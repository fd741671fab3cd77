"""NVRTC, and the cache that keeps its cubins on disk. Neither needs a GPU."""

import contextlib
import hashlib
import os
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

from gpulinalg._bindings.library import INSTALL_CURE
from gpulinalg._dtypes import BLAS_TYPES, DType, parts_of
from gpulinalg.errors import DeviceError

_CACHE_BYTES = 256 << 20
_DIGEST_BYTES = hashlib.sha256().digest_size


class Program(NamedTuple):
    """A .cu file, and the macros that specialise it."""

    file: str
    macros: tuple[tuple[str, object], ...]

    @classmethod
    def of(cls, file: str, **macros: object) -> "Program":
        return cls(file, tuple(macros.items()))

    @classmethod
    def typed(cls, file: str, dtype: DType, **macros: object) -> "Program":
        """With the macros REAL and PARTS."""
        real = BLAS_TYPES[BLAS_TYPES[dtype].real].c_name
        return cls.of(file, REAL=real, PARTS=parts_of(dtype), **macros)


@cache
def _sources() -> dict[str, bytes]:
    files = sorted(resources.files(__package__).iterdir(), key=lambda file: file.name)
    return {file.name: file.read_bytes() for file in files if file.name.endswith((".cu", ".cuh"))}


def _headers() -> dict[bytes, bytes]:
    return {name.encode(): text for name, text in _sources().items() if name.endswith(".cuh")}


@cache
def _nvrtc() -> tuple[Any, tuple[int, int]]:
    try:
        from cuda.bindings import nvrtc

        _, major, minor = nvrtc.nvrtcVersion()
    except (ImportError, OSError, RuntimeError) as error:
        reason = str(error).partition("\n")[0]
        raise DeviceError(f"NVRTC did not load ({reason}).", INSTALL_CURE) from error
    return nvrtc, (major, minor)


def nvrtc_version() -> tuple[int, int]:
    return _nvrtc()[1]


def cubin(program: Program, architecture: int) -> bytes:
    """Machine code for `sm_<architecture>`, from the cache if it is there and whole."""
    options = [f"--gpu-architecture=sm_{architecture}", "--std=c++17", "--generate-line-info"]
    options += [f"-D{name}={value}" for name, value in program.macros]
    source = _sources()[program.file], _headers()
    key = hashlib.sha256(repr((program.file, options, nvrtc_version(), source)).encode()).digest()
    # A cache that cannot be read or written costs a compilation, and is never an error.
    with contextlib.suppress(OSError, KeyError):
        entry: bytes = _disk_cache(_cache_folder())[key]
        digest, code = entry[:_DIGEST_BYTES], entry[_DIGEST_BYTES:]
        if hashlib.sha256(code).digest() == digest:
            return code
    code = _compile(program.file, options)
    with contextlib.suppress(OSError):
        _disk_cache(_cache_folder())[key] = hashlib.sha256(code).digest() + code
    return code


def _cache_folder() -> Path:
    chosen = os.environ.get("GPULINALG_CACHE_DIR")
    if chosen:
        return Path(chosen, "kernels")
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    if not os.path.isabs(home):
        raise FileNotFoundError("There is no home folder.")
    return Path(home, "gpulinalg", "kernels")


@cache
def _disk_cache(folder: Path) -> Any:
    from cuda.core.utils import FileStreamProgramCache

    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = folder.stat()
    # The cache holds code that we run, so nobody else may be able to write to it.
    if hasattr(os, "getuid") and (status.st_uid != os.getuid() or status.st_mode & 0o022):
        raise PermissionError(f"{folder} is not private.")
    return FileStreamProgramCache(folder, max_size_bytes=_CACHE_BYTES)


def _compile(file: str, options: list[str]) -> bytes:
    nvrtc, version = _nvrtc()
    headers = _headers()
    _, unit = nvrtc.nvrtcCreateProgram(
        _sources()[file], file.encode(), len(headers), list(headers.values()), list(headers)
    )
    try:
        (status,) = nvrtc.nvrtcCompileProgram(unit, len(options), [o.encode() for o in options])
        if status:
            log = bytes(nvrtc.nvrtcGetProgramLogSize(unit)[1])
            nvrtc.nvrtcGetProgramLog(unit, log)
            reason = log.rstrip(b"\0").decode(errors="replace").strip()
            raise DeviceError(
                f"NVRTC {version[0]}.{version[1]} did not compile {file} ({reason}).",
                "Use an NVRTC that supports this GPU.",
            )
        code = bytes(nvrtc.nvrtcGetCUBINSize(unit)[1])
        nvrtc.nvrtcGetCUBIN(unit, code)
        return code
    finally:
        nvrtc.nvrtcDestroyProgram(unit)
