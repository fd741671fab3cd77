"""The kit's entry points: `check` searches for a failing case, and `replay` runs one case."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import gpulinalg as gl
from gpulinalg._ops.checks import arguments
from gpulinalg.conformance._engine import routines
from gpulinalg.conformance._engine.case import Case
from gpulinalg.conformance._engine.draws import Options, Strict
from gpulinalg.conformance._engine.report import Report
from gpulinalg.conformance._engine.running import Subject
from gpulinalg.conformance._engine.search import Tally, search

_MIN_THOROUGH_EXAMPLES = 1000


def _subject(label: str, implementation: object, method: object) -> Subject:
    method = arguments.choice(label, "method", method, ("auto", "vendor"))
    if implementation is None:
        return Subject(None, method)
    if not callable(implementation):
        problem = f"implementation={arguments.shown(implementation)} is not callable"
        fix = "Pass a function, or conformance.find_implementation(name, routine)"
        raise arguments.refusal(label, "implementation", implementation, problem, fix)
    if method != "auto":
        problem = f"method={method!r} chooses among gpulinalg's own paths"
        raise arguments.refusal(label, "method", method, problem, "Leave it out")
    return Subject(implementation)


def _count(name: str, value: object, minimum: int) -> int:
    count = arguments.integer("check", name, value)
    if count < minimum:
        problem = f"{name}={count} is too small"
        raise arguments.refusal("check", name, count, problem, f"Use {minimum} or more")
    return count


def check(
    routine: str,
    implementation: Callable[..., Any] | None = None,
    *,
    max_examples: int = 200,
    seed: int = 0,
    dtypes: Any = None,
    strict: Strict | None = None,
    matrices_only: bool = False,
    skip_empty: bool = False,
    method: str = "auto",
    on_case: Callable[[], object] | None = None,
) -> Report:
    """Run a routine on generated cases, and shrink the first that fails.

    Args:
        routine: One of `routines()`, such as "gemm", "trtri", "dgemm" or "ztrtri".
        implementation: A callable with that routine's signature, less `method`. It gets NumPy
            arrays. With None, gpulinalg is checked on the current device.
        max_examples: How many cases, shared among the types. A few fixed ones always run.
            From 1000, and for gpulinalg on a GPU, larger fixed ones are added.
        seed: The same seed gives the same cases.
        dtypes: One type or several. The default is all that the routine has.
        strict: True, or some of "alpha_zero", "overlap", "errors" and "odd_inputs", to demand what
            sound libraries differ on. The default is True for gpulinalg, and False for others.
        matrices_only: Leave out vectors and batches.
        skip_empty: Leave out sizes of 0.
        method: gpulinalg's method, "auto" or "vendor".
        on_case: Called with no arguments after each case.

    Raises:
        DeviceError: The device is unusable, or its cuSOLVER is too old to have the routine.
    """
    chosen = routines.named("check", routine)
    subject = _subject("check", implementation, method)
    count = _count("max_examples", max_examples, 1)
    seed = arguments.integer("check", "seed", seed)
    ours = implementation is None
    strict = ours if strict is None else strict
    options = Options.of(
        "check", dtypes, strict, None if ours else False,
        matrices_only=matrices_only, skip_empty=skip_empty,
    )  # fmt: skip
    types = chosen.types_among("check", options.dtypes)
    if on_case is not None and not callable(on_case):
        problem = f"on_case={arguments.shown(on_case)} is not callable"
        raise arguments.refusal("check", "on_case", on_case, problem, "Pass a function, or None")
    tally = Tally(routine, subject, on_case or (lambda: None))
    # An unusable device raises here, and is not taken for a wrong routine.
    with gl.current_device() if ours else nullcontext():
        if ours:
            routines.require_on_device(routine)
        extended = count >= _MIN_THOROUGH_EXAMPLES or (ours and gl.current_device() != "cpu")
        search(tally, routine, options, types, count, seed, extended)
    return tally.report()


def replay(
    case: Case, implementation: Callable[..., Any] | None = None, *, method: str = "auto"
) -> Report:
    """Run and judge one case, from a strategy or a failure, as `check` does."""
    if not isinstance(case, Case):
        problem = f"case is of type {type(case).__name__}"
        raise arguments.refusal("replay", "case", case, problem, "Pass a Case, as in failure.case")
    subject = _subject("replay", implementation, method)
    if implementation is None:
        gl.current_device()  # Raises if it is unusable, as in `check`.
        routines.require_on_device(case.routine)
    tally = Tally(case.routine, subject, lambda: None)
    tally.passes(case)
    return tally.report()
