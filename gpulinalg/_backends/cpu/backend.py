"""The CPU device's memory and transfers. The other files here have its computing jobs."""

import sys
from typing import Any

import numpy as np

from gpulinalg._backends.cpu.arrays import CpuArrayJobs, ordered, stored
from gpulinalg._backends.cpu.factors import CpuFactorJobs
from gpulinalg._backends.cpu.lapack import CpuLapackJobs
from gpulinalg._backends.cpu.matrices import CpuMatrixJobs
from gpulinalg._backends.seam.locks import Lockable
from gpulinalg._backends.seam.protocol import Backend, Graph, Queue
from gpulinalg._backends.seam.view import Memory, View
from gpulinalg._backends.seam.watching import watched
from gpulinalg._base.dtypes import HostArray
from gpulinalg._base.layout import runs
from gpulinalg._base.out_of_memory import host_free_bytes, host_total_bytes
from gpulinalg._base.same_bytes import have_same_bytes

_ALIGNMENT = 256


class _HostMemory(Memory):
    backend: Backend

    def __init__(self, backend: Backend, block: HostArray) -> None:
        self.backend = backend
        self.ptr = block.ctypes.data + -block.ctypes.data % _ALIGNMENT
        self._block = block
        self.usage = Lockable()

    def __del__(self) -> None:
        if self.counted:
            self.backend.released(self.counted)


def _transferable(view: View) -> HostArray:
    """Return `stored(view)`, asserting that a GPU could move it in one linear or pitched copy."""
    assert runs(view.shape, view.strides, view.dtype.itemsize) is not None
    return stored(view)


class CpuBackend(CpuArrayJobs, CpuMatrixJobs, CpuLapackJobs, CpuFactorJobs, Backend):
    name = "cpu"
    description = "CPU, on SciPy's BLAS and LAPACK"
    dlpack_device = (1, 0)

    def __init__(self) -> None:
        super().__init__(Queue())
        self.total_bytes = host_total_bytes() or sys.maxsize // 2

    def _allocate(self, nbytes: int) -> Memory:
        return _HostMemory(self, np.empty(nbytes + _ALIGNMENT, np.uint8))

    def drop_workspace(self) -> None:
        """Do nothing, since SciPy's BLAS manages its own workspace."""

    def free_bytes(self) -> int:
        return host_free_bytes() or self.total_bytes - self.used_bytes

    def cached_bytes(self) -> int:
        return 0

    def new_queue(self) -> Queue:
        return Queue()

    def synchronize(self) -> None:
        """Do nothing, since work is finished when its call returns."""

    def await_fault(self) -> None:
        """Report no fault, since a fault on the CPU ends the process."""

    @watched
    @ordered
    def upload(self, target: View, source: HostArray) -> None:
        np.copyto(_transferable(target), source, casting="unsafe")

    @watched
    @ordered
    def download(self, target: HostArray, source: View) -> None:
        np.copyto(target, _transferable(source))

    @watched
    @ordered
    def matches(self, expected: HostArray, source: View) -> bool:
        return have_same_bytes(expected, _transferable(source))

    @watched
    def replay(self, graph: Graph) -> None:
        graph.launch()

    def export_dlpack(self, view: View, stream: Any, max_version: tuple[int, int] | None) -> Any:
        return stored(view).__dlpack__(max_version=max_version)
