"""The judges of least squares, kept factors, matrix functions and contractions.

Each passes SciPy, and catches SciPy with a fault planted in it.
"""

import importlib.util
import re

import numpy as np
import pytest

from gpulinalg import conformance
from gpulinalg.conformance import Case
from gpulinalg.conformance._engine import search
from gpulinalg.conformance._engine.draws import Options
from gpulinalg.conformance._engine.routes import plain_storages
from gpulinalg.conformance._subjects.implementations import offers

FAULTS = {}


def fault(routine, words):
    """Register a function that gets the sound routine, and then that routine's arguments."""

    def register(function):
        FAULTS[function.__name__] = routine, function, words
        return function

    return register


def adjoint(x):
    return x.conj().mT


@fault("lstsq", "least norm")
def basic_solution(sound, a, b, *, rcond):
    x, *rest = sound(a, b, rcond=rcond)
    if a.ndim == b.ndim == 2 and a.size and rest[1] < a.shape[1]:
        x = x + np.linalg.svd(a).Vh[-1:].conj().T
    return x, *rest


@fault("lstsq", "range of A")
def normal_equations(sound, a, b, *, rcond):
    x, *rest = sound(a, b, rcond=rcond)
    if a.ndim == 2 and rest[1] == a.shape[1]:
        x = np.linalg.pinv(adjoint(a) @ a, 0) @ (adjoint(a) @ b)
    return x, *rest


@fault("lstsq", "rank")
def rcond_ignored(sound, a, b, *, rcond):
    return sound(a, b, rcond=None)


@fault("lstsq", "residuals")
def residuals_not_squared(sound, a, b, *, rcond):
    x, residuals, *rest = sound(a, b, rcond=rcond)
    return x, np.sqrt(residuals), *rest


@fault("pinv", "pseudo-inverse")
def noise_inverted(sound, a, *, rtol):
    return sound(a, rtol=rtol or 1e-30)


@fault("pinv", "pseudo-inverse")
def half_the_digits_dropped(sound, a, *, rtol):
    return sound(a, rtol=rtol or 1e-7)


@fault("matrix_rank", "rank")
def tol_taken_as_relative(sound, a, *, tol, rtol):
    return sound(a, tol=None, rtol=tol or rtol)


@fault("cond", "reciprocal")
def condition_of_the_transpose(sound, a, p):
    return sound(a.mT, p)


@fault("det", "sign")
def exchanges_not_counted(sound, a):
    return abs(sound(a)).astype(a.dtype)


@fault("slogdet", "logarithm")
def logarithm_of_the_product(sound, a):
    sign, log = sound(a)
    return sign, np.log(np.exp(log))


@fault("lu_factor", "counting from 0")
def pivots_from_one(sound, a):
    lu, piv = sound(a)
    return lu, piv + 1


@fault("lu_solve", "residual")
def transpose_for_the_adjoint(sound, factors, b, *, trans):
    return sound(factors, b, trans=min(trans, 1))


@fault("cho_factor", "must be lower")
def flag_reversed(sound, a, *, lower):
    return sound(a, lower=lower)[0], not lower


@fault("cho_solve", "residual")
def factor_conjugated(sound, factor, b):
    return sound((factor[0].conj(), factor[1]), b)


@fault("pivoted_cholesky", "pivots' rows|diagonal")
def rows_left_in_pivot_order(sound, a, **limits):
    factor, piv, rank = sound(a, **limits)
    return factor[piv], piv, rank


@fault("pivoted_cholesky", "less the pivot")
def pivots_chosen_on_a_scaled_matrix(sound, a, *, tol, max_rank):
    if tol or max_rank or not len(a) or np.linalg.cond(a) > 1e6:
        return sound(a, tol=tol, max_rank=max_rank)
    scales = np.arange(1, len(a) + 1)[:, None]
    factor, piv, rank = sound(scales * a * scales.T, tol=None, max_rank=None)
    return factor / scales, piv, rank


@fault("pivoted_cholesky", "less tol")
def stops_early(sound, a, *, tol, max_rank):
    return sound(a, tol=tol or 1e-8 * abs(a).max(initial=0), max_rank=max_rank)


@fault("eig", "A V - V w")
def vectors_of_the_transpose(sound, a):
    return sound(a.mT)


@fault("eigvals", "sum")
def one_value_twice(sound, a):
    values = sound(a)
    values[..., -1:] = values[..., :1]
    return values


@fault("expm", r"X - e\^A")
def too_few_terms(sound, a):
    terms = np.eye(a.shape[-1]) + a + a @ a / 2 + a @ a @ a / 6 + a @ a @ a @ a / 24
    is_small = abs(a).sum(-2, keepdims=True).max(-1, keepdims=True, initial=0) < 0.02
    return np.where(is_small, terms, sound(a))


@fault("polar", "negative eigenvalue")
def both_factors_negated(sound, a, *, side):
    return tuple(-x for x in sound(a, side=side))


@fault("matrix_power", r"X - A\^n")
def adjoint_for_the_inverse(sound, a, n):
    return sound(adjoint(a) if n < 0 else a, abs(n))


@fault("tensordot", "must be")
def first_operand_conjugated(sound, a, b, *, axes):
    return sound(a.conj(), b, axes=axes)


@fault("einsum", "must")
def output_labels_sorted(sound, subscripts, *operands):
    inputs, arrow, output = subscripts.partition("->")
    return sound(inputs + arrow + "".join(sorted(output)), *operands)


