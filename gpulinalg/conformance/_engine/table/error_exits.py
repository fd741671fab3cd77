"""Derives the mistakes that a routine must refuse, and the matrices on which it must fail."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpulinalg._routines.family import Routine, Rule
from gpulinalg._routines.parameters import Flag, Integer
from gpulinalg._routines.sizes import value_of
from gpulinalg.conformance._engine.case import Case
from gpulinalg.conformance._engine.table.call import returns_at_once, values_of
from gpulinalg.conformance._engine.table.judge import Draft, Judge, Operands
from gpulinalg.conformance._engine.table.layouts import layout_of

# The error class for each `failure` of the table.
FAILURES = {
    "singular": "SingularMatrixError",
    "indefinite": "NotPositiveDefiniteError",
    "no convergence": "ConvergenceError",
}


class ErrorExit(NamedTuple):
    mistake: str  # a key of FAILURES, or a mistake in the argument
    argument: str


def error_exits(routine: Routine, judge: Judge) -> Iterator[ErrorExit]:
    family = routine.family
    if family.failure:
        yield ErrorExit(family.failure, "ap" if "ap" in family.buffers else "a")
    yield from (ErrorExit(failure, name) for name, failure in judge.failures.items())
    spaced = {buffer.spacing_of(name): buffer for name, buffer in family.buffers.items()}
    for name, kind in family.parameters.items():
        if isinstance(kind, Flag):
            yield ErrorExit("bad flag", name)
        elif name in family.buffers:
            yield ErrorExit("short buffer", name)
        elif isinstance(kind, Integer) and kind.is_increment:
            if not (name in spaced and spaced[name].may_repeat):
                yield ErrorExit("zero increment", name)
        elif isinstance(kind, Integer):
            yield ErrorExit("short leading dimension" if name in spaced else "negative size", name)
    yield from (ErrorExit("broken rule", rule.argument) for rule in family.rules)


def spoil(draft: Draft, operands: Operands, error: ErrorExit) -> str:
    """Change a matrix so that the routine must fail, and return the name of the error class."""
    matrix = operands[error.argument]
    at = draft.rng.integers(min(matrix.shape))
    if error.mistake == "singular":
        matrix[at] = matrix[:, at] = 0
    else:
        other = -1 if error.mistake == "indefinite" else np.inf
        matrix[at, at] = draft.rng.choice([other, np.nan])
    return FAILURES[error.mistake]


def refused(routine: Routine, case: Case, error: ErrorExit) -> Case:
    """Return a sound case with the mistake made, or as it is if its arguments leave no way."""
    mistaken = _mistaken(routine, values_of(routine, case), error)
    if mistaken is None:
        return case
    arguments = {**case.arguments, error.argument: mistaken}
    return replace(case, arguments=arguments, raises="ArgumentError")


def _mistaken(routine: Routine, values: dict[str, Any], error: ErrorExit) -> Any:
    family, (mistake, name) = routine.family, error
    if mistake == "short leading dimension":
        rows = value_of(family.buffers[name.removeprefix("ld")].stored_shape[0], values)
        return max(rows - 1, 0)
    if mistake == "short buffer":
        positions = layout_of(name, family.buffers[name], values).positions
        is_used = positions.size and not returns_at_once(routine, values)
        return values[name][: positions.max()] if is_used else None
    if mistake == "broken rule":
        return _breaking(routine, values, next(x for x in family.rules if x.argument == name))
    return {"bad flag": "X", "negative size": -1, "zero increment": 0}[mistake]


def _breaking(routine: Routine, values: dict[str, Any], rule: Rule) -> Any:
    """Find a value of the rule's argument that breaks it, if there is one."""
    kind = routine.family.parameters[rule.argument]
    candidates: list[Any]
    if isinstance(kind, Flag):
        candidates = list(kind.letters_for(routine.dtype))
    elif isinstance(kind, Integer):
        candidates = [0, *sorted(x + 1 for x in values.values() if isinstance(x, int))]
    else:
        candidates = [np.zeros_like(values[rule.argument])]  # pivots that count from 0
    return next((x for x in candidates if not rule.holds({**values, rule.argument: x})), None)
