"""The cases and judge of eig and eigvals."""

from functools import partial
from typing import Any

import numpy as np
from hypothesis import strategies as st

from gpulinalg._base.dtypes import DType, HostArray
from gpulinalg.conformance import oracles
from gpulinalg.conformance._engine import draws, matrices
from gpulinalg.conformance._engine.case import Case
from gpulinalg.conformance._engine.draws import Options, among
from gpulinalg.conformance._engine.family import Family, Kind, Verdict, always, require_shape
from gpulinalg.conformance._engine.rounding import one_norm
from gpulinalg.conformance._engine.routes import NORMAL, Route, along
from gpulinalg.conformance._families.factors import (
    draw_square,
    frobenius,
    judge_errors,
    unit_scales,
    worst_of,
)

# Without vectors, the test of one eigenvalue of a general matrix costs an SVD.
_MAX_TESTED_EIGENVALUES = 4
_SIZES = among(*draws.SHORT, *draws.edges(64), 0)


@st.composite
def _eig_cases(draw: st.DrawFn, routine: str, dtype: DType, options: Options) -> Case:
    kind = draw(among("normal", "normal", "graded", "low rank", *draws.extreme_kinds(options)))
    a = matrices.general(draw(draws.rngs), draw_square(draw, options, _SIZES), dtype, kind)
    if (row := draws.draw_fault(draw, a, options)) is not None:
        a[..., 0, row] = draw(among(np.nan, np.inf))
    raises = "" if row is None else "ConvergenceError"
    return draws.laid_out(draw, routine, {"a": a}, options, raises=raises)


def judge_eig(case: Case, result: Any, ours: bool) -> Verdict:
    a = case.arguments["a"]
    values, vectors = result if case.routine == "eig" else (result, None)
    require_shape("w", values, a.shape[:-1])
    if vectors is not None:
        require_shape("V", vectors, a.shape)
    return judge_eigenvalues(a, values, vectors)


def judge_eigenvalues(a: HostArray, values: HostArray, vectors: HostArray | None) -> Verdict:
    """Judge by backward errors, since the eigenvalues themselves may be ill conditioned."""
    n, scales = a.shape[-1], unit_scales(a)
    if not np.isfinite(values).all():
        return worst_of({"An eigenvalue": np.inf}, values)
    if not a.size:
        return Verdict()
    a, w = a * scales, values * scales[..., 0]
    norm = frobenius(a)
    # Each value may be right while one is missing and another is repeated. These sums are not.
    errors = {
        "The eigenvalues' sum less the trace": (abs(w.sum(-1) - np.linalg.trace(a)), norm),
        "The sum of their squares less that of A^2": (
            abs((w * w).sum(-1) - (a * a.mT).sum((-2, -1))),
            norm**2,
        ),
    }
    if vectors is not None:
        v = vectors.astype(complex)
        errors["||A V - V w||"] = one_norm(a @ v - v * w[..., None, :]), one_norm(a) * one_norm(v)
        errors["A vector's length less 1"] = abs(np.linalg.norm(v, axis=-2) - 1), 1
    else:
        tested = w[..., np.linspace(0, n - 1, min(n, _MAX_TESTED_EIGENVALUES), dtype=int)]
        shifted = a[..., None, :, :] - tested[..., None, None] * np.eye(n)
        distances = np.linalg.svdvals(shifted)[..., -1].max(-1)
        errors["The distance of A - w I from a singular matrix"] = distances, norm
    # LAPACK's tests of eigenvalues count in eps, which is two unit roundoffs.
    return judge_errors(errors, 2 * n, values, values if vectors is None else vectors)


def _family(routine: str, *results: Kind) -> Family:
    fixed = along(routine, [Route(24)], [Route(4, batch=100), Route(200, NORMAL, alone=True)])
    cases = partial(_eig_cases, routine)
    return Family(
        cases, judge_eig, oracles.FACTOR_LIMIT, fixed, positional=1, results=always(*results)
    )


EIG, EIGVALS = _family("eig", "complex", "complex"), _family("eigvals", "complex")
