"""The launcher for eigh.cu."""

import math
from functools import lru_cache
from typing import NamedTuple

from gpulinalg._backends.cuda.kernels.eigh.parameters import EIGH
from gpulinalg._backends.cuda.kernels.eigh.plan import message_words, plan_eigh
from gpulinalg._backends.cuda.kernels.jit.loader import Kernel, Loader, pack
from gpulinalg._backends.cuda.kernels.jit.parameters import Packer
from gpulinalg._backends.cuda.runtime.driver import check, cu
from gpulinalg._backends.cuda.runtime.streams import CudaQueue
from gpulinalg._backends.cuda.vendor.handles import ThreadResources
from gpulinalg._backends.seam.descriptors import WORKSPACE_BYTES
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import DType
from gpulinalg._base.layout import divide_up, spans
from gpulinalg._base.tracing import starting

_PACKER = Packer(EIGH, "a", "values", "words", "words_each", "n", "wants_vectors")


class _Prepared(NamedTuple):
    kernel: Kernel
    blocks_each: int  # for each matrix
    words_each: int
    matrices: int  # the most that one launch takes


class EighKernel:
    def __init__(self, loader: Loader, resources: ThreadResources) -> None:
        self._loader, self._resources = loader, resources
        self._prepared = lru_cache(maxsize=1024)(self._prepare)
        # A process that is granted only part of the GPU learns of that from a refused launch.
        self._refused_blocks = math.inf if loader.context.attribute("COOPERATIVE_LAUNCH") else 0

    def _prepare(self, dtype: DType, n: int) -> _Prepared | None:
        loader, context, words = self._loader, self._loader.context, message_words(dtype, n)
        launch = plan_eigh(dtype, n, context.attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"))
        if launch.shared_bytes > launch.max_shared_bytes or not loader.can_offer(launch.program):
            return None
        with context:
            kernel = loader.planned(launch)
            blocks = kernel.blocks_per_multiprocessor() * context.attribute("MULTIPROCESSOR_COUNT")
        matrices = min(blocks // launch.blocks, WORKSPACE_BYTES // max(8 * words, 1))
        return _Prepared(kernel, launch.blocks, words, matrices) if matrices else None

    def launches(self, dtype: DType, count: int, n: int) -> int:
        """Count the launches that such a stack needs, or return 0 if the kernel cannot take it."""
        prepared = self._launchable(dtype, count, n)
        return divide_up(count, prepared.matrices) if prepared else 0

    def _launchable(self, dtype: DType, count: int, n: int) -> _Prepared | None:
        prepared = self._prepared(dtype, n) if self._refused_blocks else None
        if prepared and prepared.blocks_each * min(count, prepared.matrices) < self._refused_blocks:
            return prepared
        return None

    def diagonalise(self, queue: CudaQueue, a: View, values: View, vectors: bool) -> bool:
        """Compute the eigenvalues of a stack, and overwrite it with the eigenvectors if asked.

        Return False, with the stack untouched, if the kernel cannot run.
        """
        count, n, _ = a.shape
        if not (prepared := self._launchable(a.dtype, count, n)):
            return False
        kernel, blocks_each, words_each, max_matrices = prepared
        words = self._resources.workspace(queue).ptr
        for chunk in spans(count, max_matrices):
            # A word with all bits set has not yet been sent. See eigh_team.cuh.
            check(cu.cuMemsetD8Async, words, 0xFF, 8 * words_each * len(chunk), queue.stream)
            params = pack(
                _PACKER.layout, a.ptr + chunk.start * a.strides[0], n * n, 1, n,
                values.ptr + chunk.start * values.strides[0], words, words_each, n, vectors,
            )  # fmt: skip
            starting("eigh.cu")
            if not kernel.launch_together(queue, blocks_each * len(chunk), params):
                assert not chunk.start  # The first launch is the largest.
                self._refused_blocks = blocks_each * len(chunk)
                return False
        return True
