"""Runs a job on the host when it has no usable kernel and no vendor's routine. This is slow."""

import itertools
from collections.abc import Callable
from functools import cached_property
from typing import Any

from gpulinalg._backends.cuda.runtime.driver import check, cu
from gpulinalg._backends.cuda.runtime.streams import CudaQueue
from gpulinalg._backends.cuda.transfer.direct import send
from gpulinalg._backends.seam.declarations import Job, views_at
from gpulinalg._backends.seam.protocol import Backend
from gpulinalg._backends.seam.view import View
from gpulinalg._base import tracing
from gpulinalg._base.layout import LONGEST_PITCH, Runs, extent


class HostCopy:
    """Host memory for a view's elements, laid out so that few pitched copies move them.

    The bytes between those elements are never copied, since another stream may be using them.
    """

    def __init__(self, original: View, host: Backend) -> None:
        shape = original.shape
        pitches = [abs(stride) for stride in original.strides]
        distinct = (axis for axis, length in enumerate(shape) if length > 1 and pitches[axis])
        looped = sorted(distinct, key=pitches.__getitem__)
        # One copy covers the contiguous axes, and the longest axis that fits as a pitch.
        inner = []
        run = size = original.dtype.itemsize
        while looped and pitches[looped[0]] == run:
            inner.append(looped.pop(0))
            run *= shape[inner[-1]]
        self._runs = Runs(1, run, run)
        if fitting := [axis for axis in looped if run <= pitches[axis] <= LONGEST_PITCH]:
            pitched = max(fitting, key=shape.__getitem__)
            inner.append(pitched)
            looped.remove(pitched)
            self._runs = Runs(shape[pitched], run, pitches[pitched])
        strides = [0] * len(shape)
        for axis in (*inner, *looped):
            strides[axis] = size if original.strides[axis] > 0 else -size
            size *= shape[axis]
        memory = host.allocate_unrecorded(size)
        start = memory.ptr - extent(shape, tuple(strides), 0)[0]
        self.view = View(memory, start, shape, tuple(strides), original.dtype, original.conj)
        self._lowest = original.ptr + extent(shape, original.strides, 0)[0]
        self._loops = [
            range(0, shape[axis] * pitches[axis], pitches[axis]) for axis in looped[::-1]
        ]

    def move(self, stream: Any, to_device: bool) -> None:
        nbytes = self._runs.number * self._runs.nbytes
        host = self.view.memory.ptr
        for at, offsets in enumerate(itertools.product(*self._loops)):
            send(stream, self._lowest + sum(offsets), host + at * nbytes, self._runs, to_device)


class HostFallback:
    def __init__(self, new_host: Callable[[], Backend]) -> None:
        self._new_host = new_host

    @cached_property
    def _host(self) -> Backend:
        return self._new_host()

    def run(self, queue: CudaQueue, job: Job, *arguments: Any) -> Any:
        """Download what the job reads, run it on the host, and upload what it writes."""
        tracing.starting(f"{job.name}, on the host")
        inputs = set(views_at(job.read + job.updated, arguments))
        outputs = set(views_at(job.written, arguments))
        with tracing.paused():
            copies = {view: HostCopy(view, self._host) for view in inputs | outputs}
            try:
                for view in inputs:
                    copies[view].move(queue.stream, to_device=False)
                check(cu.cuStreamSynchronize, queue.stream)
                moved = (copies[x].view if isinstance(x, View) else x for x in arguments)
                result = getattr(self._host, job.name)(*moved)
                for view in outputs:
                    copies[view].move(queue.stream, to_device=True)
            finally:
                # The host memory must outlive the transfers.
                check(cu.cuStreamSynchronize, queue.stream)
        return result
