"""Copies between the host and a device. Only the addressed elements move."""

import numpy as np

from gpulinalg._backends.protocol import Backend, Rows
from gpulinalg._backends.view import View
from gpulinalg._dtypes import DType, HostArray, native
from gpulinalg._layout import Order, is_contiguous, merged_axes, nearest_order
from gpulinalg._ops import copies
from gpulinalg._ops.operands import Operand, region
from gpulinalg._overlap import may_overlap

# A copy engine is slow on short rows, which are better packed first.
_SHORTEST_PITCHED_ROW = 256
_LONGEST_PITCH = 2**31 - 1


def _as_rows(view: View, host: HostArray) -> Rows | None:
    """The one plain or pitched copy that moves bytes between the two, if there is one."""
    if view.dtype != host.dtype or view.conj:
        return None
    size = host.itemsize
    axes = merged_axes(view.shape, view.strides, host.strides) or ((1, size, size),)
    if len(axes) > 2 or axes[-1][1:] != (size, size):
        return None
    nbytes = axes[-1][0] * size
    if len(axes) == 1:
        return Rows(1, nbytes, nbytes, nbytes)
    number, *pitches = axes[0]
    if not _SHORTEST_PITCHED_ROW <= nbytes <= min(pitches) <= max(pitches) <= _LONGEST_PITCH:
        return None
    # The CPU device's memory is host memory, and can be both ends of one transfer.
    return None if may_overlap(view.region, region(host)) else Rows(number, nbytes, *pitches)


def _is_packed(view: View, order: Order) -> bool:
    packed = is_contiguous(view.shape, view.strides, view.dtype.itemsize, order)
    return packed and view.dtype.isnative and not view.conj


def upload(target: View, source: HostArray) -> None:
    """Equal shapes. Any strides and types."""
    if not source.size:
        return
    rows = _as_rows(target, source)
    if rows:
        target.backend.upload(target, source, rows)
        return
    order = nearest_order(source.shape, source.strides)
    if _is_packed(target, order):
        with np.errstate(all="ignore"):
            upload(target, np.array(source, target.dtype, order=order))
    else:
        copies.copy(target, to_device(target.backend, source, native(target.dtype)))


def download(target: HostArray, source: View) -> None:
    """Equal shapes and types, but for byte order. Any strides."""
    if not target.size:
        return
    rows = _as_rows(source, target)
    if rows:
        source.backend.download(target, source, rows)
        return
    order = nearest_order(target.shape, target.strides)
    if _is_packed(source, order):
        np.copyto(target, to_host(source, order))
    else:
        download(target, copies.duplicate(source, order=order))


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
