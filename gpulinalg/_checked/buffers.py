"""Bringing the addressed part of each host buffer to the device, packed, and the outputs back."""

from typing import Any

import numpy as np

from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import HostArray
from gpulinalg._base.layout import leading_dimension
from gpulinalg._checked.call import Call
from gpulinalg._checked.checks import Extent
from gpulinalg._ops.arrays import device_copy, matrices, placement, resident
from gpulinalg._ops.checks.operands import Operand
from gpulinalg._routines.parameters import Buffer


def addressed(buffer: Operand | None, extent: Extent) -> Operand | None:
    """Return a view of the elements that the routine addresses."""
    if buffer is None:
        return None
    if isinstance(buffer, View):
        return buffer.window(*extent)
    return np.lib.stride_tricks.as_strided(buffer, *extent)


def place(call: Call) -> dict[str, HostArray]:
    """Replace each host buffer in the call by a device copy. Return the outputs among them."""
    outputs, given = {}, call.arguments
    for name, kind in call.routine.family.buffers.items():
        host = given[name]
        if not isinstance(host, np.ndarray):
            continue
        if not host.size:
            given[name] = None
        elif not (kind.intent == "in" and _take_resident_matrix(call, name, kind)):
            # A triangle's square goes whole, because it may replace the copy of gl.resident.
            is_unread = kind.intent == "inout" and given.get("beta") == 0
            is_unread = kind.intent == "out" or (is_unread and kind.structure == "general")
            _pack(call, name, kind, upload=not is_unread)
            if kind.intent != "in":
                outputs[name] = host
    return outputs


def _take_resident_matrix(call: Call, name: str, kind: Buffer) -> bool:
    """Use the copy that gl.resident has of a matrix, if it has one that BLAS can address."""
    given: dict[str, Any] = call.arguments
    served = resident.device_view(call.backend, given[name]) if given[name].ndim > 1 else None
    if not (served and device_copy.is_plain(served)):
        return False
    size = served.dtype.itemsize
    if not (ld := leading_dimension(served.shape, served.strides, size, "F")):
        return False
    given.update({name: served, f"ld{name}": ld})
    if kind.is_batched:
        given[f"stride_{name}"] = served.strides[0] // size
    return True


def _pack(call: Call, name: str, kind: Buffer, upload: bool) -> None:
    given = call.arguments
    host = given[name]
    if host.ndim == 1:
        packed = device_copy.empty(call.backend, host.shape, host.dtype)
        if kind.storage == "vector":  # It is in memory order, so its direction stays.
            given[f"inc{name}"] = int(np.sign(given[f"inc{name}"]))
    else:
        rows, columns = host.shape[-2:]
        given[f"ld{name}"] = rows
        if kind.is_batched and given[f"stride_{name}"]:
            given[f"stride_{name}"] = rows * columns
        elif kind.is_batched:
            host = host[:1]
        packed = matrices.column_major(call.backend, host.shape, host.dtype)
    if upload:
        placement.upload(packed, host)
    given[name] = packed


def bring_back(call: Call, outputs: dict[str, HostArray]) -> None:
    given = call.arguments
    for name, host in outputs.items():
        if not call.routine.family.buffers[name].is_one_triangle(given):
            placement.assign(host, given[name])
            continue
        # The rest of the square may be another thread's, as in a packed LU factorisation.
        lower = np.tri(len(host), k=-1 if given.get("diag") == "U" else 0, dtype=bool)
        written = lower if given["uplo"] == "L" else lower.T
        resident.check_before_write(host)
        np.copyto(host, placement.to_host(given[name]), where=written)
        resident.update_replicas(host, given[name])
