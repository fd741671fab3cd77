"""Copies between the host and a device, of only the addressed elements. They ignore gl.resident."""

from collections.abc import Callable

import numpy as np

from gpulinalg._backends.seam.protocol import AsyncCopies, backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import HostArray, native
from gpulinalg._base.layout import LONGEST_PITCH, divide_up, extent, nearest_order, runs, spans
from gpulinalg._base.same_bytes import have_same_bytes
from gpulinalg._ops.arrays import device_copy
from gpulinalg._ops.checks.operands import part
from gpulinalg.errors import OutOfMemoryError

# A copy engine is slow on short rows, which are better packed first.
_SHORTEST_PITCHED_ROW = 256
_HOST_PIECE_BYTES = 64 << 20


def _in_device_order(view: View, host: HostArray) -> tuple[View, HostArray]:
    axes = sorted(range(host.ndim), key=lambda axis: -view.strides[axis])
    return view.permuted(axes), host.transpose(axes)


def _as_direct_transfer(view: View, host: HostArray) -> tuple[View, HostArray] | None:
    """Return the pair as a backend transfers them, with their axes in the device's memory order.

    Return None if the device should first repack, transpose or conjugate, which it does far faster
    than the host.
    """
    if view.conj or not view.dtype.isnative:
        return None
    if nearest_order(view.shape, view.strides) != nearest_order(host.shape, host.strides):
        return None
    view, host = _in_device_order(view, host)
    found = runs(view.shape, view.strides, view.dtype.itemsize)
    if found is None:
        return None
    if found.number > 1 and (found.nbytes < _SHORTEST_PITCHED_ROW or found.pitch > LONGEST_PITCH):
        return None
    return view, host


def send(target: View, source: HostArray) -> None:
    """Upload `source` to `target`. The shapes must be equal, with any strides and types."""
    if not source.size:
        return
    if pair := _as_direct_transfer(target, source):
        backend_of(target).upload(*pair)
    else:
        order = nearest_order(source.shape, source.strides)
        packed = device_copy.empty(backend_of(target), source.shape, native(target.dtype), order)
        send(packed, source)
        device_copy.copy(target, packed)


def fetch(target: HostArray, source: View) -> None:
    """Download `source` to `target`. Shapes and types must be equal, apart from byte order."""
    if not target.size:
        return
    if pair := _as_direct_transfer(source, target):
        view, host = pair
        backend_of(source).download(host, view)
        return
    try:
        packed = device_copy.duplicate(source, order=nearest_order(target.shape, target.strides))
    except OutOfMemoryError:  # A user must still be able to save results from a full device.
        _pack_on_host(target, source)
    else:
        fetch(target, packed)


def matches(expected: HostArray, source: View) -> bool:
    """Tell if a view has the bytes of a host array of its shape and native type."""
    if pair := _as_direct_transfer(source, expected):
        view, host = pair
        return backend_of(source).matches(host, view)
    found = np.empty(expected.shape, expected.dtype)
    fetch(found, source)
    return have_same_bytes(expected, found)


def _pack_on_host(target: HostArray, source: View) -> None:
    """Download with no device memory to spare, by also moving the gaps between the elements."""
    shape, strides = source.shape, source.strides
    low, high = extent(shape, strides, source.dtype.itemsize)
    if high - low <= _HOST_PIECE_BYTES:
        stored = np.empty(high - low, np.uint8)
        backend_of(source).download(stored, source.retyped(stored.dtype, stored.shape, (1,), low))
        elements: HostArray = np.ndarray(shape, source.dtype, stored, -low, strides)
        target[...] = elements
        if source.conj:
            np.conjugate(target, out=target)
        return
    axis = max(range(len(shape)), key=lambda axis: abs(strides[axis]) * (shape[axis] > 1))
    for half in spans(shape[axis], divide_up(shape[axis], 2)):
        box = tuple(half if at == axis else range(length) for at, length in enumerate(shape))
        _pack_on_host(part(target, box), part(source, box))


def start_upload(async_copies: AsyncCopies, target: View, source: HostArray) -> Callable[[], None]:
    """Start an upload to a packed view, and return a function that waits for it.

    It is quickest if the view has the order nearest to the source's.
    """
    return async_copies.upload(*_in_device_order(target, source))


def start_download(
    async_copies: AsyncCopies, target: HostArray, source: View
) -> Callable[[], None]:
    """Start a download from a packed view, as `start_upload` does an upload."""
    view, host = _in_device_order(source, target)
    return async_copies.download(host, view)
