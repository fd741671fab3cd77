"""Cases for trsm and trmm, and for their forms in BLAS order."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from hypothesis import strategies as st

from gpulinalg._backends.jobs import WIDEST_SOLVE
from gpulinalg._dtypes import BLAS_TYPES, DType
from gpulinalg._layout import Shape
from gpulinalg._ops.shapes import solution_shape
from gpulinalg.conformance import _draws as draws
from gpulinalg.conformance import oracles
from gpulinalg.conformance._buffers import Buffer, draw_buffer, draw_flag, packed
from gpulinalg.conformance._case import Case
from gpulinalg.conformance._draws import Options, among, one_in
from gpulinalg.conformance._family import Landmark
from gpulinalg.conformance._inverse_cases import SIZES, draw_triangles, triangles
from gpulinalg.conformance._product_cases import HEIGHTS, widths
from gpulinalg.conformance._storage import Storage
from gpulinalg.conformance._values import random, sentinels


def _draw_sizes(draw: st.DrawFn, dtype: DType) -> tuple[int, int]:
    """The triangle's size, and how many right sides it has."""
    if draw(one_in(8)):
        return draw(widths(dtype)), draw(among(*HEIGHTS))
    return draw(SIZES), draw(draws.any_lengths if draw(one_in(4)) else draws.lengths)


def _draw_alpha(
    draw: st.DrawFn, routine: str, dtype: DType, options: Options
) -> tuple[complex, Options]:
    """And the options for the triangle, which only trsm divides by, and only if alpha is not 0."""
    alpha = draw(draws.scalars(dtype.kind == "c", exact=False))
    divides = routine == "trsm" and alpha != 0
    return alpha, options if divides else replace(options, demands=options.demands - {"errors"})


@st.composite
def cases(draw: st.DrawFn, routine: str, dtype: DType, options: Options) -> Case:
    n, sides = _draw_sizes(draw, dtype)
    side, lower, unit = draw(among("left", "right")), not draw(st.booleans()), draw(one_in(3))
    batch = draws.draw_batch(draw, max(n, sides), options)
    a_batch, b_batch = draw(among((batch, batch), ((), batch), (batch, ())))
    b_shape: Shape = (*b_batch, *((n, sides) if side == "left" else (sides, n)))
    b_shape = (n,) if not options.matrices_only and draw(one_in(8)) else b_shape
    alpha, for_triangle = _draw_alpha(draw, routine, dtype, options)
    a, ill, raises = draw_triangles(draw, (*a_batch, n, n), dtype, lower, unit, for_triangle)
    b = random(draw(draws.rngs), b_shape, dtype)
    if alpha == 0 and "alpha_zero" in options.demands:
        a, b = sentinels(a.shape, dtype), sentinels(b.shape, dtype)
    shape = solution_shape(routine, a.shape, b.shape, side == "left")
    arguments = {
        "a": a,
        "b": b,
        "lower": lower,
        "side": side,
        "alpha": alpha,
        "unit_diagonal": unit,
    }
    storages = draws.storages_for(draw, arguments, options)
    draws.draw_out(draw, arguments, storages, options, shape, alias="b")
    return Case(routine, arguments, storages, ill_conditioned=ill, raises=raises * (0 not in shape))


def _blas_case(
    routine: str, flags: list[str], shape: Shape, alpha: complex, a: Buffer, b: Buffer
) -> Case:
    arguments = {
        **dict(zip(("side", "uplo", "transa", "diag", "m", "n"), (*flags, *shape), strict=True)),
        "alpha": alpha,
        "a": a.flat,
        "lda": a.ld,
        "b": b.flat,
        "ldb": b.ld,
    }
    letter = BLAS_TYPES[a.flat.dtype].letter
    return Case(letter + routine, arguments, {"a": a.storage, "b": b.storage})


@st.composite
def blas_cases(draw: st.DrawFn, routine: str, dtype: DType, options: Options) -> Case:
    n, sides = _draw_sizes(draw, dtype)
    flags = [draw_flag(draw, letters, options) for letters in ("LR", "LU", "NTC", "NNU")]
    shape = (n, sides) if flags[0] in "Ll" else (sides, n)
    alpha, for_triangle = _draw_alpha(draw, routine, dtype, options)
    lower, unit = flags[1] in "Ll", flags[3] in "Uu"
    a, ill, raises = draw_triangles(draw, (1, n, n), dtype, lower, unit, for_triangle)
    b = random(draw(draws.rngs), (1, *shape), dtype)
    if alpha == 0 and "alpha_zero" in options.demands:
        a, b = sentinels(a.shape, dtype), sentinels(b.shape, dtype)
    triangle, block = draw_buffer(draw, a, options), draw_buffer(draw, b, options)
    raises *= sides > 0
    if draws.draw_refused(draw, options):
        triangle, raises = triangle._replace(ld=n - 1), "ArgumentError"
    case = _blas_case(routine, flags, shape, alpha, triangle, block)
    return replace(case, ill_conditioned=ill, raises=raises)


def landmarks(
    routine: str, dtype: DType, options: Options, blas: bool = False
) -> Iterator[Landmark]:
    on_device = options.landmarks_on_device

    def build(kind: str, lower: bool, n: int) -> Case:
        rng = np.random.default_rng(0)
        a, b = triangles(rng, (n, n), dtype, lower, False, kind), random(rng, (n, 9), dtype)
        b = oracles.triangle(a, lower=lower) @ b  # Only a small solution exposes an unstable solve.
        if blas:
            buffers = (packed(x[None], on_device, pad=1) for x in (a, b))
            return _blas_case(routine, ["L", "L" if lower else "U", "N", "N"], b.shape, 1, *buffers)
        flags = {"lower": lower, "side": "left", "alpha": 1, "unit_diagonal": False, "out": None}
        return Case(routine, {"a": a, "b": b, **flags}, dict.fromkeys("ab", Storage(on_device)))

    yield Landmark(partial(build, "ill", True), 248)
    if routine == "trsm" and not blas:
        yield Landmark(partial(build, "well", False), WIDEST_SOLVE + 1)
