"""Judging gram, syrk, herk, norm, vdot and trace as the sums of products that they are."""

import numpy as np

from gpulinalg._dtypes import HostArray
from gpulinalg.conformance import oracles
from gpulinalg.conformance._buffers import as_flagged, matrix_in, square_in
from gpulinalg.conformance._case import Case
from gpulinalg.conformance._family import Verdict, element, first_of, require_shape
from gpulinalg.conformance._product_judge import Product, judge_product
from gpulinalg.conformance._rounding import widened


def judge_gram(case: Case, result: HostArray, ours: bool) -> Verdict:
    a, alpha, beta, out = (case.arguments[name] for name in ("a", "alpha", "beta", "out"))
    require_shape("The result", result, (*a.shape[:-2], a.shape[-1], a.shape[-1]))
    before = oracles.hermitian(out, lower=True) if beta else out
    verdict = judge_product(Product(a.mT.conj(), a, alpha, beta, before), result, case.exact, ours)
    if ours and not verdict.reason and (uneven := result != result.mT.conj()).any():
        return Verdict(
            np.inf, f"The result is not exactly Hermitian at {element(first_of(uneven))}."
        )
    return verdict


def judge_herk(case: Case, buffer: HostArray, ours: bool) -> Verdict:
    given = case.arguments
    n, k, trans, lower = given["n"], given["k"], given["trans"], given["uplo"] in "Ll"
    rows, columns = (n, k) if trans in "Nn" else (k, n)
    a = as_flagged(trans, matrix_in(given["a"], rows, columns, given["lda"]))
    before, result = (
        oracles.hermitian(square_in(case, "c", flat), lower=lower) for flat in (given["c"], buffer)
    )
    result[np.diag_indices(n)] = square_in(case, "c", buffer).diagonal()
    product = Product(a, a.T.conj(), given["alpha"], given["beta"], before)
    return judge_product(product, result, case.exact, ours)


def judge_norm(case: Case, result: HostArray, ours: bool) -> Verdict:
    a, axis = case.arguments["a"], case.arguments["axis"]
    sizes = abs(widened(0, a)[0])
    largest = sizes.max(axis, keepdims=True, initial=0)
    scaled = sizes / np.where(largest > 0, largest, 1)
    reference = np.asarray(np.sqrt(np.square(scaled).sum(axis)) * largest.squeeze(axis))
    require_shape("The result", result, reference.shape)
    terms, limits = a.size // max(result.size, 1), np.finfo(a.dtype)
    growth = min(terms + 2, 8 * terms**0.5 + 2) if ours else terms + 2
    ratios = np.nan_to_num(
        abs(result - reference) / (growth * limits.eps * reference + limits.tiny), nan=np.inf
    )
    ratio = float(ratios.max(initial=0))
    if ratio < oracles.PRODUCT_LIMIT:
        return Verdict(ratio)
    at = first_of(np.asarray(ratios >= oracles.PRODUCT_LIMIT))
    wanted = reference[at].astype(result.dtype)
    reason = f"{element(at).capitalize()} is {result[at]!s}, but must be {wanted!s}."
    lost = result[at] in (0, np.inf)
    return Verdict(ratio, reason + " The squares have left the type's range: scale first." * lost)


def judge_vdot(case: Case, result: HostArray, ours: bool) -> Verdict:
    a, b = (case.arguments[name].ravel() for name in "ab")
    require_shape("The result", result, ())
    return judge_product(Product(a.conj(), b, 1, 0, None), result, case.exact, ours)


def judge_trace(case: Case, result: HostArray, ours: bool) -> Verdict:
    diagonal = case.arguments["a"].diagonal(0, -2, -1)
    require_shape("The result", result, diagonal.shape[:-1])
    ones = np.ones(diagonal.shape[-1], diagonal.dtype)
    return judge_product(Product(diagonal, ones, 1, 0, None), result, case.exact, ours)
