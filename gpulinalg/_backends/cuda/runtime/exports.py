"""Exports our memory to other libraries with no copy, by DLPack or the CUDA array interface."""

from types import SimpleNamespace
from typing import Any

from gpulinalg._backends.cuda.runtime.core_utils import core_utils
from gpulinalg._backends.cuda.runtime.memory import CudaMemory
from gpulinalg._backends.cuda.runtime.streams import CudaQueue
from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import View


def _export(view: View, consumer: CudaQueue | None, named: CudaQueue | None) -> dict[str, Any]:
    """Mark the memory as exported, order it for `consumer`, and return its array interface."""
    memory = view.memory.whole
    assert isinstance(memory, CudaMemory)
    memory.exported_on |= {named}
    if consumer is not None:
        with (usage := view.memory.usage).lock:
            usage.prepare(consumer, writing=True)  # The consumer may write.
    return {
        "version": 3,
        "data": (view.ptr if view.size else 0, view.readonly),
        "shape": view.shape,
        "strides": view.strides,
        "typestr": view.dtype.str,
    }


def cuda_interface(view: View, queue: CudaQueue) -> dict[str, Any]:
    return {**_export(view, queue, queue), "stream": queue.protocol_handle}


def dlpack(view: View, consumer: CudaQueue | None, max_version: tuple[int, int] | None) -> Any:
    utils = core_utils()
    interface, owner = _export(view, consumer, None), view.memory
    if not view.size:  # cuda.core finds the device from the address, so there must be one.
        owner = backend_of(view).allocate(1)
        interface["data"] = owner.ptr, view.readonly
    holder = SimpleNamespace(__cuda_array_interface__=interface, owner=owner)
    exporter = utils.StridedMemoryView.from_cuda_array_interface(holder, -1)
    return exporter.__dlpack__(max_version=max_version)
