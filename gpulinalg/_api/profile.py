"""gl.profile: each call as it reached the vendor's routine or our kernel."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from gpulinalg._base import tracing
from gpulinalg._base.tracing import Step, Trace, listed

# The kind of copy that each such job makes.
_COPIES = {"upload": "upload", "download": "download", "matches": "download", "copy": "copy"}
_HEADINGS = ("Call", "Routine", "Arguments", "Copies", "Device ms")
_MAX_ROWS_SHOWN = 100
# Past this many calls, the oldest is waited for, so that a long loop holds few events.
_MAX_UNTIMED = 512


@dataclass(frozen=True)
class Copy:
    """Data that moved for a call. `kind` is "upload", "download" or "copy" (on the device)."""

    kind: str
    shape: tuple[int, ...]
    dtype: str
    nbytes: int
    seconds: float


@dataclass(frozen=True)
class Call:
    """One routine that ran. `name` was called at `place`, and ran `routine` with `arguments`.

    `seconds` is the device's time, less that of the `copies`.
    """

    name: str
    routine: str
    arguments: dict[str, Any]
    seconds: float
    copies: tuple[Copy, ...]
    device: str
    place: str


def _seconds(step: Step) -> float:
    return step.stopwatch.seconds() if step.stopwatch else 0.0


def _calls_of(trace: Trace) -> Iterator[Call]:
    """Yield a Call for each matrix routine, with the steps around it.

    A trace with no matrix routine gives one Call, named after its largest step.
    """
    steps = trace.steps
    mains = [at for at, step in enumerate(steps) if not step.nbytes]
    mains = mains or [steps.index(max(steps, key=lambda step: step.nbytes))]
    cuts = [0, *(at + 1 for at in mains[:-1]), len(steps)]
    for at, first, end in zip(mains, cuts, cuts[1:], strict=False):
        main = steps[at]
        copies = []
        seconds = 0.0
        for step in steps[first:end]:
            if step.job in _COPIES and step is not main:
                shape, dtype = step.arguments["shape"], step.arguments["dtype"]
                copies.append(Copy(_COPIES[step.job], shape, dtype, step.nbytes, _seconds(step)))
            else:
                seconds += _seconds(step)
        yield Call(
            name=trace.name,
            routine=main.routine,
            arguments=main.arguments,
            seconds=seconds,
            copies=tuple(copies),
            device=main.device,
            place=trace.place,
        )


class _Recorder(tracing.Watcher):
    wants_times = True

    def __init__(self) -> None:
        self.moved = {"upload": 0, "download": 0}
        self._calls: list[Call] = []
        self._untimed: deque[Trace] = deque()
        self._timing = threading.Lock()

    @contextmanager
    def around(self, trace: Trace) -> Iterator[None]:
        try:
            yield
        finally:
            for step in trace.steps:
                if (kind := _COPIES.get(step.job)) in self.moved:
                    self.moved[kind] += step.nbytes
            if trace.steps:
                self._untimed.append(trace)
        self.calls(leave=_MAX_UNTIMED)

    def calls(self, leave: int = 0) -> list[Call]:
        with self._timing:
            while len(self._untimed) > leave:
                self._calls.extend(list(_calls_of(self._untimed[0])))
                self._untimed.popleft()
        return self._calls


class Profile:
    """What `gl.profile` saw. It prints as a table, in a terminal and in a notebook."""

    def __init__(self) -> None:
        self._recorder = _Recorder()

    @property
    def calls(self) -> list[Call]:
        """The calls, in order. Reading this waits for their work."""
        return list(self._recorder.calls())

    @property
    def bytes_to_device(self) -> int:
        return self._recorder.moved["upload"]

    @property
    def bytes_to_host(self) -> int:
        return self._recorder.moved["download"]

    def _table(self) -> tuple[list[tuple[str, ...]], str]:
        calls = self.calls
        rows: list[tuple[str, ...]] = [
            (
                call.name,
                call.routine,
                listed(call.arguments),
                ", ".join(f"{copy.kind} {copy.nbytes:,} B" for copy in call.copies) or "none",
                f"{call.seconds * 1e3:.3f}",
            )
            for call in calls[:_MAX_ROWS_SHOWN]
        ]
        devices = (
            " and ".join(sorted({call.device for call in calls})) or "any device, from this thread"
        )
        shown = f" (the first {len(rows)} are shown)" if len(rows) < len(calls) else ""
        copying = sum(copy.seconds for call in calls for copy in call.copies)
        noun = "call" if len(calls) == 1 else "calls"
        return rows, (
            f"{len(calls):,} {noun} on {devices}{shown}: "
            f"{sum(call.seconds for call in calls) * 1e3:.3f} ms, and {copying * 1e3:.3f} ms in "
            f"their copies. {self.bytes_to_device:,} bytes to the device, "
            f"{self.bytes_to_host:,} to the host."
        )

    def __repr__(self) -> str:
        rows, totals = self._table()
        # The long columns go last, so that a narrow terminal wraps only those.
        lines = [(row[0], row[1], row[4], row[2], row[3]) for row in [_HEADINGS, *rows]]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        text = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
        return "\n".join([*text, totals]) if rows else totals

    def _repr_html_(self) -> str:
        from html import escape

        def line(tag: str, cells: tuple[str, ...]) -> str:
            inner = "".join(f'<{tag} style="text-align:left">{escape(c)}</{tag}>' for c in cells)
            return f"<tr>{inner}</tr>"

        rows, totals = self._table()
        body = "".join(line("td", row) for row in rows)
        table = f"<table><thead>{line('th', _HEADINGS)}</thead><tbody>{body}</tbody></table>"
        return f"{table}<p>{escape(totals)}</p>"


@contextmanager
def profile() -> Iterator[Profile]:
    """Record this thread's calls: what ran, with which flags and sizes, and what was copied.

    The result has `.calls`, `.bytes_to_device` and `.bytes_to_host`, and prints as a table.
    """
    result = Profile()
    with tracing.watching(result._recorder):
        yield result
