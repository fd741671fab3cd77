"""gl.resident: host arrays that are uploaded once, for code that must keep them on the host."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from gpulinalg._backends import selection
from gpulinalg._backends.seam.protocol import Backend
from gpulinalg._base import tracing
from gpulinalg._base.dtypes import HostArray, storage_type
from gpulinalg._base.overlap import RegionIndex, overlaps_itself
from gpulinalg._ops.arrays import host_copy, resident_copy
from gpulinalg._ops.arrays import resident as _resident
from gpulinalg._ops.arrays.resident_copy import Replica
from gpulinalg._ops.checks import arguments
from gpulinalg._ops.checks.operands import as_operand
from gpulinalg.errors import LinAlgError


def _host_array(routine: str, name: str, value: Any) -> HostArray:
    """Require a NumPy array. A list is converted anew at each use, so it could never be found."""
    if not isinstance(value, np.ndarray):
        problem = f"{name} is of type {type(value).__name__}"
        fix = "Pass a NumPy array. A device array is resident already"
        raise arguments.refusal(routine, "arrays", value, problem, fix)
    return np.asarray(as_operand(routine, name, value))


class Resident:
    """The scope of `gl.resident`."""

    def __init__(self, arrays: list[HostArray]) -> None:
        self._arrays = arrays
        self._replicas = resident_copy.thread.replicas
        self._is_open = True

    @tracing.traced("resident.refresh")
    def refresh(self, *arrays: HostArray) -> None:
        """Announce a host write: upload these arrays or views of them, or all with no argument."""
        if not self._is_open or self._replicas is not resident_copy.thread.replicas:
            problem = "the scope has ended, or is another thread's"
            raise arguments.refusal("refresh", "self", None, problem, "Call it inside the scope")
        changed = [_host_array("refresh", "the array", x) for x in arrays]
        for array in changed:
            if array.size and not resident_copy.touching(array):
                problem = f"the array of shape {array.shape} shares no memory with a resident one"
                fix = "Write into the resident array, as in A[...] = new, and pass that array"
                raise arguments.refusal("refresh", "arrays", array.shape, problem, fix)
        for array in changed or self._arrays:
            _resident.update_replicas(array)


def _checked(label: str, value: Any) -> HostArray:
    array = _host_array("resident", label, value)
    storage_type(f"resident: {label}", array.dtype)
    if overlaps_itself(array.shape, array.strides, array.itemsize):
        problem, fix = f"{label} overlaps itself", "Pass the array that it is a view of"
        raise arguments.refusal("resident", "arrays", array.strides, problem, fix)
    return array


@tracing.traced("resident")
def _uploaded(backend: Backend, arrays: list[HostArray]) -> list[Replica]:
    """Upload the largest arrays first, so that a listed view of one needs no copy of its own."""
    own: list[Replica] = []
    placed: RegionIndex[Replica] = RegionIndex()
    held = resident_copy.thread.replicas, placed
    for index, array in sorted(enumerate(arrays), key=lambda entry: -entry[1].nbytes):
        if array.size and not any(resident_copy.find(backend, array, among) for among in held):
            label = f"array {index} ({array.dtype}, shape {array.shape})"
            replica = Replica(backend, array, label, index)
            own.append(replica)
            placed.add(replica, replica.region)
            host_copy.send(replica.view, replica.host)
    return own


@contextmanager
def resident(*arrays: HostArray) -> Iterator[Resident]:
    """Upload NumPy arrays once, and serve this thread's calls on any view of them from the copies.

    A result that a call writes into one of them updates both copies. Announce any other write with
    `refresh`. Where the code is yours to change, views of `gl.asarray` are simpler and faster.

    Raises:
        StaleDataError: At the end, if an array differs from its copy.
    """
    checked = [_checked(f"array {index}", value) for index, value in enumerate(arrays)]
    scope = Resident(checked)
    own = _uploaded(selection.current(), checked)
    try:
        for replica in own:
            scope._replicas.add(replica, replica.region)
        yield scope
    except LinAlgError:
        _check_all_fresh(own)  # A stale copy may be why the matrix failed.
        raise
    finally:
        scope._is_open = False
        for replica in own:
            scope._replicas.discard(replica)
        if not resident_copy.thread.replicas:  # Their addresses may soon be another array's.
            resident_copy.thread.served.clear()
    _check_all_fresh(own)


def _check_all_fresh(own: list[Replica]) -> None:
    with tracing.call("the end of resident"):
        for replica in sorted(own, key=lambda replica: replica.index):
            _resident.check_fresh(replica, replica.view, replica.host)
