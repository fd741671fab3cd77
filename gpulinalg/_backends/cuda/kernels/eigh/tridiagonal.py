"""The launcher for tridiagonal.cu."""

from gpulinalg._backends.cuda.kernels.eigh.parameters import TRIDIAGONAL
from gpulinalg._backends.cuda.kernels.jit.compiler import Program
from gpulinalg._backends.cuda.kernels.jit.loader import Kernel, Loader, pack
from gpulinalg._backends.cuda.kernels.jit.parameters import Packer
from gpulinalg._backends.cuda.runtime.streams import CudaQueue
from gpulinalg._backends.seam.jobs.tridiagonal import MergeTree
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import FLOAT64
from gpulinalg._base.layout import divide_up
from gpulinalg._base.tracing import starting

_WARPS = 4  # in each block
_MAX_ROWS = 1 << 15  # The kernel multiplies two indices in an int.
_PACKER = Packer(TRIDIAGONAL, *TRIDIAGONAL.members)

TRIDIAGONAL_PROGRAM = Program.typed("tridiagonal.cu", FLOAT64, ROWS=_WARPS)


def _packed(
    tree: MergeTree,
    record: View,
    target: View,
    level: int,
    corner: tuple[int, int] = (0, 0),
    diagonals: tuple[int, int] = (0, 0),
) -> int:
    sizes = tree.n, tree.size, tree.levels, level, *corner, target.shape[0], target.shape[-1]
    return pack(_PACKER.layout, *diagonals, record.ptr, target.ptr, *sizes)


class TridiagonalKernels:
    def __init__(self, loader: Loader) -> None:
        self._loader = loader

    def _kernel(self, name: str) -> Kernel:
        return self._loader.kernel(TRIDIAGONAL_PROGRAM, name, 32 * _WARPS)

    def offers(self, n: int) -> bool:
        return 2 <= n <= _MAX_ROWS and self._loader.can_offer(TRIDIAGONAL_PROGRAM)

    def tridiagonal_values(
        self, queue: CudaQueue, tree: MergeTree, d: View, e: View, values: View, record: View
    ) -> None:
        def run(level: int, *names: str) -> None:
            params = _packed(tree, record, values, level, diagonals=(d.ptr, e.ptr))
            for name in names:
                self._kernel(name).launch(queue, divide_up(tree.size, _WARPS), params)

        starting("tridiagonal.cu")
        run(tree.levels, "find_segments", "divide")
        for level in reversed(range(tree.levels)):
            run(level, "find_roots", "find_z", "conquer")
        run(0, "sort")

    def leaf_vectors(self, queue: CudaQueue, target: View, tree: MergeTree, record: View) -> None:
        kernel, blocks = self._kernel("leaf_vectors"), divide_up(tree.size, _WARPS)
        starting("tridiagonal.cu")
        kernel.launch(queue, blocks, _packed(tree, record, target, tree.leaf_level))

    def merge_vectors(
        self,
        queue: CudaQueue,
        target: View,
        tree: MergeTree,
        record: View,
        level: int,
        corner: tuple[int, int],
    ) -> None:
        kernel, blocks = self._kernel("merge_vectors"), divide_up(target.shape[1] << level, _WARPS)
        starting("tridiagonal.cu")
        kernel.launch(queue, blocks, _packed(tree, record, target, level, corner))
