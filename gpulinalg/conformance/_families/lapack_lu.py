"""The judges of LAPACK's factorisations with pivots: P L U, and L D L^T."""

from functools import partial

import numpy as np

from gpulinalg._base.dtypes import HostArray
from gpulinalg._routines import lapack
from gpulinalg.conformance import oracles
from gpulinalg.conformance._engine import hard_matrices
from gpulinalg.conformance._engine.buffers import as_flagged
from gpulinalg.conformance._engine.family import Verdict, Wrong
from gpulinalg.conformance._engine.table.call import Call
from gpulinalg.conformance._engine.table.judge import Draft, Judges, Operands
from gpulinalg.conformance._engine.values import sentinels
from gpulinalg.conformance._families.factors import judge_solution, worse, worst_of
from gpulinalg.conformance._families.lu import judge_inverse
from gpulinalg.conformance._families.table_shared import (
    HARD_IN_RANGE,
    HARD_OF_FULL_RANK,
    factor_judge,
    judge_equal,
    prepare_general,
    product_judge,
    rounded_product,
)


def prepare_invertible(draft: Draft) -> Operands:
    m, n = draft.shape("a")
    if draft.is_hard:
        return {"a": hard_matrices.invertible(draft.kind, max(m, n), draft.dtype)[:m, :n]}
    return prepare_general(draft)


def prepare_lu(draft: Draft) -> Operands:
    """Give what getrf leaves."""
    from scipy.linalg import lu_factor

    if not draft.values["n"]:
        return {"ipiv": np.zeros(0, np.int32)}
    factors, pivots = lu_factor(prepare_general(draft)["a"])
    return {"a": factors, "ipiv": pivots + 1}


def _row_order(rows: int, swaps: list[tuple[int, int]]) -> list[int]:
    """Return where each row comes from after the swaps, which count from 1."""
    order = list(range(rows))
    for first, second in swaps:
        order[first - 1], order[second - 1] = order[second - 1], order[first - 1]
    return order


def _lu_factors(packed: HostArray, pivots: HostArray) -> tuple[HostArray, HostArray]:
    """Return P L and U."""
    (m, _), k = packed.shape, len(pivots)
    if ((pivots <= np.arange(k)) | (pivots > m)).any():
        raise Wrong(f"Each ipiv(i) must be a row from i to {m}, counting from 1: it is {pivots}.")
    left = np.empty((m, k), packed.dtype)
    order = _row_order(m, list(enumerate(pivots.tolist(), 1)))
    left[order] = np.tril(packed[:, :k], -1) + np.eye(m, k, dtype=packed.dtype)
    return left, np.triu(packed[:k])


def judge_getrf(call: Call) -> Verdict:
    return judge_lu(call["a"], *_lu_factors(call.after["a"], call.after["ipiv"]))


def judge_lu(a: HostArray, left: HostArray, right: HostArray) -> Verdict:
    # A complex pivot is chosen by |Re| + |Im|, which is within sqrt(2) of its modulus.
    bound = (2**0.5 if a.dtype.kind == "c" else 1) * (1 + 8 * np.finfo(a.dtype).eps)
    if (largest := abs(left).max(initial=0)) > bound:
        raise Wrong(f"L holds a multiplier of {largest:.3g}, so a pivot was not the largest.")
    return worst_of({"||P L U - A||": oracles.factor_ratio(a, left, right)}, left, right)


def judge_getrs(call: Call) -> Verdict:
    a = rounded_product(*_lu_factors(call["a"], call["ipiv"]))
    return judge_solution(call.after["b"], as_flagged(call["trans"], a), call["b"])


def judge_gesv(call: Call) -> Verdict:
    if not call["nrhs"] and not call.ours:  # LAPACK still factors A, but OpenBLAS does not.
        return Verdict()
    return worse(judge_getrf(call), judge_solution(call.after["b"], call["a"], call["b"]))


def judge_getri(call: Call) -> Verdict:
    return judge_inverse(call.after["a"], rounded_product(*_lu_factors(call["a"], call["ipiv"])))


def prepare_laswp(draft: Draft) -> Operands:
    """Give rows above and below each row, with sentinels for the pivots that are not used."""
    ipiv = sentinels(draft.shape("ipiv"), np.dtype(np.int32))
    used = lapack.swapped_rows({**draft.values, "ipiv": ipiv})
    used[...] = draft.rng.integers(1, draft.values["k2"] + 4, len(used))
    return {"ipiv": ipiv}


