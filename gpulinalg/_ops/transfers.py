"""Copies between the host and a device. Only the addressed elements move."""

from collections.abc import Callable

import numpy as np

from gpulinalg._backends.protocol import Backend, Courier
from gpulinalg._backends.view import View
from gpulinalg._dtypes import DType, HostArray, native
from gpulinalg._layout import Order, nearest_order, runs
from gpulinalg._ops import copies
from gpulinalg._ops.operands import Operand

# A copy engine is slow on short rows, which are better packed first.
_SHORTEST_PITCHED_ROW = 256
_LONGEST_PITCH = 2**31 - 1


def _in_step(view: View, host: HostArray) -> tuple[View, HostArray] | None:
    """The two as a backend takes them, with their axes in the order of the device's memory.

    None if the device should first repack, transpose or conjugate, which it does far faster.
    """
    if view.conj or not view.dtype.isnative:
        return None
    if nearest_order(view.shape, view.strides) != nearest_order(host.shape, host.strides):
        return None
    axes = sorted(range(host.ndim), key=lambda axis: -view.strides[axis])
    shape, strides = (tuple(sizes[axis] for axis in axes) for sizes in (view.shape, view.strides))
    found = runs(shape, strides, view.dtype.itemsize)
    if found is None:
        return None
    if found.number > 1 and (found.nbytes < _SHORTEST_PITCHED_ROW or found.pitch > _LONGEST_PITCH):
        return None
    return view.window(shape, strides), host.transpose(axes)


def upload(target: View, source: HostArray) -> None:
    """Equal shapes. Any strides and types."""
    if not source.size:
        return
    if pair := _in_step(target, source):
        target.backend.upload(*pair)
    else:
        copies.copy(target, to_device(target.backend, source, native(target.dtype)))


def download(target: HostArray, source: View) -> None:
    """Equal shapes and types, but for byte order. Any strides."""
    if not target.size:
        return
    if pair := _in_step(source, target):
        source.backend.download(pair[1], pair[0])
    else:
        order = nearest_order(target.shape, target.strides)
        download(target, copies.duplicate(source, order=order))


def start_upload(courier: Courier, target: View, source: HostArray) -> Callable[[], None]:
    """The view is packed, in the order nearest to the source's."""
    pair = _in_step(target, source)
    assert pair is not None
    return courier.upload(*pair)


def start_download(courier: Courier, target: HostArray, source: View) -> Callable[[], None]:
    """On the terms of `start_upload`."""
    pair = _in_step(source, target)
    assert pair is not None
    return courier.download(pair[1], pair[0])


def to_device(backend: Backend, source: HostArray, dtype: DType) -> View:
    """A packed snapshot, in the order nearest to the source's."""
    result = copies.empty(backend, source.shape, dtype, nearest_order(source.shape, source.strides))
    upload(result, source)
    return result


def to_host(source: View, order: Order | None = None) -> HostArray:
    order = order or nearest_order(source.shape, source.strides)
    result = np.empty(source.shape, native(source.dtype), order)
    download(result, source)
    return result


def place(backend: Backend, operand: Operand, dtype: DType) -> View:
    """An input on the device, as a plain view of `dtype`. Broadcast axes are not expanded."""
    if isinstance(operand, View):
        if operand.dtype == dtype and copies.is_plain(operand):
            return operand
        placed = copies.duplicate(copies.without_repeats(operand), dtype)
    else:
        once = tuple(slice(None) if stride else slice(1) for stride in operand.strides)
        placed = to_device(backend, operand[(*once, ...)], dtype)
    return copies.repeated(placed, operand.shape)


def assign(target: Operand, source: Operand) -> None:
    """Equal shapes, and at least one of the two on a device."""
    if isinstance(source, View):
        if isinstance(target, View):
            copies.copy(target, source)
        else:
            download(target, source)
    else:
        assert isinstance(target, View)
        upload(target, source)
