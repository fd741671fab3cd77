"""Orders each transfer behind the work on its array, and sends it directly or in pieces."""

from collections.abc import Callable
from contextlib import closing
from functools import partial

from gpulinalg._backends.cuda import staging, transfers
from gpulinalg._backends.cuda.ordering import Job
from gpulinalg._backends.cuda.staging import Bus, Shipment, Stager
from gpulinalg._backends.protocol import Backend, Courier, nothing_to_wait_for
from gpulinalg._backends.view import View
from gpulinalg._dtypes import HostArray


def _job(view: View, to_device: bool) -> Job:
    queue, usage = view.backend.thread.queue, view.memory.usage
    return Job(queue, usage) if to_device else Job(queue, None, usage)


def transfer(bus: Bus, view: View, host: HostArray, to_device: bool) -> None:
    """The array stays locked until all of it has moved."""
    with _job(view, to_device) as queue:
        if transfers.goes_directly(view, host):
            transfers.move(queue.stream, view, host, to_device)
            return
        piece_bytes = staging.lone_piece_bytes(host.size * view.dtype.itemsize)
        with closing(Stager(bus)) as stager:
            stager.finish(stager.add(Shipment(queue, view, host, to_device, piece_bytes)))


class CudaCourier(Courier):
    def __init__(self, backend: Backend, bus: Bus) -> None:
        super().__init__(backend)
        self._bus, self._stager = bus, Stager(bus)

    def upload(self, target: View, source: HostArray) -> Callable[[], None]:
        return self._start(target, source, to_device=True)

    def download(self, target: HostArray, source: View) -> Callable[[], None]:
        return self._start(source, target, to_device=False)

    def _start(self, view: View, host: HostArray, to_device: bool) -> Callable[[], None]:
        with _job(view, to_device) as queue:
            if not transfers.goes_directly(view, host):
                shipment = Shipment(queue, view, host, to_device, staging.MOST_PIECE_BYTES)
                return partial(self._finish, self._stager.add(shipment))
            transfers.move(queue.stream, view, host, to_device)
        return nothing_to_wait_for

    def _finish(self, shipment: Shipment) -> None:
        with self._bus.context:
            self._stager.finish(shipment)

    def __exit__(self, *exception: object) -> None:
        with self._bus.context:
            self._stager.close()
