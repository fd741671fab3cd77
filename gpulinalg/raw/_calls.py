"""Converting Python values to a prototype's C arguments, with nothing wrapped silently."""

import ctypes
import inspect
import numbers
from typing import Any

import numpy as np

from gpulinalg._array.array import Array
from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._base import tracing
from gpulinalg._bindings import cublas
from gpulinalg._bindings.c_types import CType
from gpulinalg._bindings.library import CFunction, Library
from gpulinalg._ops.checks import arguments
from gpulinalg.errors import DTypeError
from gpulinalg.raw import _watching

_BYREF = type(ctypes.byref(ctypes.c_int()))
_POINTERS = (ctypes.c_void_p, ctypes.c_char_p, ctypes._Pointer, _BYREF)
_STORAGE = (ctypes._SimpleCData, ctypes.Array, ctypes.Structure, ctypes.Union)
# No address is this small, and hardly a scalar is an integer this large.
_SMALLEST_ADDRESS = 2**32


class Function:
    """A vendor's routine. It returns None, and raises LibraryError on a non-zero status."""

    def __init__(self, routine: CFunction) -> None:
        self._routine = routine
        self.__name__ = routine.name
        listed = ", ".join(f"{kind.spelling} {name}" for name, kind in routine.parameters.items())
        self.__doc__ = f"{routine.symbol}({listed})"
        self.__signature__ = inspect.Signature(
            [
                inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY)
                for name in routine.parameters
            ]
        )

    def __repr__(self) -> str:
        return f"<{self.__doc__}>"

    def __call__(self, *values: Any) -> None:
        parameters = self._routine.parameters
        if len(values) != len(parameters):
            problem = f"it takes {len(parameters)} arguments, but got {len(values)}"
            raise self._refusal("", len(values), problem, f"Pass {', '.join(parameters)}")
        converted: list[Any] = []
        for (name, kind), value in zip(parameters.items(), values, strict=True):
            if kind.role == "scalar":
                converted.append(self._scalar(name, kind, value, handle=converted[0]))
            elif kind.ctype is ctypes.c_void_p:
                converted.append(self._pointer(name, kind, value))
            else:
                converted.append(self._integer(name, kind, value))
        if tracing.active and tracing.watchers():
            _watching.call(self._routine, values, converted)
        else:
            self._routine(*converted)

    def _refusal(self, name: str, value: object, problem: str, fix: str) -> Exception:
        return arguments.refusal(self.__name__, name, value, problem, fix)

    def _integer(self, name: str, kind: CType, value: Any) -> int:
        if type(value) is not int:
            plain = value.value if isinstance(value, ctypes._SimpleCData) else value
            value = arguments.integer(self.__name__, name, plain)
        if (kind.ctype(value).value or 0) != value:
            problem = f"{name}={arguments.shown(value)} does not fit its C type, {kind.spelling}"
            wide = f"{self.__name__}_64"
            if kind.spelling == "int" and wide in self._routine.library.routines:
                raise self._refusal(name, value, problem, f"Use {wide}")
            raise self._refusal(name, value, problem, "Use a value in that type's range")
        return int(value)

    def _pointer(self, name: str, kind: CType, value: Any) -> Any:
        if isinstance(value, Array):
            view = value._view
            if view.conj or backend_of(view).name == "cpu":
                state = "a conjugated view" if view.conj else "on the CPU device"
                raise self._refusal(name, value, f"{name} is {state}", "Pass plain GPU memory")
            return view.ptr
        if isinstance(value, (int, np.integer)):
            return self._integer(name, kind, value)
        # Where a handle or a stream is returned, a c_void_p is the place for it, as in ctypes.
        returns_pointer = kind.spelling.endswith(("Handle_t*", "Stream_t*", "Params_t*"))
        if value is None or (
            isinstance(value, _POINTERS)
            and not (returns_pointer and type(value) is ctypes.c_void_p)
        ):
            return value
        if isinstance(value, _STORAGE):
            return ctypes.byref(value)
        problem = f"{name} is of type {type(value).__name__}, which is not a pointer"
        raise self._refusal(name, value, problem, "Pass an integer, a ctypes object or an Array")

    def _scalar(self, name: str, kind: CType, value: Any, handle: Any) -> Any:
        """alpha and beta lie on the host or on the GPU, as the handle's pointer mode says."""
        mode = ctypes.c_int()
        cublas.get_pointer_mode(handle, ctypes.byref(mode))
        on_host = mode.value == cublas.cublasPointerMode_t.CUBLAS_POINTER_MODE_HOST
        is_integer = isinstance(value, (int, np.integer))
        is_address = is_integer and value >= _SMALLEST_ADDRESS
        host_value = isinstance(value, (numbers.Number, *_STORAGE)) and not (
            is_address or isinstance(value, _POINTERS)
        )
        if host_value != on_host and (host_value or isinstance(value, Array)):
            where, other = ("host", "DEVICE") if on_host else ("GPU", "HOST")
            problem = f"the handle's pointer mode expects {name} on the {where}"
            fix = f"Put it there, or set CUBLAS_POINTER_MODE_{other} with cublasSetPointerMode"
            raise self._refusal(name, value, problem, fix)
        if not on_host:
            return self._pointer(name, kind, value)
        if is_address:
            problem = f"{name}={arguments.shown(value)} could be a number or an address"
            fix = f"Pass float({name}) or ctypes.c_void_p({name})"
            raise self._refusal(name, value, problem, fix)
        return self._host_scalar(name, kind, value)

    def _host_scalar(self, name: str, kind: CType, value: Any) -> Any:
        """A copy aligned to 16 bytes, which cuDoubleComplex needs and ctypes does not promise."""
        dtype = np.dtype(
            {"float": "f4", "double": "f8", "cuComplex": "c8", "cuDoubleComplex": "c16"}[
                kind.target
            ]
        )
        if isinstance(value, numbers.Number):
            number = arguments.scalar(self.__name__, name, value)
            if isinstance(number, complex) and dtype.kind != "c":
                raise DTypeError(f"{self.__name__}: {name}={number} is complex, but must be real.")
            data = np.array(arguments.rounded(self.__name__, name, number, dtype), dtype).tobytes()
        else:
            if isinstance(value, _STORAGE) and not isinstance(value, _POINTERS):
                size = ctypes.sizeof(value)
                if size != dtype.itemsize and not (
                    isinstance(value, ctypes.Array) and size > dtype.itemsize
                ):
                    problem = f"{name} holds {size} bytes, but a {dtype} has {dtype.itemsize}"
                    raise self._refusal(name, value, problem, "Pass a Python number")
            address = ctypes.cast(self._pointer(name, kind, value), ctypes.c_void_p).value
            if not address:
                raise self._refusal(name, value, f"{name} is a null pointer", "Pass a number")
            data = ctypes.string_at(address, dtype.itemsize)
        room = (ctypes.c_char * 32)()
        offset = -ctypes.addressof(room) % 16
        room[offset : offset + len(data)] = data  # type: ignore[call-overload]
        return ctypes.byref(room, offset)


class Namespace:
    """A library's public names: routines, enum types and their members."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._values: dict[str, Any] = {}
        for kind in library.enums:
            self._values.update({kind.__name__: kind, **kind.__members__})

    def names(self) -> list[str]:
        return sorted({*self._values, *self._library.routines})

    def get(self, name: str) -> Any:
        if name not in self._values:
            # Headers name a routine both with and without its _v2.
            routines = self._library.routines.values()
            routine = next((r for r in routines if name in (r.name, r.symbol)), None)
            if routine is None:
                raise AttributeError(f"gpulinalg.raw.{self._library.name} has no {name!r}.")
            self._values[name] = Function(routine)
        return self._values[name]
