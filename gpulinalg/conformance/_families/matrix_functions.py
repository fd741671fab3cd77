"""The cases and judges of expm, polar and matrix_power."""

import numpy as np
from hypothesis import strategies as st

from gpulinalg._base import tuning
from gpulinalg._base.dtypes import DType, HostArray
from gpulinalg.conformance import oracles
from gpulinalg.conformance._engine import draws, matrices
from gpulinalg.conformance._engine.case import Case
from gpulinalg.conformance._engine.draws import Options, among
from gpulinalg.conformance._engine.family import Family, Verdict, always, require_shape
from gpulinalg.conformance._engine.rounding import factor_size, one_norm, widened
from gpulinalg.conformance._engine.routes import FEW, NORMAL, TALL, Arguments, Route, along
from gpulinalg.conformance._engine.values import random
from gpulinalg.conformance._families.factors import (
    ITERATED_SIZES,
    draw_general,
    draw_square,
    frobenius,
    in_double,
    judge_errors,
    require_finite,
    unit_scales,
)

_LIMIT = oracles.FACTOR_LIMIT
# These lie between the norms at which scaling and squaring changes its degree, and past them.
_NORMS = np.array([0.01, 0.2, 0.9, 2, 5, 12, 60])
_TAYLOR_TERMS = 17  # At a norm of 1/2, the next is under 2^-64.
_PADE_REACH = 5.4  # the norm past which the approximant of degree 13 needs squarings


def _with_norms(a: HostArray, norms: HostArray) -> HostArray:
    """Scale the matrices of a batch to each of the 1-norms in turn."""
    wide = a * unit_scales(a)
    factors = np.resize(norms, a.shape[:-2]) / np.maximum(one_norm(wide), 0.5)
    return np.asarray(wide * factors[..., None, None], a.dtype)


@st.composite
def _expm_cases(draw: st.DrawFn, dtype: DType, options: Options) -> Case:
    a = random(draw(draws.rngs), draw_square(draw, options, ITERATED_SIZES), dtype)
    kinds = {"any": a, "skew": a - a.mT.conj(), "stiff": -a @ a.mT.conj(), "triangle": np.triu(a)}
    a = _with_norms(kinds[draw(among(*kinds))], np.roll(_NORMS, -draw(st.integers(0, 6))))
    return draws.laid_out(draw, "expm", {"a": a}, options)


def _root_of_exponential(a: HostArray) -> HostArray:
    """Return e^(A / 2) in higher precision, by Taylor's series and squaring."""
    (wide,) = widened((_TAYLOR_TERMS + 8) * a.size * a.shape[-1], a)
    halvings = np.maximum(np.frexp(one_norm(a))[1], 0)[..., None, None]
    small, identity = wide / 2.0 ** (halvings + 1), np.eye(a.shape[-1])
    total = np.zeros_like(small) + identity
    for term in range(_TAYLOR_TERMS, 0, -1):
        total = identity + small @ total / term
    for step in range(halvings.max(initial=0)):
        total = np.where(step < halvings, total @ total, total)
    return np.asarray(total)


def judge_expm(case: Case, result: HostArray, ours: bool) -> Verdict:
    """A + E changes e^A by the integral of e^(t A) E e^((1 - t) A), taken here at t = 1/2."""
    a = case.arguments["a"]
    require_shape("The result", result, a.shape)
    root = _root_of_exponential(a)
    # Padé's numerator and denominator each cancel to one part in e^||A||, up to their reach.
    reach = np.minimum(one_norm(a), _PADE_REACH)
    size = a.shape[-1] + 2 * np.exp(reach) / (1 + reach)
    scale = size * (1 + one_norm(a)) * one_norm(root) ** 2
    return judge_errors({"||X - e^A||": (one_norm(result - root @ root), scale)}, 1, result)


@st.composite
def _polar_cases(draw: st.DrawFn, dtype: DType, options: Options) -> Case:
    side = draw(among("right", "left"))
    a = draw_general(draw, dtype, options, may_be_tall=side == "right")
    return draws.laid_out(draw, "polar", {"a": a, "side": side}, options)


