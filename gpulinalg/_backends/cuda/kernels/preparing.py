"""Launchers for loading.cu and row_order.cu, which run beside the vendor's factorisations."""

import struct
from functools import cache

from gpulinalg._backends.cuda.kernels.compiler import Program
from gpulinalg._backends.cuda.kernels.flag import ThreadFlag
from gpulinalg._backends.cuda.kernels.loader import Kernel, Loader, pack
from gpulinalg._backends.cuda.streams import CudaQueue
from gpulinalg._backends.view import View
from gpulinalg._dtypes import DType
from gpulinalg._tracing import starting

_THREADS, _PER_THREAD, _MOST_BLOCKS = 256, 4, 1024
_LOAD_JOB, _ORDER_JOB = struct.Struct("QqqqQqqqqqddQii"), struct.Struct("QQq")
_SIDES = {None: 0, True: 1, False: -1}
_IN_RANGE = 1 << 32  # the two findings, read as one number

ROW_ORDER = Program.of("row_order.cu", THREADS=_THREADS)


def loading_program(dtype: DType) -> Program:
    return Program.typed("loading.cu", dtype, THREADS=_THREADS)


class Preparing:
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
        (rows, columns), size, flag = target.shape, target.dtype.itemsize, self._thread.flag
        kernel, (down, across) = self._loading(target.dtype), source.strides
        flag.clear()
        job = pack(
            _LOAD_JOB, target.ptr, 0, 1, rows, source.ptr, 0, down // size, across // size,
            rows, columns, *bounds, flag.address, source.conj, _SIDES[lower],
        )  # fmt: skip
        starting("loading.cu")
        kernel.launch(queue, min(-(-rows * columns // (_THREADS * _PER_THREAD)), _MOST_BLOCKS), job)
        flag.written.record(queue.stream)
        return flag.value() == _IN_RANGE

    def row_order(self, queue: CudaQueue, order: View, pivots: View) -> None:
        kernel, n = self._loader.kernel(ROW_ORDER, "follow", _THREADS), order.size
        starting(ROW_ORDER.file)
        kernel.launch(queue, -(-n // _THREADS), pack(_ORDER_JOB, order.ptr, pivots.ptr, n))
