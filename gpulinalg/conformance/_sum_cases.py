"""Cases for gram, syrk, herk, norm, vdot and trace, which are all sums of products."""

from collections.abc import Iterator

import numpy as np
from hypothesis import strategies as st

from gpulinalg._dtypes import BLAS_TYPES, DType, HostArray
from gpulinalg._layout import Shape
from gpulinalg.conformance import _draws as draws
from gpulinalg.conformance import _matrices, oracles
from gpulinalg.conformance._buffers import draw_buffer, draw_flag
from gpulinalg.conformance._case import Case
from gpulinalg.conformance._draws import Options, among, one_in
from gpulinalg.conformance._family import Landmark
from gpulinalg.conformance._product_cases import HEIGHTS, widths
from gpulinalg.conformance._storage import Storage
from gpulinalg.conformance._values import random, sentinels


def _draw_shape(draw: st.DrawFn, dtype: DType, options: Options, batched: bool = True) -> Shape:
    if draw(one_in(6)):
        return draw(among(*HEIGHTS)), draw(widths(dtype))
    m, n = draw(draws.any_lengths), draw(draws.any_lengths if draw(one_in(4)) else draws.lengths)
    return (*draws.draw_batch(draw, max(m, n), options), m, n) if batched else (m, n)


def _draw_update(
    draw: st.DrawFn, shape: Shape, dtype: DType, options: Options, lower: bool, has_out: bool
) -> tuple[HostArray, HostArray, complex, complex, bool]:
    """A and C, with sentinels where they are not to be read; alpha; beta; and `exact`."""
    exact, rng = draw(st.booleans()), draw(draws.rngs)
    a, c = (random(rng, each, dtype, exact) for each in (shape, (*shape[:-2], *shape[-1:] * 2)))
    alpha = draw(draws.scalars(False, 1, exact))
    beta = draw(draws.scalars(False, 0, exact)) if has_out else 0
    if alpha == 0 and "alpha_zero" in options.demands:
        a = sentinels(shape, dtype)
    c = _matrices.one_triangle(oracles.hermitian(c, lower=lower), lower)
    return a, c if beta else sentinels(c.shape, dtype), alpha, beta, exact


@st.composite
def gram_cases(draw: st.DrawFn, dtype: DType, options: Options) -> Case:
    shape, has_out = _draw_shape(draw, dtype, options), not draw(one_in(3))
    a, c, alpha, beta, exact = _draw_update(draw, shape, dtype, options, True, has_out)
    arguments = {"a": a, "alpha": alpha, "beta": beta, "out": c if has_out else None}
    return Case("gram", arguments, draws.storages_for(draw, arguments, options), exact)


@st.composite
def herk_cases(draw: st.DrawFn, dtype: DType, options: Options) -> Case:
    k, n = _draw_shape(draw, dtype, options, batched=False)
    uplo = draw_flag(draw, "LU", options)
    trans = draw_flag(draw, "NC" if dtype.kind == "c" else "NTC", options)
    a, c, alpha, beta, exact = _draw_update(draw, (1, k, n), dtype, options, uplo in "Ll", True)
    terms, square = (draw_buffer(draw, x, options) for x in (a.mT if trans in "Nn" else a, c))
    refused = draws.draw_refused(draw, options)
    arguments = {
        "uplo": uplo,
        "trans": trans,
        "n": n,
        "k": k,
        "alpha": alpha,
        "a": terms.flat,
        "lda": terms.ld,
        "beta": beta,
        "c": square.flat,
        "ldc": n - 1 if refused else square.ld,
    }
    storages = {"a": terms.storage, "c": square.storage}
    routine = BLAS_TYPES[dtype].letter + ("herk" if dtype.kind == "c" else "syrk")
    return Case(routine, arguments, storages, exact, raises="ArgumentError" * refused)


@st.composite
def norm_cases(draw: st.DrawFn, dtype: DType, options: Options) -> Case:
    shape = _draw_shape(draw, dtype, options)
    kind = draw(among("normal", "scaled", *draws.extreme_kinds(options)))
    a = _matrices.general(draw(draws.rngs), shape, dtype, kind)
    arguments = {"a": a, "axis": draw(among(None, 0, -1, -2))}
    return Case("norm", arguments, draws.storages_for(draw, arguments, options))


@st.composite
def vdot_cases(draw: st.DrawFn, dtype: DType, options: Options) -> Case:
    shape, exact, rng = _draw_shape(draw, dtype, options), draw(st.booleans()), draw(draws.rngs)
    other = shape[::-1] if draw(one_in(6)) else shape
    arguments = {"a": random(rng, shape, dtype, exact), "b": random(rng, other, dtype, exact)}
    return Case("vdot", arguments, draws.storages_for(draw, arguments, options), exact)


@st.composite
def trace_cases(draw: st.DrawFn, dtype: DType, options: Options) -> Case:
    shape, exact = _draw_shape(draw, dtype, options), draw(st.booleans())
    a = random(draw(draws.rngs), shape, dtype, exact)
    np.copyto(a, sentinels((), dtype), where=np.eye(shape[-2], shape[-1]) == 0)
    return Case("trace", {"a": a}, draws.storages_for(draw, {"a": a}, options), exact)


_PLAIN: dict[str, dict[str, object]] = {
    "gram": {"alpha": 1, "beta": 0, "out": None},
    "norm": {"axis": 0},
    "vdot": {},
}


def landmarks(routine: str, dtype: DType, options: Options) -> Iterator[Landmark]:
    """A long sum in which no term is zero."""

    def build(rows: int) -> Case:
        a = np.random.default_rng(0).choice(np.array([-1, 1], dtype), (rows, 2))
        arrays = dict.fromkeys("ab" if routine == "vdot" else "a", a)
        storages = dict.fromkeys(arrays, Storage(options.landmarks_on_device))
        return Case(routine, {**arrays, **_PLAIN[routine]}, storages, exact=routine != "norm")

    if routine in _PLAIN:
        yield Landmark(build, 300_007)
