"""A raw call under gl.profile, gl.debug or gl.capture."""

import ctypes
from typing import Any

from gpulinalg._array.array import Array
from gpulinalg._backends import selection
from gpulinalg._backends.seam import recording
from gpulinalg._base import tracing
from gpulinalg._bindings.library import CFunction
from gpulinalg.errors import DeviceError

# The parameters that give a workspace, and its size.
_WORKSPACES = {
    "bufferOnDevice": "workspaceInBytesOnDevice",
    "bufferOnHost": "workspaceInBytesOnHost",
    "workspace": "workspaceSizeInBytes",
}


class _DrainingStopwatch(tracing.Stopwatch):
    """The handle's stream is the user's business, so the whole device is waited for."""

    def start(self) -> None:
        selection.synchronize_all()
        super().start()

    def stop(self) -> None:
        selection.synchronize_all()
        super().stop()


def call(routine: CFunction, given: tuple[Any, ...], converted: list[Any]) -> None:
    recording.refuse("goes straight to the library", "Use gl.gemm or gl.blas", routine.name)
    values = dict(zip(routine.parameters, converted, strict=True))
    originals = dict(zip(routine.parameters, given, strict=True))
    enums = {kind.__name__: kind for kind in routine.library.enums}
    shown = {}
    for name, kind in routine.parameters.items():
        if kind.role == "scalar" and isinstance(originals[name], (int, float, complex)):
            shown[name] = originals[name]
        elif kind.ctype is not ctypes.c_void_p:
            names = {member.value: member.name for member in enums.get(kind.spelling, ())}
            shown[name] = names.get(values[name], values[name])
    computes = "A" in routine.parameters and not routine.name.endswith("_bufferSize")
    if computes and set(selection.opened) <= {"cpu"}:
        selection.named("cuda")  # The handle and the memory may all be the user's own.
    gpus = [name for name in selection.opened if name != "cpu"]
    step = tracing.Step(routine.name, gpus[0] if len(gpus) == 1 else "cuda", shown)
    with tracing.running(step, _DrainingStopwatch if computes else tracing.Stopwatch):
        if tracing.guardian():
            _check_workspaces(routine, originals, values)
        routine(*converted)


def _check_workspaces(
    routine: CFunction, originals: dict[str, Any], values: dict[str, Any]
) -> None:
    """Before the launch, since an overrun can jump the guard bytes and spoil other arrays."""
    problems = []
    for pointer, size in _WORKSPACES.items():
        buffer = originals.get(pointer)
        if isinstance(buffer, (Array, ctypes.Array)):
            room = buffer.nbytes if isinstance(buffer, Array) else ctypes.sizeof(buffer)
            if room < values[size]:
                problems.append(f"{size}={values[size]:,}, but {pointer} has {room:,} bytes")
    if "bufferOnDevice" in values:
        query = routine.library.routines[f"{routine.symbol}_bufferSize"]
        needed = {f"workspaceInBytesOn{side}": ctypes.c_size_t() for side in ("Device", "Host")}
        query(*(ctypes.byref(needed[x]) if x in needed else values[x] for x in query.parameters))
        for size, need in needed.items():
            if values[size] < need.value:
                problems.append(f"{size}={values[size]:,}, but the routine needs {need.value:,}")
    if problems:
        raise DeviceError(
            f"gl.debug: The call {routine.name} at {tracing.users_line()[1]} has a short "
            f"workspace: {'; '.join(problems)}. It was not run.",
            "Allocate what the routine's bufferSize query gives. Those sizes count bytes.",
        )
