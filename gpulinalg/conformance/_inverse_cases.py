"""Cases for trtri and its form in LAPACK order."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from hypothesis import strategies as st

from gpulinalg._backends.cuda.kernels.triangular_plan import SMALL_SIZES
from gpulinalg._backends.jobs import WIDEST_SOLVE
from gpulinalg._dtypes import BLAS_TYPES, DType, HostArray, is_single
from gpulinalg._layout import Shape
from gpulinalg.conformance import _draws as draws
from gpulinalg.conformance._buffers import Buffer, draw_buffer, draw_flag, packed
from gpulinalg.conformance._case import Case
from gpulinalg.conformance._draws import Options, among, one_in
from gpulinalg.conformance._family import Landmark
from gpulinalg.conformance._matrices import kernel_factor, one_triangle
from gpulinalg.conformance._storage import Storage
from gpulinalg.conformance._values import phases, powers_of_two, random

# Both sides of the size of each of our kernels, and of their panels' edges.
SIZES = among(*sorted([*draws.SHORT, *draws.LONG, *draws.edges(*SMALL_SIZES, 96)]), 0)


def _poisoned(matrices: HostArray, dtype: DType, lower: bool, unit: bool) -> HostArray:
    """From lower triangles, with sentinels wherever a routine must not look."""
    if unit:
        matrices = matrices / matrices.diagonal(0, -2, -1)[..., None, :]
    return one_triangle((matrices if lower else matrices.mT).astype(dtype), lower, unit)


def triangles(
    rng: np.random.Generator,
    shape: Shape,
    dtype: DType,
    lower: bool,
    unit: bool,
    kind: str = "well",
) -> HostArray:
    """Of the `kind` "well" conditioned, widely "scaled", or "ill" conditioned."""
    n, vector = shape[-1], shape[:-1]
    if kind == "ill":
        matrices = kernel_factor(n, dtype) * phases(rng, vector, dtype)[..., None]
    else:
        matrices = np.tril(random(rng, shape, dtype), -1) / (3 * np.sqrt(max(n, 1)))
        diagonal = phases(rng, vector, dtype) * (1 + rng.random(vector))
        matrices = matrices + diagonal[..., None] * np.eye(n)
    if kind == "scaled":
        matrices = matrices * powers_of_two(rng, vector, dtype)[..., None, :]
    return _poisoned(matrices, dtype, lower, unit)


def draw_triangles(
    draw: st.DrawFn, shape: Shape, dtype: DType, lower: bool, unit: bool, options: Options
) -> tuple[HostArray, bool, str]:
    """The matrices, whether they are ill conditioned, and the error that they must raise."""
    kind = draw(draws.conditionings)
    matrices = triangles(draw(draws.rngs), shape, dtype, lower, unit, kind)
    row = None if unit else draws.draw_fault(draw, matrices, options)
    if row is not None:
        matrices[..., row, row] = 0
    return matrices, kind == "ill", "" if row is None else "SingularMatrixError"


@st.composite
def trtri_cases(draw: st.DrawFn, dtype: DType, options: Options) -> Case:
    n, lower, unit = draw(SIZES), not draw(st.booleans()), draw(one_in(3))
    batch = draws.draw_batch(draw, n, options)
    a, ill, raises = draw_triangles(draw, (*batch, n, n), dtype, lower, unit, options)
    arguments = {"a": a, "lower": lower, "unit_diagonal": unit}
    storages = draws.storages_for(draw, arguments, options)
    draws.draw_out(draw, arguments, storages, options, a.shape, alias="a")
    return Case("trtri", arguments, storages, ill_conditioned=ill, raises=raises)


def _lapack_case(uplo: str, diag: str, n: int, a: Buffer, ill: bool, raises: str = "") -> Case:
    arguments = {"uplo": uplo, "diag": diag, "n": n, "a": a.flat, "lda": a.ld}
    routine = f"{BLAS_TYPES[a.flat.dtype].letter}trtri"
    return Case(routine, arguments, {"a": a.storage}, ill_conditioned=ill, raises=raises)


@st.composite
def lapack_trtri_cases(draw: st.DrawFn, dtype: DType, options: Options) -> Case:
    n = draw(SIZES)
    uplo, diag = draw_flag(draw, "LU", options), draw_flag(draw, "NNU", options)
    a, ill, raises = draw_triangles(draw, (1, n, n), dtype, uplo in "Ll", diag in "Uu", options)
    buffer = draw_buffer(draw, a, options)
    if draws.draw_refused(draw, options):
        buffer, raises = buffer._replace(ld=n - 1), "ArgumentError"
    return _lapack_case(uplo, diag, n, buffer, ill, raises)


def landmarks(dtype: DType, options: Options, lapack: bool = False) -> Iterator[Landmark]:
    on_device = options.landmarks_on_device

    def build(lower: bool, ill: bool, n: int) -> Case:
        if ill:
            a = _poisoned(kernel_factor(n, dtype), dtype, lower, unit=False)
        else:
            a = triangles(np.random.default_rng(0), (n, n), dtype, lower, unit=False)
        if lapack:
            return _lapack_case("L" if lower else "U", "N", n, packed(a[None], on_device), ill)
        arguments = {"a": a, "lower": lower, "unit_diagonal": False, "out": None}
        return Case("trtri", arguments, {"a": Storage(on_device)}, ill_conditioned=ill)

    for n in () if is_single(dtype) else (128, 496):
        for lower in (True, False):
            yield Landmark(partial(build, lower, True), n)
    largest = 513 if lapack else WIDEST_SOLVE + 1  # the first that we take in blocks
    for n, lower in ((496, dtype.kind != "c"), (largest, dtype.kind == "c")):
        yield Landmark(partial(build, lower, False), n)
