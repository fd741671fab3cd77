"""Per-thread settings that a `with` block changes.

Tasks and generators end their blocks in any order, and even on another thread. The collector may
close a generator between any two statements here, so each must leave the lists consistent.
"""

import threading


class _OpenScopes:
    """One thread's open scopes for one setting, and its value outside them."""

    def __init__(self, outside: object) -> None:
        self.open: list[Scope] = []
        self.outside = outside
        # Each thread has its own lock. After a fork, a global one could stay held by a lost thread.
        self.lock = threading.RLock()

    def latest_value(self) -> object:
        try:
            return self.open[-1].value
        except IndexError:
            return self.outside


class Scope:
    """A `with` block that sets this thread's `local.name` while it is the latest open scope."""

    def __init__(self, local: threading.local, name: str, value: object) -> None:
        self._settings, self._name, self.value = vars(local), name, value
        self.stack = _stack_of(local, name)

    def __enter__(self) -> None:
        with self.stack.lock:
            self.stack.open.append(self)
            self._apply()

    def __exit__(self, *exception: object) -> None:
        with self.stack.lock:
            self.stack.open.remove(self)
            self._apply()

    def _apply(self) -> None:
        while self._settings[self._name] is not (value := self.stack.latest_value()):
            self._settings[self._name] = value


def _stack_of(local: threading.local, name: str) -> _OpenScopes:
    settings, key = vars(local), f"scopes of {name}"
    stack: _OpenScopes = settings.get(key) or settings.setdefault(key, _OpenScopes(settings[name]))
    return stack


class Reusable:
    """A registry of scopes, for objects that may be in several `with` blocks at once."""

    def __init__(self, local: threading.local, name: str) -> None:
        self._local, self._name = local, name
        self._owners: dict[Scope, object] = {}

    def enter(self, owner: object, value: object) -> None:
        scope = Scope(self._local, self._name, value)
        self._owners[scope] = owner
        scope.__enter__()

    def leave(self, owner: object) -> None:
        """End the owner's latest scope on this thread, or else its latest on any thread.

        If it has none, end this thread's latest scope. That serves a scope that was entered by
        hand, and is left through another object.
        """
        # list.copy and slicing crash Python 3.11 if a garbage collection shortens the list.
        here = list(_stack_of(self._local, self._name).open)
        ended = self._latest(owner, here) or self._latest(owner, list(self._owners)) or here[-1]
        del self._owners[ended]
        ended.__exit__()

    def _latest(self, owner: object, scopes: list[Scope]) -> Scope | None:
        return next((x for x in reversed(scopes) if self._owners.get(x) is owner), None)
