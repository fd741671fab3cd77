"""Large transfers, which are cut into pieces, and large host products, cut into panels."""

import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from math import prod
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from judging import assert_conforms
from processes import run_script

import gpulinalg as gl
from gpulinalg._backends.cuda import crew
from gpulinalg._backends.cuda.crew import Chore, Crew
from gpulinalg._layout import pieces, runs
from gpulinalg._ops import panels
from gpulinalg.conformance import strategies
from gpulinalg.conformance._draws import rngs, storages
from gpulinalg.conformance._storage import Stored
from gpulinalg.conformance._values import DTYPES, random

shapes = st.lists(st.integers(1, 7), min_size=1, max_size=4).map(tuple)


@pytest.fixture(scope="module")
def staging():
    return pytest.importorskip("gpulinalg._backends.cuda.transfers")


@given(shape=shapes, most=st.integers(1, 60))
def test_pieces_walk_an_array_once_and_in_order(shape, most):
    values = np.arange(prod(shape)).reshape(shape)
    parts = [(values[key], offset) for key, offset in pieces(shape, values.strides, most)]
    assert np.array_equal(np.concatenate([part.ravel() for part, _ in parts]), values.ravel())
    assert all(part.size <= most and offset == part.flat[0] * 8 for part, offset in parts)


@given(shape=shapes, data=st.data())
def test_runs_address_the_elements_in_c_order(shape, data):
    key = tuple(data.draw(st.slices(length)) for length in shape)
    offsets = (8 * np.arange(prod(shape)).reshape(shape))[key]
    if offsets.size and (found := runs(offsets.shape, offsets.strides, 8)):
        expected = np.add.outer(found.pitch * np.arange(found.number), range(0, found.nbytes, 8))
        assert np.array_equal(offsets.ravel() - offsets.flat[0], expected.ravel())


