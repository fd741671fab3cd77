"""What a device must offer. Everything above this seam is the same code on every device."""

import threading
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Self

from gpulinalg import _tracing
from gpulinalg._backends import recording
from gpulinalg._backends.routines import ArrayJobs, LapackJobs, MatrixJobs
from gpulinalg._backends.view import Memory, View
from gpulinalg._dtypes import HostArray
from gpulinalg.errors import OutOfMemoryError


def nothing_to_wait_for() -> None:
    pass


class Courier:
    """Transfers that may overlap each other and the device's work. This base does each at once.

    Each returns a function that waits for it, and until then nothing else may touch its arrays.
    Leaving the courier's `with` block stops those that are unfinished.
    """

    def __init__(self, backend: "Backend") -> None:
        self._backend = backend

    def upload(self, target: View, source: HostArray) -> Callable[[], None]:
        self._backend.upload(target, source)
        return nothing_to_wait_for

    def download(self, target: HostArray, source: View) -> Callable[[], None]:
        self._backend.download(target, source)
        return nothing_to_wait_for

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pass


class Graph:
    """Recorded jobs, ready to be done many times. This base does them one by one."""

    def __init__(self, backend: "Backend", jobs: list[recording.Recorded]) -> None:
        self.backend, self.jobs = backend, jobs
        self._turn = threading.Lock()  # Runs share their temporaries.

    def launch(self) -> None:
        with self._turn, _tracing.paused():
            for job, arguments, _ in self.jobs:
                getattr(self.backend, job)(*arguments)


class Queue:
    """A stream. This base is the CPU's, where work is finished when its call returns."""

    handle = 0

    def synchronize(self) -> None:
        pass

    def stopwatch(self) -> _tracing.Stopwatch:
        return _tracing.Stopwatch()


class _ThreadQueue(threading.local):
    def __init__(self, default: Queue) -> None:
        self.queue: Any = default  # of the backend's own kind


class Backend(ArrayJobs, MatrixJobs, LapackJobs):
    """A device. Its work goes to the calling thread's queue, `self.thread.queue`."""

    name: str
    description: str
    dlpack_device: tuple[int, int]
    total_bytes: int

    def __init__(self, default_queue: Queue) -> None:
        self.thread = _ThreadQueue(default_queue)
        self.used_bytes = 0
        self.limit_bytes: int | None = None
        # Re-entrant, because a garbage collection may release memory at any point.
        self._accounts = threading.RLock()

    def allocate(self, nbytes: int) -> Memory:
        """Memory aligned to 256 bytes, which counts against the limit until it is dropped."""
        if _tracing.active and (recorder := recording.current()):
            return recorder.allocate(self, nbytes)
        return self.allocate_unrecorded(nbytes)

    def allocate_unrecorded(self, nbytes: int, workspace: bool = False) -> Memory:
        counted = 0 if workspace else nbytes
        with self._accounts:
            limit = self.limit_bytes
            over_limit = limit is not None and counted > max(limit - self.used_bytes, 0)
            if over_limit or nbytes > self.total_bytes:
                raise self.out_of_memory(nbytes)
            self.used_bytes += counted
        guardian = _tracing.guardian() if _tracing.active else None
        try:
            memory = self._allocate(
                nbytes + 2 * guardian.guard_bytes if guardian else nbytes, counted
            )
        except BaseException as error:
            self.released(counted)
            # Made here, so that its figures leave this request out.
            if isinstance(error, MemoryError):
                raise self.out_of_memory(nbytes) from None
            raise
        if guardian:
            memory = guardian.guard(memory, nbytes, "a workspace" if workspace else "an array")
        return memory

    def allocate_workspace(self, nbytes: int) -> Memory:
        return self.allocate_unrecorded(nbytes, workspace=True)

    def released(self, nbytes: int) -> None:
        with self._accounts:
            self.used_bytes -= nbytes

    def out_of_memory(self, requested: int) -> OutOfMemoryError:
        used, free = self.used_bytes, self.free_bytes()
        limit = ""
        if self.limit_bytes is not None:
            free = min(free, max(self.limit_bytes - used, 0))
            limit = f" under the limit of {self.limit_bytes:,} from gl.set_memory_limit"
        return OutOfMemoryError(
            f"Out of memory on {self.name}: asked for {requested:,} bytes, with {used:,} in use "
            f"and {free:,} free{limit}. Drop arrays that are no longer needed, or work in blocks.",
            requested=requested,
            used=used,
            free=free,
        )

    @abstractmethod
    def _allocate(self, nbytes: int, counted: int) -> Memory:
        """Raises MemoryError. The memory calls `released(counted)` when it goes."""

    @abstractmethod
    def drop_workspace(self) -> None:
        """This thread's next call gets a new one."""

    @abstractmethod
    def free_bytes(self) -> int: ...

    @abstractmethod
    def cached_bytes(self) -> int: ...

    @abstractmethod
    def free_cache(self) -> None: ...

    @abstractmethod
    def new_queue(self) -> Queue: ...

    @abstractmethod
    def synchronize(self) -> None: ...

    @abstractmethod
    def await_fault(self) -> str | None:
        """Wait for the whole device, and name the fault that has ended its use, if one has."""

    @abstractmethod
    def upload(self, target: View, source: HostArray) -> None:
        """The view has `_layout.runs`. The host array has its shape, and any strides and type.

        It may be changed as soon as this returns.
        """

    @abstractmethod
    def download(self, target: HostArray, source: View) -> None:
        """On the terms of `upload`."""

    def new_courier(self) -> Courier:
        return Courier(self)

    def new_graph(self, jobs: list[recording.Recorded]) -> Graph:
        return Graph(self, jobs)

    @abstractmethod
    def replay(self, graph: Graph) -> None: ...

    @abstractmethod
    def export_dlpack(self, view: View, stream: Any, max_version: tuple[int, int] | None) -> Any:
        """A capsule, ordered for the consumer's stream."""

    def export_cuda_interface(self, view: View) -> dict[str, Any]:
        raise AttributeError(f"An array on {self.name} has no CUDA array interface.")
