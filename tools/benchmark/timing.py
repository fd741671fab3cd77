"""How everything is timed, and what a measured row holds."""

import statistics
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

import gpulinalg as gl

OURS = "gpulinalg"
RUN_MS, _SLOW_MS, _TIMED_ONCE_MS = 8, 50, 600
Call = Callable[[], Any]


@dataclass
class Row:
    target: str
    job: str
    ms: dict[str, float]
    goal: str
    holds: bool = False
    group: str = ""  # Rows of one group are summarised together in the table.
    copy_fraction: float | None = None
    extra_mib: float | None = None
    best_peer: str = field(init=False)
    speedup: float = field(init=False)

    def __post_init__(self) -> None:
        self.best_peer = min((name for name in self.ms if name != OURS), key=self.ms.__getitem__)
        self.speedup = self.ms[self.best_peer] / self.ms[OURS]

    def as_json(self) -> dict[str, Any]:
        return asdict(self)


def ms_a_call(call: Call, count: int) -> float:
    gl.synchronize()
    start = time.perf_counter()
    for _ in range(count - 1):
        call()
    last = call()
    for part in last if isinstance(last, (tuple, list)) else [last]:
        if hasattr(part, "block_until_ready"):  # JAX may not have reached the GPU yet.
            part.block_until_ready()
    gl.synchronize()
    return (time.perf_counter() - start) / count * 1e3


def _calls_in_a_run(ms: float) -> int:
    """Enough for RUN_MS, so that starting and draining the device are lost in the total."""
    least = 20 if ms < 1 else 3 if ms < _SLOW_MS else 1
    return min(max(round(RUN_MS / ms), least), 1000)


class Race:
    """Calls that are timed against each other: warmed up, and interleaved."""

    def __init__(self, calls: dict[str, Call]) -> None:
        self._calls, self._counts, self._turn = dict(calls), {}, 0
        self._times: dict[str, list[float]] = {name: [] for name in calls}
        for name, call in calls.items():
            ms_a_call(call, 1)
            ms = ms_a_call(call, 1)
            self._counts[name] = _calls_in_a_run(ms if ms >= _SLOW_MS else ms_a_call(call, 4))
            if ms > _TIMED_ONCE_MS and name != OURS:
                self._times[name].append(ms)
                del self._calls[name]

    def run_round(self) -> None:
        # The order rotates, so that nobody always meets a GPU that another has heated.
        names, self._turn = list(self._calls), (self._turn + 1) % len(self._calls)
        for name in names[self._turn :] + names[: self._turn]:
            if self._counts[name] > 1:  # Or the run would start with another job's caches.
                ms_a_call(self._calls[name], 1)
            self._times[name].append(ms_a_call(self._calls[name], self._counts[name]))

    def median_ms(self) -> dict[str, float]:
        return {name: statistics.median(values) for name, values in self._times.items()}


def median_ms(calls: dict[str, Call], rounds: int = 9) -> dict[str, float]:
    race = Race(calls)
    for _ in range(rounds):
        race.run_round()
    return race.median_ms()
