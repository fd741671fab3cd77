"""Judging a triangular solve or product."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpulinalg._dtypes import HostArray
from gpulinalg._ops.shapes import solution_shape
from gpulinalg.conformance import oracles
from gpulinalg.conformance._buffers import as_flagged, matrix_in
from gpulinalg.conformance._case import Case
from gpulinalg.conformance._factor_judge import judge_solution
from gpulinalg.conformance._family import Verdict, require_shape
from gpulinalg.conformance._product_judge import Product, judge_product

# Takes the triangle, B, alpha, whether it is on the left, the result, and whether it is ours.
_Judge = Callable[[HostArray, HostArray, complex, bool, HostArray, bool], Verdict]


def trsm(
    a: HostArray, b: HostArray, alpha: complex, left: bool, x: HostArray, ours: bool
) -> Verdict:
    if alpha == 0:
        return trmm(a, b, alpha, left, x, ours)
    if b.ndim == 1:
        b, x = b[:, None], x[..., None]
    elif not left:
        b, x = b.mT, x.mT
    return judge_solution(x, a if left else a.mT, b, alpha)


def trmm(
    a: HostArray, b: HostArray, alpha: complex, left: bool, x: HostArray, ours: bool
) -> Verdict:
    return judge_product(Product(*((a, b) if left else (b, a)), alpha, 0, None), x, False, ours)


def operation(judge: _Judge, case: Case, result: HostArray, ours: bool) -> Verdict:
    given, left = case.arguments, case.arguments["side"] == "left"
    a = oracles.triangle(given["a"], lower=given["lower"], unit_diagonal=given["unit_diagonal"])
    require_shape("The result", result, solution_shape("", a.shape, given["b"].shape, left))
    return judge(a, given["b"], given["alpha"], left, result, ours)


def _block(given: Any, flat: HostArray) -> HostArray:
    return matrix_in(flat, given["m"], given["n"], given["ldb"])


def in_blas_order(judge: _Judge, case: Case, buffer: HostArray, ours: bool) -> Verdict:
    given, left = case.arguments, case.arguments["side"] in "Ll"
    n = given["m" if left else "n"]
    stored = matrix_in(given["a"], n, n, given["lda"])
    a = oracles.triangle(stored, lower=given["uplo"] in "Ll", unit_diagonal=given["diag"] in "Uu")
    b, x = _block(given, given["b"]), _block(given, buffer)
    return judge(as_flagged(given["transa"], a), b, given["alpha"], left, x, ours)


def written(case: Case) -> HostArray:
    mask = np.zeros(len(case.arguments["b"]), bool)
    _block(case.arguments, mask)[...] = True
    return mask
