"""Operands on their way to a device, and results on their way back."""

from gpulinalg._backends.protocol import Backend
from gpulinalg._backends.view import View
from gpulinalg._dtypes import DType, HostArray, native
from gpulinalg._exhaustion import host_empty
from gpulinalg._layout import Order, nearest_order
from gpulinalg._ops import coherence, copies, moves
from gpulinalg._ops.operands import Operand


def upload(target: View, source: HostArray) -> None:
    """Equal shapes. Any strides and types."""
    if served := coherence.resident(target.backend, source):
        copies.copy(target, served)
    else:
        moves.send(target, source)


def download(target: HostArray, source: View) -> None:
    """Equal shapes and types, but for byte order. Any strides."""
    coherence.check_before_write(target)
    moves.fetch(target, source)
    coherence.update_mirrors(target, source)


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
    operand = coherence.resident(backend, operand) or operand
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
