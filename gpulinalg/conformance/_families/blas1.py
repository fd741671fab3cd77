"""The judges of level 1 BLAS."""

import numpy as np

from gpulinalg._base.dtypes import HostArray
from gpulinalg._routines import blas1
from gpulinalg.conformance import oracles
from gpulinalg.conformance._engine import hard_matrices
from gpulinalg.conformance._engine.family import Verdict, Wrong
from gpulinalg.conformance._engine.rounding import relative
from gpulinalg.conformance._engine.table.call import Call
from gpulinalg.conformance._engine.table.judge import Draft, Judges, Operands
from gpulinalg.conformance._engine.values import sentinels
from gpulinalg.conformance._families.factors import in_double, worst_of
from gpulinalg.conformance._families.sums import judge_lengths
from gpulinalg.conformance._families.table_shared import (
    TALL_LENGTHS,
    factor_judge,
    judge_equal,
    judge_terms,
    product_judge,
)

# For each flag of rotm's param, the elements of H that it implies, by column. None is stored.
_IMPLIED: dict[float, tuple[int | None, ...]] = {
    -1: (None, None, None, None),
    0: (1, None, None, 1),
    1: (None, -1, 1, None),
    -2: (1, 0, 0, 1),
}
_ROTM_FLAGS = {"full": -1, "unit diagonal": 0, "unit antidiagonal": 1, "identity": -2}


def judge_axpy(call: Call) -> Verdict:
    one = np.ones(1, call.dtype)
    return judge_terms(call, call["x"][:, None], one, "y", beta=1)


def judge_copy(call: Call) -> Verdict:
    return judge_equal("y", call.after["y"], call["x"])


def judge_swap(call: Call) -> Verdict:
    judge_equal("x", call.after["x"], call["y"])
    return judge_equal("y", call.after["y"], call["x"])


def judge_scal(call: Call) -> Verdict:
    return judge_terms(call, call["x"][:, None], np.ones(1, call.dtype), "x")


def judge_dot(call: Call) -> Verdict:
    return judge_terms(call, call["x"], call["y"], call.returned)


def judge_dotc(call: Call) -> Verdict:
    return judge_terms(call, call["x"].conj(), call["y"], call.returned)


def judge_nrm2(call: Call) -> Verdict:
    return judge_lengths(call["x"], 0, call.returned, call.ours)


def prepare_nrm2(draft: Draft) -> Operands:
    if not draft.is_hard:
        return {}
    return {"x": hard_matrices.general(draft.kind, draft.values["n"], 1, draft.dtype)[:, 0]}


def judge_asum(call: Call) -> Verdict:
    parts = abs(call["x"].view(call["x"].real.dtype))
    return judge_terms(call, parts, np.ones_like(parts), call.returned)


def judge_iamax(call: Call) -> Verdict:
    sizes, found = abs(call["x"].real) + abs(call["x"].imag), int(call.returned)
    first = int(sizes.argmax()) + 1 if sizes.size else 0
    # Only a sum of two parts is rounded, and may then tie with another or not.
    may_tie = call.dtype.kind == "c" and not call.exact and 1 <= found <= len(sizes)
    if found == first or (may_tie and sizes[found - 1] >= np.nextafter(sizes.max(), 0)):
        return Verdict()
    raise Wrong(f"It returned {found}, but the first largest element is {first}, counting from 1.")


def _judge_rotated(call: Call, rotation: HostArray) -> Verdict:
    before, after = (np.stack([x["x"], x["y"]]) for x in (call.before, call.after))
    return judge_terms(call, rotation.astype(call.dtype), before, after)


def judge_rot(call: Call) -> Verdict:
    c, s = call["c"], call["s"]
    return _judge_rotated(call, np.array([[c, s], [-s, c]]))


