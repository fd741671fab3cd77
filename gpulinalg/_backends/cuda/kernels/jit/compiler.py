"""Compiling our kernels with NVRTC, which needs no GPU."""

import functools
import importlib
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from gpulinalg._backends.cuda.kernels.jit import cache
from gpulinalg._backends.cuda.kernels.jit.parameters import Struct, static_checks
from gpulinalg._base.dtypes import BLAS_TYPES, DType, parts_of
from gpulinalg._bindings.library import INSTALL_CURE, loaded_files
from gpulinalg.errors import DeviceError

KERNELS_FOLDER = Path(__file__).parents[1]
MAX_BLOCKS = 2**31 - 1  # CUDA's limit on gridDim.x


class Program(NamedTuple):
    """A .cu file, and the macros that specialise it."""

    file: str
    macros: tuple[tuple[str, object], ...]

    @classmethod
    def of(cls, file: str, **macros: object) -> "Program":
        return cls(file, tuple(macros.items()))

    @classmethod
    def typed(cls, file: str, dtype: DType, **macros: object) -> "Program":
        """Make a program whose macros REAL and PARTS stand for `dtype`."""
        real = BLAS_TYPES[BLAS_TYPES[dtype].real].c_name
        return cls.of(file, REAL=real, PARTS=parts_of(dtype), **macros)

    def __str__(self) -> str:
        return f"{self.file} ({', '.join(f'{name}={value}' for name, value in self.macros)})"


@functools.cache
def _paths() -> dict[str, Path]:
    """Find every kernel and header. They are known by their file names, whatever the folder."""
    files = [*KERNELS_FOLDER.glob("*/*.cu"), *KERNELS_FOLDER.glob("*/*.cuh")]
    return {file.name: file for file in files}


@functools.cache
def _sources() -> dict[str, bytes]:
    return {name: path.read_bytes() for name, path in _paths().items()}


def declared_parameters(file: str) -> Struct:
    """Look up a kernel's argument struct, in `PARAMETERS` of the parameters.py beside it."""
    folder = _paths()[file].parent.name
    module = importlib.import_module(f"gpulinalg._backends.cuda.kernels.{folder}.parameters")
    declarations: dict[str, Struct] = module.PARAMETERS
    assert file in declarations, f"{folder}/parameters.py does not declare the struct of {file}."
    return declarations[file]


def _checked_source(file: str) -> bytes:
    """Return a kernel's source, followed by the compile-time checks of its argument struct."""
    return _sources()[file] + static_checks(declared_parameters(file)).encode()


def _headers(file: str) -> dict[bytes, bytes]:
    """Return the headers that a file includes, directly or through another."""
    found: dict[bytes, bytes] = {}
    for name in re.findall(rb'^#include "(.+)"', _sources()[file], re.MULTILINE):
        found |= {name: _sources()[name.decode()], **_headers(name.decode())}
    return found


@functools.cache
def _load_nvrtc() -> tuple[Any, tuple[int, int]] | str:
    """Return NVRTC and its version, or why it did not load. A failed search is slow to repeat."""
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


@functools.cache
def _compiler_identity() -> tuple[object, ...]:
    """Identify NVRTC by its version and by its file's size, since it reports no patch level."""
    version = nvrtc_version()
    return version, [os.path.getsize(x) for x in loaded_files("libnvrtc.") if os.path.exists(x)]


def cubin(program: Program, architecture: int) -> bytes:
    """Return machine code for `sm_<architecture>`, from the disk cache or else from NVRTC."""
    options = [f"--gpu-architecture=sm_{architecture}", "--std=c++17", "--generate-line-info"]
    options += [f"-D{name}={value}" for name, value in program.macros]
    key = cache.key_of(
        program.file,
        options,
        _compiler_identity(),
        _checked_source(program.file),
        _headers(program.file),
    )
    if (code := cache.fetch(key)) is None:
        code = _compile(program.file, options)
        cache.store(key, code)
    return code


def _compile(file: str, options: list[str]) -> bytes:
    nvrtc, version = _nvrtc()
    headers = _headers(file)
    _, unit = nvrtc.nvrtcCreateProgram(
        _checked_source(file), file.encode(), len(headers), list(headers.values()), list(headers)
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


def next_power_of_two(count: int) -> int:
    """Return the smallest power of two that is at least the positive `count`."""
    return 1 << (count - 1).bit_length()


class Launch(NamedTuple):
    """An entry point of a program, with its grid and its dynamic shared memory."""

    program: Program
    name: str
    threads: int
    blocks: int
    shared_bytes: int = 0
    max_shared_bytes: int = 0  # the most that any launch of the program may ask for
