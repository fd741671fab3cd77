"""The `Backend` class that every device implements. The code above it is the same for all."""

import gc
import threading
from abc import abstractmethod
from collections.abc import Callable, Collection
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple, Self

from gpulinalg._backends.seam import describe, recording
from gpulinalg._backends.seam.declarations import NeedsHost, declare
from gpulinalg._backends.seam.descriptors import WORKSPACE_BYTES
from gpulinalg._backends.seam.jobs.arrays import ArrayJobs
from gpulinalg._backends.seam.jobs.gebrd import GebrdJobs
from gpulinalg._backends.seam.jobs.lapack import LapackJobs
from gpulinalg._backends.seam.jobs.matrices import MatrixJobs
from gpulinalg._backends.seam.jobs.sytrd import SytrdJobs
from gpulinalg._backends.seam.jobs.teams import BatchedJobs, FactorJobs
from gpulinalg._backends.seam.jobs.tridiagonal import TridiagonalJobs
from gpulinalg._backends.seam.view import Memory, Signature, View
from gpulinalg._base import out_of_memory, tracing
from gpulinalg._base.dtypes import DType, HostArray
from gpulinalg.errors import OutOfMemoryError

_MARGIN_BYTES = 256 << 20
_READS_HOST = NeedsHost(
    "reads host values", "Put them on the device before the capture, with gl.asarray"
)
_WRITES_HOST = NeedsHost(
    "brings values to the host, as float(x), printing and an array as alpha also do",
    "Keep results in device arrays and scalars in Python numbers, and read results after a run",
)


def nothing_to_wait_for() -> None:
    pass


class AsyncCopies:
    """Transfers that may overlap each other and the device's work.

    Each returns a function that waits for it, and until then nothing else may touch its arrays.
    Leaving the `with` block stops unfinished transfers. This base class copies synchronously.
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
    """Recorded jobs that can be run many times. This base class runs them one by one."""

    def __init__(self, backend: "Backend", jobs: list[recording.Recorded]) -> None:
        self.backend, self.jobs = backend, jobs
        self._run_lock = threading.Lock()  # Runs share their temporaries, so one goes at a time.

    def launch(self) -> None:
        with self._run_lock, tracing.paused():
            for job, arguments in self.jobs:
                getattr(self.backend, job.name)(*arguments)


class Queue:
    """A stream. This base class is the CPU's, where work is finished when its call returns."""

    handle = 0

    def synchronize(self) -> None:
        pass

    def stopwatch(self) -> tracing.Stopwatch:
        return tracing.Stopwatch()


class KernelReport(NamedTuple):
    tried: int
    obstacles: Collection[tuple[str, str]]  # the cause and cure of each kernel that is not used


class _ThreadQueue(threading.local):
    def __init__(self, default: Queue) -> None:
        self.queue: Any = default  # of the backend's own kind


