"""The judges of level 2 BLAS. Full, band and packed matrices all reach a judge dense."""

from gpulinalg._routines import blas2
from gpulinalg.conformance._engine.family import Verdict
from gpulinalg.conformance._engine.table.call import Call
from gpulinalg.conformance._engine.table.judge import Judges
from gpulinalg.conformance._families.factors import judge_solution
from gpulinalg.conformance._families.table_shared import (
    WELL_CONDITIONED,
    factor_judge,
    judge_rank_two,
    judge_terms,
    prepare_triangle,
    product_judge,
)


def _matrix_name(call: Call) -> str:
    return "ap" if "ap" in call.before else "a"


def judge_gemv(call: Call) -> Verdict:
    return judge_terms(call, call.op(_matrix_name(call)), call["x"], "y")


def judge_trmv(call: Call) -> Verdict:
    return judge_terms(call, call.op(_matrix_name(call)), call["x"], call.after["x"])


def judge_trsv(call: Call) -> Verdict:
    return judge_solution(call.after["x"][:, None], call.op(_matrix_name(call)), call["x"][:, None])


def judge_ger(call: Call) -> Verdict:
    return judge_terms(call, call["x"][:, None], call["y"][None], "a", beta=1)


def judge_gerc(call: Call) -> Verdict:
    return judge_terms(call, call["x"][:, None], call["y"][None].conj(), "a", beta=1)


def judge_her(call: Call) -> Verdict:
    return judge_terms(call, call["x"][:, None], call["x"][None].conj(), _matrix_name(call), beta=1)


def judge_her2(call: Call) -> Verdict:
    return judge_rank_two(call, call["x"][:, None], call["y"][:, None], _matrix_name(call), beta=1)


_GEMV, _TRMV = product_judge(judge_gemv), product_judge(judge_trmv)
_TRSV = factor_judge(judge_trsv, prepare=prepare_triangle, kinds=WELL_CONDITIONED)

JUDGES: Judges = {
    blas2.GEMV: _GEMV,
    blas2.GBMV: _GEMV,
    blas2.HEMV: _GEMV,
    blas2.HBMV: _GEMV,
    blas2.HPMV: _GEMV,
    blas2.TRMV: _TRMV,
    blas2.TBMV: _TRMV,
    blas2.TPMV: _TRMV,
    blas2.TRSV: _TRSV,
    blas2.TBSV: _TRSV,
    blas2.TPSV: _TRSV,
    blas2.GER: product_judge(judge_ger),
    blas2.GERC: product_judge(judge_gerc),
    blas2.HER: product_judge(judge_her),
    blas2.HPR: product_judge(judge_her),
    blas2.HER2: product_judge(judge_her2),
    blas2.HPR2: product_judge(judge_her2),
}
