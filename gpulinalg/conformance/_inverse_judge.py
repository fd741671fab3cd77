"""Judging a triangular inverse."""

import numpy as np

from gpulinalg._dtypes import HostArray, is_single
from gpulinalg.conformance import oracles
from gpulinalg.conformance._buffers import square_in
from gpulinalg.conformance._case import Case
from gpulinalg.conformance._family import Verdict, element, first_of, require_shape
from gpulinalg.conformance._matrices import used_part
from gpulinalg.conformance._rounding import vendors_allowance


def judge_trtri(case: Case, result: HostArray, ours: bool) -> Verdict:
    a, lower, unit = (case.arguments[name] for name in ("a", "lower", "unit_diagonal"))
    require_shape("The result", result, a.shape)
    wanted = oracles.triangle(result, lower=lower, unit_diagonal=unit)
    stray = (result != wanted) & ~used_part(a.shape[-1], lower, unit)
    if stray.any():
        at = first_of(stray)
        place = "on a unit diagonal" if at[-1] == at[-2] else "in the other triangle"
        reason = f"{element(at).capitalize()}, {place}, is {result[at]} but must be {wanted[at]}."
        if np.isnan(result[at]):
            reason += " The input and a fresh out hold NaN there, which must not be read or left."
        return Verdict(
            np.inf, f"{reason} The matrix is {'lower' if lower else 'upper'} triangular."
        )
    return _judge(result, a, lower, unit, case.ill_conditioned)


def judge_lapack_trtri(case: Case, buffer: HostArray, ours: bool) -> Verdict:
    lower, unit = case.arguments["uplo"] in "Ll", case.arguments["diag"] in "Uu"
    inverse = oracles.triangle(square_in(case, "a", buffer), lower=lower, unit_diagonal=unit)
    a = square_in(case, "a", case.arguments["a"])
    return _judge(inverse, a, lower, unit, case.ill_conditioned)


def _judge(x: HostArray, a: HostArray, lower: bool, unit: bool, ill: bool) -> Verdict:
    a = oracles.triangle(a, lower=lower, unit_diagonal=unit)
    ratio = oracles.inverse_ratio(x, a)
    if ratio < oracles.INVERSE_LIMIT:
        return Verdict(ratio)
    if np.isnan(x).any():
        unread = f"the {'upper' if lower else 'lower'} triangle" + ", the unit diagonal" * unit
        return Verdict(
            ratio,
            f"{element(first_of(np.isnan(x))).capitalize()} is NaN. Only {unread}, the padding and "
            "a fresh out hold NaN, so one of those was read, or the element was never written.",
        )
    reason = (
        f"LAPACK's ratio ||X A - I|| / (n ||A|| ||X|| u) is {ratio:.3g} for the better of X A and "
        f"A X, and must be under {oracles.INVERSE_LIMIT:g}."
    )
    if np.array_equal(x, a):
        reason += " The matrix is unchanged, as if the other triangle had been inverted."
    elif oracles.inverse_ratio(x.conj(), a) < oracles.INVERSE_LIMIT:
        reason += " It is as if a conjugate were lost or added."
    elif ill and ratio < 2.0**24:
        reason += (
            " The triangle is ill conditioned, which exposes an unstable method, such as forming "
            "a block as -X11 A12 X22 with products alone. Substitution is stable."
        )
    elif not is_single(x.dtype) and ratio < 2.0**32:
        reason += " An error of this size is typical of single precision somewhere inside."
    return Verdict(ratio, reason, ill and ratio < vendors_allowance(a.shape[-1], a.dtype))
