"""The cases and judge of eigh."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from hypothesis import strategies as st

from gpulinalg._base.dtypes import DType, HostArray
from gpulinalg.conformance import oracles
from gpulinalg.conformance._engine import draws, hard_matrices, matrices
from gpulinalg.conformance._engine.case import Case
from gpulinalg.conformance._engine.draws import Options, among, one_in
from gpulinalg.conformance._engine.family import (
    Family,
    FixedCase,
    Kind,
    Verdict,
    require_shape,
)
from gpulinalg.conformance._engine.routes import FEW, NORMAL, Arguments, Route, along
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


def _whole_matrices(case: Case) -> tuple[HostArray, HostArray | None]:
    a, b, lower = (case.arguments[name] for name in ("a", "b", "lower"))
    whole = partial(oracles.hermitian, lower=lower)
    return whole(a), None if b is None else whole(b)


def judge_eigh(case: Case, result: Any, ours: bool) -> Verdict:
    given = case.arguments
    a, b = _whole_matrices(case)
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


def in_standard_form(
    a: HostArray, b: HostArray, type: int, vectors: HostArray | None
) -> tuple[HostArray, HostArray | None]:
    """Return the matrix and the vectors that B's factor makes of a generalised problem."""
    factor = np.linalg.cholesky(in_double(b))
    inverse = np.linalg.inv(factor)
    left = inverse if type == 1 else factor.mT.conj()
    standard = (left @ a @ left.mT.conj()).astype(a.dtype)
    to_standard = inverse if type == 3 else factor.mT.conj()
    return standard, None if vectors is None else (to_standard @ vectors).astype(a.dtype)


def _eigh_results(case: Case) -> tuple[Kind, ...]:
    return ("real",) if case.arguments["eigvals_only"] else ("real", "same")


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
    results=_eigh_results,
)


# `subset_by_value` and `type` are checked apart, so that an eigh without them can still pass.


def _spectrum(a: HostArray, b: HostArray | None, type: int) -> HostArray:
    return np.linalg.eigvalsh(in_double(a if b is None else in_standard_form(a, b, type, None)[0]))


def _with_options(
    a: HostArray, type: int = 0, ends: Any = None, lower: bool = True, eigvals_only: bool = False
) -> Arguments:
    """Add a B for a `type`, and an interval whose `ends` are fractions of the way up the spectrum.

    Each end lies in a gap that rounding cannot close, so the count of eigenvalues is certain.
    """
    b = matrices.definite(np.random.default_rng(1), a.shape, a.dtype, "well") if type else None
    interval = None
    if ends:
        w = _spectrum(a, b, type)
        reach = abs(w).max(initial=0) or 1
        error = oracles.FACTOR_LIMIT * len(w) * np.finfo(a.dtype).eps * reach
        middles = (w[1:] / 2 + w[:-1] / 2)[np.diff(w) > 2 * error]
        places = [-np.inf, -2 * reach, *middles, 2 * reach, np.inf]
        low, high = (round(end * (len(places) - 2)) for end in ends)
        interval = [float(places[low]), float(places[high + 1])]
    a, b = matrices.one_triangle(a, lower), None if b is None else matrices.one_triangle(b, lower)
    flags = {"lower": lower, "eigvals_only": eigvals_only}
    return {"a": a, "b": b, **flags, "subset_by_value": interval, "type": type or 1}


@st.composite
def eigh_options_cases(draw: st.DrawFn, dtype: DType, options: Options) -> Case:
    shape, type = draw_square(draw, options, ITERATED_SIZES), draw(among(0, 0, 1, 2, 3))
    ends = sorted(draw(st.integers(0, 9)) / 9 for _ in range(2))
    by_value = type < 2 or draw(st.booleans())
    kind = draw(among("normal", "repeated", "clustered", "scaled", *draws.extreme_kinds(options)))
    # The matrices of a batch would have different counts in an interval.
    a = matrices.hermitian(draw(draws.rngs), shape[-2:] if by_value else shape, dtype, kind)
    flags = not draw(st.booleans()), draw(one_in(4))
    arguments = _with_options(a, type, ends if by_value else None, *flags)
    return draws.laid_out(draw, "eigh_options", arguments, options)


def judge_eigh_options(case: Case, result: Any, ours: bool) -> Verdict:
    given = case.arguments
    a, b = _whole_matrices(case)
    first, last = 0, a.shape[-1]
    if interval := given["subset_by_value"]:
        w = _spectrum(a, b, given["type"])
        first, last = (int(np.sum(w <= end)) for end in interval)
    values, vectors = (result, None) if given["eigvals_only"] else result
    require_shape("w", values, (*a.shape[:-2], last - first))
    if vectors is not None:
        require_shape("V", vectors, (*a.shape[:-1], last - first))
    if b is not None:
        a, vectors = in_standard_form(a, b, given["type"], vectors)
    return judge_eigenpairs(a, None, values, vectors, slice(first, last))


_MIDDLE = {"ends": (0.3, 0.7)}
EIGH_OPTIONS = EIGH._replace(
    cases=eigh_options_cases,
    judge=judge_eigh_options,
    fixed_cases=along(
        "eigh_options",
        [Route(24, FEW, alone=True, keywords=_MIDDLE), Route(24, keywords={"type": 2})],
        [
            Route(8, batch=600, keywords={"type": 3}),
            Route(300, NORMAL, alone=True, keywords={**_MIDDLE, "type": 3}),
        ],
        hard_matrices.hermitian,
        _with_options,
    ),
)
