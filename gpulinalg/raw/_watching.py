"""A raw call under gl.profile, gl.debug or gl.capture."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from gpulinalg._array.array import Array
from gpulinalg._backends import selection
from gpulinalg._backends.seam import recording
from gpulinalg._base import tracing
from gpulinalg._bindings.library import CFunction
from gpulinalg.errors import DeviceError
from gpulinalg.raw._host_memory import element_type


class _DrainingStopwatch(tracing.Stopwatch):
    """A timer that waits for the whole device, since the handle may be set to any stream."""

    def start(self) -> None:
        selection.synchronize_all()
        super().start()

    def stop(self) -> None:
        selection.synchronize_all()
        super().stop()


def refuse_capture(routine: CFunction) -> None:
    recording.refuse("goes straight to the library", "Use gl.gemm or gl.blas", routine.name)


@contextmanager
def step(routine: CFunction, given: tuple[Any, ...], converted: list[Any]) -> Iterator[None]:
    """Show the watchers the call that is made inside this block."""
    values = dict(zip(routine.parameters, converted, strict=True))
    originals = dict(zip(routine.parameters, given, strict=True))
    if routine.queues_work and set(selection.opened) <= {"cpu"}:
        selection.named("cuda")  # The handle and the memory may all be the user's own.
    gpus = [name for name in selection.opened if name != "cpu"]
    device = gpus[0] if len(gpus) == 1 else "cuda"
    record = tracing.Step(routine.name, device, _shown(routine, originals, values))
    with tracing.running(record, _DrainingStopwatch if routine.queues_work else tracing.Stopwatch):
        if tracing.guardian():
            _check_workspaces(routine, originals, values)
        yield


def _shown(routine: CFunction, originals: dict[str, Any], values: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments that are numbers, with each enum by its name."""
    shown: dict[str, Any] = {}
    for name, kind in routine.parameters.items():
        if kind.role == "value":
            names = {x.value: x.name for x in routine.library.enum(kind.spelling) or ()}
            shown[name] = names.get(values[name], values[name])
        elif kind.role.endswith("scalar") and isinstance(originals[name], (int, float, complex)):
            shown[name] = originals[name]
    return shown


def _needed_sizes(routine: CFunction, values: dict[str, Any]) -> dict[str, int]:
    """Ask the routine's query for the sizes of its workspaces, by the names of those sizes."""
    if routine.declaration.query is None:
        return {}
    query = routine.library.routines[f"{routine.name}_bufferSize"]
    # A query may return an int in one of these. It fills the low bytes, which come first.
    needed = {x.sized_by: ctypes.c_size_t() for x in routine.parameters.values() if x.sized_by}
    known = values | {name: ctypes.byref(size) for name, size in needed.items()}
    renamed = routine.declaration.query.renamed
    passed = {renamed.get(name, name): value for name, value in known.items()}
    query(*(passed[name] for name in query.parameters))
    return {name: size.value for name, size in needed.items()}


def _room(buffer: Any) -> int | None:
    """Return the bytes of a buffer, or None for a bare address."""
    if isinstance(buffer, (Array, np.ndarray)):
        return buffer.nbytes
    return ctypes.sizeof(buffer) if isinstance(buffer, ctypes.Array) else None


def _check_workspaces(
    routine: CFunction, originals: dict[str, Any], values: dict[str, Any]
) -> None:
    """Refuse a short workspace before the launch, since an overrun can jump the guard bytes."""
    workspaces = {name: kind for name, kind in routine.parameters.items() if kind.sized_by}
    if not workspaces:
        return
    needed = _needed_sizes(routine, values)
    too_small, too_few, unit = [], [], "bytes"
    for name, kind in workspaces.items():
        size, element = kind.sized_by, element_type(routine, kind)
        unit = "bytes" if element is None else "elements"
        room = 0 if needed and originals[name] is None else _room(originals[name])
        if room is not None and element is not None:
            room //= element.itemsize
        if size not in values:  # The legacy getrf is not told the size.
            if room is not None and room < needed[size]:
                too_small.append(f"{name} has {room:,} {unit}, but needs {needed[size]:,}")
            continue
        if room is not None and room < values[size]:
            too_small.append(f"{size}={values[size]:,}, but {name} has {room:,} {unit}")
        if values[size] < needed.get(size, 0):
            too_few.append(f"{size}={values[size]:,}, but the routine needs {needed[size]:,}")
    if too_small or too_few:
        raise DeviceError(
            f"gl.debug: The call {routine.name} at {tracing.users_line()[1]} has a short "
            f"workspace: {'; '.join(too_small + too_few)}. It was not run.",
            f"Allocate what the routine's bufferSize query gives. Those sizes count {unit}.",
        )
