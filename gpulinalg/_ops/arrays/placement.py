"""Moving operands to a device and results back, through the copies of gl.resident if it has any."""

from gpulinalg._backends.seam.protocol import Backend, backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import DType, HostArray, native
from gpulinalg._base.layout import Order, nearest_order
from gpulinalg._base.out_of_memory import host_empty
from gpulinalg._ops.arrays import device_copy, host_copy, resident
from gpulinalg._ops.checks.operands import Operand


def upload(target: View, source: HostArray) -> None:
    """Copy a host array to a view of the same shape, with any strides and types."""
    if served := resident.device_view(backend_of(target), source):
        device_copy.copy(target, served)
    else:
        host_copy.send(target, source)


def download(target: HostArray, source: View) -> None:
    """Copy a view to a host array of the same shape and type, apart from byte order."""
    resident.check_before_write(target)
    host_copy.fetch(target, source)
    resident.update_replicas(target, source)


def to_device(backend: Backend, source: HostArray, dtype: DType) -> View:
    """Return a packed copy on the device, in the order nearest to the source's."""
    order = nearest_order(source.shape, source.strides)
    result = device_copy.empty(backend, source.shape, dtype, order)
    upload(result, source)
    return result


def to_host(source: View, order: Order | None = None) -> HostArray:
    order = order or nearest_order(source.shape, source.strides)
    result = host_empty(source.shape, native(source.dtype), order)
    download(result, source)
    return result


def without_repeats(host: HostArray) -> HostArray:
    """Return the array with each broadcast axis cut to length 1."""
    once = tuple(slice(None) if stride else slice(1) for stride in host.strides)
    return host[(*once, ...)]


def place(backend: Backend, operand: Operand, dtype: DType) -> View:
    """Return an input as a plain view of `dtype` on the device, copying only if it must.

    Broadcast axes are not expanded.
    """
    operand = resident.device_view(backend, operand) or operand
    if isinstance(operand, View):
        if operand.dtype == dtype and device_copy.is_plain(operand):
            return operand
        placed = device_copy.duplicate(device_copy.without_repeats(operand), dtype)
    else:
        placed = to_device(backend, without_repeats(operand), dtype)
    return device_copy.broadcast(placed, operand.shape)


def assign(target: Operand, source: Operand) -> None:
    """Copy between operands of one shape, of which at least one is on a device."""
    if isinstance(source, View):
        if isinstance(target, View):
            device_copy.copy(target, source)
        else:
            download(target, source)
    else:
        assert isinstance(target, View)
        upload(target, source)
