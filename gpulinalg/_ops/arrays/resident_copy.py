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
    """The same bytes, read as if they were in this machine's order."""
    return array if array.dtype.isnative else array.view(native(array.dtype))


class Mirror:
    """Room on a device for the bytes of a host array, packed in the order of the host's memory."""

    def __init__(self, backend: Backend, array: HostArray, label: str, index: int) -> None:
        self.label, self.index = label, index
        backwards = tuple(axis for axis, stride in enumerate(array.strides) if stride < 0)
        forwards = np.flip(array, backwards) if backwards else array
        axes = sorted(range(array.ndim), key=lambda axis: -forwards.strides[axis])
        self.host = host = as_native(forwards.transpose(axes))
        self.region = region(host)
        self.view = view = device_copy.empty(backend, host.shape, host.dtype)
        # Down to single bytes, so that a view of another type is found too.
        self._axes = merged_axes(
            (*host.shape, host.itemsize), (*host.strides, 1), (*view.strides, 1)
        ) or ((1, 1, 1),)

    def _steps(self, nbytes: int) -> list[int] | None:
        """A distance on the host, as so many steps along each axis."""
        steps = []
        for _, stride, _ in self._axes:
            count, nbytes = divmod(nbytes, stride)
            steps.append(count)
        return None if nbytes else steps

    def _on_device(self, steps: list[int]) -> int:
        return sum(count * axis[2] for count, axis in zip(steps, self._axes, strict=True))

    def window(self, array: HostArray) -> View | None:
        """The copy of a view that is not empty, if all its bytes are here and evenly spaced."""
        shape, strides = array.shape, array.strides
        lowest = array.ctypes.data + extent(shape, strides, 0)[0] - self.region.ptr
        reach = self._steps(lowest) if lowest >= 0 else None
        if reach is None:
            return None
        offset, found = self._on_device(reach), []
        for length, stride in (*zip(shape, strides, strict=True), (array.itemsize, 1)):
            steps = self._steps(abs(stride) * (length > 1))
            if steps is None:
                return None
            reach = [far + (length - 1) * count for far, count in zip(reach, steps, strict=True)]
            found.append(self._on_device(steps) * int(np.sign(stride)))
            offset += (length - 1) * max(-found[-1], 0)
        inside = all(far < axis[0] for far, axis in zip(reach, self._axes, strict=True))
        if not inside or found.pop() != (array.itemsize > 1):
            return None
        return self.view.retyped(array.dtype, shape, tuple(found), offset)


class _Thread(threading.local):
    def __init__(self) -> None:
        self.mirrors: RegionIndex[Mirror] = RegionIndex()
        self.served: deque[Region] = deque(maxlen=4)  # since the last write to a resident array


thread = _Thread()


def find(
    backend: Backend, array: HostArray, among: RegionIndex[Mirror]
) -> tuple[Mirror, View] | None:
    for mirror in among.near(region(array)):
        if backend_of(mirror.view) is backend and (window := mirror.window(array)):
            return mirror, window
    return None


def touching(array: HostArray) -> list[Mirror]:
    if not thread.mirrors:
        return []
    place = region(array)
    return [mirror for mirror in thread.mirrors.near(place) if may_overlap(mirror.region, place)]
