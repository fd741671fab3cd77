"""NVRTC, and the cache that keeps its cubins on disk. Neither needs a GPU."""

import contextlib
import hashlib
import os
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

from gpulinalg._bindings.library import INSTALL_CURE, loaded_files
from gpulinalg._dtypes import BLAS_TYPES, DType, parts_of
from gpulinalg.errors import DeviceError

MOST_BLOCKS = 2**31 - 1  # of one launch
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
def _load_nvrtc() -> tuple[Any, tuple[int, int]] | str:
    """Or why it did not load, since a search in vain is too slow to repeat."""
    try:
        from cuda.bindings import nvrtc

        _, major, minor = nvrtc.nvrtcVersion()
    except (ImportError, OSError, RuntimeError) as error:
        return str(error).partition("\n")[0]
    return nvrtc, (major, minor)


def _nvrtc() -> tuple[Any, tuple[int, int]]:
    if isinstance(loaded := _load_nvrtc(), str):
        raise DeviceError(f"NVRTC did not load ({loaded}).", INSTALL_CURE)
    return loaded


def nvrtc_version() -> tuple[int, int]:
    return _nvrtc()[1]


@cache
def _compiler_identity() -> tuple[object, ...]:
    """NVRTC does not tell its patch level, so the size of its file stands for that."""
    version = nvrtc_version()
    return version, [os.path.getsize(x) for x in loaded_files("libnvrtc.") if os.path.exists(x)]


def cubin(program: Program, architecture: int) -> bytes:
    """Machine code for `sm_<architecture>`, from the cache if it is there and whole."""
    options = [f"--gpu-architecture=sm_{architecture}", "--std=c++17", "--generate-line-info"]
    options += [f"-D{name}={value}" for name, value in program.macros]
    inputs = program.file, options, _compiler_identity(), _sources()[program.file], _headers()
    key = hashlib.sha256(repr(inputs).encode()).digest()
    # A cache that cannot be read or written costs a compilation, and is never an error.
    with contextlib.suppress(OSError, ImportError, KeyError):
        entry: bytes = _disk_cache(_cache_folder())[key]
        digest, code = entry[:_DIGEST_BYTES], entry[_DIGEST_BYTES:]
        if hashlib.sha256(key + code).digest() == digest:
            return code
    code = _compile(program.file, options)
    with contextlib.suppress(OSError, ImportError):
        _disk_cache(_cache_folder())[key] = hashlib.sha256(key + code).digest() + code
    return code


def _cache_folder() -> Path:
    chosen = os.environ.get("GPULINALG_CACHE_DIR")
    if chosen:
        return Path(chosen, "kernels")
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    if not os.path.isabs(home):
        raise FileNotFoundError("There is no home folder.")
    return Path(home, "gpulinalg", "kernels")


def _disk_cache(folder: Path) -> Any:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = folder.stat()
    # The cache holds code that we run, so nobody else may be able to write to it.
    if hasattr(os, "getuid") and (status.st_uid != os.getuid() or status.st_mode & 0o022):
        raise PermissionError(f"{folder} is not private.")
    if status.st_mode & 0o077:
        with contextlib.suppress(OSError):  # A read-only cache still serves.
            folder.chmod(0o700)
    return _opened_cache(folder)


@cache
def _opened_cache(folder: Path) -> Any:
    from cuda.core.utils import FileStreamProgramCache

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
