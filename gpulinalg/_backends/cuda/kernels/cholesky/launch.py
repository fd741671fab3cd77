"""The launcher for cholesky_small.cu and cholesky_tiles.cu."""

import struct
from functools import lru_cache

from gpulinalg._backends.cuda.kernels.cholesky.plan import counters_for, plan_factor
from gpulinalg._backends.cuda.kernels.jit.compiler import Launch
from gpulinalg._backends.cuda.kernels.jit.flag import ThreadFlag
from gpulinalg._backends.cuda.kernels.jit.loader import Kernel, Loader, pack
from gpulinalg._backends.cuda.runtime.driver import check, cu
from gpulinalg._backends.cuda.runtime.streams import CudaQueue
from gpulinalg._backends.cuda.vendor.handles import ThreadResources
from gpulinalg._backends.seam.descriptors import WORKSPACE_BYTES, Factor, PivotCheck
from gpulinalg._base.layout import spans
from gpulinalg._base.tracing import starting

_FACTOR_JOB = struct.Struct("QqqqQqqqqQQiii4x")


class CholeskyKernels:
    def __init__(self, loader: Loader, resources: ThreadResources) -> None:
        self._loader, self._resources = loader, resources
        self._thread = ThreadFlag(loader.context)
        self._factorer = lru_cache(maxsize=1024)(self._load_factorer)

    def can_factor(self, job: Factor) -> bool:
        return self._loader.can_offer(plan_factor(job).program)

    def _load_factorer(self, job: Factor) -> list[tuple[Kernel, Launch, int, int]]:
        """Each launch, with its first matrix and its count. The counters must fit the workspace."""
        most = (WORKSPACE_BYTES // 4 - 1) // counters_for(job) if counters_for(job) else job.batch
        launches = [
            (plan_factor(job._replace(batch=len(chunk))), chunk.start, len(chunk))
            for chunk in spans(job.batch, most)
        ]
        return [(self._loader.planned(launch[0]), *launch) for launch in launches]

    def factor(self, queue: CudaQueue, job: Factor, a: int, x: int) -> PivotCheck:
        launches, flag, counters = self._factorer(job), self._thread.flag, 0
        # A panel with rows below its corner leaves the verdict to the panels that follow it.
        if job.rows == job.n:
            flag.clear()
        for kernel, launch, first, count in launches:
            starting(launch.program.file)
            if needed := counters_for(job) * count:
                counters = self._resources.workspace(queue).ptr
                check(cu.cuMemsetD8Async, counters, 0, 4 * (needed + 1), queue.stream)
            skipped = first * job.dtype.itemsize
            parameters = pack(
                _FACTOR_JOB, a + skipped * job.a_strides[0], *job.a_strides,
                x + skipped * job.x_strides[0], *job.x_strides, count,
                flag.address * (job.rows == job.n), counters, job.rows, job.n, job.conjugate_a,
            )  # fmt: skip
            kernel.launch(queue, launch.blocks, parameters)
        flag.written.record(queue.stream)
        return flag.is_set
