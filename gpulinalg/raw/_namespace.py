"""The names in gl.raw.cublas and gl.raw.cusolver.

The prototypes are imported at first use, so that `import gpulinalg` does not pay for them.
"""

from __future__ import annotations

from functools import cached_property
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gpulinalg._bindings.library import Library


def binding(library: str) -> ModuleType:
    """Import the bindings of "cublas" or "cusolver"."""
    return import_module(f"gpulinalg._bindings.{library}")


class Namespace:
    """A library's public names: routines, enum types and their members."""

    def __init__(self, library: str, module_globals: dict[str, Any]) -> None:
        self._name, self._globals = library, module_globals

    @cached_property
    def _library(self) -> Library:
        library: Library = binding(self._name).LIBRARY
        return library

    @cached_property
    def _enums(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for kind in self._library.enums:
            found.update({kind.__name__: kind, **kind.__members__})
        return found

    def names(self) -> list[str]:
        return sorted({*self._enums, *self._library.routines})

    def get(self, name: str) -> Any:
        """Find a value, and keep it in the module, where later lookups cost nothing."""
        value = self.names() if name == "__all__" else self._find(name)
        if value is None:
            raise AttributeError(f"gpulinalg.raw.{self._name} has no {name!r}.")
        return self._globals.setdefault(name, value)

    def _find(self, name: str) -> Any:
        if name.startswith("_"):
            return None
        # The header names a routine both with and without its _v2.
        routine = self._library.routines.get(name.replace("_v2", ""))
        if routine is None or name not in (routine.name, routine.symbol):
            return self._enums.get(name)
        from gpulinalg.raw._calls import Function

        return Function(routine)
