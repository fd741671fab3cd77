"""Imports other libraries' device arrays and streams with no copy."""

from collections.abc import Callable
from contextlib import nullcontext
from math import prod
from typing import Any, TypeAlias

import numpy as np

from gpulinalg._backends.cuda.runtime.core_utils import core_utils
from gpulinalg._backends.cuda.runtime.driver import check, count_gpus, cu
from gpulinalg._backends.cuda.runtime.memory import ForeignMemory
from gpulinalg._backends.seam.capsules import is_copied
from gpulinalg._backends.seam.view import View
from gpulinalg._base.layout import contiguous_strides

# Returns the CUDA backend with an ordinal, or the current one for None.
Opener: TypeAlias = Callable[[int | None], Any]
_NO_ORDERING = -1  # as a DLPack stream


def _ordinal_at(ptr: int) -> int | None:
    """Return the GPU that owns an address.

    Return None for an empty array, and for managed memory that belongs to no one GPU.
    """
    if not ptr:
        return None
    count_gpus()  # Starts the driver.
    attribute = cu.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    status, ordinal = cu.cuPointerGetAttribute(attribute, ptr)
    if status:
        raise BufferError(f"its address is not GPU memory ({status.name})")
    return int(ordinal) if ordinal >= 0 else None


class _Producer:
    """A wrapper that shows cuda.core only an array's DLPack methods.

    Given a tensor itself, cuda.core would bypass PyTorch's own checks and ordering.
    """

    def __init__(self, owner: Any) -> None:
        self._export, self.__dlpack_device__ = owner.__dlpack__, owner.__dlpack_device__
        self.has_copied = False

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._export(**options)
        self.has_copied = is_copied(capsule)
        return capsule

    def tensor(self, stream: int) -> Any:
        return core_utils().StridedMemoryView.from_dlpack(self, stream)


def managed_ordinal(owner: Any) -> int | None:
    """Find the GPU of managed memory from its address, since DLPack always reports device 0."""
    if interface := getattr(owner, "__cuda_array_interface__", None):
        return _ordinal_at(interface["data"][0])
    return _ordinal_at(_Producer(owner).tensor(_NO_ORDERING).ptr)


def from_cuda_interface(owner: Any, open_gpu: Opener, ordinal: int | None) -> View:
    """Import an array by its CUDA array interface, and wait for the stream that it names."""
    # CuPy names its stream on whichever GPU is current, so that must be the array's.
    with nullcontext() if ordinal is None else open_gpu(ordinal).context:
        interface = owner.__cuda_array_interface__
    if interface.get("mask") is not None:
        raise BufferError("it has a mask")
    ptr, readonly = interface["data"]
    backend = open_gpu(_ordinal_at(ptr) if ordinal is None else ordinal)
    shape, dtype = tuple(map(int, interface["shape"])), np.dtype(interface["typestr"])
    strides = interface.get("strides") or contiguous_strides(shape, dtype.itemsize, "C")
    queue, producer = backend.thread.queue, interface.get("stream")
    if producer is not None and producer != queue.protocol_handle:
        with backend.context:
            queue.wait_for(cu.CUstream(producer))
    memory = ForeignMemory(backend, ptr, prod(shape) * dtype.itemsize, owner, queue)
    return View(memory, ptr, shape, tuple(map(int, strides)), dtype, readonly=bool(readonly))


def from_dlpack(owner: Any, backend: Any) -> View:
    """Import an array by DLPack. The producer orders its work before our stream."""
    queue, producer = backend.thread.queue, _Producer(owner)
    with backend.context:
        tensor = producer.tensor(queue.protocol_handle)
    shape, dtype = tuple(tensor.shape), tensor.dtype
    if tensor.strides is None:
        strides = contiguous_strides(shape, dtype.itemsize, "C")
    else:
        strides = tuple(stride * dtype.itemsize for stride in tensor.strides)
    memory = ForeignMemory(backend, tensor.ptr, prod(shape) * dtype.itemsize, tensor, queue)
    readonly = tensor.readonly or producer.has_copied  # A write to a copy would be lost.
    return View(memory, tensor.ptr, shape, strides, dtype, readonly=bool(readonly))


def stream_ordinal(handle: int) -> int:
    """Return the GPU that a stream belongs to. It must not be a default stream."""
    check(cu.cuCtxPushCurrent, check(cu.cuStreamGetCtx, cu.CUstream(handle)))
    try:
        return int(check(cu.cuCtxGetDevice))
    finally:
        cu.cuCtxPopCurrent()
