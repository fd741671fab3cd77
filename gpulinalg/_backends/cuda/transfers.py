"""Copies between the host and a GPU.

The driver moves pageable memory on one thread, at a fraction of the bus's speed. So a large array
is cut into pieces, which several threads gather, convert and pass through pinned buffers.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from gpulinalg._backends.cuda import lanes
from gpulinalg._backends.cuda.crew import Chore, Crew, thread_count
from gpulinalg._backends.cuda.driver import Context, check, cu
from gpulinalg._backends.cuda.streams import CudaQueue, Event
from gpulinalg._backends.protocol import Transfer
from gpulinalg._backends.view import View
from gpulinalg._dtypes import HostArray
from gpulinalg._layout import Piece, Runs, pieces, runs

# Under this, waking the threads costs more than they save.
LEAST_STAGED_BYTES = 4 << 20
_LEAST_PIECE_BYTES = 1 << 20

# Apart, so that downloads which wait for their product never hold up an upload.
_CREWS = {True: Crew("gpulinalg upload"), False: Crew("gpulinalg download")}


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


def _through(
    buffer: HostArray, address: int, stream: Any, device: int, layout: Runs, host: HostArray,
    to_device: bool,
) -> None:  # fmt: skip
    if to_device:
        with np.errstate(all="ignore"):
            np.copyto(buffer, host, casting="unsafe")
    copy_and_wait(stream, device, address, layout, to_device)
    if not to_device:
        np.copyto(host, buffer)


def _move_pieces(
    context: Context, ready: Event, view: View, host: HostArray, to_device: bool,
    taken: Iterator[Piece],
) -> None:  # fmt: skip
    with context:
        ready.synchronize()
        with lanes.borrow(context) as lane:
            stream = lane.stream(context)
            for piece in taken:
                part = host[piece.key]
                buffer = np.ndarray(part.shape, view.dtype, lane.buffer)
                device, layout = view.ptr + piece.offset, _runs_of(view, part.shape)
                _through(buffer, lane.address, stream, device, layout, part, to_device)


def _is_pinned(host: HostArray) -> bool:
    kind = cu.CUpointer_attribute.CU_POINTER_ATTRIBUTE_MEMORY_TYPE
    ends = host.ctypes.data, host.ctypes.data + host.nbytes - 1
    # The plural query answers 0 for ordinary memory, where the singular one fails.
    kinds = {int(check(cu.cuPointerGetAttributes, 1, [kind], end)[0]) for end in ends}
    return kinds == {int(cu.CUmemorytype.CU_MEMORYTYPE_HOST)}


def start(queue: CudaQueue, view: View, host: HostArray, to_device: bool) -> Transfer:
    """It runs after all that is now on the queue, and the queue does not wait for it."""
    itemsize, nbytes = view.dtype.itemsize, host.size * view.dtype.itemsize
    as_it_is = host.flags.c_contiguous and host.dtype == view.dtype
    layout = _runs_of(view, view.shape)
    if as_it_is and (nbytes < LEAST_STAGED_BYTES or _is_pinned(host)):
        copy_and_wait(queue.stream, view.ptr, host.ctypes.data, layout, to_device)
        return Transfer()
    if nbytes < LEAST_STAGED_BYTES:
        packed = np.empty(host.shape, view.dtype)
        _through(packed, packed.ctypes.data, queue.stream, view.ptr, layout, host, to_device)
        return Transfer()
    ready = Event(queue.context, sleeps=True).record(queue.stream)
    piece_bytes = min(max(nbytes // thread_count(), _LEAST_PIECE_BYTES), lanes.LANE_BYTES)
    chore = Chore(
        partial(_move_pieces, queue.context, ready, view, host, to_device),
        pieces(view.shape, view.strides, piece_bytes // itemsize),
    )
    try:
        _CREWS[to_device].start(chore)
    except BaseException:
        chore.abandon()
        raise
    return chore
