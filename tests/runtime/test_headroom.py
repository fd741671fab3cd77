"""The check for free memory before a vendor's routine first runs."""

from unittest import mock

import pytest
from operations import BATCHED, OPERATIONS, all_but, operands, outcomes

import gpulinalg as gl
from gpulinalg._bindings import cusolver
from gpulinalg._bindings.library import CFunction
from gpulinalg._routines.blas2 import GEMV

headroom = pytest.importorskip("gpulinalg._backends.cuda.vendor.headroom", exc_type=ImportError)


def test_a_case_is_checked_until_it_has_passed():
    context = mock.Mock()
    context.require_free.side_effect = [MemoryError, None, None]
    with pytest.raises(MemoryError):
        headroom.require_headroom(context, "cublasDgemm", 8)
    for case in (8, 8, 9, 8, 9):
        headroom.require_headroom(context, "cublasDgemm", case)
    assert context.require_free.mock_calls == [mock.call(16 << 20, "cublasDgemm")] * 3


@pytest.mark.parametrize(
    ("version", "mebibytes"), [((11, 7, 5), 256), ((12, 0, 4), 256), ((12, 4, 2), 16)]
)
def test_an_older_geev_needs_more(monkeypatch, version, mebibytes):
    monkeypatch.setitem(vars(cusolver.LIBRARY), "version", version)
    context = mock.Mock()
    headroom.require_headroom(context, "cusolverDnXgeev", 8)
    context.require_free.assert_called_once_with(mebibytes << 20, "cusolverDnXgeev")


def test_a_case_depends_on_flags_sizes_and_zero_scalars():
    def case(trans="N", m=4, alpha=2.0, beta=3.0):
        a, x, y = object(), object(), object()
        return headroom.case_getter(GEMV)((trans, m, 4, alpha, a, 9, x, 1, beta, y, 1))

    assert case() == case(alpha=5.0, beta=1.0)
    assert len({case(), case(trans="T"), case(m=5), case(alpha=0.0), case(beta=0.0)}) == 5


@pytest.mark.gpu
@pytest.mark.usefixtures("vendors_eigh")
@pytest.mark.parametrize(("n", "batch", "names"), [(256, (), OPERATIONS), (8, (40,), BATCHED)])
def test_no_routine_runs_unchecked(monkeypatch, n, batch, names):
    context, checked, ran, unchecked = gl.empty(0)._view.backend.context, set(), set(), set()
    monkeypatch.setattr(context, "require_free", lambda nbytes, asker, **_: checked.add(asker))

    def spy(call):
        def run(function, *arguments):
            if function.queues_work or function.name.endswith("_bufferSize"):
                (ran if function.name in checked else unchecked).add(function.name)
            return call(function, *arguments)

        return run

    for method in ("__call__", "call_converted"):
        monkeypatch.setattr(CFunction, method, spy(getattr(CFunction, method)))
    a, b = operands(n, batch=batch)
    for name in names:
        headroom.require_headroom.cache_clear()
        checked.clear()
        assert all_but(outcomes(a, b, names=[name]), "right") == {}
    assert unchecked == set()
    assert {"cusolverDnXpotrf", "cusolverDnXgeqrf", "cusolverDnDorgqr"} <= ran
    assert ("cublasDgetrfBatched" if batch else "cublasDgemm_64") in ran
