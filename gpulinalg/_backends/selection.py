"""Opens devices, chooses the default one, and keeps each thread's current one."""

import atexit
import os
import re
import sys
import threading
import warnings

from gpulinalg._backends.seam.protocol import Backend
from gpulinalg._base.tracing import users_line
from gpulinalg.errors import ArgumentError, DeviceError, LibraryError

_NAME = re.compile(r"cpu|cuda(?::([0-9]{1,6}))?")
_NAMES = "'cpu', 'cuda' or 'cuda:N'"


class _Scope(threading.local):
    def __init__(self) -> None:
        self.backend: Backend | None = None


scope = _Scope()
opened: dict[str, Backend] = {}
_default: Backend | None = None
_opening = threading.RLock()


def _renew_lock() -> None:
    global _opening
    _opening = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


@atexit.register  # Register at import, so that it runs after any handler that a user adds later.
def _stop_daemons() -> None:
    process = sys.modules.get("gpulinalg._backends.cuda.runtime.process")
    if stop := getattr(process, "stop_daemons", None):  # A daemon may still be importing it.
        stop()


def current() -> Backend:
    return scope.backend or _default or _choose_default()


def synchronize_all() -> None:
    for backend in list(opened.values()):
        backend.synchronize()


def named(name: object) -> Backend:
    """Open a device by name. A bare "cuda" is the current or default GPU, or the first usable."""
    match = _NAME.fullmatch(name.strip().lower()) if isinstance(name, str) else None
    if match is None:
        raise ArgumentError(
            f"device={name!r} does not name a device. Use {_NAMES}.",
            argument="device",
            value=name,
            expected=_NAMES,
        )
    if match[0] == "cuda":
        active = scope.backend or _default
        if active and active.name != "cpu":
            return active
        setting = _NAME.fullmatch(_setting().lower())
        return _open(int(setting[1])) if setting and setting[1] else _first_usable_gpu()
    return _open(None if match[0] == "cpu" else int(match[1]))


def _setting() -> str:
    return os.environ.get("GPULINALG_DEVICE", "").strip()


def gpu_census() -> tuple[int, str]:
    """Return how many GPUs the driver shows, and the reason if there are none."""
    try:
        from gpulinalg._backends.cuda.runtime.driver import count_gpus
    except ImportError as error:
        return 0, f"cuda-bindings did not import ({error})"
    return count_gpus()


def _open(ordinal: int | None) -> Backend:
    name = "cpu" if ordinal is None else f"cuda:{ordinal}"
    if name not in opened:
        with _opening:
            if name not in opened:
                opened[name] = _open_cpu() if ordinal is None else _open_gpu(ordinal)
    return opened[name]


def _open_cpu() -> Backend:
    from gpulinalg._backends.cpu.backend import CpuBackend

    return CpuBackend()


def _open_gpu(ordinal: int) -> Backend:
    count = _require_gpus()
    if ordinal >= count:
        raise DeviceError(
            f"There is no cuda:{ordinal}: the driver shows {count} GPU(s), numbered from 0.",
            "Choose one of gl.devices(), or check CUDA_VISIBLE_DEVICES.",
        )
    from gpulinalg._backends.cuda.backend import CudaBackend

    try:
        return CudaBackend(ordinal, _open_cpu)
    except LibraryError as error:
        cure = "See nvidia-smi for its free memory and its health."
        raise DeviceError(f"cuda:{ordinal} did not start: {error}", cure) from error


def _require_gpus() -> int:
    count, reason = gpu_census()
    if not count:
        raise DeviceError(
            f"A GPU was asked for, but {reason}.",
            "Check that nvidia-smi shows one, or use the CPU with GPULINALG_DEVICE=cpu.",
        )
    return count


def _first_usable_gpu() -> Backend:
    problems = []
    for ordinal in range(_require_gpus()):
        try:
            return _open(ordinal)
        except DeviceError as error:
            problems.append(f"  cuda:{ordinal}: {error}\n")
    raise DeviceError(
        "No GPU is usable:\n" + "".join(problems),
        "To run on the CPU instead, set GPULINALG_DEVICE=cpu.",
    )


def _choose_default() -> Backend:
    global _default
    with _opening:
        if _default is not None:
            return _default
        setting = _setting()
        if setting and not _NAME.fullmatch(setting.lower()):
            raise DeviceError(
                f"GPULINALG_DEVICE={setting!r} does not name a device.", f"Set it to {_NAMES}."
            )
        count, reason = (0, "") if setting else gpu_census()
        _default = named(setting or ("cuda" if count else "cpu"))
    if reason:
        warnings.warn(
            f"gpulinalg is running on the CPU, because {reason}. "
            "Set GPULINALG_DEVICE=cpu to choose that and silence this warning.",
            RuntimeWarning,
            stacklevel=users_line()[0],
        )
    return _default
