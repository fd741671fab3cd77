"""Arrays and streams shared with other libraries."""

import contextlib
import ctypes
import gc
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from interface import Interface

import gpulinalg as gl
from gpulinalg._array.array import wrap
from gpulinalg.conformance._engine.values import DTYPES, random

gpu = pytest.mark.gpu
READ_ONLY, IS_COPIED = 1, 2


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def jnp():
    pytest.importorskip("jax").config.update("jax_enable_x64", True)
    return pytest.importorskip("jax.numpy")


def test_numpy_takes_a_cpu_array_with_no_copy():
    x = gl.ones((3, 4), device="cpu")
    shared = np.from_dlpack(x[:, 1::2])
    x[0, 1] = 5
    del x
    assert shared[0, 0] == 5
    assert not hasattr(gl.ones(1, device="cpu"), "__cuda_array_interface__")


def word_of(capsule, name, index):
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)
    return ctypes.c_uint64.from_address(address + 8 * index).value


def flags_and_sharing(x, **options):
    capsule = x.__dlpack__(max_version=(1, 0), **options)
    flags, data = (word_of(capsule, b"dltensor_versioned", index) for index in (3, 4))
    return flags, data == x.ptr


def test_a_plain_view_is_copied_only_on_request():
    x = gl.ones((3, 4))[:, 1::2]
    assert flags_and_sharing(x) == flags_and_sharing(x, copy=False) == (0, True)
    assert flags_and_sharing(x, copy=True) == (IS_COPIED, False)


@pytest.mark.parametrize("view", [lambda x: x.H, lambda x: x[::-1]])
def test_conjugated_and_reversed_views_need_a_copy(view):
    x = view(gl.asarray([[1j, 2], [3, 4]]))
    with pytest.raises(BufferError, match="copy=True"):
        x.__dlpack__(copy=False)
    for copy in (None, True):
        assert flags_and_sharing(x, copy=copy) == (IS_COPIED, False)
        assert np.array_equal(np.from_dlpack(x, device="cpu", copy=copy), x.get())


@pytest.mark.parametrize("legacy", [None, (0, 8)])
def test_a_legacy_capsule_never_shares_read_only_memory(legacy):
    x = gl.ones(3)
    frozen = wrap(x._view.frozen())
    assert word_of(x.__dlpack__(max_version=legacy), b"dltensor", 0) == x.ptr
    assert word_of(frozen.__dlpack__(max_version=legacy), b"dltensor", 0) != x.ptr
    with pytest.raises(BufferError, match="read-only"):
        frozen.__dlpack__(max_version=legacy, copy=False)
    assert flags_and_sharing(frozen) == (READ_ONLY, True)
    assert flags_and_sharing(frozen, copy=True) == (IS_COPIED, False)


@gpu
def test_numpy_takes_a_copy_of_a_gpu_array():
    x = gl.asarray([1.0, 2.0])
    assert np.from_dlpack(x, device="cpu").tolist() == [1, 2]
    assert flags_and_sharing(x, dl_device=(1, 0)) == (IS_COPIED, False)
    with pytest.raises(BufferError, match="not on the host"):
        np.from_dlpack(x, device="cpu", copy=False)


@gpu
def test_other_libraries_take_a_copy_of_a_conjugated_view(cupy, torch, jnp):
    x = gl.asarray([[1j, 2], [3, 4]]).conj()
    for library in (cupy, torch, jnp):
        assert library.from_dlpack(x).tolist() == [[-1j, 2], [3, 4]]


@gpu
def test_managed_memory_is_placed_by_its_address(cupy):
    theirs = cupy.ndarray(4, float, cupy.cuda.malloc_managed(32))
    theirs.fill(3)
    # The id of managed memory means nothing. One that no GPU has shows that it is not used.
    bare = SimpleNamespace(__dlpack__=theirs.__dlpack__, __dlpack_device__=lambda: (13, 99))
    for ours in map(gl.asarray, (theirs, bare)):
        assert (ours.device, ours.ptr) == (f"cuda:{theirs.device.id}", theirs.data.ptr)
        assert float(ours @ ours) == 36


