"""Joins a routine's declaration and its `Judge` into what the engine runs."""

from collections.abc import Iterator
from functools import lru_cache, partial

import numpy as np
from hypothesis import strategies as st

from gpulinalg._base.dtypes import BLAS_TYPES, DType
from gpulinalg._routines.family import Routine
from gpulinalg._routines.parameters import Flag
from gpulinalg.conformance._engine import hard_matrices
from gpulinalg.conformance._engine.case import Case
from gpulinalg.conformance._engine.draws import Options
from gpulinalg.conformance._engine.family import Family, FixedCase, Plan, Result, Verdict, Wrong
from gpulinalg.conformance._engine.table import menus
from gpulinalg.conformance._engine.table.building import build
from gpulinalg.conformance._engine.table.call import (
    Call,
    may_write,
    outputs_of,
    returns_at_once,
    values_of,
)
from gpulinalg.conformance._engine.table.judge import Judge

# Every check has these hard matrices. The others are extended cases.
_USUAL_HARD = ("zeros", "rank one", "graded", "glued Wilkinson", "near overflow", "near underflow")
_HARD_SIZE = 40
_INDEX = np.dtype(np.int64)


def plan_of(routine: Routine, judge: Judge, options: Options) -> Plan:
    menu = menus.menu_of(routine, judge, options)
    deal = partial(menus.deal, routine, judge, menu)
    return Plan(menu, deal, partial(build, routine, judge, options))


def _hard_cases(routine: Routine, judge: Judge, options: Options) -> Iterator[FixedCase]:
    """Yield a case for each hard matrix. They take turns with the flags, and ask for vectors."""
    plan = plan_of(routine, judge, options)
    flags = [name for name, kind in routine.family.parameters.items() if isinstance(kind, Flag)]

    def case(turn: int, kind: str, size: int) -> Case:
        picks = menus.simplest(plan.menu) | {"kind": kind, "is hard": True}
        picks |= {x: "V" if "V" in plan.menu[x] else plan.menu[x][turn % 2] for x in flags}
        picks |= {x: options.fixed_cases_on_device for x in picks if x.endswith("on device")}
        narrow = {"n": (3 * size + 4) // 5} if "m" in picks else {}
        return plan.build(picks | {"m": size, "n": size, "nrhs": 3} | narrow)

    for turn, kind in enumerate(judge.hard):
        if "odd_inputs" in options.demands or kind not in hard_matrices.EXTREME:
            yield FixedCase(partial(case, turn, kind), _HARD_SIZE, kind not in _USUAL_HARD)


def _verdict(routine: Routine, judge: Judge, case: Case, result: Result, ours: bool) -> Verdict:
    if not returns_at_once(routine, values_of(routine, case)):
        return judge.verdict(Call(routine, case, result, ours))
    if routine.family.returns and result != 0:
        raise Wrong(f"It returned {result}, but must return 0 for these arguments.")
    return Verdict()


def _returned_type(routine: Routine) -> DType | None:
    types = {"scalar": routine.dtype, "real": BLAS_TYPES[routine.dtype].real, "index": _INDEX}
    return types.get(routine.family.returns)


def family_of(routine: Routine, judge: Judge) -> Family:
    @lru_cache(maxsize=8)
    def cases(dtype: DType, options: Options) -> st.SearchStrategy[Case]:
        plan = plan_of(routine, judge, options)
        choices = st.tuples(*(st.sampled_from(list(values)) for values in plan.menu.values()))
        return choices.map(lambda picked: plan.build(dict(zip(plan.menu, picked, strict=True))))

    def fixed_cases(dtype: DType, options: Options) -> Iterator[FixedCase]:
        yield from judge.fixed_cases(routine, options)
        yield from _hard_cases(routine, judge, options)

    return Family(
        cases,
        partial(_verdict, routine, judge),
        judge.limit,
        fixed_cases,
        outputs=outputs_of(routine),
        written=partial(may_write, routine),
        returns=_returned_type(routine),
        plan=partial(plan_of, routine, judge),
    )
