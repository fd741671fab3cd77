"""Declares what each job reads, writes and needs, for ordering, capture, profiles and fallbacks."""

import inspect
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple, TypeAlias, TypeVar

from gpulinalg._backends.seam import describe
from gpulinalg._backends.seam.view import View
from gpulinalg._routines.blas1 import ROTMG
from gpulinalg._routines.family import Routine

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
    describer: Describer
    read: tuple[int, ...]  # only read
    written: tuple[int, ...]  # written, and perhaps read
    updated: tuple[int, ...]  # those of `written` whose old values matter
    needs_host: NeedsHost | None = None
    needs_workspace: bool = False  # uses the thread's workspace, which a capture allocates first
    has_host_fallback: bool = False  # can run on the host if its kernel cannot be used


JOBS: dict[str, Job] = {}
REPORTS_TO_HOST = NeedsHost("runs the vendor's routine, which reports to the host")
_RETURNS_A_NUMBER = NeedsHost(
    "returns a number to the host", "Use gl.vdot or gl.norm, whose results stay on the device"
)


def declare(
    describer: Describer,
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
        JOBS[name] = Job(name, describer, read, written + updated, updated, *needs)
        return method

    return register


@cache
def _job_of(routine: Routine) -> Job:
    """Derive the job `call(routine, *arguments)` from the routine's entry in the table."""
    family = routine.family
    names = ["routine", *family.parameters]

    def positions(*intents: str) -> tuple[int, ...]:
        return tuple(names.index(x) for x, kind in family.buffers.items() if kind.intent in intents)

    needs_host = _RETURNS_A_NUMBER if family.returns else None
    if family.standard == "LAPACK":  # NVIDIA does not promise that cuSOLVER can be captured.
        needs_host = REPORTS_TO_HOST
    views = positions("in"), positions("out", "inout"), positions("inout")
    return Job(
        "call", describe.routine_call, *views, needs_host, needs_workspace=True,
        has_host_fallback=family is ROTMG,  # It alone runs a kernel of ours.
    )  # fmt: skip


def job_finder(name: str) -> Callable[[Sequence[Any]], Job]:
    """Return a function from the arguments of a backend's method to their job's declaration."""
    if name == "call":
        return lambda arguments: _job_of(arguments[0])
    job = JOBS[name]
    return lambda arguments: job


def views_at(positions: tuple[int, ...], arguments: Sequence[Any]) -> list[View]:
    """Return the views at those positions, skipping any None or host number that stands there."""
    return [arguments[at] for at in positions if type(arguments[at]) is View]
