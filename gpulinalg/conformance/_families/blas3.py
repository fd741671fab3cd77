"""The judges and fixed cases of level 3 BLAS, and of cuBLAS's extensions to it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from gpulinalg._routines import blas3
from gpulinalg._routines.family import Routine
from gpulinalg.conformance._engine.case import Case
from gpulinalg.conformance._engine.draws import Options
from gpulinalg.conformance._engine.family import FixedCase, Verdict
from gpulinalg.conformance._engine.table.building import case_of
from gpulinalg.conformance._engine.table.call import Call
from gpulinalg.conformance._engine.table.judge import Draft, Judges, Operands
from gpulinalg.conformance._engine.values import sentinels
from gpulinalg.conformance._families import gemm, trsm
from gpulinalg.conformance._families.gemm import Product, judge_product
from gpulinalg.conformance._families.table_shared import (
    ANY_CONDITION,
    TALL_LENGTHS,
    factor_judge,
    judge_rank_two,
    judge_terms,
    prepare_triangle,
    product_judge,
)


def judge_gemm(call: Call) -> Verdict:
    return judge_terms(call, call.op("a", "transa"), call.op("b", "transb"), "c")


def gemm_fixed_cases(routine: Routine, options: Options) -> Iterator[FixedCase]:
    is_batched = "batch_count" in routine.family.parameters

    def build(sizes: tuple[int, ...], limit: int) -> Case:
        a, b, c = gemm.exact_operands(routine.dtype, sizes, limit)
        (count, m, n), k = c.shape, a.shape[-1]
        operands = {
            name: x if is_batched else x[0] for name, x in zip("abc", (a.mT, b, c), strict=True)
        }
        values = {"transa": "T", "transb": "N", "m": m, "n": n, "k": k, "batch_count": count}
        return replace(case_of(routine, options, operands, alpha=-1, beta=2, **values), exact=True)

    return gemm.sized_cases(build, routine.dtype, "batched" if is_batched else "blas")


def judge_symm(call: Call) -> Verdict:
    first, second = "ab" if call["side"] == "L" else "ba"
    return judge_terms(call, call[first], call[second], "c")


def judge_herk(call: Call) -> Verdict:
    return judge_terms(call, call.op("a"), call.op("a").T.conj(), "c")


def judge_syrk(call: Call) -> Verdict:
    return judge_terms(call, call.op("a"), call.op("a").T, "c")


def judge_her2k(call: Call) -> Verdict:
    return judge_rank_two(call, call.op("a"), call.op("b"), "c", call["beta"])


def judge_syr2k(call: Call) -> Verdict:
    a, b = call.op("a"), call.op("b")
    return judge_terms(call, np.hstack([a, b]), np.hstack([b, a]).T, "c")


def judge_trmm(call: Call) -> Verdict:
    a, b = call.op("a", "transa"), call["b"]
    first, second = (a, b) if call["side"] == "L" else (b, a)
    return judge_terms(call, first, second, call.after["b"])


def judge_trsm(call: Call) -> Verdict:
    a, left = call.op("a", "transa"), call["side"] == "L"
    return trsm.judge_trsm(a, call["b"], call["alpha"], left, call.after["b"], call.ours)


def triangle_fixed_cases(routine: Routine, options: Options) -> Iterator[FixedCase]:
    def build(n: int) -> Case:
        a, b = trsm.system_with_small_solution(routine.dtype, "ill", True, n)
        flags = {"side": "L", "uplo": "L", "transa": "N", "diag": "N"}
        return case_of(routine, options, {"a": a, "b": b}, 1, m=n, n=b.shape[1], alpha=1, **flags)

    yield FixedCase(build, 248)


def prepare_geam(draft: Draft) -> Operands:
    """Give sentinels for a matrix whose factor is 0."""
    unread = [name for name, factor in (("a", "alpha"), ("b", "beta")) if not draft.values[factor]]
    demanded = unread if "alpha_zero" in draft.demands else []
    return {name: sentinels(draft.shape(name), draft.dtype) for name in demanded}


def judge_geam(call: Call) -> Verdict:
    a, b, one = call.op("a", "transa"), call.op("b", "transb"), np.ones(1, call.dtype)
    product = Product(a[..., None], one, call["alpha"], call["beta"], b if call["beta"] else None)
    return judge_product(product, call.after["c"], call.exact, call.ours)


def judge_dgmm(call: Call) -> Verdict:
    """Judge each row, or each column, as its product with one element of x."""
    a, c = (x if call["mode"] == "L" else x.T for x in (call["a"], call.after["c"]))
    return judge_terms(call, call["x"][:, None, None], a[:, None], c[:, None])


_tall_product_judge = partial(product_judge, lengths=TALL_LENGTHS)
_GEMM = _tall_product_judge(judge_gemm, fixed_cases=gemm_fixed_cases)

JUDGES: Judges = {
    blas3.GEMM: _GEMM,
    blas3.GEMM_STRIDED_BATCHED: _GEMM,
    blas3.SYMM: product_judge(judge_symm),
    blas3.HEMM: product_judge(judge_symm),
    blas3.HERK: _tall_product_judge(judge_herk),
    blas3.SYRK: product_judge(judge_syrk),
    blas3.HER2K: product_judge(judge_her2k),
    blas3.SYR2K: product_judge(judge_syr2k),
    blas3.TRMM: _tall_product_judge(judge_trmm, fixed_cases=triangle_fixed_cases),
    blas3.TRSM: factor_judge(
        judge_trsm,
        prepare=prepare_triangle,
        kinds=ANY_CONDITION,
        lengths=TALL_LENGTHS,
        fixed_cases=triangle_fixed_cases,
    ),
    blas3.GEAM: product_judge(judge_geam, prepare=prepare_geam),
    blas3.DGMM: product_judge(judge_dgmm),
}
