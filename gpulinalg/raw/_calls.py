"""A C function as gl.raw presents it."""

import ctypes
import inspect
from contextlib import nullcontext
from typing import Any

from gpulinalg._base import tracing
from gpulinalg._bindings.c_types import Role
from gpulinalg._bindings.library import CFunction
from gpulinalg._ops.checks import arguments
from gpulinalg.raw import _tables, _watching
from gpulinalg.raw._host_memory import HostPointer, HostScalar, Result, Scalar
from gpulinalg.raw._parameters import (
    Call,
    Callback,
    Integer,
    Parameter,
    Pointer,
    Real,
    Receiver,
    String,
)

_BY_ROLE: dict[Role, type[Parameter]] = {
    "value": Integer,
    "device": Pointer,
    "host": HostPointer,
    "scalar": Scalar,
    "result": Result,
    "host scalar": HostScalar,
    "table": _tables.Table,
    "opaque": Pointer,
    "receiver": Receiver,
    "string": String,
    "callback": Callback,
}


def _parameter(routine: CFunction, name: str, position: int) -> Parameter:
    kind = routine.parameters[name]
    is_real = kind.ctype in (ctypes.c_float, ctypes.c_double)
    return (Real if is_real else _BY_ROLE[kind.role])(routine, name, position)


class Function:
    """A vendor's function. It returns None, and raises LibraryError on a non-zero status.

    The few that have no status return their value instead.
    """

    def __init__(self, routine: CFunction) -> None:
        self._routine = routine
        self._parameters = {
            name: _parameter(routine, name, position)
            for position, name in enumerate(routine.parameters)
        }
        self._converters = [parameter.convert for parameter in self._parameters.values()]
        self._run = self._run_for_value if routine.declaration.returns else routine.__call__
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

    def __call__(self, *values: Any) -> Any:
        if len(values) != len(self._converters):
            problem = f"it takes {len(self._converters)} arguments, but got {len(values)}"
            fix = f"Pass {', '.join(self._parameters) or 'none'}"
            raise arguments.refusal(self.__name__, "", len(values), problem, fix)
        is_watched = tracing.active and tracing.watchers()
        if is_watched:
            _watching.refuse_capture(self._routine)
        call = Call(self._parameters, values)
        converted = [
            convert(value, call) for convert, value in zip(self._converters, values, strict=False)
        ]
        if not (is_watched or call.tables or call.write_backs):
            return self._run(*converted)
        with (
            _tables.in_use(self._routine, call) if call.tables else nullcontext(),
            _watching.step(self._routine, values, converted) if is_watched else nullcontext(),
        ):
            returned = self._run(*converted)
        for write_back in call.write_backs:
            write_back()
        return returned

    def _run_for_value(self, *converted: Any) -> Any:
        returned: Any = self._routine.function(*converted)
        return returned.decode() if isinstance(returned, bytes) else returned
