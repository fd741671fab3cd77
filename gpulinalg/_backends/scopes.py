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
    """Ends the owner's latest change on this thread, or else on any, or else this thread's latest.

    The last is for a scope that is entered by hand, and left through another Device object.
    """
    with _changing:
        owned = [change for change in _open.copy() if change.owner is owner]
        here = [change for change in _open.copy() if change.settings is vars(local)]
        ended = ([change for change in owned if change in here] or owned or here)[-1]
        later = _open[_open.index(ended) + 1 :]
        _open.remove(ended)
        for change in later:
            if change.settings is ended.settings and change.name == ended.name:
                change.before = ended.before  # That block still holds, and restores this later.
                return
        ended.settings[ended.name] = ended.before
