"""The store of calls whose checks and plan are done, so that a call like them can skip both."""

from typing import TypeVar

_Call = TypeVar("_Call")
_MAX_CALLS = 4096


class PreparedCalls(dict[tuple[object, ...], _Call]):
    """Calls by their arguments' signatures. It starts again when it is full."""

    def add(self, key: tuple[object, ...], call: _Call) -> None:
        if len(self) >= _MAX_CALLS:
            self.clear()
        self[key] = call