@fault("qr_modes", "singular values")
def triangle_from_the_gram_matrix(sound, a, *, mode):
    if mode != "r" or not a.size:
        return sound(a, mode=mode)
    values, vectors = np.linalg.eigh(adjoint(a) @ a)
    root = np.sqrt(abs(values))[..., None] * adjoint(vectors)
    is_tall = a.shape[-2] >= a.shape[-1] and np.ptp(np.log2(abs(a).max(-2) + 1e-99)) < 4
    return sound(root if is_tall else a, mode=mode)


@fault("eigh_options", "A V - B V w|V - I")
def third_type_as_the_second(sound, a, b, *, type, **options):
    return sound(a, b, type=min(type, 2), **options)


@fault("eigh_options", "shape")
def interval_open_below(sound, a, b, *, subset_by_value, **options):
    return sound(a, b, subset_by_value=subset_by_value and [-np.inf, subset_by_value[1]], **options)


@fault("norm_orders", "norm's error")
def order_of_the_axes_ignored(sound, a, *, axis, **options):
    return sound(a, axis=tuple(sorted(axis)) if isinstance(axis, tuple) else axis, **options)


ROUTINES = list(dict.fromkeys(routine for routine, _, _ in FAULTS.values()))


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_caught_and_its_saved_case_replays(name, monkeypatch, tmp_path):
    monkeypatch.setattr(search, "_SHRINKING_SECONDS", 0)
    routine, planted, words = FAULTS[name]
    sound = conformance.find_implementation("scipy", routine)

    def wrong(*arguments, **options):
        return planted(sound, *arguments, **options)

    report = conformance.check(routine, wrong, dtypes="complex128", max_examples=100)
    assert not report.passed
    assert re.search(words, report.failure.reason), report
    with pytest.warns(UserWarning, match="neither imported nor copied"):
        case = conformance.load(report.failure.save(tmp_path)).case
    assert repr(case) == repr(report.failure.case)
    assert conformance.replay(case, wrong).failure.reason == report.failure.reason
    assert conformance.replay(case, sound).passed
    assert conformance.replay(case).passed


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])
@pytest.mark.parametrize("clip", [np.minimum, np.maximum])
def test_a_slogdet_that_leaves_the_range_is_caught_with_no_lucky_draw(clip, dtype, monkeypatch):
    monkeypatch.setattr(search, "_generate", lambda *_: None)
    end = np.log(np.finfo(dtype).max if clip is np.minimum else np.finfo(dtype).tiny)

    def clipped(a):
        sign, log = np.linalg.slogdet(a)
        return sign, clip(log, end)

    assert conformance.check("slogdet", np.linalg.slogdet, dtypes=dtype).passed
    report = conformance.check("slogdet", clipped, dtypes=dtype)
    assert "logarithm" in report.failure.reason


def host_case(routine, **arguments):
    return Case(routine, arguments, plain_storages(arguments, on_device=False))


@pytest.mark.parametrize(
    ("subscripts", "shapes", "shape"),
    [("i,j", [4, 0], (4, 0)), ("i,j->ji", [0, 4], (4, 0)), ("ij,jk", [(2, 0), (0, 3)], (2, 3))],
)
def test_an_empty_einsum_is_judged_with_no_write_past_a_buffer(
    subscripts, shapes, shape, monkeypatch
):
    """NumPy's stray write seldom crashes, so this forbids the calls that make it."""
    einsum = np.einsum

    def guarded(*arguments, **options):
        result = einsum(*arguments, **options)
        assert result.size or result.itemsize == 1
        return result

    monkeypatch.setattr(np, "einsum", guarded)
    a, b = (np.ones(x, complex) for x in shapes)
    case = host_case("einsum", subscripts=subscripts, a=a, b=b)
    assert conformance.replay(case).passed
    assert conformance.replay(case, lambda *_: np.zeros(shape, complex)).passed
    assert not conformance.replay(case, lambda *_: np.zeros(shape[::-1], complex)).passed
    assert conformance.replay(case, lambda *_: np.ones(shape, complex)).passed == (0 in shape)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("routine", "options"), [("det", {}), ("slogdet", {}), ("cond", {"p": 1}), ("cond", {"p": -1})]
)
def test_a_complex_matrix_is_judged_with_no_warning(routine, options):
    """Older NumPy gives such a matrix a complex condition number."""
    report = conformance.replay(host_case(routine, a=np.array([[2, 1j], [1, 3]]), **options))
    assert report.passed, report


@pytest.mark.slow
@pytest.mark.parametrize("routine", ROUTINES)
def test_scipy_passes(routine):
    implementation = conformance.find_implementation("scipy", routine)
    for matrices_only in (False, True):
        options = {"max_examples": 20 if matrices_only else 100, "matrices_only": matrices_only}
        report = conformance.check(routine, implementation, **options)
        assert report.passed, report


def peers_routine(peer, routine):
    if not importlib.util.find_spec(peer):
        pytest.skip(f"needs {peer}")
    return conformance.find_implementation(peer, routine)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("peer", "routine"), [(x, y) for x in ("cupy", "torch") for y in ROUTINES if offers(x, y)]
)
def test_a_peer_takes_a_plain_case(peer, routine):
    options = Options.of("", "float64", False, False, matrices_only=True, skip_empty=False)
    first = next(search.fixed_cases_of(routine, np.dtype(float), options))
    report = conformance.replay(first.build(5), peers_routine(peer, routine))
    assert report.passed, report


@pytest.mark.gpu
def test_pytorch_is_caught_on_a_deficient_rank():
    a = np.random.default_rng(0).standard_normal((30, 3))[:, [0, 1, 2, 0, 1]]
    case = host_case("lstsq", a=a, b=np.ones((30, 1)), rcond=None)
    assert not conformance.replay(case, peers_routine("torch", "lstsq")).passed
    assert conformance.replay(case).passed
