"""Copies between the host and a GPU.

The driver moves pageable memory on one thread, at a fraction of the bus's speed. So a large array
is cut into pieces, which several threads gather, convert and pass through pinned buffers.
"""

from functools import partial
from types import MethodType
from typing import Any

import numpy as np

from gpulinalg._backends.cuda import lanes
from gpulinalg._backends.cuda.crew import Chore, Crew, thread_count
from gpulinalg._backends.cuda.driver import Context, check, cu
from gpulinalg._backends.cuda.streams import CudaQueue, Event
from gpulinalg._backends.protocol import Transfer
from gpulinalg._backends.view import View
from gpulinalg._dtypes import DType, HostArray
from gpulinalg._layout import Runs, pieces, runs

# Under this, waking the threads costs more than they save.
LEAST_STAGED_BYTES = 8 << 20
# The driver takes about 50 us for each piece, one after another, whichever thread sends it.
_LEAST_PIECE_BYTES = 4 << 20

_crew = Crew()


def copy_and_wait(stream: Any, device: int, host: int, layout: Runs, to_device: bool) -> None:
    """The runs lie end to end on the host."""
    try:
        if layout.number > 1:
            check(cu.cuMemcpy2DAsync, _pitched(device, host, layout, to_device), stream)
        elif to_device:
            check(cu.cuMemcpyHtoDAsync, device, host, layout.nbytes, stream)
        else:
            check(cu.cuMemcpyDtoHAsync, host, device, layout.nbytes, stream)
    finally:
        # An upload waits too: the driver would read a pinned source after the call has returned.
        check(cu.cuStreamSynchronize, stream)


def _pitched(device: int, host: int, layout: Runs, to_device: bool) -> Any:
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


def _runs_of(view: View, shape: tuple[int, ...]) -> Runs:
    """Of a box of the view, with its last axes."""
    found = runs(shape, view.strides[len(view.shape) - len(shape) :], view.dtype.itemsize)
    assert found is not None
    return found


def _move_piece(
    context: Context, device: int, layout: Runs, dtype: DType, host: HostArray, to_device: bool
) -> None:
    lane = lanes.take(context)
    try:
        staged = np.ndarray(host.shape, dtype, lane.buffer)
        if to_device:
            staged[...] = host
        copy_and_wait(lane.stream(context), device, lane.address, layout, to_device)
        if not to_device:
            host[...] = staged
    finally:
        lanes.idle.append(lane)


def _settle_helper(context: Context) -> None:
    check(cu.cuCtxSetCurrent, context.handle)
    np.seterr(all="ignore")


class _Staged(Chore):
    def __init__(self, context: Context, view: View, host: HostArray, to_device: bool) -> None:
        dtype = view.dtype
        share = max(host.size * dtype.itemsize // (2 * thread_count()), _LEAST_PIECE_BYTES)
        moves = []
        for key, offset in pieces(
            view.shape, view.strides, min(share, lanes.LANE_BYTES) // dtype.itemsize
        ):
            part = host[key]
            layout = _runs_of(view, part.shape)
            moves.append(
                partial(_move_piece, context, view.ptr + offset, layout, dtype, part, to_device)
            )
        super().__init__(moves, MethodType(_settle_helper, context))
        self._context = context
        self.ready: Event | None = None

    def await_device(self) -> None:
        if self.ready:
            with self._context:
                self.ready.synchronize()

    def finish(self) -> None:
        try:
            self.await_device()
            with self._context, np.errstate(all="ignore"):
                super().finish()
        except BaseException:
            self.abandon()
            raise


def _is_pinned(host: HostArray) -> bool:
    kind = cu.CUpointer_attribute.CU_POINTER_ATTRIBUTE_MEMORY_TYPE
    ends = host.ctypes.data, host.ctypes.data + host.nbytes - 1
    # The plural query answers 0 for ordinary memory, where the singular one fails.
    kinds = {int(check(cu.cuPointerGetAttributes, 1, [kind], end)[0]) for end in ends}
    return kinds == {int(cu.CUmemorytype.CU_MEMORYTYPE_HOST)}


def start(
    queue: CudaQueue, view: View, host: HostArray, to_device: bool, eager: bool = False
) -> Transfer:
    """It runs after all that is now on the queue, and the queue does not wait for it.

    Only an `eager` call returns before the queue's work is done.
    """
    nbytes, layout = host.size * view.dtype.itemsize, _runs_of(view, view.shape)
    as_it_is = host.flags.c_contiguous and host.dtype == view.dtype
    if as_it_is and (nbytes < LEAST_STAGED_BYTES or _is_pinned(host)):
        copy_and_wait(queue.stream, view.ptr, host.ctypes.data, layout, to_device)
        return Transfer()
    if nbytes < LEAST_STAGED_BYTES:
        with np.errstate(all="ignore"):
            packed = host.astype(view.dtype, "C") if to_device else np.empty(host.shape, view.dtype)
        copy_and_wait(queue.stream, view.ptr, packed.ctypes.data, layout, to_device)
        if not to_device:
            host[...] = packed
        return Transfer()
    staged = _Staged(queue.context, view, host, to_device)
    if eager:
        staged.ready = Event(queue.context, sleeps=True).record(queue.stream)
    else:
        check(cu.cuStreamSynchronize, queue.stream)
    try:
        _crew.start(staged, staged.await_device if eager else None)
    except BaseException:
        staged.abandon()
        raise
    return staged
