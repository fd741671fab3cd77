"""det, slogdet, lu_factor, lu_solve, cho_factor and cho_solve, against NumPy and SciPy."""

import pickle

import numpy as np
import pytest
import scipy.linalg
from everyday import host, wide
from lu_checks import assert_factors, assert_solves, eps, routines_of, well_conditioned

import gpulinalg as gl
from gpulinalg._array.array import wrap
from gpulinalg._base import tuning
from gpulinalg._ops.linalg import lu_small
from gpulinalg.conformance._engine import hard_matrices as hard
from gpulinalg.conformance._engine.values import DTYPES, random

each_type = pytest.mark.parametrize("dtype", DTYPES, ids=str)
two_types = pytest.mark.parametrize("dtype", DTYPES[::3], ids=str)
SHAPES = [(1, 1), (70, 3, 3), (2, 3, 13, 13), (32, 32), *((2, n, n) for n in (64, 90, 128, 135))]
SMALL_MEMORY = 28 << 10  # A matrix of 90 x 90 then takes the panels.


@pytest.fixture(params=["kernels", "small memory", "usual", "without teams"])
def route(request, device, monkeypatch, _fresh_plans):
    """Each route in turn. With no GPU, the kernels are emulated."""
    if request.param == "small memory":
        pytest.importorskip("cuda.bindings")
        import emulator

        emulator.install(monkeypatch, gl.empty(0)._view.backend, SMALL_MEMORY)
    elif request.param == "kernels":
        request.getfixturevalue("teams")
    elif (request.param == "usual") != (device == "cpu"):
        pytest.skip("the same as another route on this device")
    elif request.param == "without teams":
        request.getfixturevalue("without_teams")


def hard_stack(build, *arguments):
    return np.stack([build(name, *arguments) for name in hard.NAMES])


def definite(rng, shape, dtype):
    a = well_conditioned(rng, shape, dtype)
    return a @ a.mT.conj()


@each_type
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_the_results_are_numpys_and_scipys(route, rng, dtype, shape):
    a = well_conditioned(rng, shape, dtype)
    (sign, logarithm), det, (lu, piv) = gl.slogdet(a), gl.det(a), gl.lu_factor(a)
    wanted, allowed = np.linalg.slogdet(wide(a)), 10 * shape[-1] * eps(dtype)
    assert (sign.dtype, logarithm.dtype, det.dtype) == (dtype, np.finfo(dtype).dtype, dtype)
    assert sign.shape == logarithm.shape == det.shape == shape[:-2]
    assert np.allclose(sign, wanted.sign, 0, allowed)
    assert np.allclose(logarithm, wanted.logabsdet, 0, allowed)
    assert np.allclose(det, np.linalg.det(wide(a)), allowed, 0)
    for at in np.ndindex(shape[:-2]):
        factors, pivots = scipy.linalg.lu_factor(a[at])
        assert np.array_equal(piv[at], pivots)
        assert np.allclose(lu[at], factors, 0, allowed)


@each_type
@pytest.mark.parametrize("n", [2, 13, *(pytest.param(n, marks=pytest.mark.slow) for n in (47, 90))])
def test_hard_matrices(route, rng, dtype, n):
    a = hard_stack(hard.general, n, n, dtype)
    (lu, piv), (sign, logarithm) = gl.lu_factor(a), gl.slogdet(a)
    for each in zip(a, lu, piv, strict=True):
        assert_factors(*each)
    pivots = wide(lu).diagonal(0, 1, 2) * np.where(piv == np.arange(n), 1, -1)
    with np.errstate(divide="ignore"):
        terms = np.log(abs(pivots))
    assert np.allclose(logarithm, terms.sum(axis=1), 8 * n * eps(dtype), 1000 * n * eps(dtype))
    assert np.allclose(sign, np.sign(pivots).prod(axis=1), 0, 8 * n * eps(dtype))

    x = random(rng, (n, 2), dtype)
    a = hard_stack(hard.invertible, n, dtype)
    factors = gl.lu_factor(a)
    for trans, matrix in enumerate((a, a.mT, a.mT.conj())):
        assert_solves(matrix, gl.lu_solve(factors, matrix @ x, trans=trans), matrix @ x)
    a = hard_stack(hard.definite, n, dtype)
    for lower in (False, True):
        assert_solves(a, gl.cho_solve(gl.cho_factor(a, lower=lower), a @ x), a @ x)


