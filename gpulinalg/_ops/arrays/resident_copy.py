"""The device copies that gl.resident keeps of host arrays, and where a host view lies in one."""

import threading
from collections import deque

import numpy as np

from gpulinalg._backends.seam.protocol import Backend, backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import HostArray, native
from gpulinalg._base.layout import extent, merged_axes
from gpulinalg._base.overlap import Region, RegionIndex, may_overlap
from gpulinalg._ops.arrays import device_copy
from gpulinalg._ops.checks.operands import region


def as_native(array: HostArray) -> HostArray:
    """View the same bytes as if they were in native byte order."""
    return array if array.dtype.isnative else array.view(native(array.dtype))


class Replica:
    """The device copy of a host array's bytes, packed in the order of the host's memory."""

    def __init__(self, backend: Backend, array: HostArray, label: str, index: int) -> None:
        self.label, self.index = label, index
        backwards = tuple(axis for axis, stride in enumerate(array.strides) if stride < 0)
        forwards = np.flip(array, backwards) if backwards else array
        axes = sorted(range(array.ndim), key=lambda axis: -forwards.strides[axis])
        self.host = host = as_native(forwards.transpose(axes))
        self.region = region(host)
        self.view = view = device_copy.empty(backend, host.shape, host.dtype)
        # Each axis is (length, host stride, device stride). They go down to single bytes, so that a
        # view of another type is found too.
        self._axes = merged_axes(
            (*host.shape, host.itemsize), (*host.strides, 1), (*view.strides, 1)
        ) or ((1, 1, 1),)

    def _indices_of(self, nbytes: int) -> list[int] | None:
        """Split a byte distance on the host into an index along each axis, or return None."""
        indices = []
        for _, stride, _ in self._axes:
            count, nbytes = divmod(nbytes, stride)
            indices.append(count)
        return None if nbytes else indices

    def _device_distance(self, indices: list[int]) -> int:
        """Return the byte distance on the device that these indices span."""
        return sum(count * axis[2] for count, axis in zip(indices, self._axes, strict=True))

    def window(self, array: HostArray) -> View | None:
        """Return the copy of a non-empty host view, if all its bytes are here and evenly spaced."""
        shape, strides = array.shape, array.strides
        lowest = array.ctypes.data + extent(shape, strides, 0)[0] - self.region.ptr
        reach = self._indices_of(lowest) if lowest >= 0 else None
        if reach is None:
            return None
        offset = self._device_distance(reach)
        found = []  # the strides on the device
        for length, stride in (*zip(shape, strides, strict=True), (array.itemsize, 1)):
            indices = self._indices_of(abs(stride) if length > 1 else 0)
            if indices is None:
                return None
            reach = [far + (length - 1) * count for far, count in zip(reach, indices, strict=True)]
            found.append(self._device_distance(indices) * (-1 if stride < 0 else 1))
            offset += (length - 1) * max(-found[-1], 0)
        inside = all(far < axis[0] for far, axis in zip(reach, self._axes, strict=True))
        # The bytes of one element must be adjacent on the device too.
        byte_stride = found.pop()
        if not inside or byte_stride != (1 if array.itemsize > 1 else 0):
            return None
        return self.view.retyped(array.dtype, shape, tuple(found), offset)


class _Thread(threading.local):
    def __init__(self) -> None:
        self.replicas: RegionIndex[Replica] = RegionIndex()
        # The latest regions that were read since the last write to a resident array.
        self.served: deque[Region] = deque(maxlen=4)


thread = _Thread()


def find(
    backend: Backend, array: HostArray, among: RegionIndex[Replica]
) -> tuple[Replica, View] | None:
    """Return the replica that holds `array` on this backend, and the array's view in it."""
    for replica in among.near(region(array)):
        if backend_of(replica.view) is backend and (window := replica.window(array)):
            return replica, window
    return None


def touching(array: HostArray) -> list[Replica]:
    """Return this thread's replicas that share memory with `array`."""
    if not thread.replicas:
        return []
    place = region(array)
    return [
        replica for replica in thread.replicas.near(place) if may_overlap(replica.region, place)
    ]
