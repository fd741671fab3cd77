"""Loading a library, binding its routines at first use, and checking their status."""

import ctypes
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from gpulinalg._bindings.c_types import SHARED_ENUMS, CType, libraryPropertyType
from gpulinalg._bindings.prototypes.notation import Declaration
from gpulinalg.errors import DeviceError, LibraryError

INSTALL_CURE = (
    "Install NVIDIA's libraries with pip install 'gpulinalg[cu13]', or install the CUDA toolkit. "
    "For a driver older than 580, install 'gpulinalg[cu12]' in a fresh environment."
)
# pip heeds the versions that other packages pin only if all are installed in one command.
REINSTALL_CURE = (
    "Install 'gpulinalg[cu13]' or 'gpulinalg[cu12]' in a fresh environment, in the same pip "
    "command as your other packages."
)
_STRAY_CURE = (
    "Take the stray file's folder out of LD_LIBRARY_PATH and LD_PRELOAD, or import the package "
    "that loads it after gpulinalg's first call."
)

_FULL_AT_FIRST = "If the GPU was full when this routine first ran, restart the process."
# The two libraries number their statuses differently, so these are keyed by name.
_MEANINGS = {
    "NOT_INITIALIZED": "The handle is not valid, or the GPU could not be started: it may be out "
    "of memory, prohibited, or held by another process.",
    "ALLOC_FAILED": "The library could not get memory. gl.free_unused_memory() may make room.",
    "INVALID_VALUE": "An argument was rejected: check the flags, sizes and leading dimensions.",
    "ARCH_MISMATCH": "This GPU lacks a feature that the routine needs.",
    "MAPPING_ERROR": "GPU memory could not be accessed, often because of an earlier fault.",
    "EXECUTION_FAILED": "A kernel did not run, often because of an earlier fault. "
    f"{_FULL_AT_FIRST}",
    "INTERNAL_ERROR": "The library failed inside, often because of an earlier fault. "
    f"A status is not LAPACK's info, and names no pivot. {_FULL_AT_FIRST}",
    "NOT_SUPPORTED": "This version of the library does not support these arguments.",
}


def loaded_files(*prefixes: str) -> list[str]:
    """List the loaded libraries whose file names have one of the prefixes, on Linux only."""
    try:
        lines = Path("/proc/self/maps").read_text(errors="replace").splitlines()
    except OSError:
        return []
    paths = {line[line.find("/") :] for line in lines if "/" in line}
    return sorted(path for path in paths if os.path.basename(path).startswith(prefixes))


class Routines(Mapping[str, "CFunction"]):
    """A library's functions by C name, without `_v2`. Each is built when it is first asked for."""

    def __init__(self, library: "Library", declarations: Iterable[Declaration]) -> None:
        self._library = library
        self._built: dict[str, CFunction] = {}
        self._declared = {
            symbol.replace("_v2", ""): (symbol, declaration)
            for declaration in declarations
            for symbol in declaration.symbols()
        }

    def add(self, symbol: str, declaration: Declaration) -> None:
        self._declared[symbol.replace("_v2", "")] = symbol, declaration

    def __getitem__(self, name: str) -> "CFunction":
        if name not in self._built:
            symbol, declaration = self._declared[name]
            parameters = declaration.parameters_of(symbol)
            self._built.setdefault(name, CFunction(self._library, symbol, parameters, declaration))
        return self._built[name]

    def __contains__(self, name: object) -> bool:
        return name in self._declared

    def __iter__(self) -> Iterator[str]:
        return iter(self._declared)

    def __len__(self) -> int:
        return len(self._declared)


