"""The launcher for loading.cu, which copies the input of eigh or svd and checks its range."""

from functools import cache

from gpulinalg._backends.cuda.kernels.elementwise.parameters import LOADING
from gpulinalg._backends.cuda.kernels.jit.compiler import Program
from gpulinalg._backends.cuda.kernels.jit.flag import ThreadFlag
from gpulinalg._backends.cuda.kernels.jit.loader import Kernel, Loader, pack
from gpulinalg._backends.cuda.kernels.jit.parameters import Packer
from gpulinalg._backends.cuda.runtime.streams import CudaQueue
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import DType
from gpulinalg._base.layout import divide_up
from gpulinalg._base.tracing import starting

_THREADS, _PER_THREAD, _MAX_BLOCKS = 256, 4, 1024
_PACKER = Packer(
    LOADING, "target", "source", "rows", "columns", "lower_bound", "upper_bound",
    "findings", "conjugate", "side",
)  # fmt: skip
_SIDES = {None: 0, True: 1, False: -1}  # the kernel's `side`, for each value of `lower`
_IN_RANGE = 1 << 32  # findings[0] clear and findings[1] set, read as one 64-bit number


def loading_program(dtype: DType) -> Program:
    return Program.typed("loading.cu", dtype, THREADS=_THREADS)


class Loading:
    def __init__(self, loader: Loader) -> None:
        self._loader, self._thread = loader, ThreadFlag(loader.context)
        self._loading = cache(self._load_loading)

    def _load_loading(self, dtype: DType) -> Kernel:
        return self._loader.kernel(loading_program(dtype), "load", _THREADS)

    def load(
        self,
        queue: CudaQueue,
        target: View,
        source: View,
        lower: bool | None,
        bounds: tuple[float, float],
    ) -> bool:
        """Copy `source`, and tell whether its largest part lies strictly between the bounds."""
        (rows, columns), size, flag = target.shape, target.dtype.itemsize, self._thread.flag
        kernel, (down, across) = self._loading(target.dtype), source.strides
        flag.clear()
        params = pack(
            _PACKER.layout, target.ptr, 0, 1, rows, source.ptr, 0, down // size, across // size,
            rows, columns, *bounds, flag.address, source.conj, _SIDES[lower],
        )  # fmt: skip
        starting("loading.cu")
        blocks = min(divide_up(rows * columns, _THREADS * _PER_THREAD), _MAX_BLOCKS)
        kernel.launch(queue, blocks, params)
        flag.mark_last(queue)
        return flag.value() == _IN_RANGE