def judge_polar(case: Case, result: tuple[HostArray, HostArray], ours: bool) -> Verdict:
    (a, side), (u, p) = case.arguments.values(), result
    require_shape("u", u, a.shape)
    order = a.shape[-1 if side == "right" else -2]
    require_shape("p", p, (*a.shape[:-2], order, order))
    require_finite(u, p)
    scales = unit_scales(a)
    wide, factor, q = a * scales, p * scales, in_double(u)
    product = q @ factor if side == "right" else factor @ q
    gram = q.mT.conj() @ q if a.shape[-2] >= a.shape[-1] else q @ q.mT.conj()
    norm = frobenius(wide)
    errors = {
        "||U P - A||" if side == "right" else "||P U - A||": (frobenius(product - wide), norm),
        "||U^H U - I||": (one_norm(gram - np.eye(gram.shape[-1])), 1),
        "||P - P^H||": (frobenius(factor - factor.mT.conj()), norm),
        "A negative eigenvalue of P": (-np.linalg.eigvalsh(factor).min(-1, initial=0), norm),
    }
    # It counts in eps as the SVD does, and U is the product of two of that one's factors.
    return judge_errors(errors, 4 * factor_size(a.shape), u, p)


@st.composite
def _power_cases(draw: st.DrawFn, dtype: DType, options: Options) -> Case:
    shape, rng = draw_square(draw, options, ITERATED_SIZES), draw(draws.rngs)
    # Near a unitary matrix, ||A||^n is not far over ||A^n||, so the bound is sharp.
    a = np.linalg.qr(random(rng, shape, dtype)).Q
    a += matrices.general(rng, shape, dtype, "normal") / (30 * max(shape[-1], 1) ** 0.5)
    power = draw(among(2, 3, 0, 1, 4, 5, 6, 7, 8, 13, 31, -1, -2, -3, -6))
    return draws.laid_out(draw, "matrix_power", {"a": a, "n": power}, options)


def judge_power(case: Case, result: HostArray, ours: bool) -> Verdict:
    """Each of the |n| factors adds its own error, and an inverse's is cond(A) times as large."""
    a, power = case.arguments.values()
    require_shape("The result", result, a.shape)
    if not a.size:
        return Verdict()
    base = np.linalg.inv(in_double(a)) if power < 0 else in_double(a)
    values = np.linalg.svdvals(base)
    scale = abs(power) * frobenius(base) * values[..., 0] ** max(abs(power) - 1, 0)
    if power < 0:
        scale = scale * values[..., 0] / values[..., -1]
    error = frobenius(result - np.linalg.matrix_power(base, abs(power)))
    return judge_errors({"||X - A^n||": (error, scale)}, a.shape[-1], result)


def _with_side(a: HostArray, side: str = "right") -> Arguments:
    return {"a": a, "side": side}


_SQUARE = [Route(24), Route(3, batch=600)], [Route(40, batch=150), Route(300, NORMAL, alone=True)]
EXPM = Family(
    _expm_cases,
    judge_expm,
    _LIMIT,
    along("expm", *_SQUARE, complete=lambda a: {"a": _with_norms(a, _NORMS[::-1])}),
    positional=1,
)
POLAR = Family(
    _polar_cases,
    judge_polar,
    _LIMIT,
    along(
        "polar",
        [Route(24), Route(9, rows=40, keywords={"side": "left"}), Route(3, batch=600)],
        [
            Route(65, rows=48),
            Route(100, FEW, alone=True),
            Route(8, TALL, tuning.MIN_TALL_ROWS, alone=True),
            Route(tuning.MAX_BATCHED_N + 8, ("low rank",), alone=True),
        ],
        complete=_with_side,
    ),
    positional=1,
    results=always("same", "same"),
)
MATRIX_POWER = Family(
    _power_cases,
    judge_power,
    _LIMIT,
    along("matrix_power", *_SQUARE, complete=lambda a: {"a": _with_norms(a, np.ones(1)), "n": 5}),
    positional=2,
)
