"""Copies between the host and a device. Only the addressed elements move.

Inside gl.resident, reads are served from the device copies, and writes reach both copies.
"""

from collections.abc import Callable

import numpy as np

from gpulinalg import _tracing
from gpulinalg._backends import recording
from gpulinalg._backends.protocol import Backend, Courier
from gpulinalg._backends.view import View
from gpulinalg._dtypes import DType, HostArray, native
from gpulinalg._exhaustion import host_empty
from gpulinalg._layout import LONGEST_PITCH, Order, nearest_order, pieces, runs
from gpulinalg._ops import copies, mirrors
from gpulinalg._ops.mirrors import Mirror
from gpulinalg._ops.operands import Operand, region
from gpulinalg._overlap import may_overlap
from gpulinalg.errors import StaleDataError

# A copy engine is slow on short rows, which are better packed first.
_SHORTEST_PITCHED_ROW = 256
_COMPARED_BYTES = 64 << 20


def _in_step(view: View, host: HostArray) -> tuple[View, HostArray] | None:
    """The two as a backend takes them, with their axes in the order of the device's memory.

    None if the device should first repack, transpose or conjugate, which it does far faster.
    """
    if view.conj or not view.dtype.isnative:
        return None
    if nearest_order(view.shape, view.strides) != nearest_order(host.shape, host.strides):
        return None
    axes = sorted(range(host.ndim), key=lambda axis: -view.strides[axis])
    view = view.permuted(axes)
    found = runs(view.shape, view.strides, view.dtype.itemsize)
    if found is None:
        return None
    if found.number > 1 and (found.nbytes < _SHORTEST_PITCHED_ROW or found.pitch > LONGEST_PITCH):
        return None
    return view, host.transpose(axes)


def send(target: View, source: HostArray) -> None:
    """`upload`, from the host even if the array is resident."""
    if not source.size:
        return
    if pair := _in_step(target, source):
        target.backend.upload(*pair)
    else:
        order = nearest_order(source.shape, source.strides)
        packed = copies.empty(target.backend, source.shape, native(target.dtype), order)
        send(packed, source)
        copies.copy(target, packed)


def upload(target: View, source: HostArray) -> None:
    """Equal shapes. Any strides and types."""
    if served := resident(target.backend, source):
        copies.copy(target, served)
    else:
        send(target, source)


def download(target: HostArray, source: View) -> None:
    """Equal shapes and types, but for byte order. Any strides."""
    if not target.size:
        return
    if pair := _in_step(source, target):
        check_before_write(target)
        source.backend.download(pair[1], pair[0])
        update_mirrors(target, source)
    else:
        order = nearest_order(target.shape, target.strides)
        download(target, copies.duplicate(source, order=order))


def resident(backend: Backend, operand: Operand) -> View | None:
    """The device copy of a host view, if gl.resident has one. A captured run would outlive it."""
    if not mirrors.thread.mirrors or isinstance(operand, View):
        return None
    found = mirrors.find(backend, operand)
    if found is None or (_tracing.active and recording.current()):
        return None
    if _tracing.active and _tracing.guardian():
        with _tracing.paused():
            check_fresh(*found, operand)
    mirrors.thread.served.append(region(operand))
    return found[1]


def check_before_write(target: HostArray) -> None:
    """Finds stale data that the write would hide from the comparison at the end.

    That costs a download, so it is done only if the target was just read, as by a call in place.
    """
    if not mirrors.thread.mirrors or not (touched := mirrors.touching(target)):
        return
    was_read = any(may_overlap(region(target), served) for served in mirrors.thread.served)
    mirrors.thread.served.clear()
    for mirror in touched:
        if (window := mirror.window(target)) is None:  # All of it will be sent again.
            check_fresh(mirror, mirror.view, mirror.host)
        elif was_read:
            check_fresh(mirror, window, target)


def update_mirrors(written: HostArray, source: View | None = None) -> None:
    """After a write to a host array, whose new values `source` may hold."""
    for mirror in mirrors.touching(written) if mirrors.thread.mirrors else ():
        window = mirror.window(written)
        if window is None:
            send(mirror.view, mirror.host)
        elif source and source.backend is window.backend:
            copies.copy(window, source)
        else:
            send(_as_native(window), mirrors.as_native(written))


def _as_native(view: View) -> View:
    return view.retyped(native(view.dtype), view.shape, view.strides)


def check_fresh(mirror: Mirror, window: View, host: HostArray) -> None:
    """Compares the bytes, a piece at a time so that little host memory is needed."""
    window = _as_native(window.window((1, *window.shape), (0, *window.strides)))
    host = mirrors.as_native(host)[None]
    for key, shape, offset in pieces(host.shape, window.strides, _COMPARED_BYTES // host.itemsize):
        part = window.window(shape, window.strides[len(window.shape) - len(shape) :], offset)
        theirs, ours = (
            x.reshape(-1).view(np.uint8)
            for x in (np.ascontiguousarray(host[key]), to_host(part, "C"))
        )
        if not np.array_equal(theirs, ours):
            raise StaleDataError(
                f"resident: {mirror.label} was changed on the host, and its device copy is stale. "
                "Results that used it since the change are wrong. Call refresh on the array, or on "
                "the part that changed, after each write that is not gpulinalg's own.",
                index=mirror.index,
            )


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
    result = host_empty(source.shape, native(source.dtype), order)
    download(result, source)
    return result


def without_repeats(host: HostArray) -> HostArray:
    """With each broadcast axis cut to length 1."""
    once = tuple(slice(None) if stride else slice(1) for stride in host.strides)
    return host[(*once, ...)]


def place(backend: Backend, operand: Operand, dtype: DType) -> View:
    """An input on the device, as a plain view of `dtype`. Broadcast axes are not expanded."""
    operand = resident(backend, operand) or operand
    if isinstance(operand, View):
        if operand.dtype == dtype and copies.is_plain(operand):
            return operand
        placed = copies.duplicate(copies.without_repeats(operand), dtype)
    else:
        placed = to_device(backend, without_repeats(operand), dtype)
    return copies.broadcast(placed, operand.shape)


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