@pytest.mark.parametrize("staged", [False, True])
@settings(max_examples=settings().max_examples // 2)
@given(
    data=st.data(), rng=rngs, dtype=st.sampled_from(DTYPES), outer=shapes, row=st.integers(1, 90)
)
def test_any_layout_to_any_layout_and_back(staging, staged, data, rng, dtype, outer, row):
    shape = (*outer[:2], row)
    values, blank = random(rng, shape, dtype, True), np.zeros(shape, dtype)
    source, there, back = (
        Stored(x, data.draw(storages(len(shape), on_device, roomy=False)))
        for x, on_device in [(values, False), (blank, True), (blank, False)]
    )
    limits = {"LEAST_STAGED_BYTES": 32 if staged else 1 << 30, "_LEAST_PIECE_BYTES": 48}
    with mock.patch.multiple(staging, **limits), gl.profile() as profile:
        there.view[...] = source.view
        there.view.get(out=back.view)
    assert np.array_equal(back.view, values)
    assert there.padding_is_untouched()
    assert back.padding_is_untouched()
    assert profile.bytes_to_device == profile.bytes_to_host == values.nbytes


@pytest.mark.parametrize("extra", [-1, 0, 1, 9_000_001])
def test_both_sides_of_the_size_at_which_staging_starts(staging, extra):
    values = np.arange(staging.LEAST_STAGED_BYTES // 8 + extra, dtype=float)
    source = values.copy()
    x = gl.asarray(source)
    source[...] = np.nan
    assert np.array_equal(x.get(), values)


def test_a_large_strided_view_is_converted_and_moves_only_its_own_bytes(rng):
    whole = rng.integers(-99, 99, (3000, 2001), np.int16).astype(">i2")
    part, back = whole[::-2, 1::2], np.full((1500, 3000), np.nan, order="F")
    with gl.profile() as profile:
        gl.asarray(part, float).get(out=back[:, ::3])
    assert profile.bytes_to_device == profile.bytes_to_host == part.size * 8
    assert np.array_equal(back[:, ::3], part)
    assert np.isnan(back).sum() == 2 * part.size


def test_many_threads_transfer_at_once():
    def round_trip(value):
        with gl.stream(gl.Stream()):
            return all(np.all(gl.asarray(np.full(1_500_000, value)).get() == value) for _ in "123")

    with ThreadPoolExecutor(8) as threads:
        assert all(threads.map(round_trip, np.arange(8.0)))


def test_no_host_array_is_kept():
    source = np.ones(3_000_000)
    result = gl.asarray(source).get()
    watched = [weakref.ref(source), weakref.ref(result)]
    del source, result
    assert [array() is None for array in watched] == [True, True]


def test_transfers_work_while_the_process_exits():
    script = """
        import atexit, numpy as np, gpulinalg as gl
        x = gl.ones(3_000_000)
        atexit.register(lambda: print(gl.asarray(x.get()).get().sum()))
    """
    assert run_script(script).stdout.strip() == "3000000.0"


@pytest.mark.gpu
def test_staged_transfers_wait_for_earlier_work(stall):
    x, copy = gl.zeros(3_000_000), gl.empty(3_000_000)
    x.get()
    with gl.stream(gl.Stream()):
        stall()
        x[...] = 1
    assert np.all(x.get() == 1)
    stall()
    copy[...] = x
    x[...] = np.full(3_000_000, 2.0)
    assert np.all(copy.get() == 1)
    assert np.all(x.get() == 2)


@pytest.mark.gpu
def test_pinned_memory_is_bounded_and_can_be_given_back(staging, monkeypatch):
    lanes, values = staging.lanes, np.arange(20_000_000.0)
    for most in (0, 2 * lanes.LANE_BYTES):
        monkeypatch.setattr(lanes, "MOST_PINNED_BYTES", most)
        gl.free_unused_memory()
        assert lanes.pinned_bytes() == 0
        assert np.array_equal(gl.asarray(values).get(), values)
        assert lanes.pinned_bytes() == most
    gl.free_unused_memory()


@pytest.mark.gpu
def test_pinned_arrays_go_directly_and_may_be_changed_at_once(staging, stall, monkeypatch):
    pinned = pytest.importorskip("cupyx").empty_pinned(3_000_000)
    monkeypatch.delattr(staging, "_Staged")
    pinned[...] = 1
    stall()
    x = gl.asarray(pinned)
    pinned[...] = 2
    assert np.all(x.get(out=pinned) == 1)


@pytest.mark.parametrize("helped", [False, True])
def test_each_piece_of_a_chore_is_done_once(helped):
    done = []
    chore = Chore([partial(done.append, piece) for piece in range(1000)], int)
    if helped:
        Crew().start(chore)
    chore.finish()
    assert sorted(done) == list(range(1000))


def test_helpers_wait_at_a_chores_gate(monkeypatch):
    monkeypatch.setattr(crew, "thread_count", lambda: 3)
    helpers, gate, gated, free = Crew(), threading.Event(), threading.Event(), threading.Event()
    helpers.start(Chore([gated.set], int), after=gate.wait)
    helpers.start(Chore([free.set], int))
    assert free.wait(60)
    assert not gated.is_set()
    gate.set()
    assert gated.wait(60)


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
@pytest.mark.parametrize("helper_fails", [False, True])
def test_a_failed_chore_ends_only_when_its_helpers_have_stopped(error, helper_fails):
    started, done = threading.Event(), []

    def slow():
        started.set()
        time.sleep(0.05)
        done.append("slow")

    chore = Chore([slow, mock.Mock(side_effect=error), partial(done.append, "late")], int)
    helper = threading.Thread(target=chore.help, args=[None])
    helper.start()
    started.wait()
    if helper_fails:
        chore.help(None)
    with pytest.raises(error):
        chore.finish()
    assert done == ["slow"]
    helper.join()


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@given(data=st.data())
def test_any_case_conforms_in_panels(dtype, data):
    on_device = data.draw(st.sampled_from([False, False, None]))
    case = data.draw(strategies.gemm_cases(dtype, strict=True, on_device=on_device))
    with mock.patch.object(panels, "LEAST_PANEL_BYTES", 8):
        assert_conforms(case)


@pytest.mark.parametrize(("extra_rows", "count"), [(-1, 1), (0, 2), (300_001, 2), (2_000_000, 5)])
@pytest.mark.parametrize("order", "CF")
def test_both_sides_of_the_size_at_which_panels_start(rng, extra_rows, count, order):
    rows = 2 * panels.LEAST_PANEL_BYTES // 32 + extra_rows
    x = np.asarray(rng.integers(-9, 9, (rows, 3)), float, order=order)
    s, y = random(rng, (3, 4), float, True), np.ones((rows, 4), order=order)
    with gl.profile() as profile:
        result = gl.gemm(x, s)
    assert len(profile.calls) == count
    assert (profile.bytes_to_device, profile.bytes_to_host) == (x.nbytes + s.nbytes, y.nbytes)
    assert np.array_equal(result, x @ s)
    assert result.flags.owndata
    assert result.flags[f"{order}_CONTIGUOUS"]
    assert gl.gemm(x, s, alpha=-1, beta=2, out=y) is y
    assert np.array_equal(y, 2 - result)


def test_panels_of_a_square_product_and_of_a_batch(rng):
    a, b = random(rng, (2, 2100, 2100), float, True)
    expected = a @ b
    assert np.array_equal(gl.gemm(a, b), expected)
    assert np.array_equal(gl.gemm(b.T, a.T), expected.T)
    many = a.reshape(-1, 10, 10)
    assert np.array_equal(gl.gemm(many, b[:10, :10]), many @ b[:10, :10])
    assert np.array_equal(gl.gemm(a, b, out=b), expected)


def test_running_out_of_memory_leaves_out_as_it_was():
    x, out = np.ones((2_000_000, 4)), np.full((2_000_000, 4), 7.0)
    before = gl.memory_info().used
    gl.set_memory_limit(before + x.nbytes + out.nbytes - 1)
    try:
        with pytest.raises(gl.OutOfMemoryError):
            gl.gemm(x, np.eye(4), out=out)
    finally:
        gl.set_memory_limit(None)
    assert np.all(out == 7)
