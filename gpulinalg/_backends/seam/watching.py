"""The `watched` decorator, which shows a backend's jobs to gl.profile, gl.debug and gl.capture."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from gpulinalg._backends.seam import recording
from gpulinalg._backends.seam.declarations import job_finder
from gpulinalg._base import tracing

_Method = TypeVar("_Method", bound=Callable[..., Any])


def watched(method: _Method) -> _Method:
    """Mark a backend's implementation of a job. Its arguments must be passed by position."""
    find_job = job_finder(method.__name__)

    @wraps(method)
    def while_watched(backend: Any, *arguments: Any) -> Any:
        if not tracing.watchers():
            return method(backend, *arguments)
        job = find_job(arguments)
        if recorder := recording.current():
            return recorder.record(job, arguments)
        step = tracing.Step(job.name, backend.name, *job.describer(*arguments))
        with tracing.running(step, backend.thread.queue.stopwatch):
            return method(backend, *arguments)

    return cast(_Method, tracing.Hook(method, while_watched))
