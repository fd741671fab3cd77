"""The kit's fixed cases are as hard as their names say, and reach every kernel."""

import numpy as np
import pytest

import gpulinalg as gl
from gpulinalg import conformance
from gpulinalg._backends.cuda.kernels import catalogue
from gpulinalg._backends.cuda.kernels.cholesky.plan import plan_factor
from gpulinalg._backends.cuda.kernels.triangular import plan as triangular_plan
from gpulinalg._base.dtypes import FLOAT32
from gpulinalg._runtime import backend_for
from gpulinalg.conformance._engine import checking, search
from gpulinalg.conformance._engine import hard_matrices as hard
from gpulinalg.conformance._engine.draws import Options
from gpulinalg.conformance._engine.hard_matrices import EXTREME
from gpulinalg.conformance._engine.values import DTYPES
from gpulinalg.conformance._families import hard_cases


def fixed_cases(routine, strict=True, matrices_only=False, extended=False):
    options = Options.of("", FLOAT32, strict, False, matrices_only=matrices_only, skip_empty=False)
    marks = hard_cases.fixed_cases(routine, FLOAT32, options)
    return (x.build(x.size) for x in marks if x.size < 2000 and (extended or not x.extended))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_the_hard_matrices_have_their_ranks_and_ranges(dtype):
    ranks = {"zeros": 0, "ones": 1, "rank one": 1, "checkerboard": 2, "low rank": 6}
    ranks |= {"repeated rows": 8, "dead rows": 19}
    hermitian = {name: hard.hermitian(name, 24, dtype) for name in hard.NAMES}
    assert all((a == a.conj().T).all() for a in hermitian.values())
    general = {name: hard.general(name, 40, 24, dtype) for name in hard.NAMES}
    for matrices in (hermitian, general):
        assert all(a.dtype == dtype and np.isfinite(a).all() for a in matrices.values())
        assert {name: np.linalg.matrix_rank(matrices[name]) for name in ranks} == ranks
        for name in EXTREME:
            sizes = abs(matrices[name])
            assert max(sizes.max(), 1 / sizes.min()) > np.finfo(dtype).max ** 0.75


def test_values_out_of_range_are_opt_in():
    def largest(strict):
        return max(abs(case.arguments["a"]).max() for case in fixed_cases("svd", strict))

    assert largest(strict=False) < 1e3 < 1e30 < largest(strict=["odd_inputs"])


def test_without_batches_each_hard_matrix_gets_a_call():
    matrices = [case.arguments["a"] for case in fixed_cases("svd", matrices_only=True)]
    assert {a.ndim for a in matrices} == {2}
    for known in (np.vander(np.linspace(0, 1, 24)), np.eye(24, k=1)):
        assert any(np.array_equal(a, known.astype(FLOAT32)) for a in matrices)


def test_a_failing_batch_is_shrunk_to_end_with_its_culprit():
    def refuses_ones(a):
        assert not (a.shape[-1] > 9 and a.size and (a == 1).all((-2, -1)).any())
        return np.linalg.qr(a)

    batch = conformance.check("qr", refuses_ones, max_examples=1).failure.case.arguments["a"]
    assert (batch[-1] == 1).all()


@pytest.mark.parametrize(
    ("device_name", "implementation", "count", "expected"),
    [
        ("cpu", None, 999, False),
        ("cpu", None, 1000, True),
        ("cuda:0", None, 1, True),
        ("cuda:0", print, 999, False),
    ],
)
def test_who_gets_the_extended_cases(monkeypatch, device_name, implementation, count, expected):
    class Device(str):
        description = ""

        __enter__ = __exit__ = lambda *_: None

    searches = []
    monkeypatch.setattr(gl, "current_device", lambda: Device(device_name))
    monkeypatch.setattr(checking, "search", lambda *arguments: searches.append(arguments[-1]))
    conformance.check("inv", implementation, max_examples=count)
    assert searches == [expected]


@pytest.mark.slow
def test_an_extended_case_catches_what_the_others_miss():
    def wrong_in_a_large_lower_triangle(a, *, lower, **options):
        return gl.trtri(a, lower=lower, **options) * (1 + (lower and a.shape[-1] > 1024))

    def passes(extended):
        subject = search.Subject(wrong_in_a_large_lower_triangle)
        tally = search.Tally("trtri", subject, search.Scope(subject.implementation), lambda: None)
        options = Options.of("", FLOAT32, False, False, matrices_only=False, skip_empty=False)
        search.search(tally, "trtri", options, [FLOAT32], 1, 0, extended)
        return tally.report().passed

    assert passes(extended=False)
    assert not passes(extended=True)


def test_the_cases_reach_every_triangular_and_cholesky_kernel(monkeypatch):
    backend, reached = backend_for(None), set()
    if not backend.has_matrix_kernels:
        pytest.skip("this GPU does not run our matrix kernels")

    def watch(name, plan):
        run = getattr(backend, name)

        def spy(job, *arguments):
            reached.add(plan(job).program)
            return run(job, *arguments)

        monkeypatch.setitem(vars(backend), name, spy)

    watch("solve", triangular_plan.plan_solve)
    watch("checked_solve", triangular_plan.plan_solve)
    watch("factor", plan_factor)
    for routine in ("trtri", "trsm", "cholesky"):
        for case in fixed_cases(routine, extended=True):
            getattr(gl, routine)(**case.arguments)
    files = ("triangular_solve", "triangular_small", "tall_solve", "few_sides", "cholesky")
    wanted = {x for x in catalogue.matrix_programs(FLOAT32) if x.file.startswith(files)}
    assert wanted
    assert wanted <= reached
