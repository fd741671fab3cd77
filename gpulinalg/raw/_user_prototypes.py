"""Making a prototype from the ctypes types that a user gives to gl.raw.declare."""

import ctypes
from typing import Any

from gpulinalg._bindings.c_types import CType
from gpulinalg._bindings.library import CFunction, Library
from gpulinalg._bindings.prototypes import notation
from gpulinalg._ops.checks import arguments

_NUMBERS: dict[Any, str] = {
    ctypes.c_int8: "signed char",
    ctypes.c_uint8: "uint8_t",
    ctypes.c_int16: "int16_t",
    ctypes.c_uint16: "uint16_t",
    ctypes.c_int32: "int",
    ctypes.c_uint32: "uint32_t",
    ctypes.c_int64: "int64_t",
    ctypes.c_uint64: "size_t",
    ctypes.c_float: "float",
    ctypes.c_double: "double",
}
_OTHERS: dict[Any, CType] = {
    ctypes.c_char: notation.LETTER,
    ctypes.c_char_p: notation.STRING,
    ctypes.c_void_p: notation.VOID_OUT,
    ctypes.POINTER(ctypes.c_void_p): notation.receiver(notation.VOID_OUT),
}


def _c_type(library: Library, name: str, given: Any) -> CType:
    if isinstance(given, type):
        if given in _NUMBERS:
            return CType(_NUMBERS[given], given)
        if given in _OTHERS:
            return _OTHERS[given]
        if given in library.enums:
            return notation.enum(given.__name__)
        if issubclass(given, ctypes._Pointer):
            return notation.host(_NUMBERS.get(given._type_, "void"))
        if issubclass(given, ctypes._CFuncPtr):  # type: ignore[attr-defined]
            return CType("callback", ctypes.c_void_p, "callback", signature=given)
    shown = given.__name__ if isinstance(given, type) else arguments.shown(given)
    problem = f"{name} has the type {shown}, which cannot be passed to C"
    fix = "Use a type such as ctypes.c_int, c_double, c_void_p or POINTER(ctypes.c_int)"
    raise arguments.refusal("declare", name, given, problem, fix)


def prototype(library: Library, name: Any, types: tuple[Any, ...]) -> CFunction:
    """Return a function whose parameters are named arg1, arg2 and so on."""
    is_name = isinstance(name, str) and name.isascii() and name.isidentifier()
    if not (is_name and name.startswith(library.name)):
        problem = f"name={arguments.shown(name)} is not the name of a {library.title} function"
        fix = f"Use the name in the C header, which starts with {library.name}"
        raise arguments.refusal("declare", "name", name, problem, fix)
    parameters = {
        f"arg{number}": _c_type(library, f"arg{number}", given)
        for number, given in enumerate(types, 1)
    }
    # A plain cublasDgemm must mean cublasDgemm_v2, as it does in C.
    symbol = library.routines[name].symbol if name in library.routines else name
    declaration = notation.Declaration(symbol, parameters, queues_work=True, is_users=True)
    return CFunction(library, symbol, parameters, declaration)