@gpu
def test_a_cuda_core_that_does_not_import_is_named_with_its_cure(monkeypatch):
    x = gl.ones(3)
    theirs = SimpleNamespace(__dlpack__=x.__dlpack__, __dlpack_device__=x.__dlpack_device__)
    monkeypatch.setitem(sys.modules, "cuda.core", None)
    monkeypatch.setitem(sys.modules, "cuda.core.utils", None)
    for exchange in (x.__dlpack__, lambda: gl.asarray(theirs)):
        with pytest.raises(gl.DeviceError, match=r"(?s)cuda\.core.*fresh environment"):
            exchange()


@gpu
def test_the_interface_never_hides_a_conjugate():
    with pytest.raises(BufferError, match="conjugated"):
        gl.ones(2, complex).conj().__cuda_array_interface__  # noqa: B018
    assert gl.empty((0, 3)).__cuda_array_interface__["data"] == (0, False)


@gpu
@pytest.mark.parametrize(("offset", "typestr"), [(8, "<c16"), (3, "<f8"), (0, ">c8"), (1, ">f8")])
def test_any_alignment_and_byte_order(rng, offset, typestr):
    values = random(rng, (4, 4), typestr, True)
    room = gl.asarray(np.frombuffer(bytes(offset) + values.tobytes(), np.uint8))
    odd = Interface(room, offset, typestr=typestr, shape=(4, 4), strides=None)
    gl.gemm(odd, odd, beta=2, out=odd)
    assert np.array_equal(
        np.frombuffer(room.get()[offset:], typestr), (values @ values + 2 * values).flat
    )
    gl.gemm(odd, odd, alpha=0, out=odd)
    assert not room.get().any()


@gpu
def test_a_read_only_interface_is_not_written():
    x = gl.ones((2, 2))
    with pytest.raises(gl.ArgumentError, match="read-only"):
        gl.gemm(x, x, out=Interface(x, data=(x.ptr, True)))


@gpu
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_cupy_both_ways(cupy, rng, dtype):
    values = random(rng, (6, 8), dtype, True)
    theirs = cupy.asarray(values)[::-1, 1:7]
    ours = gl.asarray(theirs)
    assert (ours.ptr, ours.strides) == (theirs.data.ptr, theirs.strides)
    product = gl.gemm(theirs, theirs)
    for back in (cupy.asarray(product.T), cupy.from_dlpack(product.T)):
        assert back.data.ptr == product.ptr
        assert np.array_equal(back.get().T, values[::-1, 1:7] @ values[::-1, 1:7])
    assert gl.gemm(product, cupy.eye(6, dtype=dtype), out=theirs) is theirs
    assert np.array_equal(theirs.get(), product.get())


@gpu
@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int64"])
def test_foreign_integers_become_float64(cupy, dtype):
    result = gl.gemm(cupy.ones((2, 3), dtype), cupy.broadcast_to(cupy.ones(1, dtype), (3, 2)))
    assert result.dtype == np.float64
    assert np.all(result.get() == 3)


@gpu
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_torch_both_ways(torch, rng, dtype):
    values = random(rng, (6, 8), dtype, True)
    theirs = torch.from_numpy(values).cuda()[1:, 2:]
    assert gl.asarray(theirs).ptr == theirs.data_ptr()
    product = gl.gemm(theirs.mH, theirs)
    for back in (torch.from_dlpack(product), torch.as_tensor(product, device="cuda")):
        assert back.data_ptr() == product.ptr
        assert np.array_equal(back.cpu().numpy(), values[1:, 2:].conj().T @ values[1:, 2:])
    out = torch.zeros_like(back)
    gl.gemm(theirs.mH, theirs, out=out.conj())
    assert torch.equal(out.conj(), back)


