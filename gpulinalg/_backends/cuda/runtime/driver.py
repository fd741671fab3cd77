"""Calls the CUDA driver, turns its statuses into errors, and manages each GPU's context."""

import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, ClassVar, Protocol, TypeVar

from cuda.bindings import driver as cu

from gpulinalg._backends.cuda.runtime.process import State, forked, require_access
from gpulinalg._backends.seam.locks import try_lock
from gpulinalg.errors import DeviceError, Error, LibraryError

__all__ = [
    "Context", "Finalized", "Gpu", "after_failure", "beside_captures", "check", "count_gpus", "cu",
    "failure", "fault_name",
]  # fmt: skip

# CUDA's sticky errors. They last until the process ends, and surface at whichever call comes next.
_FAULTS = frozenset(
    {214, 220, 226, 700, 702, 709, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911}
)
_OUT_OF_MEMORY, _STUB_LIBRARY, _NO_DEVICE, _CONTEXT_DESTROYED = 2, 34, 100, 709
# A library that cannot load a kernel or make a handle seldom says that it lacked memory.
_VAGUE_STATUSES = ("NOT_INITIALIZED", "EXECUTION_FAILED", "INTERNAL_ERROR")
_NEVER_REPEATED = ("cuMemGetInfo", "cuMemPoolTrimTo", "cuStreamEndCapture")
_NEARLY_FULL_BYTES = 256 << 20
_MAX_SET_ASIDE = 16  # handles and flags
_RELAXED = cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
_Result = TypeVar("_Result")


class MemoryOwner(Protocol):
    """The backend that holds memory in a context, and can free some on request."""

    def make_room(self) -> None: ...

    def out_of_memory(self, requested: int, asker: str = "") -> Error: ...


def fault_name(status: Any) -> str | None:
    return status.name if status in _FAULTS else None


def _fault(status: Any) -> DeviceError | None:
    if status not in _FAULTS:
        return None
    if status == _CONTEXT_DESTROYED:
        return DeviceError(
            f"Other code has reset the GPU's context ({status.name}), and all its arrays are lost.",
            "The process must restart. Take out cudaDeviceReset, numba.cuda.close and their like.",
        )
    return DeviceError(
        f"The GPU reports {status.name}. The fault came from earlier work, ours or another "
        "library's, and not necessarily from this call.",
        "The process must restart. With GPULINALG_DEBUG=1, the error names our call that made "
        "the fault, or the two calls that it came between.",
    )


def failure(function: Callable[..., Any], status: Any) -> Exception:
    return _fault(status) or LibraryError(
        f"{function.__name__} returned {status.name} (CUDA driver status {int(status)}).",
        library="CUDA driver",
        routine=function.__name__,
        status=int(status),
        status_name=status.name,
    )


