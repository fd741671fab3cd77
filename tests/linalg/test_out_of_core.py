"""gemm and gram on host arrays that do not fit the device."""

import io
import itertools
import os
import sys
import tracemalloc
from contextlib import contextmanager, nullcontext
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from judging import assert_conforms

import gpulinalg as gl
from gpulinalg._base import progress
from gpulinalg._ops.checks import aliasing
from gpulinalg._ops.linalg.gemm import out_of_core, panels, tile_plan, tiles
from gpulinalg.conformance import strategies
from gpulinalg.conformance._engine.storage import host
from gpulinalg.conformance._engine.values import DTYPES, random

LIMIT = 24 << 20


@pytest.fixture
def limited(baseline):
    gl.set_memory_limit(baseline + LIMIT)


@contextmanager
def in_tiles(fraction):
    """Every call that could be cut is, into tiles that take a fraction of its bytes."""

    def plan(problem, room):
        whole = tile_plan.Tiling(problem.batch, problem.m, problem.n, problem.k, None)
        nbytes = int(tile_plan.needed_bytes(problem, whole) * fraction)
        return tile_plan.plan_tiles(problem, max(nbytes, 6 * problem.itemsize))

    def is_needed(call, *inputs):
        return np.ndarray in map(type, (call.out, *inputs))

    with mock.patch.multiple(out_of_core, plan_tiles=plan, is_needed=is_needed):
        yield


@pytest.mark.parametrize("routine", ["gemm", "gram"])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@settings(max_examples=settings().max_examples // 2)
@given(data=st.data(), fraction=st.sampled_from([0.06, 0.15, 0.4, 1]))
def test_any_case_conforms_in_tiles(routine, dtype, data, fraction):
    on_device = data.draw(st.sampled_from([False, False, None]))
    case = data.draw(strategies.cases(routine, dtype, strict=True, on_device=on_device))
    with in_tiles(fraction):
        assert_conforms(case)


@given(
    batch=st.lists(st.integers(1, 9), max_size=2).map(tuple),
    sides=st.tuples(*[st.integers(1, 3000)] * 3),
    on_host=st.tuples(*[st.booleans()] * 3),
    hermitian=st.booleans(),
    nbytes=st.integers(1 << 20, 1 << 27),
)
@settings(max_examples=40)
def test_a_plan_fits_and_its_steps_are_counted(batch, sides, on_host, hermitian, nbytes):
    m, n, k = sides
    problem = tile_plan.Problem(
        batch, n if hermitian else m, n, k, 8, on_host, bool(k % 2), hermitian
    )
    tiling = tile_plan.plan_tiles(problem, nbytes)
    assert tile_plan.needed_bytes(problem, tiling) <= nbytes
    assert sum(1 for _ in tiles._tile_products(problem, tiling)) == tiles._count_tile_products(
        problem, tiling
    )


@pytest.mark.parametrize(("order", "stays"), [("C", tile_plan.B), ("F", tile_plan.A)])
def test_the_pages_of_a_new_result_are_first_touched_tile_by_tile(order, stays):
    problem = tile_plan.Problem((), 30_000, 30_000, 30_000, 8, (True,) * 3, False)
    assert tile_plan.plan_tiles(problem._replace(fresh_order=order), 4 << 30).stays == stays


def test_a_matrix_that_fits_whole_stays_even_for_a_new_result():
    problem = tile_plan.Problem((), 20_000, 100_000, 20_000, 8, (True,) * 3, False, fresh_order="C")
    tiling = tile_plan.plan_tiles(problem, 8 << 30)
    assert (tiling.stays, tiling.m) == (tile_plan.A, 20_000)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [float, np.complex64])
