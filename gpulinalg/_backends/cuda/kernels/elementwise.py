"""Launchers for elementwise.cu."""

import itertools
import struct
from functools import cache
from math import prod

from gpulinalg._backends.cuda.driver import check, cu
from gpulinalg._backends.cuda.kernels.compiler import Program
from gpulinalg._backends.cuda.kernels.loader import Loader, pack
from gpulinalg._backends.cuda.streams import CudaQueue
from gpulinalg._backends.view import View
from gpulinalg._dtypes import DType, HostArray
from gpulinalg._layout import Axis, merged_axes
from gpulinalg._tracing import starting

_THREADS, _PER_THREAD, _MAX_AXES = 256, 4, 5
_JOB = struct.Struct(f"16sQQqiiq{3 * _MAX_AXES}q")

C_TYPES = {
    "bool": "bool",
    "int8": "signed char",
    "int16": "short",
    "int32": "int",
    "int64": "long long",
    "uint8": "unsigned char",
    "uint16": "unsigned short",
    "uint32": "unsigned int",
    "uint64": "unsigned long long",
    "float32": "float",
    "float64": "double",
    "complex64": "Complex<float>",
    "complex128": "Complex<double>",
}


@cache
def program(target: DType, source: DType) -> Program:
    return Program.of(
        "elementwise.cu",
        TARGET=C_TYPES[target.name],
        SOURCE=C_TYPES[source.name],
        THREADS=_THREADS,
        PER_THREAD=_PER_THREAD,
        MAX_AXES=_MAX_AXES,
    )


def _is_one_run(axes: tuple[Axis, ...], itemsize: int) -> bool:
    return not axes or (len(axes) == 1 and set(axes[0][1:]) == {itemsize})


class Elementwise:
    def __init__(self, loader: Loader) -> None:
        self._loader = loader

    def copy(self, queue: CudaQueue, target: View, source: View) -> None:
        axes = merged_axes(target.shape, target.strides, source.strides)
        conjugate, itemsize = target.conj != source.conj, target.dtype.itemsize
        if target.dtype == source.dtype and not conjugate and _is_one_run(axes, itemsize):
            nbytes = target.size * itemsize
            check(cu.cuMemcpyDtoDAsync, target.ptr, source.ptr, nbytes, queue.stream)
        else:
            self._launch(queue, "copy", target, axes, source=source, conjugate=conjugate)

    def fill(self, queue: CudaQueue, target: View, value: HostArray) -> None:
        axes = merged_axes(target.shape, target.strides, target.strides)
        pattern, itemsize = value.tobytes(), target.dtype.itemsize
        if len(set(pattern)) == 1 and _is_one_run(axes, itemsize):
            check(cu.cuMemsetD8Async, target.ptr, pattern[0], target.size * itemsize, queue.stream)
        else:
            self._launch(queue, "fill", target, axes, value=pattern)

    def scale(self, queue: CudaQueue, target: View, factor: complex) -> None:
        axes = merged_axes(target.shape, target.strides, target.strides)
        self._launch(queue, "scale", target, axes, struct.pack("dd", factor.real, factor.imag))

    def keep_triangle(self, queue: CudaQueue, target: View, lower: bool, unit: bool) -> None:
        distance = (0,) * (len(target.shape) - 2) + ((-1, 1) if lower else (1, -1))
        axes = merged_axes(target.shape, target.strides, distance)
        # The axes that carry the distance go innermost, where no host loop can take them.
        axes = tuple(sorted(axes, key=lambda axis: axis[2] != 0))
        self._launch(queue, "keep_triangle", target, axes, unit=unit)

    def _launch(
        self,
        queue: CudaQueue,
        name: str,
        target: View,
        axes: tuple[Axis, ...],
        value: bytes = b"",
        *,
        source: View | None = None,
        conjugate: bool = False,
        unit: bool = False,
    ) -> None:
        source = source or target
        kernel = self._loader.kernel(program(target.dtype, source.dtype), name, _THREADS)
        looped, inner = axes[:-_MAX_AXES], axes[-_MAX_AXES:]
        size = prod(length for length, _, _ in inner)
        table = [number for axis in reversed(inner) for number in axis]
        table += [0] * (3 * _MAX_AXES - len(table))
        blocks = -(-size // (_THREADS * _PER_THREAD))
        starting(name)
        for index in itertools.product(*(range(length) for length, _, _ in looped)):
            to = target.ptr + sum(at * axis[1] for at, axis in zip(index, looped, strict=True))
            start = source.ptr + sum(at * axis[2] for at, axis in zip(index, looped, strict=True))
            job = pack(_JOB, value, to, start, size, conjugate, unit, len(inner), *table)
            kernel.launch(queue, blocks, job)
