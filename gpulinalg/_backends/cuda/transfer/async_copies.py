"""Orders each transfer behind the work on its array, and sends it whole or in pieces."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from gpulinalg._backends.cuda.runtime.ordering import in_order
from gpulinalg._backends.cuda.runtime.streams import CudaQueue
from gpulinalg._backends.cuda.transfer import direct, staging
from gpulinalg._backends.cuda.transfer.staging import Bus, Stager, Transfer
from gpulinalg._backends.seam.protocol import AsyncCopies, Backend, backend_of, nothing_to_wait_for
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import HostArray
from gpulinalg._base.same_bytes import have_same_bytes


def _ordered(view: View, to_device: bool, work: Callable[..., Any], *arguments: Any) -> Any:
    usage = (view.memory.usage,)
    written, read = (usage, ()) if to_device else ((), usage)
    return in_order(backend_of(view).thread.queue, written, read, work, *arguments)


def copy_now(bus: Bus, view: View, host: HostArray, to_device: bool) -> None:
    """Copy synchronously. The device array stays locked until all of it has moved."""

    def work(queue: CudaQueue) -> None:
        if direct.is_small(view):
            direct.move(queue.stream, view, host, to_device)
            return
        piece_bytes = staging.lone_piece_bytes(host.size * view.dtype.itemsize)
        with closing(Stager(bus)) as stager:
            stager.finish(stager.add(Transfer(queue, bus, view, host, to_device, piece_bytes)))

    _ordered(view, to_device, work)


def compare_now(bus: Bus, view: View, host: HostArray) -> bool:
    """Tell if a view has a host array's bytes. Large ones are compared in the staging buffers."""

    def work(queue: CudaQueue) -> bool:
        if direct.is_small(view):
            found = np.empty(host.shape, view.dtype)
            direct.move(queue.stream, view, found, False)
            return have_same_bytes(host, found)
        piece_bytes = staging.lone_piece_bytes(host.nbytes)
        comparison = staging.Comparison(queue, bus, view, host, piece_bytes)
        with closing(Stager(bus)) as stager:
            stager.finish(stager.add(comparison))
        return comparison.is_same

    return bool(_ordered(view, False, work))


class CudaAsyncCopies(AsyncCopies):
    def __init__(self, backend: Backend, bus: Bus) -> None:
        super().__init__(backend)
        self._bus = bus
        self._stager = Stager(bus)

    def upload(self, target: View, source: HostArray) -> Callable[[], None]:
        return self._start(target, source, to_device=True)

    def download(self, target: HostArray, source: View) -> Callable[[], None]:
        return self._start(source, target, to_device=False)

    def _start(self, view: View, host: HostArray, to_device: bool) -> Callable[[], None]:
        if direct.is_small(view):
            copy_now(self._bus, view, host, to_device)
            return nothing_to_wait_for
        arguments = self._bus, view, host, to_device, staging.MAX_PIECE_BYTES
        transfer = _ordered(view, to_device, Transfer, *arguments)
        return partial(self._finish, self._stager.add(transfer))

    def _finish(self, transfer: Transfer) -> None:
        with self._bus.context:
            self._stager.finish(transfer)

    def __exit__(self, *exception: object) -> None:
        with self._bus.context:
            self._stager.close()
