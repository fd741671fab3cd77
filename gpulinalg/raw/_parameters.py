"""Converting Python values to C numbers, pointers, strings and callbacks. Nothing wraps."""

import ctypes
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from gpulinalg._array.array import Array
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import DType
from gpulinalg._bindings.library import CFunction
from gpulinalg._ops.checks import arguments
from gpulinalg.errors import ArgumentError, DTypeError

# The ctypes objects that hold an address, and those that hold the data itself.
POINTERS = (ctypes.c_void_p, ctypes.c_char_p, ctypes._Pointer, type(ctypes.byref(ctypes.c_int())))
STORAGE = (ctypes._SimpleCData, ctypes.Array, ctypes.Structure, ctypes.Union)

# A library may call these at any later time, so they are never freed.
_callbacks: list[Any] = []


class Call:
    """One call's arguments, and what their conversions share."""

    scalars_on_host: bool | None = None  # until the handle has been asked
    tables: tuple[View, ...] = ()  # the arrays of pointers that were made for it
    write_backs: tuple[Callable[[], object], ...] = ()

    def __init__(self, parameters: dict[str, "Parameter"], given: tuple[Any, ...]) -> None:
        self.parameters, self.given = parameters, given

    def value(self, name: str) -> Any:
        """Convert the argument of another parameter."""
        parameter = self.parameters[name]
        return parameter.convert(self.given[parameter.position], self)


class Parameter:
    """One parameter of one function. Each subclass converts the arguments of one role."""

    def __init__(self, routine: CFunction, name: str, position: int) -> None:
        self.routine, self.name, self.position = routine, name, position
        self.kind = routine.parameters[name]

    def convert(self, value: Any, call: Call) -> Any:
        raise NotImplementedError

    def refusal(self, value: object, problem: str, fix: str) -> ArgumentError:
        return arguments.refusal(self.routine.name, self.name, value, problem, fix)

    def integer(self, value: Any, ctype: Any, spelling: str) -> int:
        """Return the value as an int, if it fits the C type."""
        plain = value.value if isinstance(value, ctypes._SimpleCData) else value
        number = arguments.integer(self.routine.name, self.name, plain)
        if (ctype(number).value or 0) != number:
            problem = f"{self.name}={arguments.shown(number)} does not fit its C type, {spelling}"
            wide = f"{self.routine.name}_64"
            if spelling == "int" and wide in self.routine.library.routines:
                raise self.refusal(number, problem, f"Use {wide}")
            raise self.refusal(number, problem, "Use a value in that type's range")
        return number

    def number(self, value: Any, dtype: DType) -> complex:
        """Return the value as a float or a complex, if it fits the floating type."""
        routine, name = self.routine.name, self.name
        number = arguments.scalar(routine, name, value)
        if isinstance(number, complex) and dtype.kind != "c":
            raise DTypeError(f"{routine}: {name}={number} is complex, but must be real.")
        if dtype != np.float16:
            return arguments.rounded(routine, name, number, dtype)
        if float(np.finfo(np.float16).max) < abs(number) < np.inf:
            problem = f"{name}={arguments.shown(number)} is too large for float16"
            raise self.refusal(value, problem, "Use a smaller value, or a wider type")
        return number


class Integer(Parameter):
    """An integer or an enum."""

    def __init__(self, routine: CFunction, name: str, position: int) -> None:
        super().__init__(routine, name, position)
        bits = 8 * ctypes.sizeof(self.kind.ctype)
        self._low = -(2 ** (bits - 1)) if self.kind.ctype(-1).value < 0 else 0
        self._end = self._low + 2**bits
        self._plain_types = frozenset({int, *routine.library.enums})

    def convert(self, value: Any, call: Call) -> Any:
        if type(value) in self._plain_types and self._low <= value < self._end:
            return value
        is_letter = isinstance(value, (str, bytes)) and len(value) == 1
        if is_letter and self.kind.spelling == "signed char":
            value = ord(value)
        return self.integer(value, self.kind.ctype, self.kind.spelling)


class Real(Parameter):
    """A float or a double that is passed by value."""

    def convert(self, value: Any, call: Call) -> Any:
        plain = value.value if isinstance(value, ctypes._SimpleCData) else value
        return self.number(plain, np.dtype(self.kind.ctype))


class Pointer(Parameter):
    """A pointer to device memory, or an opaque one such as a handle."""

    def convert(self, value: Any, call: Call) -> Any:
        return self.pointer(value)

    def pointer(self, value: Any) -> Any:
        if isinstance(value, Array):
            view = value._view
            if view.conj or view.memory.backend.name == "cpu":  # type: ignore[attr-defined]
                state = "a conjugated view" if view.conj else "on the CPU device"
                raise self.refusal(value, f"{self.name} is {state}", "Pass plain GPU memory")
            return view.ptr
        if type(value) is int and 0 <= value < 2**64:
            return value
        if isinstance(value, (int, np.integer)):
            return self.integer(value, ctypes.c_void_p, self.kind.spelling)
        if value is None or isinstance(value, POINTERS):
            return value
        if isinstance(value, STORAGE):
            return ctypes.byref(value)
        problem = f"{self.name} is of type {type(value).__name__}, which is not a pointer"
        raise self.refusal(value, problem, "Pass an integer, a ctypes object or an Array")

    def address(self, value: Any) -> int:
        return ctypes.cast(self.pointer(value), ctypes.c_void_p).value or 0


class Receiver(Pointer):
    """The place where a handle or another pointer is returned."""

    def convert(self, value: Any, call: Call) -> Any:
        if type(value) is ctypes.c_void_p:
            return ctypes.byref(value)
        is_short = isinstance(value, STORAGE) and ctypes.sizeof(value) < 8
        if is_short or isinstance(value, Array):
            problem = f"{self.name} is of type {type(value).__name__}, but receives a pointer"
            raise self.refusal(value, problem, "Pass a ctypes.c_void_p")
        return self.pointer(value)


class String(Parameter):
    """A C string, such as the name of a log file."""

    def convert(self, value: Any, call: Call) -> Any:
        if value is None or isinstance(value, ctypes.c_char_p):
            return value
        if isinstance(value, (str, bytes, os.PathLike)) and b"\0" not in os.fsencode(value):
            return os.fsencode(value)
        problem = f"{self.name}={arguments.shown(value)} is not a C string"
        raise self.refusal(value, problem, "Pass a str, bytes or a path, with no null character")


class Callback(Pointer):
    """A pointer to a function. A Python function gets the C arguments, with strings as bytes."""

    def convert(self, value: Any, call: Call) -> Any:
        if not callable(value):
            return self.pointer(value)
        is_c = isinstance(value, ctypes._CFuncPtr)  # type: ignore[attr-defined]
        function = value if is_c else self.kind.signature(value)
        _callbacks.append(function)
        return function
