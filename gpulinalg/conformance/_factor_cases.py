"""Cases for cholesky, potrf, eigh, qr, svd, solve and inv."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from hypothesis import strategies as st

from gpulinalg._dtypes import BLAS_TYPES, DType, HostArray
from gpulinalg._layout import Shape
from gpulinalg._ops.orthogonal import LEAST_ROWS
from gpulinalg.conformance import _draws as draws
from gpulinalg.conformance import _matrices
from gpulinalg.conformance._buffers import Buffer, draw_buffer, draw_flag, packed
from gpulinalg.conformance._case import Case
from gpulinalg.conformance._draws import Options, among, one_in
from gpulinalg.conformance._family import Landmark
from gpulinalg.conformance._inverse_cases import SIZES
from gpulinalg.conformance._product_cases import HEIGHTS, widths
from gpulinalg.conformance._storage import Storage
from gpulinalg.conformance._values import random

_ITERATED_SIZES = among(*draws.SHORT, 23, 24, *draws.edges(64), 100, 160, 0)


def _draw_square(draw: st.DrawFn, options: Options, sizes: st.SearchStrategy[int] = SIZES) -> Shape:
    n = draw(sizes)
    return (*draws.draw_batch(draw, n, options), n, n)


def _draw_definite(
    draw: st.DrawFn, shape: Shape, dtype: DType, lower: bool, options: Options, kind: str = ""
) -> tuple[HostArray, str]:
    """One triangle of the matrices, and the error that they must raise."""
    kind = kind or draw(draws.conditionings)
    a = _matrices.definite(draw(draws.rngs), shape, dtype, kind)
    if (row := draws.draw_fault(draw, a, options)) is not None:
        a[..., row, row] = draw(among(-1, np.nan))
    return _matrices.one_triangle(a, lower), "NotPositiveDefiniteError" * (row is not None)


@st.composite
def cholesky_cases(draw: st.DrawFn, dtype: DType, options: Options) -> Case:
    shape, lower = _draw_square(draw, options), not draw(st.booleans())
    a, raises = _draw_definite(draw, shape, dtype, lower, options)
    arguments = {"a": a, "lower": lower}
    storages = draws.storages_for(draw, arguments, options)
    draws.draw_out(draw, arguments, storages, options, shape, alias="a")
    return Case("cholesky", arguments, storages, raises=raises)


def _potrf_case(uplo: str, n: int, a: Buffer, raises: str = "") -> Case:
    routine = f"{BLAS_TYPES[a.flat.dtype].letter}potrf"
    return Case(
        routine, {"uplo": uplo, "n": n, "a": a.flat, "lda": a.ld}, {"a": a.storage}, raises=raises
    )


@st.composite
def potrf_cases(draw: st.DrawFn, dtype: DType, options: Options) -> Case:
    n, uplo = draw(SIZES), draw_flag(draw, "LU", options)
    a, raises = _draw_definite(draw, (1, n, n), dtype, uplo in "Ll", options)
    buffer = draw_buffer(draw, a, options)
    if draws.draw_refused(draw, options):
        buffer, raises = buffer._replace(ld=n - 1), "ArgumentError"
    return _potrf_case(uplo, n, buffer, raises)


@st.composite
def eigh_cases(draw: st.DrawFn, dtype: DType, options: Options) -> Case:
    shape, lower = _draw_square(draw, options, _ITERATED_SIZES), not draw(st.booleans())
    kinds = "normal", "normal", "repeated", "clustered", "scaled", *draws.extreme_kinds(options)
    kind = draw(among(*kinds))
    a = _matrices.one_triangle(_matrices.hermitian(draw(draws.rngs), shape, dtype, kind), lower)
    b, raises, subset = None, "", None
    if draw(one_in(3)):
        b, raises = _draw_definite(draw, shape, dtype, lower, options, "well")
    elif (row := draws.draw_fault(draw, a, options)) is not None:
        a[..., row, row], raises = draw(among(np.nan, np.inf)), "ConvergenceError"
    if shape[-1] and draw(one_in(4)):
        subset = sorted(draws.draw_index(draw, shape[-1]) for _ in range(2))
    flags = {"lower": lower, "eigvals_only": draw(one_in(4)), "subset_by_index": subset}
    arguments = {"a": a, "b": b, **flags}
    return Case("eigh", arguments, draws.storages_for(draw, arguments, options), raises=raises)


def _draw_general(draw: st.DrawFn, dtype: DType, options: Options, may_be_tall: bool) -> HostArray:
    """Of any shape, conditioning and rank."""
    if may_be_tall and draw(one_in(4)):
        shape: Shape = draw(among(*draws.edges(LEAST_ROWS), *HEIGHTS)), draw(widths(dtype))
    else:
        m, n = draw(_ITERATED_SIZES), draw(_ITERATED_SIZES)
        shape = (*draws.draw_batch(draw, max(m, n), options), m, n)
    kinds = "normal", "normal", "scaled", "graded", "ill", "low rank", *draws.extreme_kinds(options)
    return _matrices.general(draw(draws.rngs), shape, dtype, draw(among(*kinds)))


@st.composite
def qr_cases(draw: st.DrawFn, dtype: DType, options: Options) -> Case:
    arguments = {"a": _draw_general(draw, dtype, options, may_be_tall=True)}
    return Case("qr", arguments, draws.storages_for(draw, arguments, options))


@st.composite
def svd_cases(draw: st.DrawFn, dtype: DType, options: Options) -> Case:
    full, vectors = draw(st.booleans()), not draw(one_in(4))
    a = _draw_general(draw, dtype, options, may_be_tall=not full)
    if (row := draws.draw_fault(draw, a, options)) is not None:
        a[..., 0, row] = draw(among(np.nan, np.inf))
    arguments = {"a": a, "full_matrices": full, "compute_uv": vectors}
    raises = "ConvergenceError" * (row is not None)
    return Case("svd", arguments, draws.storages_for(draw, arguments, options), raises=raises)


@st.composite
def _lu_cases(draw: st.DrawFn, routine: str, dtype: DType, options: Options) -> Case:
    """`routine` is "solve" or "inv"."""
    shape, rng = _draw_square(draw, options), draw(draws.rngs)
    a = _matrices.general(rng, shape, dtype, draw(among("normal", "normal", "scaled", "graded")))
    if shape[-1] > 1 and draw(one_in(3)):  # Elimination must then exchange rows.
        a[..., 0, 0] = 0
    if (column := draws.draw_fault(draw, a, options)) is not None:
        a[..., column] = 0
    arguments = {"a": a}
    if routine == "solve":
        batch = draw(among(shape[:-2], (), (3, *shape[:-2]))) * (not options.matrices_only)
        is_vector = not options.matrices_only and draw(one_in(6))
        sides = (shape[-1],) if is_vector else (*batch, shape[-1], draw(draws.lengths))
        b = random(rng, sides, dtype)
        # Only a solution that is small beside the inverse exposes an unstable method.
        arguments["b"] = a @ b if draw(st.booleans()) and not is_vector else b
    has_work = all(x.size for x in arguments.values())
    raises = "SingularMatrixError" * (column is not None and has_work)
    return Case(routine, arguments, draws.storages_for(draw, arguments, options), raises=raises)


solve_cases, inv_cases = partial(_lu_cases, "solve"), partial(_lu_cases, "inv")


def _landmark(routine: str, dtype: DType, on_device: bool, kind: str, size: int) -> Case:
    rng, square = np.random.default_rng(0), (size, size)
    arguments: dict[str, Any]
    if routine in ("cholesky", "potrf"):
        a = _matrices.one_triangle(_matrices.definite(rng, square, dtype, kind), lower=True)
        if routine == "potrf":
            return _potrf_case("L", size, packed(a[None], on_device, pad=1))
        arguments = {"a": a, "lower": True, "out": None}
    elif routine == "eigh":
        flags = {"lower": True, "eigvals_only": False, "subset_by_index": None}
        arguments = {"a": _matrices.hermitian(rng, square, dtype, kind), "b": None, **flags}
    elif routine == "svd":
        a = _matrices.general(rng, square, dtype, kind)
        arguments = {"a": a, "full_matrices": True, "compute_uv": True}
    else:
        arguments = {"a": _matrices.general(rng, (size, 8), dtype, kind)}
    return Case(routine, arguments, {"a": Storage(on_device)})


_LANDMARKS = {
    "cholesky": [("ill", 496)],
    "potrf": [("ill", 248)],
    "eigh": [("clustered", 248)],
    "svd": [("low rank", 161)],
    "qr": [("graded", 70_001), ("ill", 20_001), ("low rank", 20_001)],
}


def landmarks(routine: str, dtype: DType, options: Options) -> Iterator[Landmark]:
    for kind, size in _LANDMARKS.get(routine, ()):
        yield Landmark(partial(_landmark, routine, dtype, options.landmarks_on_device, kind), size)
