"""The cases and judge of eigh."""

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
    Verdict,
    require_shape,
)
from gpulinalg.conformance._engine.storage import Storage
from gpulinalg.conformance._families.factors import (
    ITERATED_SIZES,
    draw_definite,
    draw_square,
    in_double,
    judge_spectrum,
    spectrum_ratio,
)


@st.composite
def eigh_cases(draw: st.DrawFn, dtype: DType, options: Options) -> Case:
    shape = draw_square(draw, options, ITERATED_SIZES)
    lower = not draw(st.booleans())
    kinds = "normal", "normal", "repeated", "clustered", "scaled", *draws.extreme_kinds(options)
    kind = draw(among(*kinds))
    a = matrices.one_triangle(matrices.hermitian(draw(draws.rngs), shape, dtype, kind), lower)
    b, raises, subset = None, "", None
    if draw(one_in(3)):
        b, raises = draw_definite(draw, shape, dtype, lower, options, "well")
    elif (row := draws.draw_fault(draw, a, options)) is not None:
        a[..., row, row], raises = draw(among(np.nan, np.inf)), "ConvergenceError"
    if shape[-1] and draw(one_in(4)):
        subset = sorted(draws.draw_index(draw, shape[-1]) for _ in range(2))
    flags = {"lower": lower, "eigvals_only": draw(one_in(4)), "subset_by_index": subset}
    arguments = {"a": a, "b": b, **flags}
    return Case("eigh", arguments, draws.storages_for(draw, arguments, options), raises=raises)


def judge_eigh(case: Case, result: Any, ours: bool) -> Verdict:
    given = case.arguments
    a = oracles.hermitian(given["a"], lower=given["lower"])
    b = None if given["b"] is None else oracles.hermitian(given["b"], lower=given["lower"])
    *batch, n, _ = a.shape
    subset = given["subset_by_index"]
    chosen = slice(subset[0], subset[1] + 1) if subset else slice(0, n)
    values, vectors = (result, None) if given["eigvals_only"] else result
    require_shape("w", values, (*batch, chosen.stop - chosen.start))
    if vectors is not None:
        require_shape("V", vectors, (*batch, n, values.shape[-1]))
    return judge_eigenpairs(a, b, values, vectors, chosen)


def judge_eigenpairs(
    a: HostArray,
    b: HostArray | None,
    values: HostArray,
    vectors: HostArray | None,
    chosen: slice = slice(None),
) -> Verdict:
    standard, n = in_double(a), a.shape[-1]
    if b is not None:
        inverse = np.linalg.inv(np.linalg.cholesky(in_double(b)))
        standard = inverse @ standard @ inverse.mT.conj()
    ratios = {
        "The eigenvalues' error": spectrum_ratio(values, np.linalg.eigvalsh(standard), chosen, n)
    }
    if vectors is not None:
        ratios["||A V - B V w||"] = oracles.eigenpair_ratio(values, vectors, a, b)
        ratios["||V^H B V - I||"] = oracles.orthogonality_ratio(vectors, b, size=n)
    return judge_spectrum(ratios, values, ascending=True)


def _eigh_results(case: Case) -> tuple[bool, ...]:
    return (True,) if case.arguments["eigvals_only"] else (True, False)


def _fixed_cases(dtype: DType, options: Options) -> Iterator[FixedCase]:
    def build(n: int) -> Case:
        a = matrices.hermitian(np.random.default_rng(0), (n, n), dtype, "clustered")
        flags = {"lower": True, "eigvals_only": False, "subset_by_index": None}
        storages = {"a": Storage(options.fixed_cases_on_device)}
        return Case("eigh", {"a": a, "b": None, **flags}, storages)

    yield FixedCase(build, 248)


EIGH = Family(
    eigh_cases,
    judge_eigh,
    oracles.FACTOR_LIMIT,
    _fixed_cases,
    positional=2,
    real_results=_eigh_results,
)
