"""The cases and judge of svd."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from hypothesis import strategies as st

from gpulinalg._base.dtypes import DType, HostArray
from gpulinalg.conformance import oracles
from gpulinalg.conformance._engine import draws, matrices
from gpulinalg.conformance._engine.case import Case
from gpulinalg.conformance._engine.draws import Options, among, one_in
from gpulinalg.conformance._engine.family import (
    Family,
    FixedCase,
    Kind,
    Verdict,
    Wrong,
    require_shape,
)
from gpulinalg.conformance._engine.storage import Storage
from gpulinalg.conformance._families.factors import (
    draw_general,
    in_double,
    judge_spectrum,
    spectrum_ratio,
)


@st.composite
def svd_cases(draw: st.DrawFn, dtype: DType, options: Options) -> Case:
    full, vectors = draw(st.booleans()), not draw(one_in(4))
    a = draw_general(draw, dtype, options, may_be_tall=not full)
    if (row := draws.draw_fault(draw, a, options)) is not None:
        a[..., 0, row] = draw(among(np.nan, np.inf))
    arguments = {"a": a, "full_matrices": full, "compute_uv": vectors}
    raises = "" if row is None else "ConvergenceError"
    return Case("svd", arguments, draws.storages_for(draw, arguments, options), raises=raises)


def judge_svd(case: Case, result: Any, ours: bool) -> Verdict:
    a, full = case.arguments["a"], case.arguments["full_matrices"]
    *batch, m, n = a.shape
    k = min(m, n)
    u, s, vh = result if case.arguments["compute_uv"] else (None, result, None)
    require_shape("S", s, (*batch, k))
    if u is not None and vh is not None:
        require_shape("U", u, (*batch, m, m if full else k))
        require_shape("Vh", vh, (*batch, n if full else k, n))
    return judge_spectrum(svd_ratios(a, u, s, vh), s, ascending=False)


def svd_ratios(
    a: HostArray, u: HostArray | None, s: HostArray, vh: HostArray | None
) -> dict[str, float]:
    if (s < 0).any():
        raise Wrong(f"S holds {s[s < 0][0]}, but no singular value is negative.")
    k, reference = s.shape[-1], np.linalg.svdvals(in_double(a))
    size = max(k, max(a.shape[-2:]) ** 0.5)
    ratios = {"The singular values' error": spectrum_ratio(s, reference, slice(None), size)}
    if u is not None and vh is not None:
        ratios["||U S Vh - A||"] = oracles.factor_ratio(
            a, u[..., :k] * s[..., None, :], vh[..., :k, :]
        )
    if u is not None:
        ratios["||U^H U - I||"] = oracles.orthogonality_ratio(u)
    if vh is not None:
        ratios["||Vh Vh^H - I||"] = oracles.orthogonality_ratio(vh.mT)
    return ratios


def _svd_results(case: Case) -> tuple[Kind, ...]:
    return ("same", "real", "same") if case.arguments["compute_uv"] else ("real",)


def _fixed_cases(dtype: DType, options: Options) -> Iterator[FixedCase]:
    def build(n: int) -> Case:
        a = matrices.general(np.random.default_rng(0), (n, n), dtype, "low rank")
        arguments = {"a": a, "full_matrices": True, "compute_uv": True}
        return Case("svd", arguments, {"a": Storage(options.fixed_cases_on_device)})

    yield FixedCase(build, 161)


SVD = Family(
    svd_cases,
    judge_svd,
    oracles.FACTOR_LIMIT,
    _fixed_cases,
    positional=1,
    results=_svd_results,
)
