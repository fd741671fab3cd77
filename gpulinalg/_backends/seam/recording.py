"""Records a thread's jobs for gl.capture, instead of running them."""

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
    """A recorded job, with its arguments."""

    job: Job
    arguments: tuple[Any, ...]

    @property
    def written(self) -> list[View]:
        return views_at(self.job.written, self.arguments)

    @property
    def read(self) -> list[View]:
        return views_at(self.job.read, self.arguments)


class Origin:
    """The link from arrays that were made during a recording back to that recording."""

    def __init__(self) -> None:
        # Dropped memory by device and size. None once the recording has ended.
        self.dropped: dict[tuple[object, int], list[Memory]] | None = defaultdict(list)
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


class _RecordedMemory(Memory):
    """Memory allocated during a recording. Once dropped, it may be reused for another array."""

    _nbytes: int | None = None  # Set last, so that __del__ can tell if __init__ finished.

    def __init__(self, block: Memory, nbytes: int, origin: Origin) -> None:
        self.backend, self.ptr = block.backend, block.ptr
        self.block, self.origin, self._nbytes = block, origin, nbytes

    @property
    def usage(self) -> Any:
        """Return the block's usage, or raise if the recording has not run yet.

        Every job that really runs reads this, so none can use memory that holds no values.
        """
        self.origin.require_run()
        return self.block.usage

    @property
    def whole(self) -> Memory:
        return self.block.whole

    def __del__(self) -> None:
        if self._nbytes is not None and (dropped := self.origin.dropped) is not None:
            dropped[self.backend, self._nbytes].append(self.block)


class Recording(tracing.Watcher):
    def __init__(self) -> None:
        self.jobs: list[Recorded] = []
        self._origin = Origin()
        # The recordings whose arrays a run computes, and all those whose arrays it uses.
        self.computes = {self._origin}
        self.uses: set[Origin] = set()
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
        """Reuse dropped memory, so that a long loop needs no more than it would unrecorded."""
        assert self._origin.dropped is not None
        dropped = self._origin.dropped[backend, nbytes]
        block = dropped.pop() if dropped else allocate(nbytes)
        return _RecordedMemory(block, nbytes, self._origin)

    def _memory_to_keep(self, memory: Memory) -> Memory:
        """Return the memory for a recorded job to hold, and note which recording it came from.

        This recording's own memory is unwrapped, so that the job does not prevent its reuse.
        """
        if not isinstance(memory, _RecordedMemory):
            return memory
        self.uses.add(memory.origin)
        return memory.block if memory.origin is self._origin else memory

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
            x.within(self._memory_to_keep(x.memory)) if isinstance(x, View) else x
            for x in new.arguments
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
            _thread.recording, self._origin.dropped = outer, None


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
