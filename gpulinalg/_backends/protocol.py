"""What a device must offer. Everything above this seam is the same code on every device."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, Self, TypeAlias

from gpulinalg import _tracing
from gpulinalg._backends import recording
from gpulinalg._backends.view import Memory, View
from gpulinalg._dtypes import DType, HostArray
from gpulinalg.errors import OutOfMemoryError

Op: TypeAlias = Literal["N", "T", "C"]
Side: TypeAlias = Literal["L", "R"]
# Only "auto" allows a kernel of ours in place of the vendor's routine.
Method: TypeAlias = Literal["auto", "vendor", "3m", "emulated"]


# Takes alpha, A, B, beta and C.
Product: TypeAlias = Callable[[complex, View, View, complex, View], None]


class Gemm(NamedTuple):
    """The column-major call C = alpha op(A) op(B) + beta C. Strides: elements, of any sign."""

    dtype: DType
    op_a: Op
    op_b: Op
    m: int
    n: int
    k: int
    lda: int
    ldb: int
    ldc: int
    batch: int = 1
    stride_a: int = 0
    stride_b: int = 0
    stride_c: int = 0


class Triangle(NamedTuple):
    """A column-major triangular matrix; `lower` describes it as stored."""

    n: int
    ld: int
    lower: bool
    unit: bool


# In elements, and of any sign: to the next matrix, the next row and the next column.
Steps: TypeAlias = tuple[int, int, int]
WIDEST_SOLVE = 1024


class Solve(NamedTuple):
    """X A = B for `batch` triangles of n x n, up to WIDEST_SOLVE. X has `rows` rows, and holds B.

    With `identity`, n rows of B are the identity's and are not read: the first if `lower`, and
    else the last. They become the inverse, with zeros in its other triangle.
    """

    dtype: DType
    batch: int
    rows: int
    n: int
    lower: bool
    unit: bool
    identity: bool
    a_steps: Steps
    x_steps: Steps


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


class Backend(ABC):
    """A device. Its work goes to the calling thread's queue, `self.thread.queue`.

    Callers have already settled empty shapes, alpha=0, alignment, byte order and overlap.
    """

    name: str
    description: str
    dlpack_device: tuple[int, int]
    total_bytes: int
    can_solve: bool  # whether it has `solve` and `find_zero`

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
    def copy(self, target: View, source: View) -> None:
        """Equal shapes, any strides and types. The two are disjoint or element-wise the same."""

    @abstractmethod
    def fill(self, target: View, value: HostArray) -> None:
        """Write the bytes of a 0-d array of the target's type to every element."""

    @abstractmethod
    def scale(self, target: View, factor: complex) -> None:
        """Multiply the stored values."""

    @abstractmethod
    def keep_triangle(self, target: View, lower: bool, unit: bool) -> None:
        """Zero the other triangle of the last two axes, and write ones on a unit diagonal."""

    @abstractmethod
    def obstacle_to(self, method: Method, dtype: DType, elements: int) -> str | None:
        """Why an opt-in method cannot give a matrix of so many elements here, if it cannot."""

    @abstractmethod
    def gemm(
        self, call: Gemm, alpha: complex, a: View, b: View, beta: complex, c: View, method: Method
    ) -> None: ...

    def prepare_gemm(self, call: Gemm, method: Method) -> Product:
        """`gemm` for many calls alike. What it returns is not for use while anything watches."""
        return lambda alpha, a, b, beta, c: self.gemm(call, alpha, a, b, beta, c, method)

    @abstractmethod
    def solve(self, job: Solve, a: View, x: View) -> None:
        """By substitution. `job` has the views' layouts, which BLAS could address."""

    @abstractmethod
    def find_zero(self, job: Solve, a: View) -> Callable[[], bool]:
        """Starts a search of the diagonals. What it returns waits, and tells if one has a zero.

        That is good until the thread's next search.
        """

    @abstractmethod
    def trsm(self, side: Side, triangle: Triangle, op: Op, a: View, b: View, ldb: int) -> None:
        """Overwrite a square B with the solution of op(A) X = B ("L") or X op(A) = B ("R")."""

    @abstractmethod
    def trtri(self, triangle: Triangle, a: View) -> int:
        """The vendor's inverse, in place. Returns LAPACK's info."""

    @abstractmethod
    def export_dlpack(self, view: View, stream: Any, max_version: tuple[int, int] | None) -> Any:
        """A capsule, ordered for the consumer's stream."""

    def export_cuda_interface(self, view: View) -> dict[str, Any]:
        raise AttributeError(f"An array on {self.name} has no CUDA array interface.")
