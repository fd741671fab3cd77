"""What gl.capture notes down: the jobs that a thread would have given to a device."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from gpulinalg._backends.seam.view import Memory, View
from gpulinalg._base import tracing
from gpulinalg.errors import ArgumentError

if TYPE_CHECKING:
    from gpulinalg._backends.seam.protocol import Backend

# The parameter that each job which can be captured writes to.
_WRITTEN = {
    **dict.fromkeys(("copy", "fill", "scale", "keep_triangle", "mirror", "combine"), "target"),
    **dict.fromkeys(("gather", "scatter", "reduce", "sparse_product"), "target"),
    **dict.fromkeys(("gemm", "herk"), "c"),
    **dict.fromkeys(("trsm", "trmm"), "b"),
    "solve": "x",
}
# Why each other job cannot be, and what to do instead.
_NEEDS_HOST = {
    "upload": ("reads host values", "Put them on the device before the capture, with gl.asarray"),
    "download": (
        "brings values to the host, as float(x), printing and an array as alpha also do",
        "Keep results in device arrays and scalars in Python numbers, and read results after a run",
    ),
    "find_zero": (
        "must tell the host if a matrix is singular",
        "Invert the matrix beforehand, and multiply by the inverse",
    ),
    "factor": ("must tell the host if a matrix is not positive definite", "Factor it beforehand"),
    "eigh_kernel": ("must tell the host if its launch was refused", "Call it beforehand"),
    "load": ("must tell the host if a matrix holds NaN or Inf", "Call it beforehand"),
    **dict.fromkeys(
        ("trtri", "potrf", "getrf", "getrs", "geqrf", "orgqr", "syevd", "gesvd", "gesvdp"),
        ("runs the vendor's routine, which reports to the host", "Call it beforehand"),
    ),
}


class Recorded(NamedTuple):
    """A call of the backend's method `job`, which writes to one of its views."""

    job: str
    arguments: tuple[Any, ...]
    written: Memory


class Lender:
    """Stands for one recording, to the arrays that were made in it."""

    def __init__(self) -> None:
        # Dropped memory by device and size. None once the recording has ended.
        self.returned: dict[tuple[Backend, int], list[Memory]] | None = defaultdict(list)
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
    """Once it is dropped, later jobs of the recording may use its memory for another array."""

    _nbytes: int | None = None  # set last

    def __init__(self, lent: Memory, nbytes: int, lender: Lender) -> None:
        self.backend, self.ptr = lent.backend, lent.ptr
        self.lent, self.lender, self._nbytes = lent, lender, nbytes

    @property
    def usage(self) -> Any:
        """Every job that really runs asks for this."""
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
        if not isinstance(memory, _Loan):
            return memory
        self.uses.add(memory.lender)
        return memory.lent if memory.lender is self._lender else memory

    def record(self, job: str, arguments: dict[str, Any]) -> None:
        if job in _NEEDS_HOST:
            raise self.refusal(*_NEEDS_HOST[job])
        if job == "replay":
            for inner in arguments["graph"].jobs:
                self._add(*inner)
        else:
            self._add(job, tuple(arguments.values()), arguments[_WRITTEN[job]].memory)

    def _add(self, job: str, arguments: tuple[Any, ...], written: Memory) -> None:
        if self.jobs and (first := self.jobs[0].written.backend) is not written.backend:
            reason = f"runs on {written.backend.name}, and the calls before it on {first.name}"
            raise self.refusal(reason, "Capture each device's work apart")
        kept = (x.within(self._lasting(x.memory)) if isinstance(x, View) else x for x in arguments)
        self.jobs.append(Recorded(job, tuple(kept), self._lasting(written)))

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
    """Marks work that needs the host: it raises if this thread is recording."""
    if recording := current():
        raise recording.refusal(reason, fix, call)
