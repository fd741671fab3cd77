"""Guards against using CUDA in a forked child, or in a daemon thread while the process exits."""

import os
import sys
import threading
import time
import traceback
from types import FrameType

from gpulinalg.errors import DeviceError

_SECONDS_FOR_DAEMONS = 30
_IN_A_LIBRARY = ("gpulinalg._backends.cuda.", "gpulinalg._bindings.")
_HELPERS = "gpulinalg._backends.cuda.transfer.copy_threads"


class State:
    started_cuda = False
    inherited_cuda = False
    # Set in a child that inherited CUDA, and once exit has begun. A usual call checks only this.
    is_restricted = False


def _note_fork() -> None:
    State.inherited_cuda = State.is_restricted = State.started_cuda


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def forked() -> DeviceError:
    return DeviceError(
        "This process was forked after CUDA had started, and a child cannot use it.",
        "Start workers with multiprocessing's 'spawn' method.",
    )


def require_access() -> None:
    if State.inherited_cuda:
        raise forked()
    if State.is_restricted and threading.current_thread().daemon:
        raise SystemExit  # This ends a thread quietly.


def _is_in_a_library(top: FrameType) -> bool:
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(top))
    return any(name.startswith(_IN_A_LIBRARY) and name != _HELPERS for name in modules)


def stop_daemons() -> None:
    """Wait for daemon threads to leave NVIDIA's libraries, and keep them from entering again.

    Those libraries shut down at exit, which crashes any thread that is inside one.
    """
    if not State.started_cuda:
        return
    State.is_restricted = True
    deadline = time.monotonic() + _SECONDS_FOR_DAEMONS
    while time.monotonic() < deadline:
        others = sys._current_frames()
        del others[threading.get_ident()]
        if not any(map(_is_in_a_library, others.values())):
            return
        time.sleep(0.002)
