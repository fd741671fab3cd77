import threading
from contextlib import ExitStack

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import gpulinalg as gl
from gpulinalg._ops.arrays import resident_copy


def chain(a, b, c):
    gl.gemm(a[:60, :40], b[10:50, :80], out=c[:60, :80])
    gl.gemm(c[:60, :80], a[:20, 20:].T, out=c[:60, 80:])
    return gl.gemm(a[:60, :40].T, c[:60, 80:])


def test_a_chain_uploads_each_array_once(rng):
    a, b, c = rng.integers(-3, 4, (3, 100, 100)).astype(float)
    with gl.profile() as plain:
        expected = chain(a, b, c.copy())
    with gl.profile() as kept, gl.resident(a, b, c):
        results = [chain(a, b, c) for _ in range(3)]
    with gl.profile() as viewed:
        ours = [gl.asarray(a), gl.asarray(b), gl.empty((100, 100))]
        results += [chain(*ours).get() for _ in range(3)]
    assert all(np.array_equal(result, expected) for result in results)
    assert plain.bytes_to_device == 8 * (2400 + 3200 + 4800 + 1600 + 2400 + 1200)
    assert kept.bytes_to_device == 3 * a.nbytes
    assert (viewed.bytes_to_device, viewed.bytes_to_host) == (2 * a.nbytes, 3 * expected.nbytes)


def test_views_that_share_one_address():
    a = np.arange(36.0).reshape(6, 6)
    with gl.resident(a), gl.profile() as p:
        for view in (a[:3, :3], a[:5, :5], a.T, a.reshape(4, 9), a.view(complex)):
            assert np.array_equal(gl.asarray(view).get(), view)
    assert p.bytes_to_device == 0


def test_buffers_in_blas_order(rng):
    a, c = rng.integers(-3, 4, 100).astype(float), np.zeros(100)
    matrix = a.reshape(10, 10).T
    with gl.resident(a, c), gl.profile() as p:
        gl.blas.dgemm("T", "N", 4, 4, 6, 1, a[11:], 10, a[11:], 10, 0, c, 10)
        gl.blas.dsyrk("L", "N", 4, 4, 1, c, 10, 0, c[55:], 10)
        gl.lapack.dpotrf("L", 4, c[55:], 10)
    square = matrix[1:7, 1:5].T @ matrix[1:7, 1:5]
    assert np.allclose(c.reshape(10, 10).T[5:9, 5:9], np.linalg.cholesky(square @ square))
    assert p.bytes_to_device == 0


@pytest.mark.parametrize(("old", "new"), [(0.0, -0.0), (1.0, np.nan), (1.0, 1 + 2**-52)])
def test_a_write_that_was_not_announced(old, new):
    a, b = np.full(3, np.nan), np.full((2, 3), old)
    stale = pytest.raises(gl.StaleDataError, match=r"array 1 \(float64, shape \(2, 3\)\)")
    with stale as caught, gl.resident(a, b):
        b[1, 2] = new
    assert caught.value.index == 1


@pytest.mark.parametrize(
    "call",
    [
        lambda c: gl.gemm(np.eye(2), np.eye(2), beta=1, out=c[:2]),
        lambda c: gl.trsm(np.eye(2), c[:2], lower=True, out=c[:2]),
        lambda c: gl.lapack.dtrtri("L", "N", 2, c.ravel(), 2),
        lambda c: gl.ones((2, 2)).get(out=c[2:]),
        lambda c: gl.cholesky(c[:2]),
    ],
)
def test_a_call_does_not_hide_such_a_write(call):
    c = np.ones((4, 2))
    with pytest.raises(gl.StaleDataError), gl.resident(c[:3]):  # noqa: PT012
        c[:2] = np.eye(2)
        call(c)
    assert c.tolist() == [[1, 0], [0, 1], [1, 1], [1, 1]]


def test_debug_finds_it_at_the_next_use():
    a = np.ones((3, 3))
    with gl.debug(), gl.resident(a) as scope:
        a[0, 0] = 2
        with pytest.raises(gl.StaleDataError):
            gl.gemm(a, a)
        scope.refresh()


def test_nothing_outlives_the_scope_or_reaches_another_thread(baseline):
    a, seen = np.ones(4), []

    def fail_inside():
        with gl.resident(a):
            a[0] = 5
            thread = threading.Thread(target=lambda: seen.append(gl.vdot(a, a)))
            thread.start()
            thread.join()
            raise KeyError

    with pytest.raises(KeyError):
        fail_inside()
    assert [*seen, gl.vdot(a, a)] == [28, 28]
    assert gl.memory_info().used == baseline


