"""Declares what each job reads, writes and needs, for ordering, capture, profiles and fallbacks."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

from gpulinalg._backends.seam.view import View

_Method = TypeVar("_Method", bound=Callable[..., Any])
# Takes a job's arguments. Returns those that a profile shows, and the bytes that the job moves.
Describer: TypeAlias = Callable[..., tuple[dict[str, Any], int]]


class NeedsHost(NamedTuple):
    """The reason why gl.capture cannot record a job, and what to do instead."""

    reason: str
    fix: str = "Call it beforehand"


class Job(NamedTuple):
    """The declaration of a backend's method.

    Its views are given as positions among its arguments.
    """

    name: str
    describe: Describer
    read: tuple[int, ...]  # only read
    written: tuple[int, ...]  # written, and perhaps read
    updated: tuple[int, ...]  # those of `written` whose old values matter
    needs_host: NeedsHost | None = None
    needs_workspace: bool = False  # uses the thread's workspace, which a capture allocates first
    has_host_fallback: bool = False  # can run on the host if its kernel cannot be used


JOBS: dict[str, Job] = {}


def declare(
    describe: Describer,
    *,
    reads: str = "",
    writes: str = "",
    updates: str = "",
    needs_host: NeedsHost | None = None,
    needs_workspace: bool = False,
    has_host_fallback: bool = False,
) -> Callable[[_Method], _Method]:
    """Declare a method as a job. `reads`, `writes` and `updates` list its parameters by name."""

    def register(method: _Method) -> _Method:
        name = method.__name__
        parameters = list(inspect.signature(method).parameters)[1:]  # without self
        read, written, updated = (
            tuple(map(parameters.index, names.split())) for names in (reads, writes, updates)
        )
        needs = needs_host, needs_workspace, has_host_fallback
        JOBS[name] = Job(name, describe, read, written + updated, updated, *needs)
        return method

    return register


def views_at(positions: tuple[int, ...], arguments: Sequence[Any]) -> list[View]:
    """Return the views at those positions, skipping any None or host number that stands there."""
    return [arguments[at] for at in positions if type(arguments[at]) is View]