@each_type
@pytest.mark.parametrize("n", [4, 40, 90])
def test_a_determinant_overflows_only_if_it_must(route, dtype, n):
    limits, unit = np.finfo(dtype), 1j if dtype.kind == "c" else 1
    large, tiny = 2.0 ** (limits.maxexp - 2), float(limits.smallest_subnormal)
    diagonals = np.ones((4, n), dtype)
    diagonals[0] = np.repeat([large * unit, 1 / large / unit], n // 2)
    diagonals[1, -3:], diagonals[2], diagonals[3] = (-8, large, tiny), large, limits.tiny
    a = diagonals[..., None] * np.eye(n, dtype=dtype)
    assert gl.det(a).tolist() == [1, -8 * (tiny * large), np.inf, 0]
    sign, logarithm = gl.slogdet(a)
    assert sign.tolist() == [1, -1, 1, 1]
    wanted = np.log2(abs(wide(diagonals))).sum(axis=1) * np.log(2)
    assert np.allclose(logarithm, wanted, 4 * limits.eps, 0)


def test_a_logarithm_near_zero_keeps_its_digits(route):
    for value in (1 + 2.0**-40, 1 - 2.0**-40):
        assert np.isclose(gl.slogdet(np.diag([value, 1, 1])).logabsdet, np.log(value), 1e-14, 0)


@two_types
@pytest.mark.parametrize("n", [3, 40, 90])
def test_a_bad_matrix_changes_no_bit_of_the_others(route, rng, dtype, n):
    a = random(rng, (5, n, n), dtype)
    before = [*gl.slogdet(a), gl.det(a), *gl.lu_factor(a)]
    a[1, :, 1], a[2, 0, -1], a[3, -1, 0] = 0, np.nan, np.inf
    sign, logarithm, det, lu, piv = after = [*gl.slogdet(a), gl.det(a), *gl.lu_factor(a)]
    assert all(np.array_equal(x[::4], y[::4]) for x, y in zip(before, after, strict=True))
    assert (sign[1], logarithm[1], det[1]) == (0, -np.inf, 0)
    assert_factors(a[1], lu[1], piv[1])
    assert all(np.isnan(x[2:4]).all() for x in (sign, logarithm, det, lu))
    assert (piv[2:4] == np.arange(n)).all()
    assert np.isnan(gl.lu_solve((lu[2:4], piv[2:4]), np.ones(n))).all()


@two_types
@pytest.mark.parametrize("shape", [(3, 7, 4), (3, 4, 40), (2, 150, 5), (5, 150), (1, 9)])
def test_oblong_matrices(route, rng, put, dtype, shape):
    a = random(rng, shape, dtype)
    lu, piv = map(host, gl.lu_factor(put(a)))
    for at in np.ndindex(shape[:-2]):
        assert_factors(a[at], lu[at], piv[at])
        assert np.array_equal(piv[at], scipy.linalg.lu_factor(a[at])[1])


@each_type
@pytest.mark.parametrize(("n", "sides"), [(1, ()), (7, (3,)), (40, (50,)), (300, ()), (300, (5,))])
def test_factors_pass_to_and_from_scipy(route, rng, dtype, n, sides):
    a, b = well_conditioned(rng, (n, n), dtype), random(rng, (n, *sides), dtype)
    ours, theirs = gl.lu_factor(a), scipy.linalg.lu_factor(a)
    for trans, matrix in enumerate((a, a.T, a.T.conj())):
        assert_solves(matrix, gl.lu_solve(theirs, b, trans=trans), b)
        assert_solves(matrix, scipy.linalg.lu_solve(ours, b, trans), b)
    a = definite(rng, (n, n), dtype)
    for lower in (False, True):
        other = ~np.tri(n, dtype=bool)
        half = np.where(other if lower else other.T, np.nan, a)
        theirs = scipy.linalg.cho_factor(half, lower, check_finite=False)
        assert_solves(a, gl.cho_solve(theirs, b), b)
        assert_solves(a, scipy.linalg.cho_solve(gl.cho_factor(half, lower=lower), b), b)
    assert gl.cho_factor(a).lower is False


LAYOUTS = {
    "as it is": lambda x: x,
    "reversed": lambda x: x[::-1],
    "cut": lambda x: x[:, :2],
    "shared": lambda x: x[0, 0],
    "one for each row": lambda x: x[:, :1],
}


@pytest.mark.parametrize("n", [5, 60])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_batches_in_any_layout(route, rng, n, layout):
    pick = LAYOUTS[layout]
    a, square = (make(rng, (2, 3, n, n), "complex128") for make in (well_conditioned, definite))
    batch = pick(a).shape[:-2]
    found = gl.slogdet(pick(gl.asarray(a)).H)
    assert np.allclose(host(found.sign), np.linalg.slogdet(pick(a)).sign.conj())
    lu, piv = (pick(x) for x in gl.lu_factor(gl.asarray(a)))
    c = pick(gl.cho_factor(gl.asarray(square)).c)
    for shape in ((n,), (*batch, n, 2), (2, 1, 1, n, 1), (2, 2, 1, 1, n, 1)):
        b = random(rng, shape, "complex128")
        given = gl.asarray(b.conj()).conj() if b.ndim == 1 else gl.asarray(b.mT.conj().copy()).H
        if b.ndim == 6:  # Its batch axes do not merge.
            b, given = b[::-1], given[::-1]
        for trans, matrix in enumerate((a, a.mT, a.mT.conj())):
            assert_solves(pick(matrix), gl.lu_solve((lu, piv), given, trans=trans), b)
        assert_solves(pick(a).conj(), gl.lu_solve((lu.H.mT, piv), given), b)
        for factor in ((c, False), (c.H, True)):
            assert_solves(pick(square), gl.cho_solve(factor, given), b)


@two_types
@pytest.mark.parametrize(("n", "sides"), [(3, 20_000), (1100, 2)])
def test_many_sides_and_large_factors(route, rng, dtype, n, sides):
    a, b = well_conditioned(rng, (n, n), dtype), random(rng, (n, sides), dtype)
    factors = scipy.linalg.lu_factor(a)
    for trans, matrix in ((0, a), (2, a.T.conj())):
        assert_solves(matrix, gl.lu_solve(factors, b, trans=trans), b)
    c = np.triu(factors[0])
    assert_solves(c.T.conj() @ c, gl.cho_solve((c, False), b), b)


@pytest.mark.parametrize("n", [5, 150])
def test_factors_that_blas_cannot_address(route, rng, n):
    a, b = well_conditioned(rng, (n, n), "float64"), random(rng, (n, 3), "float32")
    lu, piv = scipy.linalg.lu_factor(a)
    spread = gl.asarray(lu[::-1].repeat(2, axis=1))[::-1, ::2], gl.asarray(piv.repeat(2))[::2]
    x = gl.lu_solve(spread, gl.asarray(b))
    assert x.dtype == np.float64
    assert_solves(a, x, b)


@pytest.mark.parametrize("n", [5, 300])
@pytest.mark.parametrize("trans", [0, 1])
def test_bad_pivots_are_refused(route, rng, put, n, trans):
    lu, piv = gl.lu_factor(well_conditioned(rng, (n, n), "float32"))
    for bad in (-1, 2, n, 2**31 - 1, -(2**31), 2**32 + 3):
        wrong = piv.astype(np.int32 if bad < 2**31 else np.int64)
        wrong[3] = bad
        with pytest.raises(gl.ArgumentError, match=rf"piv\[3\] is {bad}, but must be from 3 to"):
            gl.lu_solve((put(lu), put(wrong)), put(np.ones(n, "float32")), trans=trans)
    with pytest.raises(gl.ArgumentError, match="count from 0"):
        gl.lu_solve((lu, piv + 1), np.ones(n))
    found = (gl.lu_solve((lu, put(x)), np.ones(n)) for x in (piv, piv.astype(np.int64)))
    assert np.array_equal(*map(host, found))


@pytest.mark.parametrize("n", [5, 90])
def test_a_singular_factor_is_named(route, rng, put, n):
    a = random(rng, (3, 2, n, n), "float64")
    a[1, 1, :, 2] = 0
    with pytest.raises(gl.SingularMatrixError, match=r"lu\[1, 1, 2, 2\] is zero") as caught:
        gl.lu_solve(gl.lu_factor(put(a)), put(np.ones((2, 1, 1, n, 2))))
    assert (caught.value.batch_index, caught.value.index) == ((1, 1), 2)
    with pytest.raises(gl.SingularMatrixError, match=r"c\[2, 2\] is zero"):
        gl.cho_solve((put(a[1, 1]), True), put(np.ones(n)))
    with pytest.raises(gl.NotPositiveDefiniteError, match=r"cho_factor: a\[0, 0\]"):
        gl.cho_factor(put(a))


def test_empty_shapes(put):
    assert host(gl.det(put(np.zeros((2, 0, 0))))).tolist() == [1, 1]
    assert [host(x).item() for x in gl.slogdet(put(np.zeros((0, 0))))] == [1, 0]
    assert gl.det(put(np.zeros((0, 3, 3)))).shape == (0,)
    assert [x.shape for x in gl.lu_factor(put(np.zeros((4, 0))))] == [(4, 0), (0,)]
    assert gl.lu_solve(gl.lu_factor(put(np.zeros((0, 0)))), np.zeros((0, 2))).shape == (0, 2)
    assert gl.cho_solve(gl.cho_factor(put(np.eye(3))), np.zeros((3, 0))).shape == (3, 0)


def test_results_are_where_the_operands_are(put):
    a, kind = put(np.array([[2, 1], [1, 2]])), type(put(np.zeros(1)))
    results = [gl.det(a), *gl.slogdet(a), *gl.lu_factor(a), gl.cho_factor(a).c]
    results += [gl.lu_solve(gl.lu_factor(a), [1, 2]), gl.cho_solve(gl.cho_factor(a), [1, 2])]
    assert {type(x) for x in results} == {kind}
    assert float(results[0]) == 3
    for result in (gl.slogdet(np.eye(2)), gl.lu_factor(np.eye(2)), gl.cho_factor(np.eye(2))):
        assert type(pickle.loads(pickle.dumps(result))) is type(result)


def test_scipys_batch_of_cholesky_factors_repeats_lower():
    c = np.stack([2 * np.eye(3)] * 2)
    assert np.allclose(gl.cho_solve((c, np.array([True, True])), np.ones(3)), 0.25)
    with pytest.raises(gl.ArgumentError, match="lower"):
        gl.cho_solve((c, np.array([True, False])), np.ones(3))


EYE, STEPS = np.eye(3), np.arange(3)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: gl.det(gl.ones((2, 3))), gl.ArgumentError, "det: a .* not square"),
        (lambda: gl.slogdet(gl.ones(3)), gl.ArgumentError, "slogdet: a .* not square"),
        (lambda: gl.lu_factor(gl.ones(3)), gl.ArgumentError, "not a matrix"),
        (lambda: gl.det(EYE.astype("f2")), gl.DTypeError, "float16"),
        (lambda: gl.cho_factor(gl.ones((2, 3))), gl.ArgumentError, "cho_factor: a .* not square"),
        (lambda: gl.cho_factor(EYE, lower="L"), gl.ArgumentError, "True or False"),
        (lambda: gl.cho_solve(EYE, STEPS), gl.ArgumentError, r"Pass \(c, lower\)"),
        (lambda: gl.cho_solve((EYE, STEPS), STEPS), gl.ArgumentError, "True or False"),
        (lambda: gl.lu_solve(EYE, STEPS), gl.ArgumentError, r"Pass \(lu, piv\)"),
        (lambda: gl.lu_solve(gl.cho_factor(EYE), STEPS), gl.ArgumentError, r"piv has shape \(\)"),
        (lambda: gl.lu_solve((EYE, STEPS[:2]), STEPS), gl.ArgumentError, r"of shape \(3,\)"),
        (lambda: gl.lu_solve((EYE, STEPS * 1.0), STEPS), gl.DTypeError, "piv has type float64"),
        (lambda: gl.lu_solve((EYE, STEPS), STEPS[:2]), gl.ArgumentError, "3 elements"),
        (lambda: gl.lu_solve((EYE, STEPS), STEPS, trans=3), gl.ArgumentError, "2 for a.H"),
        (lambda: gl.lu_solve((EYE, STEPS), STEPS, trans="T"), gl.ArgumentError, "1 for a.T"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("shape", [(5, 5), (300, 3, 3), (4, 5, 12, 12), (8, 33, 33)])
def test_a_batch_is_one_launch(teams, rng, shape):
    a = gl.asarray(definite(rng, shape, "float32"))
    b, kernel = a[..., :2], "lu_tiny.cu" if shape[-1] <= 32 else "lu_small.cu"
    assert all(routines_of(call, a) == [kernel] for call in (gl.det, gl.slogdet, gl.lu_factor))
    assert routines_of(gl.lu_solve, gl.lu_factor(a), b, trans=1) == ["getrs_small.cu"]
    assert routines_of(gl.cho_solve, gl.cho_factor(a), b) == ["getrs_small.cu"]


@pytest.mark.parametrize("teams", [SMALL_MEMORY], indirect=True)
def test_a_batch_past_shared_memory_takes_the_panels(teams, rng):
    routines = routines_of(gl.slogdet, gl.asarray(random(rng, (3, 90, 90), "float32")))
    assert (routines.count("lu_panel.cu"), routines[-1]) == (3, "lu_finish.cu")


@each_type
@pytest.mark.parametrize("n", [33, 70])
def test_registers_give_the_pivots_and_zeros_of_shared_memory(teams, rng, dtype, n):
    a = np.sign(random(rng, (3, n, n), dtype).real).astype(dtype)  # The first pivots are ties.
    a[1], a[2, -1] = np.eye(n)[rng.permutation(n)] + np.eye(n), a[2, 0]
    lu, piv = gl.lu_factor(a)
    solved = lu_small.solve(gl.asarray(a)._view, None, keeps_factors=True)
    assert np.array_equal(piv[:, :4], wrap(solved.pivots).get()[:, :4])
    assert np.array_equal(lu[1], wrap(solved.factors).get()[1])
    assert gl.det(a)[2] == 0


@pytest.mark.parametrize("n", [7, 35, 270])
def test_the_same_bits_from_run_to_run(teams, rng, n):
    a = well_conditioned(rng, (9, n, n) if n < 100 else (n, n), "complex64")

    def results():
        factors = gl.lu_factor(a)
        return [*gl.slogdet(a), *factors, gl.lu_solve(factors, a[..., :3], trans=2)]

    first = results()
    teams.reverse_the_threads()
    assert all(map(np.array_equal, first, results()))


@pytest.mark.parametrize("n", [1, 2, 5, 17, 33])
def test_an_infinite_right_side_gives_lapacks_infinity(teams, n):
    # Signs are such that no Inf meets its negative or a zero.
    a, b = (n + 1) * np.eye(n) - 1, np.full(n, np.inf)
    assert np.array_equal(gl.solve(a, b), b)
    assert np.array_equal(gl.lu_solve(gl.lu_factor(a), b), b)
    assert np.array_equal(gl.cho_solve(gl.cho_factor(a), b), b)


@each_type
@pytest.mark.parametrize("with_teams", [False, True])  # Some versions of cuBLAS give Inf instead.
def test_subnormal_pivots_are_divided_by(request, with_teams, dtype):
    if with_teams:
        request.getfixturevalue("teams")
    unit = np.finfo(dtype).tiny / 1024
    turn = 1j if dtype.kind == "c" else 1
    plain = np.array([[1, 3], [2, turn]], dtype)
    stack = np.stack([plain, plain * unit])
    lu, piv = gl.lu_factor(stack)
    assert piv.tolist() == [[1, 1], [1, 1]]
    for found, scale in zip(lu, (1, unit), strict=True):
        assert found.tolist() == [[2 * scale, turn * scale], [0.5, (3 - turn / 2) * scale]]
    wanted = np.log(abs(turn - 6)) + np.array([0, 2 * np.log(float(unit))])
    assert np.allclose(gl.slogdet(stack).logabsdet, wanted, rtol=8 * eps(dtype), atol=0)


def test_solve_divides_by_subnormal_pivots(teams):
    a = np.array([[2.0, 1], [1, 3]]) * 2.0**-1030
    assert gl.solve(a, a[0]).tolist() == [1, 0]


def test_the_cpu_device_divides_by_subnormal_pivots_at_any_shape():
    unit = 2.0**-1030
    tall = np.zeros((130, 2), order="F")
    tall[:2] = np.array([[2.0, 1], [1, 3]]) * unit
    with gl.device("cpu"):
        assert gl.solve(tall[:2], tall[0]).tolist() == [1, 0]
        assert gl.lu_factor(tall).lu[1].tolist() == [0.5, 2.5 * unit]
        gl.lapack.dgetrf(130, 2, tall, 130, np.zeros(2, np.int32))
    assert tall[1].tolist() == [0.5, 2.5 * unit]


@pytest.mark.parametrize("shape", [(3,), (5, 2, 1)])
def test_a_right_side_that_does_not_fit_names_the_factor(shape):
    a, b = np.stack([np.eye(2)] * 3), np.ones(shape)
    with pytest.raises(gl.ArgumentError, match=r"lu has shape|of lu and"):
        gl.lu_solve(gl.lu_factor(a), b)
    with pytest.raises(gl.ArgumentError, match=r"c has shape|of c and"):
        gl.cho_solve(gl.cho_factor(a), b)


@two_types
@pytest.mark.parametrize("n", [33, 48])
def test_a_long_batch_is_solved_in_shared_memory(teams, monkeypatch, rng, dtype, n):
    monkeypatch.setattr(tuning, "solves_in_registers", lambda *_: False)
    a, b = random(rng, (9, n, n), dtype), random(rng, (9, n, 3), dtype)
    assert_solves(a, gl.solve(a, b), b)
    assert {dict(program.macros)["ROWS"] for program in teams.programs()} == {0}
    a[4, :, 7] = 0
    with pytest.raises(gl.SingularMatrixError) as caught:
        gl.solve(a, b)
    assert (caught.value.batch_index, caught.value.index) == ((4,), 7)
