"""gl.capture: a loop body, recorded once and replayed with one launch."""

from collections.abc import Callable
from typing import Generic, TypeVar

from gpulinalg import _tracing
from gpulinalg._backends.recording import Recorded, Recording
from gpulinalg._ops import arguments

_Result = TypeVar("_Result")


class _Captured(Generic[_Result]):
    def __init__(self, jobs: list[Recorded], result: _Result) -> None:
        self._result, self._graph = result, None
        if jobs:
            with _tracing.paused():
                self._graph = jobs[0].written.backend.new_graph(jobs)

    @_tracing.traced_method("a captured function")
    def __call__(self) -> _Result:
        if graph := self._graph:
            graph.backend.replay(graph)
        return self._result

    def __repr__(self) -> str:
        if self._graph is None:
            return "<A captured function with no work>"
        count, device = len(self._graph.jobs), self._graph.backend.name
        return f"<A captured function with {count:,} job{'s' * (count != 1)} on {device}>"


def capture(fn: Callable[[], _Result]) -> Callable[[], _Result]:
    """Record the work of `fn()` without doing it, and return a function that does it.

    Each call of that function queues the work once on the current stream, as a CUDA graph, and
    returns what `fn` returned: the same arrays each time. It keeps every array that the work uses
    alive. The Python code of `fn` runs only now, so scalars and the choice of arrays are frozen.
    To carry a value from one run to the next, write it in place, with `out=` or `x[...] =`.

    Raises:
        ArgumentError: `fn` made a call that needs the host, such as `.get()`. It is named.
    """
    if not callable(fn):
        problem, fix = (
            f"fn={arguments.shown(fn)} is not callable",
            "Pass a function, not its result",
        )
        raise arguments.refusal("capture", "fn", fn, problem, fix)
    recording = Recording()
    with recording.running():
        result = fn()
    return _Captured(recording.jobs, result)
