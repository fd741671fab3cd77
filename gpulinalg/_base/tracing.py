"""The hooks that gl.profile, gl.debug and gl.capture watch calls through."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from gpulinalg._base import tracebacks

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Stopwatch:
    """A timer for work that is finished when its call returns. It may be started again."""

    def start(self) -> None:
        self._start = time.perf_counter()

    def stop(self) -> None:
        self._stop = time.perf_counter()

    def seconds(self) -> float:
        return self._stop - self._start


class Step:
    """One job that a call gave to a device."""

    def __init__(self, job: str, device: str, arguments: dict[str, Any], nbytes: int = 0) -> None:
        self.job = job
        self.device = device
        self.routine = job  # until the backend names what does the job
        self.arguments = arguments
        self.nbytes = nbytes  # moved or written; 0 for a matrix routine
        self.stopwatch: Stopwatch | None = None


def listed(arguments: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in arguments.items())


class Trace:
    """The record of one public call, with a step for each job that it ran."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.place = users_line()[1]
        self.steps: list[Step] = []


class Watcher:
    """An observer of public calls: the base of the profiler, the debugger and the recorder."""

    wants_times = False
    guard_bytes = 0  # wanted on each side of an allocation

    def around(self, trace: Trace) -> Any:
        """Return the context manager that the call runs in."""
        return nullcontext()

    def guard(self, whole: Any, nbytes: int, purpose: str) -> Any:
        """Return the usable part of new memory, which has `guard_bytes` extra on each side."""
        raise NotImplementedError


class _Thread(threading.local):
    trace: Trace | None = None
    paused = False

    def __init__(self) -> None:
        self.own: list[Watcher] = []


# The watchers of all threads. While it is empty, no hook looks further.
active: list[Watcher] = []
_of_every_thread: list[Watcher] = []
_thread = _Thread()
_hooks: list["Hook"] = []
_switching = threading.RLock()


def watchers() -> list[Watcher]:
    return [] if _thread.paused else list(dict.fromkeys([*_of_every_thread, *_thread.own]))


def guardian() -> Watcher | None:
    """Return the watcher that wants guard bytes around this thread's memory, if there is one."""
    return next((watcher for watcher in watchers() if watcher.guard_bytes), None)


class Hook:
    """A method with two forms. Its class has the `watched` one only while something watches."""

    def __init__(self, plain: Callable[..., Any], watched: Callable[..., Any]) -> None:
        self._plain, self._watched = plain, watched

    def __set_name__(self, owner: type, name: str) -> None:
        self._place = owner, name
        with _switching:
            _hooks.append(self)
            self.install()

    def install(self) -> None:
        owner, name = self._place
        setattr(owner, name, self._watched if active else self._plain)


def _switch(change: Callable[[Watcher], None], watcher: Watcher) -> None:
    with _switching:
        change(watcher)
        for hook in _hooks:
            hook.install()


def watch_every_thread(watcher: Watcher) -> None:
    _of_every_thread.append(watcher)
    _switch(active.append, watcher)


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    _switch(active.append, watcher)
    own = _thread.own  # A generator may end this scope on another thread.
    own.append(watcher)
    try:
        yield
    finally:
        own.remove(watcher)
        _switch(active.remove, watcher)


@contextmanager
def paused() -> Iterator[None]:
    """Hide this thread's calls from the watchers, as for a watcher's own work."""
    before, _thread.paused = _thread.paused, True
    try:
        yield
    finally:
        _thread.paused = before


@contextmanager
def call(name: str) -> Iterator[None]:
    """Trace a block as one public call. A call inside another counts as part of the outer one."""
    with ExitStack() as scopes:
        if _thread.trace is None and (current := watchers()):
            trace = Trace(name)
            for watcher in current:
                scopes.enter_context(watcher.around(trace))
            _thread.trace = trace
            scopes.callback(setattr, _thread, "trace", None)
        yield


def traced(
    name: str, *, as_one_call: bool = True
) -> Callable[[Callable[_Arguments, _Result]], Callable[_Arguments, _Result]]:
    """Mark a public function or method that can reach a device.

    Our errors leave it with a traceback that ends at the user's line.
    If `as_one_call` is false, watchers see each of the public calls that it makes instead.
    """

    def decorate(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
        @wraps(function)
        def watched(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
            try:
                if not (active and as_one_call):
                    return function(*arguments, **options)
                with call(name):
                    return function(*arguments, **options)
            except tracebacks.CAUGHT as error:
                del arguments, options
                tracebacks.shorten(name, error)
                raise

        return watched

    return decorate


def would_start_trace() -> bool:
    """Tell if a call that starts now would begin a new trace."""
    return _thread.trace is None and bool(watchers())


@contextmanager
def running(step: Step, new_stopwatch: Callable[[], Stopwatch]) -> Iterator[None]:
    """Add a step to this thread's trace, and time it if asked. The thread must have watchers."""
    with call(step.job):
        assert _thread.trace is not None
        _thread.trace.steps.append(step)
        if not any(watcher.wants_times for watcher in watchers()):
            yield
            return
        step.stopwatch = stopwatch = new_stopwatch()
        try:
            stopwatch.start()
            yield
            stopwatch.stop()
        except BaseException:
            step.stopwatch = None
            raise


def starting(routine: str) -> None:
    """Name the routine that does the running job, and restart its stopwatch.

    A backend calls this after compiling and other set-up, so that those are not timed.
    """
    if active and _thread.trace and _thread.trace.steps and not _thread.paused:
        step = _thread.trace.steps[-1]
        step.routine = routine
        if step.stopwatch:
            step.stopwatch.start()


def users_line() -> tuple[int, str]:
    """Return the `stacklevel` for the caller, and "file:line", of the nearest user's line."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back and (
        frame.f_code.co_filename.startswith(_PACKAGE)
        or frame.f_globals.get("__name__") == "contextlib"
    ):
        level, frame = level + 1, frame.f_back
    return level, f"{frame.f_code.co_filename}:{frame.f_lineno}"
