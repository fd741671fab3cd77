"""The search for a failing case."""

import bisect
import itertools
import random
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from typing import Any

import hypothesis
from hypothesis import strategies as st

import gpulinalg as gl
from gpulinalg._dtypes import DType
from gpulinalg._ops import arguments
from gpulinalg.conformance import _routines
from gpulinalg.conformance._case import Case
from gpulinalg.conformance._draws import Options, Strict
from gpulinalg.conformance._family import Landmark
from gpulinalg.conformance._report import Failure, Report
from gpulinalg.conformance._running import Subject, run

_SHRINKING_SECONDS = 15
# After ten examples, hypothesis mostly makes variations of the last. Short runs cover far more.
_RUN_LENGTH = 9


class _Failed(Exception):
    pass


class _ShrunkEnough(BaseException):
    """Hypothesis lets this through."""


class _Tally:
    """Runs cases, and keeps what the report needs."""

    def __init__(self, routine: str, subject: Subject, progress: Callable[[], object]) -> None:
        self._routine, self._subject, self._progress = routine, subject, progress
        self._examples, self._worst = 0, 0.0
        self._excused: list[tuple[float, Case]] = []
        self._last_passed: Case | None = None
        self._first_failure: Failure | None = None
        self.failure: Failure | None = None
        self._deadline = 0.0

    def passes(self, case: Case) -> bool:
        if self.failure and time.monotonic() > self._deadline:
            raise _ShrunkEnough
        verdict, result = run(case, self._subject)
        vendor = self._subject.is_vendor(case.routine)
        excused = verdict.inaccurate and case.ill_conditioned and vendor
        passed = excused or not verdict.reason
        if not self.failure:
            self._examples += 1
            self._progress()
            if excused:
                self._excused.append((verdict.ratio, case))
            else:
                self._worst = max(self._worst, verdict.ratio)
            self._last_passed = case if passed else self._last_passed
            self._deadline = time.monotonic() + _SHRINKING_SECONDS
        if not passed:
            self.failure = Failure._of(case, verdict.reason, result, self._subject)
            self._first_failure = self._first_failure or self.failure
        return passed

    def report(self) -> Report:
        notes, failure = [], self.failure
        if self._excused:
            ratio, case = max(self._excused, key=lambda entry: entry[0])
            notes.append(
                f"The vendor's routine loses digits on {len(self._excused)} ill-conditioned "
                f"triangle(s): its ratio reaches {ratio:.3g}, in {case!r}. That is how it works, "
                "and no fault of this device. gl.trtri with method='auto' is stable there."
            )
        if failure and self._last_passed and not self._still_passes(self._last_passed):
            # Shrinking then blames the smallest case, whatever the cause was.
            failure = self._first_failure
            notes.append(
                "A case that had passed now fails, so this failure is the first, not shrunk. After "
                "a GPU fault, every call fails until the process restarts."
            )
        elif failure and self._still_passes(failure.case):
            notes.append("The failing case passed when run again. Suspect a race, or kept state.")
        limit = _routines.ROUTINES[self._routine].family.limit
        return Report(self._routine, self._examples, self._worst, limit, notes, failure)

    def _still_passes(self, case: Case) -> bool:
        verdict = run(case, self._subject).verdict
        return not verdict.reason or any(case is excused for _, excused in self._excused)


def _generate(tally: _Tally, cases: st.SearchStrategy[Case], count: int, seed: int) -> None:
    calls = itertools.count()

    # Every setting is given, so that the caller's own hypothesis profile changes nothing.
    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=count + 1,
        database=None,
        deadline=None,
        derandomize=False,
        backend="hypothesis",
        phases=(hypothesis.Phase.generate, hypothesis.Phase.shrink),
        print_blob=False,
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
    @hypothesis.given(cases)
    def passes(case: Case) -> None:
        # Every run starts with the same simplest case.
        if next(calls) and not tally.passes(case):
            raise _Failed

    with suppress(_Failed, hypothesis.errors.Flaky):
        passes()


def _runs(types: list[DType], count: int) -> Iterator[tuple[DType, int]]:
    """The types take turns, and share the cases equally."""
    shares = [(count + turn) // len(types) for turn in range(len(types))]
    for done in range(0, max(shares), _RUN_LENGTH):
        for dtype, share in zip(types, shares, strict=True):
            if share > done:
                yield dtype, min(share - done, _RUN_LENGTH)


def _visit(tally: _Tally, landmark: Landmark) -> None:
    build, size = landmark
    if not tally.passes(build(size)):
        bisect.bisect_left(range(size), True, lo=1, key=lambda less: not tally.passes(build(less)))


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


def _count(name: str, value: object, least: int) -> int:
    count = arguments.integer("check", name, value)
    if count < least:
        problem = f"{name}={count} is too small"
        raise arguments.refusal("check", name, count, problem, f"Use {least} or more")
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
    method: str = "auto",
    progress: Callable[[], object] | None = None,
) -> Report:
    """Run a routine on generated cases, and shrink the first that fails.

    Args:
        routine: One of `routines()`, such as "gemm", "trtri", "dgemm" or "ztrtri".
        implementation: A callable with that routine's signature, less `method`. It gets NumPy
            arrays. With None, gpulinalg is checked on the current device.
        max_examples: How many cases, shared among the types. A few fixed ones always run.
        seed: The same seed gives the same cases.
        dtypes: One type or several. The default is all that the routine has.
        strict: True, or some of "alpha_zero", "overlap", "errors" and "odd_inputs", to demand what
            sound libraries differ on. The default is True for gpulinalg, and False for others.
        matrices_only: Leave out vectors and batches.
        method: gpulinalg's method, "auto" or "vendor".
        progress: Called with no arguments after each case.
    """
    chosen, subject = _routines.named("check", routine), _subject("check", implementation, method)
    count, seed = _count("max_examples", max_examples, 1), arguments.integer("check", "seed", seed)
    ours = implementation is None
    strict = ours if strict is None else strict
    options = Options.of("check", dtypes, strict, None if ours else False, matrices_only)
    types = chosen.types_among("check", options.dtypes)
    landmarks = [mark for dtype in types for mark in chosen.family.landmarks(dtype, options)]
    generated = max(count - len(landmarks), (count + 1) // 2, len(types))

    tally = _Tally(routine, subject, progress or (lambda: None))
    # Each routine and type gets other cases from one seed.
    seeds = random.Random(f"{seed} {routine} {types[0].name}")
    # An unusable device raises here, and is not taken for a wrong routine.
    with gl.current_device() if ours else nullcontext(), suppress(_ShrunkEnough):
        for dtype, length in _runs(types, generated):
            if not tally.failure:
                _generate(tally, chosen.family.cases(dtype, options), length, seeds.getrandbits(64))
        for landmark in landmarks:
            if not tally.failure:
                _visit(tally, landmark)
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
        gl.current_device()
    tally = _Tally(case.routine, subject, lambda: None)
    tally.passes(case)
    return tally.report()