@pytest.mark.parametrize(
    ("m", "n", "k", "passes"),
    [(1900, 1901, 1902, 3), (700_001, 7, 8, 1), (8, 7, 700_001, 1), (9, 400_001, 9, 1)],
)
def test_square_and_tall_shapes(limited, rng, dtype, m, n, k, passes):
    a, b, out = (random(rng, shape, dtype, True) for shape in ((m, k), (k, n), (m, n)))
    a[:, 20_000:] *= rng.random(a[:, 20_000:].shape) < 0.01  # so that a long sum stays exact
    expected, before = a @ b, out.copy()
    with gl.profile() as profile:
        result = gl.gemm(a, b)
    assert np.array_equal(result, expected)
    assert len(profile.calls) > 1
    assert profile.bytes_to_device <= passes * (a.nbytes + b.nbytes)
    assert profile.bytes_to_host == result.nbytes
    assert gl.gemm(np.asfortranarray(a), b, alpha=2, beta=-3, out=out) is out
    assert np.array_equal(out, 2 * expected - 3 * before)


@pytest.mark.parametrize("method", ["auto", "vendor"])
@pytest.mark.parametrize(("m", "n"), [(300_001, 8), (1500, 1501), (3, 1700)])
def test_gram_reads_one_triangle_and_is_exactly_hermitian(limited, rng, method, m, n):
    a, before = random(rng, (m, n), complex, True), random(rng, (n, n), complex, True)
    before += before.conj().T
    out = np.where(np.tri(n, dtype=bool), before, np.nan)
    gl.gram(a, alpha=2, beta=-1, out=out, method=method)
    assert np.array_equal(out, 2 * a.conj().T @ a - before)
    rough = gl.gram(a / 3, method=method)
    assert np.array_equal(rough, rough.conj().T)


def test_a_tall_gram_uploads_its_block_once(limited):
    a = np.ones((1_000_000, 8))
    with gl.profile() as profile:
        assert np.all(gl.gram(a) == len(a))
    assert profile.bytes_to_device == a.nbytes


