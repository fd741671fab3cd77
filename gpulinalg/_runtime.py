"""Devices, streams and memory, as users see them."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from gpulinalg._backends import foreign, selection
from gpulinalg._backends.seam import recording, scopes
from gpulinalg._backends.seam.protocol import Backend, Queue
from gpulinalg._base.tracing import traced
from gpulinalg._ops.checks import arguments

_WAITS = "makes the host wait for the device"
_device_scopes = scopes.Reusable(selection.scope, "backend")


class Device:
    """A GPU or the CPU. `with device:` makes it current in this thread.

    It compares equal to its name, "cuda:0" or "cpu".
    """

    __slots__ = ("_name",)
    __module__ = "gpulinalg"

    @traced("Device", as_one_call=False)
    def __init__(self, name: "str | Device") -> None:
        self._name = backend_for(name).name

    @classmethod
    def _unopened(cls, name: str) -> "Device":
        """Make a Device without starting its backend."""
        device = object.__new__(cls)
        device._name = name
        return device

    @property
    def description(self) -> str:
        """The hardware's name, such as "NVIDIA H200"."""
        return backend_for(self).description

    def __enter__(self) -> "Device":
        _device_scopes.enter(self, backend_for(self))
        return self

    def __exit__(self, *exception: object) -> None:
        _device_scopes.leave(self)

    def __str__(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return f"Device({self._name!r})"

    def __eq__(self, other: object) -> bool:
        return self._name == str(other) if isinstance(other, (Device, str)) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._name)


def backend_for(device: "str | Device | None") -> Backend:
    """Return the backend of a `device=` argument. None means the current device."""
    if device is None:
        return selection.current()
    return selection.named(str(device) if isinstance(device, Device) else device)


def device_of(backend: Backend) -> Device:
    return Device._unopened(backend.name)


@traced("device", as_one_call=False)
def device(name: str | Device) -> Device:
    """Return the device "cpu", "cuda" or "cuda:N". Use it in a `with` block to make it current."""
    return Device(name)


def devices() -> list[Device]:
    """List every GPU that the driver shows, then the CPU. Listing a GPU does not start it."""
    names = [f"cuda:{ordinal}" for ordinal in range(selection.gpu_census()[0])]
    return [Device._unopened(name) for name in (*names, "cpu")]


@traced("current_device", as_one_call=False)
def current_device() -> Device:
    """Return the device where new arrays go, and where calls with only host operands run."""
    return device_of(selection.current())


class Stream:
    """A new non-blocking stream on the current device."""

    __slots__ = ("__weakref__", "_backend", "_queue")
    __module__ = "gpulinalg"

    @traced("Stream", as_one_call=False)
    def __init__(self) -> None:
        self._backend = selection.current()
        self._queue = self._backend.new_queue()

    @classmethod
    def _of(cls, backend: Backend, queue: Queue) -> "Stream":
        wrapper = object.__new__(cls)
        wrapper._backend, wrapper._queue = backend, queue
        return wrapper

    @property
    def handle(self) -> int:
        """The cudaStream_t. It is 0 for the default stream, and on the CPU."""
        return self._queue.handle

    @property
    def device(self) -> Device:
        return device_of(self._backend)

    @traced("Stream.synchronize")
    def synchronize(self) -> None:
        """Wait for all work on this stream."""
        recording.refuse(_WAITS)
        self._queue.synchronize()

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle

    def __eq__(self, other: object) -> bool:
        return self._queue is other._queue if isinstance(other, Stream) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._queue)

    def __repr__(self) -> str:
        return f"<Stream {self.handle:#x} on {self._backend.name}>"


def current_stream() -> Stream:
    """Return this thread's stream on the current device.

    Outside `gl.stream`, that is the legacy default stream.
    """
    backend = selection.current()
    return Stream._of(backend, backend.thread.queue)


@contextmanager
def stream(s: Any) -> Iterator[Stream]:
    """Make a stream, and its device, current in this thread.

    `s` is a stream of gpulinalg, cuda.core, CuPy or PyTorch.
    """
    chosen = s if isinstance(s, Stream) else Stream._of(*foreign.adopt_stream(s))
    with scopes.Scope(chosen._backend.thread, "queue", chosen._queue), chosen.device:
        yield chosen


@traced("synchronize")
def synchronize() -> None:
    """Wait for all work on every device that gpulinalg has used."""
    recording.refuse(_WAITS)
    selection.current()
    selection.synchronize_all()


class MemoryInfo(NamedTuple):
    """Bytes: `used` by our arrays, `cached` in our pool, and `free` and `total` on the device."""

    used: int
    cached: int
    free: int
    total: int


@traced("memory_info")
def memory_info() -> MemoryInfo:
    """Return the current device's memory use, in bytes."""
    backend = selection.current()
    return MemoryInfo(
        backend.used_bytes, backend.cached_bytes(), backend.free_bytes(), backend.total_bytes
    )


@traced("free_unused_memory")
def free_unused_memory() -> None:
    """Wait for the current device, and give its cached memory back for others to use."""
    recording.refuse(_WAITS)
    selection.current().free_cache()


@traced("set_memory_limit", as_one_call=False)
def set_memory_limit(nbytes: float | None) -> None:
    """Cap `memory_info().used` and the cache on the current device, or lift the cap with None.

    A float, such as `1e9` or `0.8 * memory_info().total`, is rounded down. Infinity lifts the cap.
    """
    limit = None if nbytes is None else _limit_bytes(nbytes)
    selection.current().set_limit(limit)


def _limit_bytes(nbytes: Any) -> int | None:
    def refusal(problem: str, fix: str) -> Exception:
        problem = f"nbytes={arguments.shown(nbytes)} {problem}"
        return arguments.refusal("set_memory_limit", "nbytes", nbytes, problem, fix)

    is_float = isinstance(nbytes, (float, np.floating))
    if isinstance(nbytes, bool) or not (is_float or hasattr(nbytes, "__index__")):
        raise refusal("is not a number of bytes", "Use an int or a float, or None")
    count = float(nbytes) if is_float else arguments.integer("set_memory_limit", "nbytes", nbytes)
    if is_float and math.isnan(count):
        raise refusal("is not a number of bytes", "Use 0 or more, or None")
    if count < 0:
        raise refusal("is negative", "Use 0 or more, or None")
    if 0 < count < 1:
        fix = "For a share of the device, multiply it by gl.memory_info().total"
        raise refusal("is less than one byte", fix)
    return None if count == math.inf else int(count)