def judge_laswp(call: Call) -> Verdict:
    swaps = list(enumerate(lapack.swapped_rows(call.before).tolist(), call["k1"]))
    order = _row_order(len(call["a"]), swaps if call["incx"] > 0 else swaps[::-1])
    return judge_equal("a", call.after["a"], call["a"][order])


def prepare_indefinite(draft: Draft) -> Operands:
    """Give a matrix whose triangle is that of an invertible one, symmetric or Hermitian."""
    n = draft.values["n"]
    if draft.is_hard:
        return {"a": hard_matrices.hermitian(draft.kind, n, draft.dtype)}
    a = draft.random("a")
    if draft.kind == "zero diagonal" and n > 1:  # The first pivot must then be a 2 x 2 block.
        np.fill_diagonal(a, 0)
    return {"a": a}


def prepare_ldl(name: str, draft: Draft) -> Operands:
    """Give what sytrf or hetrf leaves."""
    from scipy.linalg import get_lapack_funcs

    if not draft.values["n"]:
        return {"ipiv": np.zeros(0, np.int32)}
    a = prepare_indefinite(draft)["a"]
    factors, pivots, _ = get_lapack_funcs(name, (a,))(a, lower=draft.lower)
    return {"a": factors, "ipiv": pivots}


def _ldl_factors(call: Call, packed: HostArray, pivots: HostArray) -> tuple[HostArray, HostArray]:
    """Return P L D and (P L)^T, or (P L)^H for a Hermitian matrix."""
    n = len(pivots)
    if not lapack.SYTRS.rules[0].holds({"ipiv": pivots, "n": n}):
        raise Wrong(
            f"ipiv must hold rows from 1, negated in pairs for 2 x 2 blocks: it is {pivots}."
        )
    if not call.lower:  # The upper form is the lower one with rows and columns reversed.
        packed, pivots = packed[::-1, ::-1], (np.sign(pivots) * (n + 1) - pivots)[::-1]
    unit, blocks, order = np.tril(packed, -1), np.zeros_like(packed), np.arange(n)
    first = 0
    while first < n:
        last, other = first + int(pivots[first] < 0), abs(pivots[first]) - 1
        block = slice(first, last + 1)
        blocks[block, block], unit[last, first] = packed[block, block], 0
        # LAPACK does not apply a swap to the columns before it.
        unit[[last, other], :first] = unit[[other, last], :first]
        order[[last, other]] = order[[other, last]]
        first = last + 1
    np.fill_diagonal(unit, 1)
    left = unit[np.argsort(order)][:: 1 if call.lower else -1]
    is_hermitian = call.routine.family.buffers["a"].structure == "hermitian"
    return left @ blocks, left.T.conj() if is_hermitian else left.T


def judge_sytrf(call: Call) -> Verdict:
    left, right = _ldl_factors(call, call.after["a"], call.after["ipiv"])
    return worst_of({"||L D L^T - A||": oracles.factor_ratio(call["a"], left, right)}, left)


def judge_sytrs(call: Call) -> Verdict:
    a = rounded_product(*_ldl_factors(call, call["a"], call["ipiv"]))
    return judge_solution(call.after["b"], a, call["b"])


_LU_KINDS, _LDL_KINDS = ("normal", "normal", "scaled", "graded"), ("normal", "zero diagonal")
_of_invertible = partial(
    factor_judge, prepare=prepare_invertible, kinds=_LU_KINDS, hard=HARD_IN_RANGE
)
_SYTRF = factor_judge(
    judge_sytrf, prepare=prepare_indefinite, kinds=_LDL_KINDS, hard=HARD_OF_FULL_RANK
)
_SWAPPED_ROWS = {"k1": (1, 1, 1, 2, 3, 7), "k2": (1, 2, 3, 5, 8, 9, 33, 70, 257)}

JUDGES: Judges = {
    lapack.GETRF: _of_invertible(judge_getrf),
    lapack.GETRS: factor_judge(judge_getrs, prepare=prepare_lu, kinds=_LU_KINDS),
    lapack.GESV: _of_invertible(judge_gesv),
    lapack.GETRI: factor_judge(judge_getri, prepare=prepare_lu, kinds=_LU_KINDS),
    lapack.LASWP: product_judge(judge_laswp, prepare=prepare_laswp, choices=_SWAPPED_ROWS),
    lapack.SYTRF: _SYTRF,
    lapack.SYTRS: factor_judge(
        judge_sytrs, prepare=partial(prepare_ldl, "sytrf"), kinds=_LDL_KINDS
    ),
    lapack.HETRF: _SYTRF,
    lapack.HETRS: factor_judge(
        judge_sytrs, prepare=partial(prepare_ldl, "hetrf"), kinds=_LDL_KINDS
    ),
}
