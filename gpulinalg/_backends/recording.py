"""What gl.capture notes down: the jobs that a thread would have given to a device."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from gpulinalg import _tracing
from gpulinalg._backends.view import Memory, View
from gpulinalg.errors import ArgumentError

if TYPE_CHECKING:
    from gpulinalg._backends.protocol import Backend


class Recorded(NamedTuple):
    """A call of the backend's method `job`, which writes to one of its views."""

    job: str
    arguments: tuple[Any, ...]
    written: Memory


class _Loan(Memory):
    """Once it is dropped, later jobs of the recording may use its memory for another array."""

    def __init__(self, lent: Memory, nbytes: int, lender: _Lender) -> None:
        self.backend, self.ptr, self.usage = lent.backend, lent.ptr, lent.usage
        self.lent, self.lender, self._nbytes = lent, lender, nbytes

    @property
    def whole(self) -> Memory:
        return self.lent.whole

    def __del__(self) -> None:
        if (returned := self.lender.returned) is not None:
            returned[self.backend, self._nbytes].append(self.lent)


class _Lender:
    def __init__(self) -> None:
        # By device and size. None once the recording has ended.
        self.returned: dict[tuple[Backend, int], list[Memory]] | None = defaultdict(list)


class Recording(_tracing.Watcher):
    def __init__(self) -> None:
        self.jobs: list[Recorded] = []
        self._lender = _Lender()
        self._call = ""

    @contextmanager
    def around(self, trace: _tracing.Trace) -> Iterator[None]:
        """A call that fails leaves none of its jobs behind."""
        self._call, before = trace.name, len(self.jobs)
        try:
            yield
        except BaseException:
            del self.jobs[before:]
            raise

    def allocate(self, backend: Backend, nbytes: int) -> Memory:
        """A long loop's temporaries take turns at the same memory, as they would unrecorded."""
        assert self._lender.returned is not None
        returned = self._lender.returned[backend, nbytes]
        lent = returned.pop() if returned else backend.allocate_unrecorded(nbytes)
        return _Loan(lent, nbytes, self._lender)

    def _lasting(self, memory: Memory) -> Memory:
        if isinstance(memory, _Loan) and memory.lender is self._lender:
            return memory.lent
        return memory

    def add(self, job: str, arguments: tuple[Any, ...], written: Memory) -> None:
        if self.jobs and (first := self.jobs[0].written.backend) is not written.backend:
            reason = f"runs on {written.backend.name}, and the calls before it on {first.name}"
            raise self.refusal(reason, "Capture each device's work apart")
        kept = (x.within(self._lasting(x.memory)) if isinstance(x, View) else x for x in arguments)
        self.jobs.append(Recorded(job, tuple(kept), self._lasting(written)))

    def refusal(self, reason: str, fix: str, call: str = "") -> ArgumentError:
        call = call or self._call
        return ArgumentError(
            f"capture: {call} at {_tracing.users_line()[1]} cannot be captured, because it "
            f"{reason}. {fix}.",
            argument="fn",
            value=call,
            expected=fix,
        )

    @contextmanager
    def running(self) -> Iterator[None]:
        outer, _thread.recording = _thread.recording, self
        try:
            with _tracing.watching(self):
                yield
        finally:
            _thread.recording, self._lender.returned = outer, None


class _Thread(threading.local):
    recording: Recording | None = None


_thread = _Thread()


def current() -> Recording | None:
    recording = _thread.recording
    return recording if recording and recording in _tracing.watchers() else None


def refuse(reason: str, fix: str = "Call it outside the captured function", call: str = "") -> None:
    """Marks work that needs the host: it raises if this thread is recording."""
    if recording := current():
        raise recording.refusal(reason, fix, call)