def test_files_in_and_out_with_little_host_memory(limited, device, rng, tmp_path):
    shape, s = (3_000_000, 8), random(rng, (8, 8), float, True)
    x = np.memmap(tmp_path / "x", ">i2", "w+", shape=shape)
    x[...] = rng.integers(-9, 9, shape, np.int16)
    x = np.memmap(tmp_path / "x", ">i2", "r", shape=shape)
    y = np.lib.format.open_memmap(tmp_path / "y.npy", "w+", float, shape)
    gl.gemm(x[:99_999], s)  # Kernels are compiled, and modules imported.
    tracemalloc.start()
    try:
        assert gl.gemm(x, s, out=y) is y
        gl.gemm(y, s, out=y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < (16 << 20) + LIMIT * (device == "cpu") < y.nbytes / 4
    y.flush()
    assert np.array_equal(np.load(tmp_path / "y.npy"), x @ s @ s)


def test_a_square_out_may_be_an_operand(limited, rng):
    a = random(rng, (1900, 1900), float, True)
    expected = a @ a.T - a
    gl.gemm(a, a.T, beta=-1, out=a)
    assert np.array_equal(a, expected)


def test_a_batch_and_a_device_operand(limited, rng):
    many, one = random(rng, (9, 40_000, 4, 4), float, True), random(rng, (4, 4), float, True)
    assert np.array_equal(gl.gemm(many, one), many @ one)
    tall = many.reshape(-1, 4)
    assert np.array_equal(gl.gemm(tall, gl.asarray(one), out=np.empty_like(tall)), tall @ one)
    on_device = gl.asarray(tall[:, :1])
    assert np.array_equal(host(on_device.T @ tall), tall[:, :1].T @ tall)


def test_a_block_is_replaced_by_its_product_with_no_copy_on_the_host(baseline, device, rng):
    x, s = random(rng, (12_000, 600), float, True), random(rng, (600, 600), float, True)
    expected = s @ (x @ s).T
    gl.set_memory_limit(baseline + (4 << 20))
    with mock.patch.object(out_of_core, "host_empty", side_effect=AssertionError):
        gl.gemm(x, s, out=x)
        gl.gemm(s, x.T, out=x.T)
    assert np.array_equal(x.T, expected)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize(
    ("read", "written"), [np.s_[:, :7], np.s_[:3, :], np.s_[4:, 1:6], np.s_[:, 2:3], np.s_[5:6, :]]
)
def test_columns_are_replaced_by_products_of_others_in_place(rng, order, side, read, written):
    x = np.asarray(random(rng, (500, 9), float, True), order=order)
    a, out, expected = x[:, read], x[:, written], x.copy()
    s = random(rng, (a.shape[1], out.shape[1]), float, True)
    expected[:, written] -= a @ s
    a, s, out = (a, s, out) if side == "right" else (s.T, a.T, out.T)
    with in_tiles(0.15), mock.patch.object(out_of_core, "host_empty", side_effect=AssertionError):
        gl.gemm(a, s, alpha=-1, beta=1, out=out)
    assert np.array_equal(x, expected)


@given(data=st.data(), order=st.sampled_from("CF"), m=st.integers(1, 8), is_left=st.booleans())
def test_any_two_parts_of_one_matrix_as_operand_and_out(data, order, m, is_left):
    rng, bounds = np.random.default_rng(0), st.integers(0, 7)
    x = np.asarray(random(rng, (16, 8), float, True), order=order)

    def draw_part():
        rows = x[data.draw(st.sampled_from([0, 0, 1])) :: data.draw(st.sampled_from([1, 1, 2]))]
        return rows[:m, data.draw(bounds) :: data.draw(st.sampled_from([1, 1, -1, 2]))]

    a, out = draw_part(), draw_part()
    s = random(rng, (a.shape[1], out.shape[1]), float, True)
    expected = a @ s + out
    with in_tiles(0.3):
        gl.gemm(*((s.T, a.T) if is_left else (a, s)), beta=1, out=out.T if is_left else out)
    assert np.array_equal(out, expected)


@pytest.mark.parametrize("cut", ["tiles", "panels"])
@pytest.mark.parametrize(
    ("change", "by_name"),
    [
        *itertools.product(["none", "linked", "deleted"], [False, True]),
        ("renamed", False),
        ("nameless", False),
    ],
)
def test_two_mappings_of_one_file_overlap(monkeypatch, rng, tmp_path, cut, change, by_name):
    if by_name:
        monkeypatch.setattr(aliasing, "_files_at", lambda *_: [])
    elif sys.platform != "linux":
        pytest.skip("needs the system's list of mappings")
    x, path = random(rng, (601, 600), float, True), tmp_path / "x"
    x.tofile(path)
    with open(os.open(path, os.O_RDWR), "r+b") as nameless:
        source = nameless if change == "nameless" else path
        read = np.memmap(source, float, "r", offset=8 * 600, shape=(600, 600))
    if change == "linked":
        (path := tmp_path / "link").hardlink_to(tmp_path / "x")
    if change == "renamed":
        path = path.rename(tmp_path / "other")
    out = np.memmap(path, float, "r+", shape=x.shape)[1:]
    if change == "deleted":
        path.unlink()
    monkeypatch.setattr(panels, "MIN_PANEL_BYTES", 1 << 16)
    with in_tiles(0.15) if cut == "tiles" else nullcontext():
        gl.gemm(read.T, x[1:], out=out)
    assert np.array_equal(out, x[1:].T @ x[1:])


def test_one_matrix_for_a_whole_batch_is_not_sent_for_each(baseline, rng):
    many, one = random(rng, (200, 4, 1000), float, True), random(rng, (1000, 1000), float, True)
    gl.set_memory_limit(baseline + (7 << 20))
    with gl.profile() as profile:
        assert np.array_equal(gl.gemm(many, one), many @ one)
    assert profile.bytes_to_device < 3 * (many.nbytes + one.nbytes)


@pytest.mark.parametrize("scope", [nullcontext, gl.debug])
@pytest.mark.parametrize("mebibytes", [2, 5, 9, 14, 19])
def test_no_layout_needs_more_room_than_there_is(baseline, rng, scope, mebibytes):
    wide, stack = random(rng, (9, 700), complex, True), random(rng, (90, 100, 100), float, True)
    narrow, spaced = gl.ones((1000, 500), "float32"), gl.zeros((700, 1400), complex)[:, ::2]
    gl.set_memory_limit(gl.memory_info().used + (mebibytes << 20))
    with scope():
        gram = gl.gram(wide, out=np.zeros((700, 700), complex, "F"))
        gl.gram(wide, out=spaced)
        products = gl.gemm(np.asfortranarray(stack), stack[0, :, :3])
        sums = gl.gemm(narrow, np.ones((500, 10)))
    gl.set_memory_limit(None)
    assert np.array_equal(gram, wide.conj().T @ wide)
    assert np.array_equal(spaced.get(), gram)
    assert np.array_equal(products, stack @ stack[0, :, :3])
    assert np.all(sums.get() == 500)


def test_a_resident_out_must_fit_whole(baseline):
    x = np.ones((900, 900))
    with gl.resident(x):
        gl.set_memory_limit(gl.memory_info().used + (3 << 20))
        with pytest.raises(gl.OutOfMemoryError):
            gl.gram(x, out=x)
        assert np.all(gl.gram(x) == 900)
    assert np.all(x == 1)


def test_a_small_resident_out_and_a_block_in_place_on_the_device(baseline):
    x, small, on_device = np.ones((500_000, 8)), np.ones((8, 8)), gl.ones((500_000, 8))
    with gl.resident(small):
        gl.set_memory_limit(gl.memory_info().used + (4 << 20))
        gl.gram(x, beta=2, out=small)
    gl.gemm(on_device, small, out=on_device)
    assert np.all(small == 500_002)
    assert np.all(on_device.get() == 8 * 500_002)
    with pytest.raises(gl.OutOfMemoryError, match="One on the host, as out, need not"):
        gl.gemm(x, gl.eye(8))


def test_a_product_with_no_terms_needs_no_more_room(baseline):
    x, out = np.full((500_000, 8), np.nan), np.tri(1500) + np.triu(np.full((1500, 1500), np.nan), 1)
    gl.set_memory_limit(baseline + (4 << 20))
    assert not gl.gemm(x, np.eye(8), alpha=0).any()
    gl.gram(np.ones((0, 1500)), beta=2, out=out)
    gl.gram(np.full((4, 1500), np.nan), alpha=0, beta=3, out=out)
    assert np.all(out == 6)


def test_garbage_does_not_keep_a_call_from_being_cut(baseline):
    gl.set_memory_limit(baseline + (4 << 20))
    cycle = [gl.empty(450_000)]
    cycle.append(cycle)
    del cycle
    assert np.all(gl.gram(np.ones((500_000, 8))) == 500_000)


def test_with_next_to_no_room_it_is_refused(baseline):
    a, out = np.ones((500, 500)), np.full((500, 500), 7.0)
    gl.set_memory_limit(baseline + out_of_core.MIN_ROOM - 1)
    with pytest.raises(gl.OutOfMemoryError):
        gl.gemm(a, a, out=out)
    assert np.all(out == 7)


@pytest.mark.whole_gpu
def test_a_device_that_is_nearly_full(rng):
    gl.free_unused_memory()
    ballast = gl.empty(gl.memory_info().free - (600 << 20), "uint8")
    a, probe = random(rng, (8000, 8000), float, True), random(rng, (8000,), float, True)
    assert np.array_equal(gl.gemm(a, a.T[::-1]) @ probe, a @ (a.T[::-1] @ probe))
    del ballast
    gl.free_unused_memory()


@pytest.mark.parametrize(("terminal", "seconds"), [(True, 0), (False, 0), (True, 3600)])
def test_only_a_long_run_in_a_terminal_shows_a_bar(limited, monkeypatch, terminal, seconds):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    monkeypatch.setattr(progress, "SECONDS_UNSHOWN", seconds)
    gl.gram(np.ones((1_000_000, 8)))
    assert ("tiles" in screen.getvalue()) == (terminal and not seconds) == bool(screen.getvalue())