@gpu
def test_torchs_lazy_negation_and_unsupported_tensors(torch):
    negated = torch.tensor([1 + 2j], device="cuda").conj().imag
    assert gl.asarray(negated).get() == -2
    with pytest.raises(gl.ArgumentError, match="detach"):
        gl.asarray(torch.ones(2, device="cuda", requires_grad=True))
    for dtype in (torch.float16, torch.bfloat16):
        with pytest.raises(gl.DTypeError):
            gl.asarray(torch.ones(2, device="cuda", dtype=dtype))


@gpu
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_jax_both_ways(jnp, rng, dtype):
    values = random(rng, (6, 6), dtype, True)
    theirs = jnp.asarray(values)
    ours = gl.asarray(theirs)
    assert ours.ptr == theirs.unsafe_buffer_pointer()
    product = ours @ theirs
    back = jnp.from_dlpack(product)
    assert back.unsafe_buffer_pointer() == product.ptr
    assert np.array_equal(back, values @ values)
    for out, words in ((theirs, "JAX"), (ours, "read-only")):
        with pytest.raises(gl.ArgumentError, match=words):
            gl.gemm(product, product, out=out)


@gpu
def test_empty_arrays_both_ways(cupy, torch):
    for library, theirs in (
        (cupy, cupy.empty((0, 3))),
        (torch, torch.empty((0, 3), device="cuda")),
    ):
        assert tuple(library.from_dlpack(gl.asarray(theirs)).shape) == (0, 3)


@gpu
def test_an_export_keeps_the_memory(cupy):
    gc.collect()
    before = gl.memory_info().used
    theirs = cupy.from_dlpack(gl.full(1000, 3.0))
    gl.zeros(1000)
    assert theirs.sum() == 3000
    del theirs
    assert gl.memory_info().used == before


def pool_bytes_in_use():
    return gl.empty(0)._view.backend.pool.figure("USED_MEM_CURRENT")


@gpu
def test_an_export_dropped_inside_torchs_capture(torch, baseline):
    size = 300 << 20  # more than may stay set aside
    counter, graph = torch.zeros(4, device="cuda"), torch.cuda.CUDAGraph()
    counter += 1
    gl.free_unused_memory()
    before = pool_bytes_in_use()
    theirs = torch.from_dlpack(gl.empty(size, "uint8"))
    with torch.cuda.graph(graph):
        counter += 1
        del theirs
        counter += 1
    graph.replay()
    assert counter.tolist() == [3] * 4
    info = gl.memory_info()
    assert info.used <= baseline
    assert info.cached >= size
    gl.synchronize()
    assert pool_bytes_in_use() <= before


@gpu
@pytest.mark.parametrize(("size", "most"), [(512, 1 << 18), (100 << 20, 400 << 20)])
def test_a_loops_dropped_exports_are_not_hoarded(baseline, size, most):
    gl.free_unused_memory()
    pool = gl.empty(0)._view.backend.pool
    before = pool.figure("RESERVED_MEM_CURRENT")
    for _ in range(2000):
        gl.empty(size, "uint8").__dlpack__()
        assert size <= pool.quarantine.nbytes() <= most
    assert pool.figure("RESERVED_MEM_CURRENT") <= before + most + (64 << 20)
    gl.free_unused_memory()
    assert pool.figure("RESERVED_MEM_CURRENT") <= before


@gpu
def test_dropped_exports_keep_to_the_limit(baseline):
    gl.free_unused_memory()
    pool = gl.empty(0)._view.backend.pool
    held, room, page = pool.figure("RESERVED_MEM_CURRENT"), 100 << 20, 32 << 20
    gl.set_memory_limit(baseline + room)
    for _ in range(10):
        gl.empty(64 << 20, "uint8").__dlpack__()
        # Workspaces and the rounding to pages are outside the limit.
        assert pool.figure("RESERVED_MEM_CURRENT") <= held + room + page


@gpu
def test_an_allocation_beside_a_capture_leaves_dropped_exports_alone(cupy):
    counter, ours, theirs = cupy.zeros(4), gl.Stream(), cupy.cuda.Stream(non_blocking=True)
    counter += 1
    gl.synchronize()
    gl.empty(300 << 20, "uint8").__dlpack__()
    with theirs:
        theirs.begin_capture(cupy.cuda.runtime.streamCaptureModeRelaxed)
        counter += 1
        with gl.stream(ours):
            kept = gl.empty(64)
        theirs.end_capture().launch()
        theirs.synchronize()
    assert (counter.tolist(), kept.size) == ([2] * 4, 64)


