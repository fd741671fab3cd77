"""Large transfers, which are cut into pieces, and large host products, cut into panels."""

import gc
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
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
from gpulinalg._backends.cuda.transfer import copy_threads
from gpulinalg._base.layout import pieces, runs
from gpulinalg._ops.linalg.gemm import out_of_core, panels
from gpulinalg.conformance import strategies
from gpulinalg.conformance._engine.draws import rngs, storages
from gpulinalg.conformance._engine.storage import GuardedArray
from gpulinalg.conformance._engine.values import DTYPES, random

shapes = st.lists(st.integers(1, 7), min_size=1, max_size=4).map(tuple)


@pytest.fixture(scope="module")
def staging():
    pytest.importorskip("cuda.bindings")
    from gpulinalg._backends.cuda.transfer import staging

    return staging


@pytest.fixture(scope="module")
def direct():
    pytest.importorskip("cuda.bindings")
    from gpulinalg._backends.cuda.transfer import direct

    return direct


@contextmanager
def in_pieces(staging, direct, piece_bytes):
    with (
        mock.patch.object(direct, "MIN_STAGED_BYTES", 32),
        mock.patch.multiple(staging, MIN_PIECE_BYTES=48, MAX_PIECE_BYTES=piece_bytes),
    ):
        yield


@given(shape=shapes, most=st.integers(1, 60))
def test_pieces_walk_an_array_once_and_in_order(shape, most):
    values = np.arange(prod(shape)).reshape(shape)
    walked = []
    for key, box, offset in pieces(shape, values.strides, most):
        assert values[key].size <= most
        assert (box, offset) == (values[key].shape, values[key].flat[0] * values.itemsize)
        walked += list(values[key].flat)
    assert walked == list(range(values.size))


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
def test_any_layout_to_any_layout_and_back(staging, direct, staged, data, rng, dtype, outer, row):
    shape = (*outer[:2], row)
    values, blank = random(rng, shape, dtype, True), np.zeros(shape, dtype)
    source, there, back = (
        GuardedArray(x, data.draw(storages(len(shape), on_device, roomy=False)))
        for x, on_device in [(values, False), (blank, True), (blank, False)]
    )
    with in_pieces(staging, direct, 400) if staged else nullcontext(), gl.profile() as profile:
        there.view[...] = source.view
        there.view.get(out=back.view)
    assert np.array_equal(back.view, values)
    assert there.padding_is_untouched()
    assert back.padding_is_untouched()
    assert profile.bytes_to_device == profile.bytes_to_host == values.nbytes


