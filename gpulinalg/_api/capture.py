"""gl.capture: a loop body, recorded once and replayed with one launch."""

from collections.abc import Callable
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import TypeVar

from gpulinalg._backends.seam import recording
from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.recording import Recording
from gpulinalg._base import tracing
from gpulinalg._base.out_of_memory import call_user_function
from gpulinalg._ops.checks import arguments

_Result = TypeVar("_Result")


def _runner(recorded: Recording, result: _Result) -> Callable[[], _Result]:
    """Build the graph, and return the function that replays it and returns `result`."""
    jobs, computes = recorded.jobs, recorded.computes
    needs = recorded.uses - computes
    with tracing.paused():
        graph = backend_of(jobs[0].written[0]).new_graph(jobs) if jobs else None

    @tracing.traced("a captured function")
    def run() -> _Result:
        if tracing.active and (outer := recording.current()):
            outer.computes.update(computes)
        else:
            for other in needs:
                other.require_run()
            for own in computes:
                own.has_run = True
        if graph:
            graph.backend.replay(graph)
        return result

    return run


@tracing.traced("capture", as_one_call=False)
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
        problem = f"fn={arguments.shown(fn)} is not callable"
        fix = "Pass a function, not its result"
        raise arguments.refusal("capture", "fn", fn, problem, fix)
    recorded = Recording()
    with recorded.running():
        result = call_user_function(fn)
    if isinstance(result, (GeneratorType, CoroutineType, AsyncGeneratorType)):
        problem = f"fn returned a {type(result).__name__}, whose work would come too late to record"
        raise arguments.refusal("capture", "fn", fn, problem, "Pass an ordinary function")
    run = _runner(recorded, result)
    # functools.wraps would keep fn alive, with all that it refers to.
    run.__name__ = run.__qualname__ = getattr(fn, "__name__", "run")
    run.__doc__ = fn.__doc__
    return run