def judge_rotg(call: Call) -> Verdict:
    pair = in_double(np.concatenate([call["a"], call["b"]]))
    r, z, c, s = (in_double(call.after[name])[0] for name in "abcs")
    rotation = np.array([[c, s], [-s.conjugate(), c]])
    errors = {
        "The rotated pair's distance from (r, 0)": (rotation @ pair - [r, 0], abs(pair).sum()),
        "c^2 + |s|^2 - 1": (c * c + abs(s) ** 2 - 1, 1),
    }
    if call.dtype.kind != "c":  # b becomes one number from which c and s can be rebuilt.
        errors["The error of z in b"] = z - s if abs(z) < 1 else c if z == 1 else c * z - 1, 1
    ratios = {x: relative(abs(e).sum(), scale, 1, call.dtype) for x, (e, scale) in errors.items()}
    return worst_of(ratios, *call.after.values())


def _modified_rotation(param: HostArray) -> HostArray:
    if (implied := _IMPLIED.get(float(param[0]))) is None:
        raise Wrong(f"The flag in param is {param[0]}, but must be -2, -1, 0 or 1.")
    elements = [x if known is None else known for x, known in zip(param[1:], implied, strict=True)]
    return np.array(elements, float).reshape(2, 2).T


def prepare_rotm(draft: Draft) -> Operands:
    """Give param a flag, and sentinels for the elements that the flag implies."""
    flag, param = _ROTM_FLAGS[draft.kind], draft.random("param")
    param[0] = flag
    param[1:][[known is not None for known in _IMPLIED[flag]]] = sentinels((), draft.dtype)
    return {"param": param}


def judge_rotm(call: Call) -> Verdict:
    return _judge_rotated(call, _modified_rotation(call["param"]))


def prepare_rotmg(draft: Draft) -> Operands:
    """Give positive weights. One past 2^24 or under 2^-24 makes the routine rescale."""
    d1, d2 = draft.rng.uniform(0.1, 4, (2, 1))
    return {
        "d1": d1 * (2.0**30 if draft.kind == "large weight" else 1),
        "d2": d2 * (2.0**-30 if draft.kind == "small weight" else 1),
        "y1": draft.random("y1") * (draft.kind != "nothing to zero"),
        "param": sentinels((5,), draft.dtype),
    }


def judge_rotmg(call: Call) -> Verdict:
    """Judge the plain rotation that H stands for, between the old weights and the new."""
    old, new = (np.sqrt(in_double(np.r_[x["d1"], x["d2"]])) for x in (call.before, call.after))
    rotation = new[:, None] * _modified_rotation(call.after["param"]) / old
    pair = old * np.r_[call["x1"], call["y1"]]
    error = abs(rotation @ pair - [new[0] * call.after["x1"][0], 0]).sum()
    ratios = {
        "The rotated pair's distance from (x1, 0)": relative(error, abs(pair).sum(), 2, call.dtype),
        "The loss of orthogonality": oracles.orthogonality_ratio(rotation.astype(call.dtype)),
    }
    return worst_of(ratios, rotation)


_ROTMG_KINDS = "normal", "normal", "normal", "large weight", "small weight", "nothing to zero"
_HARD_VECTORS = "zeros", "ones", "graded", *hard_matrices.EXTREME

JUDGES: Judges = {
    blas1.AXPY: product_judge(judge_axpy),
    blas1.COPY: product_judge(judge_copy),
    blas1.SWAP: product_judge(judge_swap),
    blas1.SCAL: product_judge(judge_scal),
    blas1.SCAL_BY_REAL: product_judge(judge_scal),
    blas1.DOT: product_judge(judge_dot, lengths=TALL_LENGTHS),
    blas1.DOTC: product_judge(judge_dotc, lengths=TALL_LENGTHS),
    blas1.NRM2: product_judge(
        judge_nrm2, prepare=prepare_nrm2, hard=_HARD_VECTORS, lengths=TALL_LENGTHS
    ),
    blas1.ASUM: product_judge(judge_asum, lengths=TALL_LENGTHS),
    blas1.IAMAX: product_judge(judge_iamax, lengths=TALL_LENGTHS),
    blas1.ROT: product_judge(judge_rot),
    blas1.ROTG: factor_judge(judge_rotg),
    blas1.ROTM: product_judge(judge_rotm, prepare=prepare_rotm, kinds=tuple(_ROTM_FLAGS)),
    blas1.ROTMG: factor_judge(judge_rotmg, prepare=prepare_rotmg, kinds=_ROTMG_KINDS),
}
