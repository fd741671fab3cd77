"""The judges of LAPACK's eigenproblems and its SVD."""

from functools import partial

import numpy as np

from gpulinalg._base.dtypes import HostArray
from gpulinalg._routines import lapack
from gpulinalg.conformance._engine import draws, hard_matrices, matrices
from gpulinalg.conformance._engine.family import Verdict, Wrong
from gpulinalg.conformance._engine.rounding import one_norm, relative
from gpulinalg.conformance._engine.table.call import Call
from gpulinalg.conformance._engine.table.judge import Draft, Judges, Operands
from gpulinalg.conformance._families.cholesky import judge_factor
from gpulinalg.conformance._families.eig import judge_eigenvalues
from gpulinalg.conformance._families.eigh import in_standard_form, judge_eigenpairs
from gpulinalg.conformance._families.factors import in_double, judge_spectrum, worse
from gpulinalg.conformance._families.svd import svd_ratios
from gpulinalg.conformance._families.table_shared import (
    ALL_HARD,
    HARD_IN_RANGE,
    factor_judge,
    prepare_general,
    unit_scale,
)


def prepare_hermitian(draft: Draft) -> Operands:
    if draft.is_hard:
        return {"a": hard_matrices.hermitian(draft.kind, draft.values["n"], draft.dtype)}
    return {"a": matrices.hermitian(draft.rng, draft.shape("a"), draft.dtype, draft.kind)}


def judge_heevd(call: Call) -> Verdict:
    vectors = call.after["a"] if call["jobz"] == "V" else None
    return judge_eigenpairs(call["a"], None, call.after["w"], vectors)


def prepare_hegvd(draft: Draft) -> Operands:
    b = matrices.definite(draft.rng, draft.shape("b"), draft.dtype, "well")
    return {**prepare_hermitian(draft), "b": b}


def judge_hegvd(call: Call) -> Verdict:
    """Judge B's factor, and the eigenpairs of the standard problem that the factor gives."""
    vectors = call.after["a"] if call["jobz"] == "V" else None
    standard, vectors = in_standard_form(call["a"], call["b"], call["itype"], vectors)
    return worse(
        judge_factor(call.triangle_after("b"), call["b"], call.lower),
        judge_eigenpairs(standard, None, call.after["w"], vectors),
    )


def _one_sided_ratio(a: HostArray, u: HostArray, s: HostArray) -> float:
    """Return the ratio of ||A A^H U - U S^2||, which needs no right vectors."""
    scale = unit_scale(a)
    wide, u = in_double(a) * scale, u[:, : len(s)]
    residual = wide @ (wide.T.conj() @ u) - u * (in_double(s) * scale) ** 2
    size = max(len(s), max(a.shape) ** 0.5)
    return relative(one_norm(residual), one_norm(wide) * one_norm(wide.T), size, a.dtype)


def judge_gesvd(call: Call) -> Verdict:
    a, s, after = call["a"], call.after["s"], call.after
    u = {"N": None, "O": after["a"][:, : len(s)]}.get(call["jobu"], after["u"])
    vh = {"N": None, "O": after["a"][: len(s)]}.get(call["jobvt"], after["vt"])
    ratios = svd_ratios(a, u, s, vh)
    if u is not None and vh is None:
        ratios["||A A^H U - U S^2||"] = _one_sided_ratio(a, u, s)
    if u is None and vh is not None:
        ratios["||A^H A V - V S^2||"] = _one_sided_ratio(a.T, vh.T, s)
    return judge_spectrum(ratios, s, ascending=False)


def _judge_geev(call: Call, values: HostArray, vectors: HostArray) -> Verdict:
    return judge_eigenvalues(call["a"], values, vectors if call["jobvr"] == "V" else None)


def judge_real_geev(call: Call) -> Verdict:
    values, vectors = call.after["wr"] + 1j * call.after["wi"], call.after["vr"] + 0j
    first, second = np.flatnonzero(values.imag > 0), np.flatnonzero(values.imag < 0)
    if not np.array_equal(first + 1, second) or (values[first] != values[second].conj()).any():
        raise Wrong("Conjugate eigenvalues must be neighbours, with the positive part first.")
    if vectors.size:
        vectors[:, first] += 1j * vectors[:, second]
        vectors[:, second] = vectors[:, first].conj()
    return _judge_geev(call, values, vectors)


def judge_complex_geev(call: Call) -> Verdict:
    return _judge_geev(call, call.after["w"], call.after["vr"])


_iterated = partial(factor_judge, sizes=(*draws.SHORT, *draws.edges(64), 100, 160), hard=ALL_HARD)
_HERMITIAN_KINDS = "normal", "normal", "repeated", "clustered", "scaled"
_geev = partial(
    _iterated,
    prepare=prepare_general,
    kinds=("normal", "normal", "graded", "low rank"),
    sizes=(*draws.SHORT, *draws.edges(64), 100),
)

JUDGES: Judges = {
    lapack.HEEVD: _iterated(judge_heevd, prepare=prepare_hermitian, kinds=_HERMITIAN_KINDS),
    lapack.HEGVD: _iterated(
        judge_hegvd,
        prepare=prepare_hegvd,
        kinds=_HERMITIAN_KINDS,
        hard=HARD_IN_RANGE,
        choices={"itype": (1, 2, 3)},
        failures={"b": "indefinite"},
    ),
    lapack.GESVD: _iterated(
        judge_gesvd,
        prepare=prepare_general,
        kinds=("normal", "normal", "scaled", "graded", "ill", "low rank"),
    ),
    lapack.REAL_GEEV: _geev(judge_real_geev),
    lapack.COMPLEX_GEEV: _geev(judge_complex_geev),
}
