"""gl.debug: finds a fault or a stray write at the call that made it."""

import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

from gpulinalg import _tracing
from gpulinalg._backends import selection
from gpulinalg._backends.view import Memory
from gpulinalg._diagnostics.guards import GUARD_BYTES, GuardedMemory, Guards
from gpulinalg.errors import DeviceError

_RESTART = "The process must restart. compute-sanitizer can show the faulty line of a kernel."
_OUR_STRAY_WRITE = (
    "Check that call's sizes, leading dimensions and workspace, and the lengths of its buffers."
)
_THEIR_STRAY_WRITE = "Check the kernels and copies that ran there."


def _named(trace: _tracing.Trace) -> str:
    return f"{trace.name} at {trace.place}"


class _Debugger(_tracing.Watcher):
    guard_bytes = GUARD_BYTES

    def __init__(self) -> None:
        self.take_new_lock()
        self._guards: dict[weakref.ref[Memory], Guards] = {}
        self._latest = ""  # the call that is running, or that ran last
        self._fault = ""

    def take_new_lock(self) -> None:
        # Watched calls take turns, or one thread's fault would be laid to another's call.
        self._turn = threading.RLock()

    @contextmanager
    def around(self, trace: _tracing.Trace) -> Iterator[None]:
        with self._turn:
            previous, self._latest = self._latest, _named(trace)
            when = f"between {previous} and" if previous else "before"
            self._inspect(f"Other code, {when} {self._latest},", _THEIR_STRAY_WRITE)
            try:
                yield
            finally:
                routines = [step for step in trace.steps if not step.nbytes]
                reached = "".join(
                    f" It ran {step.routine}({_tracing.listed(step.arguments)})."
                    for step in routines[-1:]
                )
                self._inspect(f"The call {self._latest}", _OUR_STRAY_WRITE, reached)

    def guard(self, whole: Memory, nbytes: int, purpose: str) -> Memory:
        memory: Memory = GuardedMemory(whole)
        with _tracing.call("an allocation"), _tracing.paused():
            owner = f"{purpose} of {nbytes:,} bytes, made by {self._latest}"
            self._guards[weakref.ref(memory, self._dropped)] = Guards(whole, nbytes, owner)
        return memory

    def _dropped(self, memory: "weakref.ref[Memory]") -> None:
        """While debugging goes on, dropped memory waits for one last inspection."""
        if self not in _tracing.active:
            self._guards.pop(memory, None)

    def _inspect(self, culprit: str, advice: str, detail: str = "") -> None:
        for backend in list(selection.opened.values()):
            if status := backend.await_fault():
                # A fault lasts, so the first verdict stands.
                self._fault = self._fault or (
                    f"gl.debug: {culprit} made {backend.name} fault with {status}.{detail}"
                )
                raise DeviceError(self._fault, _RESTART)
        damage = []
        with _tracing.paused():
            for memory, guards in self._guards.copy().items():
                if memory() is None:
                    self._guards.pop(memory, None)
                damage += guards.damage()
        if damage:
            raise DeviceError(f"gl.debug: {culprit} wrote {', and '.join(damage)}.{detail}", advice)


_debugger = _Debugger()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_debugger.take_new_lock)
if os.environ.get("GPULINALG_DEBUG", "").strip().lower() not in ("", "0", "false", "no", "off"):
    _tracing.watch_every_thread(_debugger)


@contextmanager
def debug() -> Iterator[None]:
    """Check the whole device before and after each of this thread's calls. It is slow.

    New arrays and workspaces are filled with NaN and get guard bytes. A GPU fault or a write into
    those bytes raises a DeviceError, which names the call that did it, or the two calls between
    which other code did. GPULINALG_DEBUG=1 does the same for every thread of a process.
    """
    selection.current()
    with _tracing.watching(_debugger):
        with _tracing.call("the start of gl.debug()"):
            for backend in list(selection.opened.values()):
                backend.drop_workspace()  # The next one gets guards.
        try:
            yield
        except Exception as error:
            # Another library's error may be a fault that we can place.
            if not isinstance(error, DeviceError):
                _inspect_at_end()
            raise
        _inspect_at_end()


def _inspect_at_end() -> None:
    with _tracing.call("the end of gl.debug()"):
        pass
