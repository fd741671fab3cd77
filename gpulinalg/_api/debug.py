"""gl.debug: finds a fault or a stray write at the call that made it."""

import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import NamedTuple

from gpulinalg._api.guard_bytes import GUARD_BYTES, GuardedMemory, Guards
from gpulinalg._backends import selection
from gpulinalg._backends.seam.view import Memory
from gpulinalg._base import tracing
from gpulinalg.errors import DeviceError

# Each call checks this many allocations in rotation, beside those that it could have reached.
_CHECKED_IN_TURN = 16
_END = "the end of gl.debug()"
_RESTART = "The process must restart. compute-sanitizer can show the faulty line of a kernel."
_OUR_STRAY_WRITE = (
    "Check that call's sizes, leading dimensions and workspace, and the lengths of its buffers."
)
_THEIR_STRAY_WRITE = "Check the kernels and copies that ran there."


class _Call(NamedTuple):
    number: int
    name: str


class _Watch:
    """An allocation's guards, and the last call at which they were looked at."""

    def __init__(self, guards: Guards, seen: _Call) -> None:
        self.guards, self.seen = guards, seen


class _Debugger(tracing.Watcher):
    """The watcher that checks the memory which a call could have reached, and a little more."""

    guard_bytes = GUARD_BYTES

    def __init__(self) -> None:
        self.take_new_lock()
        # Those that have gone unchecked the longest come first.
        self._watches: OrderedDict[_Watch, weakref.ref[Memory]] = OrderedDict()
        # Any thread adds to these two, without the lock.
        self._due: set[_Watch] = set()  # used or dropped since the last look
        self._exposed: set[_Watch] = set()  # open to work that we do not see
        self._latest = _Call(0, "")  # the call that is running, or that ran last
        self._fault = ""

    def take_new_lock(self) -> None:
        # Watched calls take turns, or one thread's fault would be blamed on another's call.
        self._turn = threading.RLock()

    @contextmanager
    def around(self, trace: tracing.Trace) -> Iterator[None]:
        with self._turn:
            previous = self._latest
            self._latest = _Call(previous.number + 1, f"{trace.name} at {trace.place}")
            # A raw call takes bare addresses, so it could reach any memory.
            takes_all = trace.name.startswith((_END, "cublas", "cusolver"))
            chosen = self._with_due(islice(self._watches, None if takes_all else _CHECKED_IN_TURN))
            self._inspect_before(chosen, previous)
            # Dropped memory has had its last check. Release it, since the call may need the room.
            chosen = [watch for watch in chosen if watch in self._watches]
            try:
                yield
            finally:
                self._inspect_after(self._with_due(chosen), trace)

    def guard(self, whole: Memory, nbytes: int, purpose: str) -> Memory:
        with tracing.call("an allocation"), tracing.paused():
            owner = f"{purpose} of {nbytes:,} bytes, made by {self._latest.name}"
            watch = _Watch(Guards(whole, nbytes, owner), self._latest)
            use = partial(self._due.add, watch)
            expose = partial(self._exposed.add, watch)
            memory: Memory = GuardedMemory(whole, use, expose)
            self._watches[watch] = weakref.ref(memory, lambda _: self._dropped(watch))
            use()
            if purpose == "a workspace":  # The vendor's handles keep its address.
                expose()
        return memory

    def _dropped(self, watch: _Watch) -> None:
        """Keep dropped memory for one last inspection, if debugging is still on."""
        if self in tracing.active:
            self._due.add(watch)
        else:
            self._forget(watch)

    def _forget(self, watch: _Watch) -> None:
        self._watches.pop(watch, None)
        self._due.discard(watch)
        self._exposed.discard(watch)

    def _with_due(self, chosen: Iterable[_Watch]) -> list[_Watch]:
        """Add the allocations that were used, dropped or exposed to those chosen."""
        return list(dict.fromkeys([*chosen, *self._due.copy(), *self._exposed.copy()]))

    def _inspect_before(self, watches: list[_Watch], previous: _Call) -> None:
        def culprit(since: _Call) -> str:
            when = f"between {since.name} and" if since.name else "before"
            return f"Other code, {when} {self._latest.name},"

        self._await_fault(culprit(previous))
        damage, since = self._damage(watches)
        if damage:
            raise DeviceError(f"gl.debug: {culprit(since)} wrote {damage}.", _THEIR_STRAY_WRITE)

    def _inspect_after(self, watches: list[_Watch], trace: tracing.Trace) -> None:
        culprit = f"The call {self._latest.name}"
        routines = [step for step in trace.steps if not step.nbytes]
        detail = ""
        if routines:
            last = routines[-1]
            detail = f" It ran {last.routine}({tracing.listed(last.arguments)})."
        self._await_fault(culprit, detail)
        damage, since = self._damage(watches)
        if damage:
            if since != self._latest:
                detail += f" Other code could also have done it, at any time since {since.name}."
            raise DeviceError(f"gl.debug: {culprit} wrote {damage}.{detail}", _OUR_STRAY_WRITE)

    def _await_fault(self, culprit: str, detail: str = "") -> None:
        for backend in list(selection.opened.values()):
            if status := backend.await_fault():
                # A CUDA fault is sticky, so keep blaming the call that first met it.
                self._fault = self._fault or (
                    f"gl.debug: {culprit} made {backend.name} fault with {status}.{detail}"
                )
                raise DeviceError(self._fault, _RESTART)

    def _damage(self, watches: list[_Watch]) -> tuple[str, _Call]:
        """Return what was overwritten, and the last call at which it was known to be intact."""
        damage = []
        since = self._latest
        with tracing.paused():
            for watch in watches:
                self._due.discard(watch)
                memory = self._watches.get(watch)
                if memory is None:
                    continue
                self._watches.move_to_end(watch)
                if memory() is None:
                    self._forget(watch)
                if found := watch.guards.damage():
                    damage += found
                    since = min(since, watch.seen)
                watch.seen = self._latest
        return ", and ".join(damage), since


_debugger = _Debugger()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_debugger.take_new_lock)
if os.environ.get("GPULINALG_DEBUG", "").strip().lower() not in ("", "0", "false", "no", "off"):
    tracing.watch_every_thread(_debugger)


@contextmanager
def debug() -> Iterator[None]:
    """Check the whole device before and after each of this thread's calls. It is slow.

    New arrays and workspaces are filled with NaN and get guard bytes. A GPU fault or a write into
    those bytes raises a DeviceError, which names the call that did it, or the two calls between
    which other code did. GPULINALG_DEBUG=1 does the same for every thread of a process.
    """
    selection.current()
    with tracing.watching(_debugger):
        with tracing.call("the start of gl.debug()"):
            for backend in list(selection.opened.values()):
                backend.drop_workspace()  # The next one gets guards.
        try:
            yield
        except Exception as error:
            # Another library's error may be a GPU fault that we can trace to a call.
            if not isinstance(error, DeviceError):
                _inspect_at_end()
            raise
        _inspect_at_end()


def _inspect_at_end() -> None:
    with tracing.call(_END):
        pass
