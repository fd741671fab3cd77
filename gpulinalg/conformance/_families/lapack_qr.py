"""The judges of LAPACK's routines on Householder reflectors, and of least squares."""

import numpy as np

from gpulinalg._base.dtypes import HostArray
from gpulinalg._routines import lapack
from gpulinalg.conformance._engine.family import Verdict
from gpulinalg.conformance._engine.rounding import one_norm, relative
from gpulinalg.conformance._engine.table.call import Call
from gpulinalg.conformance._engine.table.judge import Draft, Judges, Operands
from gpulinalg.conformance._engine.values import sentinels
from gpulinalg.conformance._families.factors import in_double, worst_of
from gpulinalg.conformance._families.qr import judge_factors
from gpulinalg.conformance._families.table_shared import (
    ALL_HARD,
    HARD_OF_FULL_RANK,
    factor_judge,
    judge_equal,
    prepare_general,
    unit_scale,
)


def _times_q(packed: HostArray, tau: HostArray, c: HostArray, adjoint: bool = False) -> HostArray:
    """Return Q C or Q^H C in double precision, from the form Q = I - V T V^H."""
    from scipy.linalg import solve_triangular

    k = len(tau)
    if not k:
        return c
    v = in_double(np.tril(packed[:, :k], -1)) + np.eye(len(packed), k)
    # This form of T needs no division by tau, which is 0 for a column that is already reduced.
    coupling = tau[:, None] * (v.T.conj() @ v)
    t = solve_triangular(coupling, np.diag(tau), unit_diagonal=True, check_finite=False)
    return np.asarray(c - v @ ((t.T.conj() if adjoint else t) @ (v.T.conj() @ c)))


def judge_geqrf(call: Call) -> Verdict:
    packed, tau = call.after["a"], call.after["tau"]
    q = _times_q(packed, tau, np.eye(len(packed), len(tau))).astype(call.dtype)
    return judge_factors(call["a"], q, np.triu(packed[: len(tau)]))


def prepare_reflectors(draft: Draft) -> Operands:
    """Give what geqrf leaves in the first k columns."""
    a, k = draft.random("a"), draft.values["k"]
    if draft.kind == "reduced columns":  # Their tau is 0 in a real type.
        a[1:, :1] = a[2:, 1:2] = 0
    transposed, tau = np.linalg.qr(a[:, :k], mode="raw")
    a[:, :k] = transposed.T
    return {"a": a, "tau": tau}


def _judge_distance(call: Call, name: str, result: HostArray, wanted: HostArray) -> Verdict:
    size = max(call["k"], len(call["a"]) ** 0.5)
    ratio = relative(one_norm(result - wanted), one_norm(wanted), size, call.dtype)
    return worst_of({f"The distance from the reflectors' own {name}": ratio}, result)


def judge_orgqr(call: Call) -> Verdict:
    q = _times_q(call["a"], call["tau"], np.eye(call["m"], call["n"]))
    return _judge_distance(call, "Q", call.after["a"], q)


def judge_ormqr(call: Call) -> Verdict:
    c, result, adjoint = call["c"], call.after["c"], call["trans"] != "N"
    if call["side"] == "R":
        c, result, adjoint = c.T.conj(), result.T.conj(), not adjoint
    return _judge_distance(call, "product", result, _times_q(call["a"], call["tau"], c, adjoint))


def prepare_gels(draft: Draft) -> Operands:
    """Give a matrix of full rank, and sentinels in the rows of B that only the solution has."""
    b = draft.random("b")
    b[draft.values["m" if draft.values["trans"] == "N" else "n"] :] = sentinels((), draft.dtype)
    return {**prepare_general(draft), "b": b}


def judge_gels(call: Call) -> Verdict:
    rows, columns = call.op("a").shape
    x = call.after["b"][:columns]
    if not rows or not columns:
        return judge_equal("b", x, np.zeros_like(x))
    scale = unit_scale(call["a"])
    a, x, b = in_double(call.op("a")) * scale, in_double(x) / scale, in_double(call["b"][:rows])
    residual, norm = b - a @ x, np.linalg.norm(a)

    def lengths(block: HostArray) -> HostArray:
        return np.asarray(np.linalg.norm(block, axis=0))

    sizes = norm * lengths(x) + lengths(b)
    if rows > columns:
        left_over = lengths(in_double(call.after["b"][columns:]))
        errors = {
            "||A^H (B - A X)||": (lengths(a.T.conj() @ residual), norm * sizes),
            "The residual's length under X": (abs(left_over - lengths(residual)), sizes),
        }
    else:  # The shortest solution is a combination of A's rows.
        q, r = np.linalg.qr(a.T.conj())
        inside = q.T.conj() @ x
        weights = lengths(np.linalg.solve(r, inside))
        errors = {
            "The residual": (lengths(residual), sizes),
            "The part of X outside A's rows": (lengths(x - q @ inside), norm * weights),
        }
    size = max(min(a.shape), max(a.shape) ** 0.5)
    return worst_of({name: relative(*pair, size, call.dtype) for name, pair in errors.items()}, x)


_REFLECTOR_KINDS = "normal", "normal", "reduced columns"

JUDGES: Judges = {
    lapack.GEQRF: factor_judge(
        judge_geqrf,
        prepare=prepare_general,
        kinds=("normal", "normal", "scaled", "graded", "ill", "low rank"),
        hard=ALL_HARD,
    ),
    lapack.ORGQR: factor_judge(judge_orgqr, prepare=prepare_reflectors, kinds=_REFLECTOR_KINDS),
    lapack.ORMQR: factor_judge(judge_ormqr, prepare=prepare_reflectors, kinds=_REFLECTOR_KINDS),
    lapack.GELS: factor_judge(
        judge_gels,
        prepare=prepare_gels,
        kinds=("normal", "normal", "graded"),
        hard=(*HARD_OF_FULL_RANK, "Kahan", "near overflow", "near underflow"),
    ),
}
