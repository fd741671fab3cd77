"""Judging a product, and saying what a wrong one looks like."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpulinalg._dtypes import HostArray, is_single
from gpulinalg._ops.product_plan import result_shape
from gpulinalg.conformance import oracles
from gpulinalg.conformance._buffers import as_flagged, matrices_in
from gpulinalg.conformance._case import Case
from gpulinalg.conformance._family import Verdict, element, first_of, require_shape
from gpulinalg.conformance._rounding import element_ratios, reference_product
from gpulinalg.conformance._values import differs


class Product(NamedTuple):
    a: HostArray
    b: HostArray
    alpha: complex
    beta: complex
    before: HostArray | None


def judge_gemm(case: Case, result: HostArray, ours: bool) -> Verdict:
    product = Product(*(case.arguments[name] for name in ("a", "b", "alpha", "beta", "out")))
    require_shape("The result", result, result_shape(product.a.shape, product.b.shape))
    return judge_product(product, result, case.exact, ours)


def _operand(case: Case, name: str, flat: HostArray) -> HostArray:
    """op(A), op(B) or C, as a view of a buffer unless it is conjugated."""
    given = case.arguments
    flag = given.get(f"trans{name}", "N")
    sizes = [given[size] for size in {"a": "mk", "b": "kn", "c": "mn"}[name]]
    rows, columns = sizes if flag in "Nn" else sizes[::-1]
    shape = given.get("batch_count", 1), rows, columns
    matrices = matrices_in(flat, shape, given[f"ld{name}"], given.get(f"stride_{name}", 0))
    return as_flagged(flag, matrices if "batch_count" in given else matrices[0])


def judge_blas_gemm(case: Case, buffer: HostArray, ours: bool) -> Verdict:
    a, b, c = (_operand(case, name, case.arguments[name]) for name in "abc")
    product = Product(a, b, case.arguments["alpha"], case.arguments["beta"], c)
    return judge_product(product, _operand(case, "c", buffer), case.exact, ours)


def written_by_blas_gemm(case: Case) -> HostArray:
    written = np.zeros(len(case.arguments["c"]), bool)
    _operand(case, "c", written)[...] = True
    return written


def judge_product(product: Product, result: HostArray, exact: bool, ours: bool) -> Verdict:
    ratios = element_ratios(result, *product, random_data=ours)
    ratio = float(ratios.max(initial=0))
    if ratio < oracles.PRODUCT_LIMIT and not (exact and ratio):
        return Verdict(ratio)
    wrong = ratios > 0 if exact else ratios >= oracles.PRODUCT_LIMIT
    at, reference = first_of(ratios == ratio), reference_product(*product)
    reason = f"{element(at).capitalize()} is {result[at]!s}, but must be "
    reason += str(reference[at].astype(result.dtype))
    if np.isfinite(ratio) and exact:
        reason += " exactly, since the operands are integers"
    elif np.isfinite(ratio):
        reason += f": the error is {ratio:.3g} times what rounding can explain"
    count = np.count_nonzero(wrong)
    reason += f" ({count} of {wrong.size} elements are wrong)." if count > 1 else "."
    return Verdict(ratio, f"{reason} {_likely_cause(product, result, exact, at)}".strip())


def _likely_cause(product: Product, result: HostArray, exact: bool, at: tuple[int, ...]) -> str:
    a, _, alpha, beta, before = product

    def explains(mistaken: Product) -> bool:
        ratio = oracles.product_ratio(result, *mistaken, random_data=True)
        return ratio == 0 if exact else ratio < oracles.PRODUCT_LIMIT

    if before is not None and not differs(result, before)[at]:
        return "It was never written."
    if np.isnan(result[at]):
        padding = "check the leading dimensions and strides, and that they follow the transposes."
        if alpha == 0 and np.isnan(a).any():
            return "The operands hold NaN, which alpha=0 must not read."
        if before is not None and beta == 0:
            return (
                "The output held NaN before the call, which beta=0 must not read. So does all "
                f"padding, so also {padding}"
            )
        return f"Only padding holds NaN, so it was read: {padding}"
    for mistake, mistaken in _mistakes(product).items():
        if explains(mistaken):
            return f"It is as if {mistake}."
    for dropped, shorter in _shorter_sums(product, result, at):
        if explains(shorter):
            return f"It is as if the sum lacked its last terms: {dropped} or so, of {a.shape[-1]}."
    reference, single = reference_product(*product), is_single(result.dtype)
    if abs(result - reference).max() < (2e-3 if single else 1e-6) * abs(reference).max():
        lower = "TF32 or half precision" if single else "single precision"
        return f"An error of this size is typical of {lower} somewhere inside."
    return ""


def _mistakes(product: Product) -> dict[str, Product]:
    a, b, alpha, beta, before = product
    mistakes = {
        "a conjugate of the first operand were lost or added": product._replace(a=a.conj()),
        "a conjugate of the second operand were lost or added": product._replace(b=b.conj()),
        "both operands were conjugated": product._replace(a=a.conj(), b=b.conj()),
        "the scalars lost their imaginary parts": Product(a, b, alpha.real, beta.real, before),
        "beta were 0": product._replace(beta=0),
        "alpha were 1": product._replace(alpha=1),
    }
    if before is not None:
        mistakes["beta were 1"] = product._replace(beta=1)
    if a.ndim > 1 and a.shape == a.mT.shape:
        mistakes["the first operand were transposed"] = product._replace(a=a.mT)
    if b.ndim > 1 and b.shape == b.mT.shape:
        mistakes["the second operand were transposed"] = product._replace(b=b.mT)
    return mistakes


def _shorter_sums(
    product: Product, result: HostArray, at: tuple[int, ...]
) -> Iterator[tuple[int, Product]]:
    """The few counts of dropped terms that best explain one element, each with its product."""
    a, b, alpha, beta, before = product
    if a.ndim != b.ndim or a.ndim < 2 or a.shape[:-2] != b.shape[:-2] or not result.any():
        return
    terms = a[at[:-1]].astype(complex) * b[at[:-2]][:, at[-1]]
    missing = reference_product(*product)[at] - result[at]
    mismatch = abs(alpha * np.cumsum(terms[:0:-1]) - missing)
    for dropped in (np.argsort(mismatch, kind="stable")[:8] + 1).tolist():
        yield dropped, Product(a[..., :-dropped], b[..., :-dropped, :], alpha, beta, before)