def check(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call the driver and return its first result, if it has one."""
    try:
        results = function(*arguments)
    except RuntimeError as error:
        raise DeviceError(
            f"The driver is too old for {function.__name__} of this cuda-bindings ({error}).",
            "Update the driver, or install 'gpulinalg[cu12]' in a fresh environment.",
        ) from error
    if results[0]:
        results = after_failure(results[0], function, *arguments)
    return results[1] if len(results) > 1 else None


def after_failure(status: Any, function: Callable[..., Any], *arguments: Any) -> Any:
    """Handle a failed driver call. If it ran out of memory, make room and retry it, else raise."""
    context = _contexts.get(int(cu.cuCtxGetCurrent()[1] or 0)) if status == _OUT_OF_MEMORY else None
    if context is None or context.memory_owner is None or function.__name__ in _NEVER_REPEATED:
        raise failure(function, status)
    context.make_room()
    results = function(*arguments)
    if results[0] == _OUT_OF_MEMORY:
        raise context.memory_owner.out_of_memory(0, function.__name__)
    if results[0]:
        raise failure(function, results[0])
    return results


def beside_captures(work: Callable[..., _Result], *arguments: Any) -> _Result:
    """Do work that touches no captured stream, without invalidating anybody's stream capture.

    While PyTorch captures a graph, the driver by default treats a wait, an allocation or a free on
    any stream as an error. The relaxed capture mode allows them.
    """
    _, usual = cu.cuThreadExchangeStreamCaptureMode(_RELAXED)
    try:
        return work(*arguments)
    finally:
        if usual is not None:  # The exchange fails after a fault.
            cu.cuThreadExchangeStreamCaptureMode(usual)


def count_gpus() -> tuple[int, str]:
    """Start the driver. Return how many GPUs it shows, and the reason if there are none."""
    require_access()
    try:
        (status,) = cu.cuInit(0)
    except RuntimeError:
        return 0, "no NVIDIA driver was found"
    if status == cu.CUresult.CUDA_ERROR_NOT_INITIALIZED:
        # Another library had started the driver before this process was forked.
        raise forked()
    if status == _STUB_LIBRARY:
        return 0, "the libcuda that was loaded is a stub"
    if status and status != _NO_DEVICE:
        raise DeviceError(
            f"The NVIDIA driver did not start ({status.name}).",
            "Check nvidia-smi: a GPU may be prohibited, and a new driver needs a reboot. "
            "To run on the CPU instead, set GPULINALG_DEVICE=cpu.",
        )
    count = 0 if status else check(cu.cuDeviceGetCount)
    State.started_cuda = count > 0
    return count, "" if count else "the NVIDIA driver shows no GPU"


class Gpu:
    """The properties of a GPU, which the driver gives without creating a context."""

    def __init__(self, ordinal: int) -> None:
        self.ordinal = ordinal
        self._device = check(cu.cuDeviceGet, ordinal)
        self.gpu_name: str = check(cu.cuDeviceGetName, 256, self._device).split(b"\0")[0].decode()
        self.total_bytes: int = check(cu.cuDeviceTotalMem, self._device)
        self.driver_version: int = check(cu.cuDriverGetVersion)
        major = self.attribute("COMPUTE_CAPABILITY_MAJOR")
        minor = self.attribute("COMPUTE_CAPABILITY_MINOR")
        self.architecture = 10 * major + minor
        self.capability = f"{major}.{minor}"

    def attribute(self, name: str) -> int:
        key = getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(check(cu.cuDeviceGetAttribute, key, self._device))

    def has_fast_tensor_doubles(self) -> bool:
        """Tell if the GPU has fast FP64 tensor cores, which our matrix kernels rely on."""
        slowdown = self.attribute("SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO")
        return self.architecture >= 80 and slowdown <= 4


class Context(Gpu):
    """A GPU's primary context, which CuPy and PyTorch share, so it is never reset.

    `with context:` makes it current, and gives the caller's own context back afterwards.
    """

    def __init__(self, ordinal: int) -> None:
        super().__init__(ordinal)
        status, self.handle = cu.cuDevicePrimaryCtxRetain(self._device)
        if status:
            raise self._unusable(status)
        self._address = int(self.handle)
        # Keeps captures and waits for the whole context apart. During a capture, such a wait
        # would fail, and invalidate the capture.
        self._capture_lock = threading.RLock()
        self._is_capturing = False
        self._postponed: deque[Callable[[], None]] = deque()
        self._set_aside: deque[Callable[[], None]] = deque()
        self.memory_owner: MemoryOwner | None = None
        _contexts[self._address] = self

    def _unusable(self, status: Any) -> DeviceError:
        mode = self.attribute("COMPUTE_MODE")
        if mode == int(cu.CUcomputemode.CU_COMPUTEMODE_PROHIBITED):
            state, cure = "is in prohibited compute mode", "Ask its administrator to allow compute."
        elif mode == int(cu.CUcomputemode.CU_COMPUTEMODE_EXCLUSIVE_PROCESS):
            state, cure = "is exclusive and held by another process", "Wait for that process."
        else:
            state, cure = "did not start", "See nvidia-smi for its free memory and its health."
        return DeviceError(f"{self.gpu_name} {state} ({status.name}).", cure)

    @contextmanager
    def capturing(self) -> Iterator[None]:
        try:
            with self._capture_lock:
                try:
                    self._is_capturing = True
                    yield
                finally:
                    self._is_capturing = False
        finally:
            self._do_postponed()

    def between_captures(self, work: Callable[[], None]) -> None:
        """Do `work` now, or once our own capture has ended. Never wait for another thread."""
        self._postponed.append(work)
        self._do_postponed()

    def set_aside(self, work: Callable[[], None]) -> None:
        """Defer `work` until the next drain.

        Finalizers use this, because they may run inside another library's capture.
        """
        self._set_aside.append(work)

    def do_set_aside(self, past: int = _MAX_SET_ASIDE) -> None:
        """Do the deferred work if there are more than `past` items.

        Call this before creating a resource whose release is deferred, so that dropped ones cannot
        pile up.
        """
        if len(self._set_aside) > past:
            with suppress(IndexError):
                while True:
                    self.between_captures(self._set_aside.popleft())

    def _do_postponed(self) -> None:
        while self._postponed:
            got: list[bool] = []
            try:
                try_lock(self._capture_lock, got)
                if not got[0] or self._is_capturing:
                    return
                with suppress(IndexError):  # Another thread has just done it.
                    self._postponed.popleft()()
            finally:
                if got == [True]:
                    self._capture_lock.release()

    def status_when_drained(self) -> Any:
        """Wait for every stream, and return the driver's status."""
        with self._capture_lock:
            (status,) = cu.cuCtxSynchronize()
        if not status:
            self.do_set_aside(past=0)
            self._do_postponed()
        return status

    def drain(self) -> None:
        if status := self.status_when_drained():
            raise failure(cu.cuCtxSynchronize, status)

    def make_room(self) -> None:
        with self._capture_lock:
            if self.memory_owner and not self._is_capturing:
                self.memory_owner.make_room()

    def require_free(self, nbytes: int, asker: str, *, may_take_more: bool = False) -> None:
        """Make room if under `nbytes` are free, and raise if that does not help.

        For an asker that `may_take_more`, make room whenever the GPU is nearly full.
        """
        enough = _NEARLY_FULL_BYTES if may_take_more else nbytes
        if beside_captures(check, cu.cuMemGetInfo) >= enough:
            return
        self.make_room()
        if self.memory_owner and check(cu.cuMemGetInfo) < nbytes:
            error = self.memory_owner.out_of_memory(0, asker)
            error.add_note(f"It needs at least {nbytes:,} bytes free.")
            raise error

    def with_room(self, routine: Callable[..., None], *arguments: Any) -> None:
        """Call a vendor's routine that is safe to repeat. If it fails, make room and retry."""
        with suppress(LibraryError):
            return routine(*arguments)
        self.make_room()  # This raises if the GPU has faulted.
        try:
            routine(*arguments)
        except LibraryError as error:
            if cause := self.diagnose(error):
                raise cause from error
            raise

    def diagnose(self, error: LibraryError) -> Error | None:
        """Return the earlier fault or the lack of memory that caused an error, if there is one.

        After a lack of memory, also free our cache.
        """
        status, free, _ = cu.cuMemGetInfo()  # Ask first, before another thread makes room.
        if fault := _fault(self.status_when_drained()):
            return fault
        is_full = not status and free <= _NEARLY_FULL_BYTES
        memory_statuses = ("ALLOC_FAILED", *(_VAGUE_STATUSES if is_full else ()))
        if self.memory_owner is None or not error.status_name.endswith(memory_statuses):
            return None
        cause = self.memory_owner.out_of_memory(0, error.routine)
        self.make_room()
        cause.add_note("Our cache has now been freed, so the call may work if it is repeated.")
        return cause

    def is_current(self) -> bool:
        current = cu.cuCtxGetCurrent()[1]
        return current is not None and int(current) == self._address and not State.is_restricted

    def enter_unless_current(self) -> bool:
        """Make the context current if it is not. Return whether the caller must call `__exit__`."""
        if self.is_current():
            return False
        current = int(cu.cuCtxGetCurrent()[1] or 0)
        self.__enter__()
        # Other libraries treat no context as GPU 0's, so in that case ours may stay current.
        return bool(current or self.ordinal)

    def __enter__(self) -> None:
        if State.is_restricted or cu.cuCtxPushCurrent(self.handle)[0]:
            # Only a failure pays for the calls that explain it.
            require_access()
            check(cu.cuCtxPushCurrent, self.handle)

    def __exit__(self, *exception: object) -> None:
        cu.cuCtxPopCurrent()


_contexts: dict[int, Context] = {}  # by address


class Finalized:
    """An owner of a driver resource, which it releases when it is dropped."""

    # Set last by a constructor, once there is something to release.
    context: Context | None = None

    # The members of a garbage cycle are finalized in any order, and each only once. So what a
    # finalizer needs is also held here, by its owner's id, which keeps it out of the cycle.
    _needs: ClassVar[dict[int, object]] = {}

    def needs_at_release(self, *others: object) -> None:
        self._needs[id(self)] = others

    def release(self) -> None:
        raise NotImplementedError

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        # At exit the driver reclaims everything, and a forked child owns nothing.
        if is_finalizing() or self.context is None or State.is_restricted:
            return
        try:
            with self.context:
                beside_captures(self.release)
        except Error:
            pass  # The context is lost, which the next call reports.
        self._needs.pop(id(self), None)
