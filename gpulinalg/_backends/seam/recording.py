"""The record that gl.capture makes of the jobs that a thread would have given to a device."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from gpulinalg._backends.seam.declarations import Job, views_at
from gpulinalg._backends.seam.view import Memory, View
from gpulinalg._base import tracing
from gpulinalg.errors import ArgumentError


class Recorded(NamedTuple):
    """A job that a backend would have been given."""

    job: Job
    arguments: tuple[Any, ...]

    @property
    def written(self) -> list[View]:
        return views_at(self.job.written, self.arguments)

    @property
    def read(self) -> list[View]:
        return views_at(self.job.read, self.arguments)


class Lender:
    """The link from the arrays that were made in a recording back to that recording."""

    def __init__(self) -> None:
        # Dropped memory by device and size. None once the recording has ended.
        self.returned: dict[tuple[object, int], list[Memory]] | None = defaultdict(list)
        self.place = tracing.users_line()[1]
        self.has_run = False

    def require_run(self) -> None:
        if not self.has_run:
            fix = "Run the captured function first. If the capture failed, make the array again"
            raise ArgumentError(
                f"An array that was made inside gl.capture at {self.place} holds no values, "
                f"because that work was only recorded. {fix}.",
                argument="",
                value=None,
                expected=fix,
            )


class _Loan(Memory):
    """Memory of a recording. Once it is dropped, later jobs may use it for another array."""

    _nbytes: int | None = None  # set last

    def __init__(self, lent: Memory, nbytes: int, lender: Lender) -> None:
        self.backend, self.ptr = lent.backend, lent.ptr
        self.lent, self.lender, self._nbytes = lent, lender, nbytes

    @property
    def usage(self) -> Any:
        """Return the usage, which every job that really runs asks for, if there are values."""
        self.lender.require_run()
        return self.lent.usage

    @property
    def whole(self) -> Memory:
        return self.lent.whole

    def __del__(self) -> None:
        if self._nbytes is not None and (returned := self.lender.returned) is not None:
            returned[self.backend, self._nbytes].append(self.lent)


class Recording(tracing.Watcher):
    def __init__(self) -> None:
        self.jobs: list[Recorded] = []
        self._lender = Lender()
        # The recordings whose arrays a run computes, and all those whose arrays it uses.
        self.computes = {self._lender}
        self.uses: set[Lender] = set()
        self._call = ""

    @contextmanager
    def around(self, trace: tracing.Trace) -> Iterator[None]:
        """Note the call's name, and drop its jobs if it fails."""
        self._call, before = trace.name, len(self.jobs)
        try:
            yield
        except BaseException:
            del self.jobs[before:]
            raise

    def allocate(self, backend: object, nbytes: int, allocate: Callable[[int], Memory]) -> Memory:
        """Lend dropped memory again, so that a long loop needs no more than it would unrecorded."""
        assert self._lender.returned is not None
        returned = self._lender.returned[backend, nbytes]
        lent = returned.pop() if returned else allocate(nbytes)
        return _Loan(lent, nbytes, self._lender)

    def _lasting(self, memory: Memory) -> Memory:
        if not isinstance(memory, _Loan):
            return memory
        self.uses.add(memory.lender)
        return memory.lent if memory.lender is self._lender else memory

    def record(self, job: Job, arguments: tuple[Any, ...]) -> None:
        if job.needs_host:
            raise self.refusal(*job.needs_host)
        if job.name == "replay":
            (graph,) = arguments
            for inner in graph.jobs:
                self._add(inner)
        else:
            self._add(Recorded(job, arguments))

    def _add(self, new: Recorded) -> None:
        first: Any = (self.jobs[0] if self.jobs else new).written[0].backend
        own: Any = new.written[0].backend
        if own is not first:
            reason = f"runs on {own.name}, and the calls before it on {first.name}"
            raise self.refusal(reason, "Capture each device's work apart")
        kept = (
            x.within(self._lasting(x.memory)) if isinstance(x, View) else x for x in new.arguments
        )
        self.jobs.append(Recorded(new.job, tuple(kept)))

    def refusal(self, reason: str, fix: str, call: str = "") -> ArgumentError:
        call = call or self._call
        return ArgumentError(
            f"capture: {call} at {tracing.users_line()[1]} cannot be captured, because it "
            f"{reason}. {fix}.",
            argument="fn",
            value=call,
            expected=fix,
        )

    @contextmanager
    def running(self) -> Iterator[None]:
        outer, _thread.recording = _thread.recording, self
        try:
            with tracing.watching(self):
                yield
        finally:
            _thread.recording, self._lender.returned = outer, None


class _Thread(threading.local):
    recording: Recording | None = None


_thread = _Thread()


def current() -> Recording | None:
    recording = _thread.recording
    return recording if recording and recording in tracing.watchers() else None


def refuse(reason: str, fix: str = "Call it outside the captured function", call: str = "") -> None:
    """Raise if this thread is recording. Work that needs the host calls this first."""
    if recording := current():
        raise recording.refusal(reason, fix, call)
