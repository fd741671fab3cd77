"""The launcher for tridiagonal.cu and bidiagonal.cu."""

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
BIDIAGONAL_PROGRAM = Program.typed("bidiagonal.cu", FLOAT64, ROWS=_WARPS)


def _program(is_bidiagonal: bool) -> Program:
    return BIDIAGONAL_PROGRAM if is_bidiagonal else TRIDIAGONAL_PROGRAM


def _packed(
    tree: MergeTree,
    record: View,
    target: View,
    level: int,
    corner: tuple[int, int] = (0, 0),
    diagonals: tuple[int, int] = (0, 0),
) -> int:
    sizes = tree.n, tree.size, tree.levels, level, *corner, target.shape[0], target.shape[-1]
    return pack(_PACKER.layout, *diagonals, record.ptr, target.ptr, *sizes, tree.is_left)


class TridiagonalKernels:
    def __init__(self, loader: Loader) -> None:
        self._loader = loader

    def _kernel(self, tree: MergeTree, name: str) -> Kernel:
        return self._loader.kernel(_program(tree.is_bidiagonal), name, 32 * _WARPS)

    def offers(self, n: int, is_bidiagonal: bool = False) -> bool:
        return 2 <= n <= _MAX_ROWS and self._loader.can_offer(_program(is_bidiagonal))

    def tridiagonal_values(
        self, queue: CudaQueue, tree: MergeTree, d: View, e: View, values: View, record: View
    ) -> None:
        def run(level: int, *names: str) -> None:
            params = _packed(tree, record, values, level, diagonals=(d.ptr, e.ptr))
            for name in names:
                self._kernel(tree, name).launch(queue, divide_up(tree.size, _WARPS), params)

        before_roots, before_sort = (["pose"], ["refine"]) if tree.is_bidiagonal else ([], [])
        starting(_program(tree.is_bidiagonal).file)
        run(tree.levels, "find_segments", "divide")
        for level in reversed(range(tree.levels)):
            run(level, *before_roots, "find_roots", "find_z", "conquer")
        run(0, *before_sort, "sort")

    def leaf_vectors(self, queue: CudaQueue, target: View, tree: MergeTree, record: View) -> None:
        kernel, blocks = self._kernel(tree, "leaf_vectors"), divide_up(tree.size, _WARPS)
        starting(_program(tree.is_bidiagonal).file)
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
        kernel = self._kernel(tree, "merge_vectors")
        blocks = divide_up(target.shape[1] << level, _WARPS)
        starting(_program(tree.is_bidiagonal).file)
        kernel.launch(queue, blocks, _packed(tree, record, target, level, corner))
