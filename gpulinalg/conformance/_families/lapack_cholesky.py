"""The judges of LAPACK's routines for positive definite and triangular matrices."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from gpulinalg._base.dtypes import HostArray
from gpulinalg._routines import lapack
from gpulinalg._routines.family import Routine
from gpulinalg.conformance import oracles
from gpulinalg.conformance._engine import hard_matrices, matrices
from gpulinalg.conformance._engine.case import Case
from gpulinalg.conformance._engine.draws import Options
from gpulinalg.conformance._engine.family import FixedCase, Verdict
from gpulinalg.conformance._engine.table.building import case_of
from gpulinalg.conformance._engine.table.call import Call
from gpulinalg.conformance._engine.table.judge import Draft, Judges, Operands
from gpulinalg.conformance._families import trtri
from gpulinalg.conformance._families.cholesky import judge_factor
from gpulinalg.conformance._families.factors import in_double, judge_solution, worse
from gpulinalg.conformance._families.lu import judge_inverse
from gpulinalg.conformance._families.table_shared import (
    ANY_CONDITION,
    HARD_IN_RANGE,
    WELL_CONDITIONED,
    factor_judge,
    judge_terms,
    prepare_triangle,
    product_judge,
    rounded_product,
)


def prepare_definite(draft: Draft) -> Operands:
    if draft.is_hard:
        return {"a": hard_matrices.definite(draft.kind, draft.values["n"], draft.dtype)}
    return {"a": matrices.definite(draft.rng, draft.shape("a"), draft.dtype, draft.kind)}


def prepare_factor(draft: Draft) -> Operands:
    """Give what potrf leaves."""
    return {"a": np.linalg.cholesky(in_double(prepare_definite(draft)["a"]), upper=not draft.lower)}


def _factored_matrix(call: Call) -> HostArray:
    left = call["a"] if call.lower else call["a"].T.conj()
    return rounded_product(left, left.T.conj())


def judge_potrf(call: Call) -> Verdict:
    return judge_factor(call.triangle_after("a"), call["a"], call.lower)


def potrf_fixed_cases(routine: Routine, options: Options) -> Iterator[FixedCase]:
    def build(n: int) -> Case:
        a = matrices.definite(np.random.default_rng(0), (n, n), routine.dtype, "ill")
        return case_of(routine, options, {"a": a}, uplo="L", n=n)

    yield FixedCase(build, 248)


def judge_potrs(call: Call) -> Verdict:
    return judge_solution(call.after["b"], _factored_matrix(call), call["b"])


def judge_posv(call: Call) -> Verdict:
    return worse(judge_potrf(call), judge_solution(call.after["b"], call["a"], call["b"]))


def _mirrored_result(call: Call) -> HostArray:
    """Return the whole of a Hermitian result that replaced a triangle, with its own diagonal."""
    whole = oracles.hermitian(call.after["a"], lower=call.lower)
    np.fill_diagonal(whole, call.after["a"].diagonal())
    return whole


def judge_potri(call: Call) -> Verdict:
    return judge_inverse(_mirrored_result(call), _factored_matrix(call))


def prepare_lauum(draft: Draft) -> Operands:
    """Give a triangle with a real diagonal, which LAPACK assumes of a factor."""
    a = draft.random("a")
    np.fill_diagonal(a, a.diagonal().real)
    return {"a": a}


def judge_lauum(call: Call) -> Verdict:
    upper = call["a"].T.conj() if call.lower else call["a"]
    return judge_terms(call, upper, upper.T.conj(), _mirrored_result(call))


def judge_trtri(call: Call) -> Verdict:
    unit, ill = call["diag"] == "U", call.ill_conditioned
    return trtri.judge_triangular_inverse(call.after["a"], call["a"], call.lower, unit, ill)


def trtri_fixed_cases(routine: Routine, options: Options) -> Iterator[FixedCase]:
    def build(lower: bool, ill: bool, n: int) -> Case:
        a = trtri.fixed_triangle(routine.dtype, lower, ill, n)
        case = case_of(routine, options, {"a": a}, 0, uplo="L" if lower else "U", diag="N", n=n)
        return replace(case, ill_conditioned=ill)

    for lower, ill, n in trtri.fixed_sizes(routine.dtype, largest=513):
        yield FixedCase(partial(build, lower, ill), n)


def judge_trtrs(call: Call) -> Verdict:
    return judge_solution(call.after["b"], call.op("a"), call["b"])


_of_definite = partial(
    factor_judge, prepare=prepare_definite, kinds=ANY_CONDITION, hard=HARD_IN_RANGE
)
_of_triangle = partial(factor_judge, prepare=prepare_triangle, kinds=ANY_CONDITION)

JUDGES: Judges = {
    lapack.POTRF: _of_definite(judge_potrf, fixed_cases=potrf_fixed_cases),
    lapack.POTRS: factor_judge(judge_potrs, prepare=prepare_factor, kinds=ANY_CONDITION),
    lapack.POSV: _of_definite(judge_posv),
    lapack.POTRI: factor_judge(judge_potri, prepare=prepare_factor, kinds=WELL_CONDITIONED),
    lapack.LAUUM: product_judge(judge_lauum, prepare=prepare_lauum),
    lapack.TRTRI: _of_triangle(judge_trtri, sizes=trtri.ORDERS, fixed_cases=trtri_fixed_cases),
    lapack.TRTRS: _of_triangle(judge_trtrs),
}