class Backend(
    ArrayJobs,
    MatrixJobs,
    LapackJobs,
    SytrdJobs,
    GebrdJobs,
    TridiagonalJobs,
    BatchedJobs,
    FactorJobs,
):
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
        self._used_bytes_lock = threading.RLock()
        self.kept = lru_cache(maxsize=32)(self._make_constant)

    def _make_constant(self, make: Callable[["Backend", bytes], View], key: bytes) -> View:
        """Make a small constant on the device, which `kept` then caches until `free_cache`."""
        return make(self, key)

    def allocate(self, nbytes: int) -> Memory:
        """Allocate memory aligned to 256 bytes. It counts against the limit until it is dropped."""
        if tracing.active and (recorder := recording.current()):
            return recorder.allocate(self, nbytes, self.allocate_unrecorded)
        return self.allocate_unrecorded(nbytes)

    def allocate_unrecorded(self, nbytes: int, workspace: bool = False) -> Memory:
        """Allocate outside any recording. If memory is short, free what can be freed and retry."""
        counted = 0 if workspace and nbytes <= WORKSPACE_BYTES else nbytes
        guardian = tracing.guardian() if tracing.active else None
        padded = nbytes + 2 * guardian.guard_bytes if guardian else nbytes
        memory = self._try_to_allocate(padded, counted)
        if memory is None and nbytes <= self.total_bytes:
            self.make_room()
            memory = self._try_to_allocate(padded, counted)
            if memory is None:
                self.free_cache()  # A pool keeps the pages it gathered for a failed request.
        if memory is None:
            raise self.out_of_memory(nbytes)
        if (limit := self.limit_bytes) is not None:
            self.keep_cache_within(limit)
        if guardian:
            memory = guardian.guard(memory, nbytes, "a workspace" if workspace else "an array")
        return memory

    def _try_to_allocate(self, nbytes: int, counted: int) -> Memory | None:
        """Allocate `nbytes` and add `counted` to `used_bytes`. Return None if there is no room."""
        # Update the count in single assignments, so that Ctrl-C cannot leave it counted twice.
        charged = 0
        try:
            with self._used_bytes_lock:
                limit = self.limit_bytes
                over_limit = limit is not None and counted > max(limit - self.used_bytes, 0)
                # The host would grant more than it has, and kill the process once it is filled.
                if over_limit or self.used_bytes + nbytes > self.total_bytes:
                    return None
                self.used_bytes, charged = self.used_bytes + counted, counted
            memory = self._allocate(nbytes)
            memory.counted, charged = counted, 0
        except BaseException as error:
            self.released(charged)
            if isinstance(error, MemoryError):
                return None
            raise
        return memory

    def allocate_workspace(self, nbytes: int) -> Memory:
        """Allocate a workspace, which counts against the limit only if over WORKSPACE_BYTES."""
        return self.allocate_unrecorded(nbytes, workspace=True)

    def released(self, nbytes: int) -> None:
        with self._used_bytes_lock:
            self.used_bytes -= nbytes

    def room_bytes(self) -> int:
        """Return the bytes that could be allocated now, less a margin for the libraries."""
        room = self.free_bytes() + self.cached_bytes() - _MARGIN_BYTES
        return room if self.limit_bytes is None else min(room, self.limit_bytes - self.used_bytes)

    def make_room(self) -> None:
        gc.collect()  # Python does not know that a small object in a cycle may hold gigabytes.
        self.free_cache()

    def set_limit(self, nbytes: int | None) -> None:
        self.limit_bytes = nbytes
        if nbytes is not None:
            self.keep_cache_within(nbytes, anew=True)

    def keep_cache_within(self, nbytes: int, anew: bool = False) -> None:
        """Free the cache if all the memory held exceeds `nbytes`. `anew` marks a new limit."""

    def out_of_memory(self, requested: int, asker: str = "") -> OutOfMemoryError:
        used, free, limit = self.used_bytes, self.free_bytes(), self.limit_bytes
        remark = ""
        if limit is not None and limit - used < free and not asker:
            free = max(limit - used, 0)
            remark = f" under the limit of {limit:,} from gl.set_memory_limit"
        return out_of_memory.out_of_memory(
            self.name, requested, used, free, asker=asker, remark=remark
        )

    @abstractmethod
    def _allocate(self, nbytes: int) -> Memory:
        """Allocate or raise MemoryError. When dropped, the memory calls `released(counted)`."""

    @abstractmethod
    def drop_workspace(self) -> None:
        """Release this thread's workspace, so that its next call gets a new one."""

    @abstractmethod
    def free_bytes(self) -> int: ...

    @abstractmethod
    def cached_bytes(self) -> int: ...

    def free_cache(self) -> None:
        self.kept.cache_clear()  # Each small constant may hold on to a whole page of a pool.

    @abstractmethod
    def new_queue(self) -> Queue: ...

    @abstractmethod
    def synchronize(self) -> None: ...

    @abstractmethod
    def await_fault(self) -> str | None:
        """Wait for the whole device, and name the fault that has ended its use, if one has."""

    @declare(describe.elements, writes="target", needs_host=_READS_HOST)
    @abstractmethod
    def upload(self, target: View, source: HostArray) -> None:
        """Copy a host array to a view that is one linear or pitched copy (see `layout.runs`).

        The host array has the view's shape, and any strides and type. It may be changed as soon as
        this returns.
        """

    @declare(describe.download, reads="source", needs_host=_WRITES_HOST)
    @abstractmethod
    def download(self, target: HostArray, source: View) -> None:
        """Copy a view to a host array, under the same conditions as `upload`."""

    @declare(describe.download, reads="source", needs_host=_WRITES_HOST)
    @abstractmethod
    def matches(self, expected: HostArray, source: View) -> bool:
        """Tell if `download` would leave the bytes of a host array of the same type as they are."""

    def warm(self, dtypes: Collection[DType], report: Callable[[int, int], None]) -> KernelReport:
        """Compile and prove the kernels that most programs use, and report(done, of all)."""
        return KernelReport(0, ())

    def prove_kernels(self, dtypes: Collection[DType], every_path: bool) -> KernelReport:
        """Load and test one variant of each kernel, and every variant that has failed before.

        With `every_path`, take a variant for each path through each kernel.
        """
        return KernelReport(0, ())

    def new_async_copies(self) -> AsyncCopies:
        return AsyncCopies(self)

    def new_graph(self, jobs: list[recording.Recorded]) -> Graph:
        return Graph(self, jobs)

    @declare(describe.replay)
    @abstractmethod
    def replay(self, graph: Graph) -> None:
        """Run recorded jobs. The graph knows what they read and write."""

    @abstractmethod
    def export_dlpack(self, view: View, stream: Any, max_version: tuple[int, int] | None) -> Any:
        """Return a DLPack capsule of the view, ordered for the consumer's stream."""

    def export_cuda_interface(self, view: View) -> dict[str, Any]:
        raise AttributeError(f"An array on {self.name} has no CUDA array interface.")


# Returns the backend of a view, a signature or a block of memory. view.py cannot name its type,
# because the backend's jobs take views.
backend_of: Callable[[View | Signature | Memory], Backend] = attrgetter("backend")
