"""The memory that the process holds between two rounds, when no array should be alive."""

import ctypes
import gc
import os
from pathlib import Path

import gpulinalg as gl

# What each gauge may rise by, in MiB, from the second quarter of a run to the last.
ALLOWED_RISE = {"arrays": 0, "pool in use": 1, "device": 64, "pinned": 0, "host": 64}
# These also rise while the libraries load their kernels, which takes about so many operations.
WARMING, WARM_UP = ("device", "host"), 25_000
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def keep_no_freed_host_memory() -> None:
    """Stop glibc from keeping up to 64 MiB for each thread, which malloc_trim does not reach."""
    if set_option := getattr(ctypes.CDLL(None), "mallopt", None):
        set_option(_M_TRIM_THRESHOLD, 512 << 10)
        set_option(_M_MMAP_THRESHOLD, 4 << 20)


def _resident_bytes() -> int:
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)  # glibc keeps what threads have freed.
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def read() -> dict[str, float]:
    """Free the caches, and read each gauge in MiB. "device" counts other processes too."""
    with gl.debug():  # It keeps dropped arrays until it has looked at their guards.
        gc.collect()
    gl.free_unused_memory()
    info = gl.memory_info()
    found = {"arrays": info.used, "host": _resident_bytes()}
    if gl.current_device() != "cpu":
        from gpulinalg._backends.cuda.transfer import pinned

        found["pool in use"] = gl.empty(0)._view.backend.pool.figure("USED_MEM_CURRENT")
        found.update(device=info.total - info.free, pinned=pinned.pinned_bytes())
    return {name: nbytes / 2**20 for name, nbytes in found.items()}


def peaks(readings: list[dict[str, float]]) -> dict[str, tuple[float, float]]:
    """Return each gauge's peak in the second quarter and in the last. The first loads kernels."""
    quarter = max(len(readings) // 4, 1)
    early, late = readings[: 2 * quarter][-quarter:], readings[-quarter:]
    return {name: (max(x[name] for x in early), max(x[name] for x in late)) for name in readings[0]}