@pytest.mark.parametrize("nested", [False, True])
def test_work_does_not_grow_with_the_other_arrays(monkeypatch, nested):
    looks = []

    def counted(function):
        return lambda *arguments: looks.append(function) or function(*arguments)

    monkeypatch.setattr(resident_copy.Replica, "window", counted(resident_copy.Replica.window))
    monkeypatch.setattr(resident_copy, "may_overlap", counted(resident_copy.may_overlap))

    def looks_of_a_product(count):
        arrays = list(np.ones((count, 3, 3)))  # Each ends where the next starts.
        looks.clear()
        with ExitStack() as scopes:
            for group in [[x] for x in arrays] if nested else [arrays]:
                scope = scopes.enter_context(gl.resident(*group))
            scope.refresh()
            assert len(looks) <= 2 * count
            looks.clear()
            with gl.profile() as p:
                gl.gemm(arrays[0], arrays[-1], beta=1, out=arrays[count // 2])
        assert (p.bytes_to_device, arrays[count // 2][0, 0]) == (0, 4)
        return len(looks)

    assert looks_of_a_product(100) == looks_of_a_product(3) > 0


def test_a_write_reaches_every_array_that_it_overlaps():
    a = np.zeros((8, 4))
    parts = [a[:5], a[3:], a[:, 0], a[:, 3]]
    with gl.resident(*parts):
        gl.ones((4, 4)).get(out=a[2:6])
        with gl.profile() as p:
            assert [gl.asarray(part).get().sum() for part in parts] == [12, 12, 4, 4]
    assert p.bytes_to_device == 0


def test_refusals():
    a = np.ones((2, 2))
    for bad in ([1.0], gl.ones(2), np.broadcast_to(a, (3, 2, 2)), np.array(["a"])):
        with pytest.raises(gl.Error, match="array 1"), gl.resident(a, bad):
            pass
    with gl.resident(a) as scope, pytest.raises(gl.ArgumentError, match="shares no memory"):
        scope.refresh(a + 1)
    with pytest.raises(gl.ArgumentError, match="ended"):
        scope.refresh(a)


SIZE = 3
lines = st.sampled_from(
    [slice(at, at + SIZE) for at in range(4)] + [slice(0, 6, 2), slice(5, 0, -2)]
)
blocks = st.tuples(st.integers(0, 1), lines, lines, st.booleans())
LAYOUTS = [
    np.copy,
    np.asfortranarray,
    lambda x: x.astype(">f8"),
    lambda x: np.pad(x, 1)[-2:0:-1, 1:-1],
]


def block(arrays, place):
    which, rows, columns, transposed = place
    view = arrays[which][rows, columns]
    return view.T if transposed else view


class Mirrors(RuleBasedStateMachine):
    """Resident arrays beside plain copies that NumPy works on."""

    def __init__(self):
        super().__init__()
        self.scopes, self.unannounced = ExitStack(), []

    @initialize(layouts=st.tuples(*[st.sampled_from(LAYOUTS)] * 2))
    def enter(self, layouts):
        self.arrays = [layout(np.arange(36.0).reshape(6, 6) % 5) for layout in layouts]
        self.models = [np.array(array, float) for array in self.arrays]
        self.scope = self.scopes.enter_context(gl.resident(*self.arrays))
        self.profile = self.scopes.enter_context(gl.profile())
        self.uploaded = 0

    @precondition(lambda self: not self.unannounced)
    @rule(a=blocks, b=blocks, out=blocks, beta=st.integers(0, 1))
    def multiply(self, a, b, out, beta):
        if max(abs(model).max() for model in self.models) < 1e7:  # so that sums stay exact
            left, right, target = (block(self.models, place) for place in (a, b, out))
            target[...] = left @ right + beta * target
            left, right, target = (block(self.arrays, place) for place in (a, b, out))
            gl.gemm(left, right, beta=beta, out=target)

    @rule(place=blocks, value=st.integers(-3, 3))
    def write_on_the_host(self, place, value):
        block(self.arrays, place)[...] = block(self.models, place)[...] = value
        self.unannounced.append(block(self.arrays, place))

    @precondition(lambda self: self.unannounced)
    @rule(whole=st.booleans())
    def refresh(self, whole):
        self.scope.refresh(*([] if whole else self.unannounced))
        self.uploaded += sum(x.nbytes for x in (self.arrays if whole else self.unannounced))
        self.unannounced.clear()

    @precondition(lambda self: not self.unannounced)
    @rule(place=blocks, value=st.integers(-3, 3))
    def download_into(self, place, value):
        gl.full((SIZE, SIZE), value).get(out=block(self.arrays, place))
        block(self.models, place)[...] = value

    @invariant()
    def both_copies_are_right_and_nothing_else_moved(self):
        for array, model in zip(self.arrays, self.models, strict=True):
            assert np.array_equal(array, model)
            assert self.unannounced or np.array_equal(gl.asarray(array).get(), model)
        assert self.profile.bytes_to_device == self.uploaded

    def teardown(self):
        if self.unannounced:
            self.scope.refresh()
        self.scopes.close()


TestMirrors = Mirrors.TestCase
TestMirrors.settings = settings(max_examples=40, stateful_step_count=20)


@pytest.mark.parametrize("columns", [np.s_[:], np.s_[:1100]])
def test_one_bit_of_a_large_array_is_found_and_left_alone(columns):
    a = np.full((1500, 1200), np.nan)[:, columns]
    a[-1, -1] = 0
    with gl.resident(a):
        pass
    with pytest.raises(gl.StaleDataError), gl.resident(a):
        a[-1, -1] = -0.0
    assert np.signbit(a[-1, -1])


def test_a_read_in_an_earlier_scope_costs_no_check():
    a = np.ones((8, 8))
    with gl.resident(a):
        gl.gemm(a, a)
    with gl.resident(a), gl.profile() as profile:
        gl.gemm(a[:4, :4], a[:4, :4], out=a[4:, 4:])
    assert profile.bytes_to_host == a[4:, 4:].nbytes