class Library:
    """One shared library: its prototypes, enums and status table."""

    def __init__(
        self,
        title: str,
        statuses: type[IntEnum],
        *enums: type[IntEnum],
        declarations: Iterable[Declaration] = (),
    ) -> None:
        self.title = title
        self.name = title.lower()
        self.statuses = statuses
        self.enums = (statuses, *enums, *SHARED_ENUMS)
        self.routines = Routines(self, declarations)
        self.failures = 0  # how many calls have failed, in any thread

    def enum(self, spelling: str) -> type[IntEnum] | None:
        """Find the enum that a C type names. CUDA's own also go by their names with _t added."""
        names = (spelling, spelling.removesuffix("_t"))
        return next((kind for kind in self.enums if kind.__name__ in names), None)

    def declare(self, symbol: str, /, **parameters: CType) -> "CFunction":
        """Add one function that returns a status, and return it."""
        self.routines.add(symbol, Declaration(symbol, parameters))
        return self.routines[symbol.replace("_v2", "")]

    @cached_property
    def path(self) -> str:
        try:
            from cuda.pathfinder import load_nvidia_dynamic_lib

            return str(load_nvidia_dynamic_lib(self.name).abs_path)
        except (ImportError, OSError, RuntimeError) as error:
            raise self._did_not_load(error) from error

    @cached_property
    def dll(self) -> ctypes.CDLL:
        try:
            dll = ctypes.CDLL(self.path)
        except OSError as error:
            raise self._did_not_load(error) from error
        self._refuse_stray_half()
        return dll

    def _refuse_stray_half(self) -> None:
        """Refuse a libcublasLt of another release than libcublas. They may link, and then crash."""
        path = Path(self.path).resolve()
        own = path.with_name(".".join([f"lib{self.name}Lt", *path.name.split(".")[1:3]]))
        for loaded in loaded_files(own.name):
            with suppress(OSError):  # Some systems keep the two files in different folders.
                if own.stat().st_size != os.path.getsize(loaded):
                    cause = f"{self.path} belongs with {own}, but {loaded} was loaded first."
                    raise DeviceError(cause, _STRAY_CURE)

    def _did_not_load(self, error: Exception) -> DeviceError:
        reason = str(error).partition("\n")[0]
        cause = f"{self.title} did not load ({reason})"
        halves = " and ".join(loaded_files("libcublasLt.so"))
        if halves and re.search("(undefined symbol:|version) .?(lib)?cublasLt", reason):
            return DeviceError(f"{cause}, because {halves} is of another release.", _STRAY_CURE)
        return DeviceError(f"{cause}.", INSTALL_CURE)

    @cached_property
    def version(self) -> tuple[int, ...]:
        """Major, minor and patch of the library itself, which differ from the toolkit's."""
        parts = [ctypes.c_int() for _ in libraryPropertyType]
        for kind, part in zip(libraryPropertyType, parts, strict=True):
            self.routines[f"{self.name}GetProperty"](kind, ctypes.byref(part))
        return tuple(part.value for part in parts)

    def error(self, routine: str, status: int) -> LibraryError:
        self.failures += 1
        names = {member.value: member.name for member in self.statuses}
        name = names.get(status, "an unknown status")
        meaning = _MEANINGS.get(name.partition("_STATUS_")[2], "")
        return LibraryError(
            f"{routine} returned {name} ({self.title} status {status}). {meaning}".strip(),
            library=self.title,
            routine=routine,
            status=status,
            status_name=name,
        )


class CFunction:
    """A C function. Every call to a vendor's library passes through here."""

    def __init__(
        self,
        library: Library,
        symbol: str,
        parameters: dict[str, CType],
        declaration: Declaration | None = None,
    ) -> None:
        self.library = library
        self.symbol = symbol
        self.name = symbol.replace("_v2", "")
        self.parameters = parameters
        self.declaration = declaration or Declaration(symbol, parameters)
        self.since = self.declaration.first_version
        self.queues_work = self.declaration.queues_work and not symbol.endswith("_bufferSize")
        # Mends the outputs of a successful call, for library versions known to get them wrong.
        self.correction: Callable[..., None] | None = None

    def _bind(self) -> Any:
        try:
            function = self.library.dll[self.symbol]
        except AttributeError:
            title = self.library.title
            cause = f"{self.library.path} has no {self.symbol}: this {title} is too old."
            if self.since:
                cause += f" It needs {title} {'.'.join(map(str, self.since))} or newer."
            if self.declaration.is_users:
                cause += " Or the name that gl.raw.declare got is misspelled."
            raise DeviceError(cause, INSTALL_CURE) from None
        if self.declaration.returns:
            function.restype = self.declaration.returns.ctype
        return function

    @cached_property
    def function(self) -> Callable[..., int]:
        function = self._bind()
        function.argtypes = [parameter.ctype for parameter in self.parameters.values()]
        return cast(Callable[..., int], function)

    @cached_property
    def untyped_function(self) -> Callable[..., int]:
        return cast(Callable[..., int], self._bind())

    def converted(self, **values: int) -> list[Any]:
        """Convert some of the arguments to their C types, for `call_converted`."""
        return [self.parameters[name].ctype.from_param(value) for name, value in values.items()]

    def call_converted(self, *arguments: Any) -> None:
        """Call it in a third of the host time, with arguments from `converted` or `as_pointer`."""
        if status := self.untyped_function(*arguments):
            raise self.library.error(self.name, status)

    def __call__(self, *arguments: Any) -> None:
        """Call a function that returns a status, and raise LibraryError unless that is 0."""
        status = self.function(*arguments)
        if status:
            raise self.library.error(self.name, status)
        if self.correction:
            self.correction(*arguments)
