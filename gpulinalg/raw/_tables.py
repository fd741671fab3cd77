"""Making the arrays of device pointers that batched routines take."""

from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_void_p
from typing import Any

import numpy as np

from gpulinalg._array.array import Array
from gpulinalg._backends import selection
from gpulinalg._backends.seam.protocol import Backend, backend_of
from gpulinalg._base import tracing
from gpulinalg._bindings.library import CFunction
from gpulinalg._ops.arrays import device_copy
from gpulinalg.raw._namespace import binding
from gpulinalg.raw._parameters import Call, Pointer

_ADDRESS = np.dtype(np.int64)


class Table(Pointer):
    """An array of pointers. It is made here from a list, or from the first axis of an Array.

    Any other argument is the address of an array that the caller made.
    """

    def convert(self, value: Any, call: Call) -> Any:
        if isinstance(value, (list, tuple)):
            addresses = [self._entry(entry) for entry in value]
            owner = next((entry for entry in value if isinstance(entry, Array)), None)
        elif isinstance(value, Array) and value.dtype.kind in "fc" and value.ndim > 1:
            addresses, owner = self._along_first_axis(value), value
        else:
            return self.pointer(value)
        if len(addresses) < (count := _batch_count(call)):
            problem = f"{self.name} has {len(addresses)} entries, but the batch has {count}"
            raise self.refusal(value, problem, f"Pass at least {count}")
        if not addresses:
            return None
        backend = selection.named("cuda") if owner is None else backend_of(owner._view)
        with tracing.paused():
            table = device_copy.empty(backend, (len(addresses),), _ADDRESS)
            backend.upload(table, np.array(addresses, np.uint64).view(_ADDRESS))
        call.tables += (table,)
        return table.ptr

    def _entry(self, entry: Any) -> int:
        if not isinstance(entry, (Array, int, np.integer, c_void_p)):
            problem = f"{self.name} holds a {type(entry).__name__}, which is not on the GPU"
            raise self.refusal(entry, problem, "List Arrays or device addresses")
        return self.address(entry)

    def _along_first_axis(self, batch: Array) -> list[int]:
        first, (step, *inner) = self.pointer(batch), batch.strides
        # A Fortran-ordered stack has its batch last, and would be misread.
        is_interleaved = batch.ndim == 3 and batch.dtype.itemsize not in inner
        if batch.ndim > 3 or (is_interleaved and len(batch) < batch.size):
            problem = f"{self.name} is not a batch of matrices or vectors along its first axis"
            raise self.refusal(batch, problem, "Pass a list of Arrays")
        return [first + index * step for index in range(len(batch))]


def _batch_count(call: Call) -> int:
    """Return the number of pointers that the routine reads, or 0 if that is not known."""
    for name in ("batchCount", "batchSize"):
        if name in call.parameters:
            return int(call.value(name))
    sizes = call.given[call.parameters["group_size"].position]
    if not isinstance(sizes, (list, tuple, np.ndarray)):
        return 0
    call.value("group_size")  # This refuses anything but integers.
    return int(np.ravel(sizes)[: call.value("group_count")].sum())


@contextmanager
def in_use(routine: CFunction, call: Call) -> Iterator[None]:
    """Keep a call's tables valid for the work that it queues inside this block.

    They are uploaded and freed in the order of the current stream. That is enough if the handle
    is set to it. If not, the host waits for the upload, and then for the work.
    """
    stream = c_void_p()
    binding(routine.library.name).get_stream(call.value("handle"), byref(stream))
    backends: set[Backend] = {backend_of(table) for table in call.tables}
    unordered = [x for x in backends if x.thread.queue.handle != (stream.value or 0)]
    for backend in unordered:
        backend.thread.queue.synchronize()
    yield
    for backend in unordered:
        backend.synchronize()
