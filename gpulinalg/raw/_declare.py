"""gl.raw.declare: binding a function that gpulinalg does not know."""

from collections.abc import Callable
from typing import Any

from gpulinalg._ops.checks import arguments
from gpulinalg.raw._namespace import binding


def declare(library: str, name: str, /, *types: Any) -> Callable[..., None]:
    """Bind a function of "cublas" or "cusolver" that returns a status, and return it.

    Give the type of each parameter, the handle too: a ctypes integer, c_float, c_double, c_char_p,
    a CFUNCTYPE or an enum of gl.raw. Use c_void_p for a handle or for device memory, and
    POINTER(t) for host memory. Calls are checked, profiled and debugged as other raw calls are.
    The symbol is looked up at the first call.
    """
    from gpulinalg.raw._calls import Function
    from gpulinalg.raw._user_prototypes import prototype

    chosen = arguments.choice("declare", "library", library, ("cublas", "cusolver"))
    return Function(prototype(binding(chosen).LIBRARY, name, types))
