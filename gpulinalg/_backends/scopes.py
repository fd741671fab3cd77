"""Per-thread settings that a `with` block changes.

Tasks and generators end their blocks in any order, and even on another thread.
"""

import threading
from dataclasses import dataclass
from typing import Any


@dataclass(eq=False)
class _Change:
    owner: object
    settings: dict[str, Any]  # of the thread that entered
    name: str
    before: object


_open: list[_Change] = []
_changing = threading.RLock()  # The collector may close a generator at any moment.


def enter(owner: object, local: threading.local, name: str, value: object) -> None:
    with _changing:
        settings = vars(local)
        _open.append(_Change(owner, settings, name, settings[name]))
        settings[name] = value


def leave(owner: object, local: threading.local) -> None:
    """Ends the owner's latest change: this thread's, if it has one."""
    with _changing:
        owned = [change for change in _open.copy() if change.owner is owner]
        ended = ([change for change in owned if change.settings is vars(local)] or owned)[-1]
        later = _open[_open.index(ended) + 1 :]
        _open.remove(ended)
        for change in later:
            if change.settings is ended.settings and change.name == ended.name:
                change.before = ended.before  # That block still holds, and restores this later.
                return
        ended.settings[ended.name] = ended.before
