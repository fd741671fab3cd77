"""Divide and conquer on a tridiagonal matrix, on a GPU."""

from gpulinalg._backends.cuda.jobs.base import CudaJobs, on_stream
from gpulinalg._backends.cuda.kernels.eigh.tridiagonal import TridiagonalKernels
from gpulinalg._backends.cuda.kernels.jit.loader import Loader
from gpulinalg._backends.cuda.runtime.streams import CudaQueue
from gpulinalg._backends.seam.jobs.tridiagonal import MergeTree
from gpulinalg._backends.seam.view import View


class CudaTridiagonalJobs(CudaJobs):
    def _equip(self, loader: Loader) -> None:
        super()._equip(loader)
        self._tridiagonal = TridiagonalKernels(loader)

    def offers_tridiagonal(self, n: int, is_bidiagonal: bool = False) -> bool:
        return self._tridiagonal.offers(n, is_bidiagonal)

    @on_stream
    def tridiagonal_values(
        self, queue: CudaQueue, tree: MergeTree, d: View, e: View, values: View, record: View
    ) -> None:
        self._tridiagonal.tridiagonal_values(queue, tree, d, e, values, record)

    @on_stream
    def leaf_vectors(self, queue: CudaQueue, target: View, tree: MergeTree, record: View) -> None:
        self._tridiagonal.leaf_vectors(queue, target, tree, record)

    @on_stream
    def merge_vectors(
        self,
        queue: CudaQueue,
        target: View,
        tree: MergeTree,
        record: View,
        level: int,
        corner: tuple[int, int],
    ) -> None:
        self._tridiagonal.merge_vectors(queue, target, tree, record, level, corner)
