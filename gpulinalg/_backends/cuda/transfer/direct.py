"""Copies between the host and a GPU that the driver makes directly."""

from typing import Any

import numpy as np

from gpulinalg._backends.cuda.runtime.driver import check, cu
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import HostArray
from gpulinalg._base.layout import Runs, Shape, runs

# Under this, waking the helpers of staging.py costs more than they save.
MIN_STAGED_BYTES = 8 << 20


def runs_of(view: View, shape: Shape) -> Runs:
    """Return the copy layout of a block of the view. `shape` covers the view's last axes."""
    found = runs(shape, view.strides[len(view.shape) - len(shape) :], view.dtype.itemsize)
    assert found is not None
    return found


def send(stream: Any, device: int, host: int, layout: Runs, to_device: bool) -> None:
    """Queue one linear or pitched copy. On the host, the runs lie end to end."""
    if layout.number > 1:
        check(cu.cuMemcpy2DAsync, _memcpy_2d(device, host, layout, to_device), stream)
    elif to_device:
        check(cu.cuMemcpyHtoDAsync, device, host, layout.nbytes, stream)
    else:
        check(cu.cuMemcpyDtoHAsync, host, device, layout.nbytes, stream)


def _memcpy_2d(device: int, host: int, layout: Runs, to_device: bool) -> Any:
    pitched, kinds = cu.CUDA_MEMCPY2D(), cu.CUmemorytype
    on_host, on_device = kinds.CU_MEMORYTYPE_HOST, kinds.CU_MEMORYTYPE_DEVICE
    if to_device:
        pitched.srcMemoryType, pitched.dstMemoryType = on_host, on_device
        pitched.srcHost, pitched.dstDevice = host, device
        pitched.srcPitch, pitched.dstPitch = layout.nbytes, layout.pitch
    else:
        pitched.srcMemoryType, pitched.dstMemoryType = on_device, on_host
        pitched.srcDevice, pitched.dstHost = device, host
        pitched.srcPitch, pitched.dstPitch = layout.pitch, layout.nbytes
    pitched.WidthInBytes, pitched.Height = layout.nbytes, layout.number
    return pitched


def _is_packed(view: View, host: HostArray) -> bool:
    return host.flags.c_contiguous and host.dtype == view.dtype


def is_pinned(view: View, host: HostArray) -> bool:
    """Tell if the host array is pinned, packed and of the view's type, so needs no staging."""
    if not _is_packed(view, host):
        return False
    kind = cu.CUpointer_attribute.CU_POINTER_ATTRIBUTE_MEMORY_TYPE
    ends = host.ctypes.data, host.ctypes.data + host.nbytes - 1
    # cuPointerGetAttributes answers 0 for pageable memory, where cuPointerGetAttribute fails.
    kinds = {int(check(cu.cuPointerGetAttributes, 1, [kind], end)[0]) for end in ends}
    return kinds == {int(cu.CUmemorytype.CU_MEMORYTYPE_HOST)}


def is_small(view: View) -> bool:
    return view.size * view.dtype.itemsize < MIN_STAGED_BYTES


def move(stream: Any, view: View, host: HostArray, to_device: bool) -> None:
    """Copy synchronously, through a packed temporary if the host array needs one."""
    packed = host
    if not _is_packed(view, host):
        with np.errstate(all="ignore"):
            packed = host.astype(view.dtype, "C") if to_device else np.empty(host.shape, view.dtype)
    try:
        send(stream, view.ptr, packed.ctypes.data, runs_of(view, view.shape), to_device)
    finally:
        # An upload waits too: the driver would read a pinned source after the call has returned.
        check(cu.cuStreamSynchronize, stream)
    if packed is not host and not to_device:
        host[...] = packed