@pytest.mark.parametrize("extra", [-1, 0, 1, 9_000_001])
def test_both_sides_of_the_size_at_which_staging_starts(direct, extra):
    values = np.arange(direct.MIN_STAGED_BYTES // 8 + extra, dtype=float)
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
    pinned, values = staging.pinned, np.arange(20_000_000.0)
    for most in (0, 2 * pinned.BUFFER_BYTES):
        monkeypatch.setattr(pinned, "MAX_PINNED_BYTES", most)
        gc.collect()
        gl.free_unused_memory()
        assert pinned.pinned_bytes() == 0
        assert np.array_equal(gl.asarray(values).get(), values)
        assert pinned.pinned_bytes() == most
    gl.free_unused_memory()


@pytest.mark.gpu
def test_pinned_arrays_need_no_copy_and_may_be_changed_at_once(stall, monkeypatch):
    values, out = (pytest.importorskip("cupyx").empty_pinned((2_200_000, 8)) for _ in "ab")
    monkeypatch.delattr(copy_threads.Copier, "start")
    values[...] = expected = np.arange(values.size).reshape(values.shape)
    stall()
    x = gl.asarray(values)
    values[...] = 2
    assert np.array_equal(x.get(out=values), expected)
    assert np.array_equal(gl.gemm(values, np.eye(8), alpha=3, out=out), 3 * expected)


@pytest.mark.parametrize("helped", [False, True])
def test_each_copy_is_done_and_reported_once(monkeypatch, helped):
    if not helped:
        monkeypatch.setattr(copy_threads, "_start_helpers", lambda: 0)
    copies, source, target = (
        copy_threads.Copier(),
        np.full((99, 5), 1e300),
        np.zeros((99, 5), np.float32),
    )
    for row in range(99):
        copies.start(target[row], source[row], row)
    assert sorted(copies.next_ended() for _ in range(99)) == list(range(99))
    assert np.isinf(target).all()
    copies.start(target, source[0, :2], 0)
    with pytest.raises(ValueError, match="broadcast"):
        copies.next_ended()


def test_no_helper_writes_after_its_copies_are_abandoned():
    started, written = threading.Event(), []

    class SlowTarget:
        def __setitem__(self, key, value):
            started.set()
            time.sleep(0.05)
            written.append(value)

    copies = copy_threads.Copier()
    for value in range(999):
        copies.start(SlowTarget(), value, value)
    started.wait()
    copies.abandon()
    count = len(written)
    time.sleep(0.1)
    assert 0 < count == len(written) < 999


@pytest.mark.gpu
def test_an_interrupted_transfer_gives_its_buffers_back(staging, monkeypatch):
    values = np.arange(9_000_000.0).reshape(-1, 3)
    monkeypatch.setattr(panels, "MIN_PANEL_BYTES", 10 << 20)
    gc.collect()
    x = gl.asarray(values)
    with monkeypatch.context() as patched:
        patched.setattr(staging.Stager, "_end", mock.Mock(side_effect=KeyboardInterrupt))
        for interrupted in (
            x.get,
            partial(gl.asarray, values),
            partial(gl.gemm, values, np.eye(3)),
        ):
            with pytest.raises(KeyboardInterrupt):
                interrupted()
    assert staging.pinned.pinned_bytes() == len(staging.pinned._idle) * staging.pinned.BUFFER_BYTES
    assert np.array_equal(gl.gemm(x.get(), np.eye(3)), values)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@settings(max_examples=settings().max_examples // 2)
@given(data=st.data())
def test_any_case_conforms_in_panels(staging, direct, dtype, data):
    on_device = data.draw(st.sampled_from([False, False, None]))
    case = data.draw(strategies.gemm_cases(dtype, strict=True, on_device=on_device))
    with mock.patch.object(panels, "MIN_PANEL_BYTES", 8), in_pieces(staging, direct, 4096):
        assert_conforms(case)


@pytest.mark.parametrize(
    ("extra_rows", "k", "order", "count"),
    [(-1, 8, "C", 1), (0, 8, "F", 2), (0, 7, "F", 1), (1_100_001, 6, "C", 3)],
)
def test_both_sides_of_the_sizes_at_which_panels_start(rng, extra_rows, k, order, count):
    rows = 2 * panels.MIN_PANEL_BYTES // 32 + extra_rows
    x = np.asarray(rng.integers(-9, 9, (rows, k), np.int8), float, order=order)
    s, y = random(rng, (k, 4), float, True), np.ones((rows, 4), order=order)
    with gl.profile() as profile:
        result = gl.gemm(x, s)
    assert len(profile.calls) == count
    assert (profile.bytes_to_device, profile.bytes_to_host) == (x.nbytes + s.nbytes, y.nbytes)
    assert np.array_equal(result, x @ s)
    assert result.flags.owndata
    assert result.flags[f"{order}_CONTIGUOUS"]
    assert gl.gemm(x, s, alpha=-1, beta=2, out=y) is y
    assert np.array_equal(y, 2 - result)


@pytest.mark.slow
def test_panels_of_a_square_product_and_of_a_batch(rng):
    a, b = random(rng, (2, 2900, 2900), float, True)
    expected = a @ b
    assert np.array_equal(gl.gemm(a, b), expected)
    many = np.concatenate([a, b]).reshape(-1, 10, 10)
    assert np.array_equal(gl.gemm(many, b[:10, :10]), many @ b[:10, :10])
    assert np.array_equal(gl.gemm(a, b, out=b), expected)


def test_running_out_of_memory_leaves_out_as_it_was(monkeypatch):
    x, s, out = np.ones((4096, 2048)), np.eye(2048), np.full((4096, 2048), 7.0)
    assert panels.plan_cut(x, s, out, out.shape, out.dtype)
    before = gl.memory_info().used
    monkeypatch.setattr(out_of_core, "is_needed", lambda *call: False)  # as if it had just filled
    gl.set_memory_limit(before + x.nbytes + s.nbytes + out.nbytes - 1)
    try:
        with pytest.raises(gl.OutOfMemoryError):
            gl.gemm(x, s, out=out)
    finally:
        gl.set_memory_limit(None)
    assert np.all(out == 7)
