"""The ordering that every job on a GPU runs under."""

from collections.abc import Callable
from functools import wraps
from types import MethodType
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from gpulinalg._backends.cuda.host_fallback import HostFallback
from gpulinalg._backends.cuda.kernels.jit.loader import Loader, NoKernel
from gpulinalg._backends.cuda.runtime.ordering import Usage, in_order
from gpulinalg._backends.cuda.runtime.streams import CudaQueue
from gpulinalg._backends.cuda.vendor.handles import ThreadResources
from gpulinalg._backends.seam.declarations import job_finder
from gpulinalg._backends.seam.protocol import Backend
from gpulinalg._backends.seam.view import View
from gpulinalg._backends.seam.watching import watched

_Jobs = TypeVar("_Jobs", bound="CudaJobs")
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def _usages_at(positions: tuple[int, ...], arguments: tuple[Any, ...]) -> list[Usage]:
    usages = []
    for at in positions:  # A comprehension would take twice the time before Python 3.12.
        if type(view := arguments[at]) is View:
            usages.append(view.memory.usage)
    return usages


def on_stream(
    work: Callable[Concatenate[_Jobs, CudaQueue, _Arguments], _Result],
) -> Callable[Concatenate[_Jobs, _Arguments], _Result]:
    """Queue a job on the thread's stream, after other streams' work on the views it declares."""
    find_job = job_finder(work.__name__)

    @wraps(work)
    def ordered(backend: _Jobs, *arguments: Any) -> Any:
        job, queue = find_job(arguments), backend.thread.queue
        written, read = _usages_at(job.written, arguments), _usages_at(job.read, arguments)
        try:
            return in_order(queue, written, read, MethodType(work, backend), *arguments)
        except NoKernel:
            if not job.has_host_fallback or queue.is_capturing():
                raise
        return in_order(queue, written, read, backend.host_fallback.run, job, *arguments)

    return cast(Callable[Concatenate[_Jobs, _Arguments], _Result], watched(ordered))


class CudaJobs(Backend):
    """What every group of jobs shares. Each group extends `_equip` with its own launchers."""

    host_fallback: HostFallback

    def _equip(self, loader: Loader) -> None:
        self._loader = loader
        self._resources = ThreadResources(self.allocate_workspace)