@gpu
def test_a_cuda_core_stream():
    from cuda.core import Device

    owner = Device(int(str(gl.current_device())[5:]))
    owner.set_current()
    stream = owner.create_stream()
    with gl.stream(stream):
        assert gl.current_stream().handle == int(stream.handle)
        assert float(gl.ones(3) @ gl.ones(3)) == 3


def test_a_host_tensors_lazy_conjugate(torch):
    tensor = torch.tensor([[1j]], dtype=torch.complex128).conj()
    assert gl.gemm(tensor, [[1.0]]) == -1j
    with pytest.raises(gl.ArgumentError, match="cannot be written in place"):
        gl.gemm([[1j]], [[1.0]], out=tensor)


@gpu
def test_a_loops_foreign_temporaries_are_not_hoarded(torch, stall):
    weights, out = gl.ones((8, 8)), gl.empty((1 << 20, 8))
    before, most = torch.cuda.memory_allocated(), 0
    gl.gemm(out, weights)
    stall()
    for _ in range(30):
        gl.gemm(torch.ones(out.shape, dtype=torch.float64, device="cuda"), weights, out=out)
        most = max(most, torch.cuda.memory_allocated() - before)
    assert most <= 6 * out.nbytes
    gl.current_stream().synchronize()
    assert torch.cuda.memory_allocated() <= before


@gpu
def test_each_wrapper_of_a_stream_is_the_same_stream(torch):
    with (
        torch.cuda.stream(torch.cuda.Stream()),
        gl.stream(torch.cuda.current_stream()) as first,
        gl.stream(torch.cuda.current_stream()) as second,
    ):
        assert first == second


@pytest.mark.gpu
def test_an_out_that_its_producer_copies_is_refused():
    view = gl.zeros((4, 4))[::-1]
    out = SimpleNamespace(__dlpack__=view.__dlpack__, __dlpack_device__=view.__dlpack_device__)
    with pytest.raises(gl.ArgumentError, match="read-only"):
        gl.gemm(gl.eye(4), gl.ones((4, 4)), out=out)


@gpu
@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_small_temporaries_outlive_their_products(request, stall, library):
    xp = request.getfixturevalue(library)
    options = {"dtype": xp.float64, **({"device": "cuda"} if library == "torch" else {})}
    weights, other, products = gl.eye(16), gl.Stream(), []
    gl.gemm(xp.full((16, 16), 1.0, **options), weights)
    for value in range(100):
        view = gl.asarray(xp.full((16, 16), float(value), **options))
        with gl.stream(other) if value % 7 == 3 else contextlib.nullcontext():
            if value in (0, 3):
                stall()
            products.append(view @ weights)
        del view
    assert all((product.get() == value).all() for value, product in enumerate(products))


@gpu
def test_few_small_arrays_are_held_and_none_after_a_wait(torch):
    weights = gl.eye(128)
    gl.synchronize()
    before = torch.cuda.memory_allocated()
    for _ in range(200):
        gl.gemm(torch.ones((128, 128), dtype=torch.float64, device="cuda"), weights).get()
        assert torch.cuda.memory_allocated() - before <= 70 * 128 * 128 * 8
    gl.synchronize()
    assert torch.cuda.memory_allocated() <= before


@gpu
def test_a_view_keeps_the_storage_that_a_tensor_had(torch):
    tensor = torch.full((4, 4), 3.0, device="cuda")
    view = gl.asarray(tensor[1:].T)
    tensor.set_(torch.zeros(16, device="cuda"))
    spoilers = [torch.zeros(16, device="cuda") for _ in range(8)]
    assert (view.shape, view.strides, len(spoilers)) == ((4, 3), (4, 16), 8)
    assert (view.get() == 3).all()
