"""Out-of-memory errors for the device and the host, and freeing a failed call's temporaries."""

import os
import re
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from math import prod
from types import FrameType
from typing import Any, TypeVar

import numpy as np

from gpulinalg._base.dtypes import DType, HostArray
from gpulinalg._base.layout import Order, Shape
from gpulinalg.errors import LinAlgError, OutOfMemoryError

# The errors that can end a call midway, while it holds large temporaries.
MIDWAY_ERRORS = (MemoryError, LinAlgError, KeyboardInterrupt)
# A frame outside these packages counts as the user's.
_OURS = {"gpulinalg", "cuda", "numpy", "scipy", *sys.stdlib_module_names}
_Result = TypeVar("_Result")


def _system_bytes(pages: str) -> int:
    try:
        return os.sysconf(pages) * os.sysconf("SC_PAGE_SIZE")
    except (AttributeError, ValueError, OSError):
        return 0


def host_total_bytes() -> int:
    """Return the host's physical memory, or 0 if the system does not say."""
    return _system_bytes("SC_PHYS_PAGES")


def host_free_bytes() -> int:
    """Return the host's free memory, with the reclaimable file cache if the system reports it."""
    with suppress(OSError), open("/proc/meminfo") as facts:
        if found := re.search(r"MemAvailable: +(\d+) kB", facts.read()):
            return int(found[1]) << 10
    return _system_bytes("SC_AVPHYS_PAGES")


def out_of_memory(
    place: str, requested: int, used: int, free: int, *, asker: str = "", remark: str = ""
) -> OutOfMemoryError:
    """Build the error. `asker` names a routine that wanted memory, and did not say how much."""
    size = f"{requested:,}" if requested < 2**64 else f"over 2^{requested.bit_length() - 1}"
    wish = f"{asker} found too little for its own use" if asker else f"asked for {size} bytes"
    return OutOfMemoryError(
        f"Out of memory on {place}: {wish}, with {used:,} in use and {free:,} free{remark}. "
        "Drop arrays that are no longer needed, or work in blocks.",
        requested=requested,
        used=used,
        free=free,
    )


def _on_host(requested: int, asker: str = "") -> OutOfMemoryError:
    free = host_free_bytes()
    return out_of_memory("the host", requested, host_total_bytes() - free, free, asker=asker)


def host_empty(shape: Shape, dtype: DType, order: Order) -> HostArray:
    """Allocate a host array. A size past 64 bits is out of memory, and not NumPy's ValueError."""
    if (nbytes := prod(shape) * dtype.itemsize) > sys.maxsize:
        raise _on_host(nbytes)
    return np.empty(shape, dtype, order)


def call_user_function(function: Callable[..., _Result], *arguments: Any) -> _Result:
    """Call a user's function. This frame marks where a traceback enters the user's code."""
    return function(*arguments)


def _drop_tracebacks(error: BaseException) -> None:
    """Drop the tracebacks of the error, its cause, and the errors that the call was handling."""
    within: set[FrameType] = set()
    link: BaseException | None = error
    while link and link.__traceback__ and (link is error or link.__traceback__.tb_frame in within):
        within.update(frame for frame, _ in traceback.walk_tb(link.__traceback__))
        link.__traceback__, link = None, link.__context__
    if error.__cause__:
        error.__cause__.__traceback__ = None


def clean_up_after(routine: str, error: BaseException) -> None:
    """Free the temporaries of a failed public call, and turn NumPy's MemoryError into ours.

    A notebook keeps its last traceback, whose frames would hold the memory that the next attempt
    needs. The caller's own frame is still running, so it must drop its arguments itself.
    """
    frames = list(traceback.walk_tb(error.__traceback__))
    users = [x for x in frames if x[0].f_globals.get("__name__", "").split(".")[0] not in _OURS]
    # Ctrl-C lands anywhere, so another package's frame may be one that we called for ourselves.
    is_in_users = any(frame.f_code is call_user_function.__code__ for frame, _ in frames)
    if isinstance(error, KeyboardInterrupt) and not is_in_users:
        users = []
    if users and not isinstance(error, MemoryError):
        return  # Keep the traceback, so that the user can debug their function.
    if frames[-1] in users and not isinstance(error, OutOfMemoryError):
        return  # A user's function, or a library that it called, ran out of memory by itself.
    for frame, line in users:
        error.add_note(f"It came through {frame.f_code.co_filename}:{line}.")
    _drop_tracebacks(error)
    if isinstance(error, OutOfMemoryError) or not isinstance(error, MemoryError):
        return
    if (shape := getattr(error, "shape", None)) and (dtype := getattr(error, "dtype", None)):
        raise _on_host(prod(shape) * dtype.itemsize) from error
    raise _on_host(0, routine) from error
