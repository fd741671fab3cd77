"""The judgements and preparers that several families of BLAS and LAPACK share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpulinalg._base.dtypes import HostArray
from gpulinalg.conformance import oracles
from gpulinalg.conformance._engine import hard_matrices, matrices
from gpulinalg.conformance._engine.family import Verdict, Wrong, element, first_of
from gpulinalg.conformance._engine.rounding import widened
from gpulinalg.conformance._engine.table.call import Call
from gpulinalg.conformance._engine.table.judge import LONG_LENGTHS, Draft, Judge, Operands
from gpulinalg.conformance._families.gemm import HEIGHTS, Product, judge_product
from gpulinalg.conformance._families.trtri import triangles

TALL_LENGTHS = (*LONG_LENGTHS, *HEIGHTS)
WELL_CONDITIONED = ("well", "well", "scaled")
ANY_CONDITION = ("well", "well", "well", "well", "scaled", "ill", "ill")

ALL_HARD = hard_matrices.NAMES[1:]  # The first is a plain random matrix.
HARD_IN_RANGE = tuple(name for name in ALL_HARD if name not in hard_matrices.EXTREME)
HARD_OF_FULL_RANK = ("graded", "graded upwards", "repeated values", "clustered values")


def product_judge(verdict: Callable[[Call], Verdict], **details: Any) -> Judge:
    return Judge(verdict, oracles.PRODUCT_LIMIT, **details)


def factor_judge(verdict: Callable[[Call], Verdict], **details: Any) -> Judge:
    return Judge(verdict, oracles.FACTOR_LIMIT, **details)


def judge_equal(name: str, result: HostArray, wanted: HostArray) -> Verdict:
    if (wrong := result != wanted).any():
        at = first_of(wrong)
        raise Wrong(f"In {name}, {element(at)} is {result[at]!s}, but must be {wanted[at]!s}.")
    return Verdict()


def judge_terms(
    call: Call, a: HostArray, b: HostArray, result: str | HostArray, **scalars: complex
) -> Verdict:
    """Judge alpha a b + beta C. `result` is the name of C, or else an array that had no C.

    alpha and beta are those given here, or else the call's own, or else 1 and 0.
    """
    alpha = scalars.get("alpha", call.get("alpha", 1))
    beta, before = scalars.get("beta", call.get("beta", 0)), None
    if isinstance(result, str):
        is_hermitian = call.routine.family.buffers[result].structure == "hermitian"
        before, result = call[result], call.after[result]
        if is_hermitian and beta == 1 and (alpha == 0 or not a.size):
            # The reference returns at once, and leaves the diagonal's imaginary parts.
            result = oracles.hermitian(result, lower=True)
    # A sum that repeats a term is not random, so its errors need not cancel.
    is_random = call.ours and 0 not in (call.get("incx", 1), call.get("incy", 1))
    return judge_product(Product(a, b, alpha, beta, before), result, call.exact, is_random)


def judge_rank_two(call: Call, a: HostArray, b: HostArray, name: str, beta: complex) -> Verdict:
    """Judge P + P^H + beta C, where P = alpha a b^H, as one product."""
    alpha = call["alpha"]
    if alpha.imag:
        left, alpha = np.hstack([alpha * a, alpha.conjugate() * b]), 1
    else:
        left = np.hstack([a, b])
    return judge_terms(call, left, np.hstack([b, a]).T.conj(), name, alpha=alpha, beta=beta)


def rounded_product(a: HostArray, b: HostArray) -> HostArray:
    """Return the matrix that two factors stand for, rounded once where that is affordable."""
    left, right = widened(a.size * b.shape[-1], a, b)
    return np.asarray(left @ right, a.dtype)


def prepare_triangle(draft: Draft) -> Operands:
    """Give a triangle that a solve can divide by."""
    name = "ap" if "ap" in draft.routine.family.buffers else "a"
    shape, unit = draft.shape(name), draft.values["diag"] == "U"
    return {name: triangles(draft.rng, shape, draft.dtype, draft.lower, unit, draft.kind)}


def prepare_general(draft: Draft) -> Operands:
    """Give a matrix of any kind that `matrices.general` or `hard_matrices.general` has."""
    m, n = draft.shape("a")
    if draft.is_hard:
        return {"a": hard_matrices.general(draft.kind, m, n, draft.dtype)}
    return {"a": matrices.general(draft.rng, (m, n), draft.dtype, draft.kind)}


def unit_scale(a: HostArray) -> float:
    """Return the power of two that brings the largest element near 1, so that squares fit."""
    return 2.0 ** -int(np.frexp(abs(a).max(initial=0))[1])
