"""Exported blocks that have been dropped, but that streams unknown to us may still use.

Only a wait for the whole context makes them safe to reuse, and that ends any stream capture under
way. A finalizer may run inside PyTorch's or XLA's capture, so it only sets its block aside here.
"""

from functools import partial

from gpulinalg._backends.cuda.runtime.driver import check, cu
from gpulinalg._backends.cuda.runtime.streams import CudaQueue

# Past these limits, the next export frees every block.
_MAX_BLOCKS, _MAX_BYTES = 256, 256 << 20


class Quarantine:
    def __init__(self) -> None:
        self._sizes: dict[int, int] = {}  # by address

    def is_full(self) -> bool:
        return len(self._sizes) > _MAX_BLOCKS or self.nbytes() > _MAX_BYTES

    def nbytes(self) -> int:
        return sum(self._sizes.copy().values())

    def add(self, ptr: int, nbytes: int) -> None:
        self._sizes[ptr] = nbytes

    def free(self, queue: CudaQueue) -> None:
        """Free the blocks on `queue`, after all the work that is now on any stream."""
        if self._sizes:
            queue.context.between_captures(partial(self._free, queue))

    def _free(self, queue: CudaQueue) -> None:
        addresses = list(self._sizes)  # The wait does not cover a block that is dropped after it.
        with queue.context:
            queue.wait_for_device()
            for ptr in addresses:
                if self._sizes.pop(ptr, 0):
                    check(cu.cuMemFreeAsync, ptr, queue.stream)
