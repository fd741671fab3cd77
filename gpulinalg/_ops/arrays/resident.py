"""Coherence for gl.resident: reads come from the device copies, and writes reach both copies."""

from gpulinalg._backends.seam import recording
from gpulinalg._backends.seam.protocol import Backend, backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base import tracing
from gpulinalg._base.dtypes import HostArray, native
from gpulinalg._base.layout import pieces
from gpulinalg._base.overlap import may_overlap
from gpulinalg._ops.arrays import device_copy, resident_copy
from gpulinalg._ops.arrays.host_copy import matches, send
from gpulinalg._ops.arrays.resident_copy import Replica
from gpulinalg._ops.checks.operands import Operand, region
from gpulinalg.errors import StaleDataError

_COMPARED_BYTES = 64 << 20


def device_view(backend: Backend, operand: Operand) -> View | None:
    """Return the device copy of a host view, if gl.resident has one.

    Under gl.capture it returns None, because the captured function would outlive the copy.
    """
    if not resident_copy.thread.replicas or isinstance(operand, View):
        return None
    found = resident_copy.find(backend, operand, resident_copy.thread.replicas)
    if found is None or (tracing.active and recording.current()):
        return None
    replica, window = found
    if tracing.active and tracing.guardian():
        with tracing.paused():
            check_fresh(replica, window, operand)
    resident_copy.thread.served.append(region(operand))
    return window


def check_before_write(target: HostArray) -> None:
    """Raise for stale data that this write would hide from the comparison at the scope's end.

    That costs a download, so it is done only if the target was just read, as by a call in place.
    """
    if not (touched := resident_copy.touching(target)):
        return
    was_read = any(may_overlap(region(target), served) for served in resident_copy.thread.served)
    resident_copy.thread.served.clear()
    for replica in touched:
        if (window := replica.window(target)) is None:  # All of it will be sent again.
            check_fresh(replica, replica.view, replica.host)
        elif was_read:
            check_fresh(replica, window, target)


def update_replicas(written: HostArray, source: View | None = None) -> None:
    """Update the device copies after a write to a host array. `source` may hold the new values."""
    for replica in resident_copy.touching(written):
        window = replica.window(written)
        if window is None:
            send(replica.view, replica.host)
        elif source and backend_of(source) is backend_of(window):
            device_copy.copy(window, source)
        else:
            send(_as_native(window), resident_copy.as_native(written))


def _as_native(view: View) -> View:
    return view.retyped(native(view.dtype), view.shape, view.strides)


def check_fresh(replica: Replica, window: View, host: HostArray) -> None:
    """Raise StaleDataError if the host's bytes differ from those of the device copy.

    They are compared a piece at a time, so that little host memory is needed.
    """
    window = _as_native(window.window((1, *window.shape), (0, *window.strides)))
    host = resident_copy.as_native(host)[None]
    for key, shape, offset in pieces(host.shape, window.strides, _COMPARED_BYTES // host.itemsize):
        part = window.window(shape, window.strides[len(window.shape) - len(shape) :], offset)
        if not matches(host[key], part):
            raise StaleDataError(
                f"resident: {replica.label} was changed on the host, and its device copy is stale. "
                "Results that used it since the change are wrong. Call refresh on the array, or on "
                "the part that changed, after each write that is not gpulinalg's own.",
                index=replica.index,
            )
