"""Launchers for elementwise.cu and arithmetic.cu."""

import struct
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from gpulinalg._backends.cuda.kernels.elementwise.walk import WALK, Walks, walks
from gpulinalg._backends.cuda.kernels.jit.compiler import Program
from gpulinalg._backends.cuda.kernels.jit.loader import Kernel, Loader, pack
from gpulinalg._backends.cuda.runtime.driver import check, cu
from gpulinalg._backends.cuda.runtime.streams import CudaQueue
from gpulinalg._backends.seam.descriptors import MAX_MERGED_AXES, Operator
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import DType, HostArray
from gpulinalg._base.layout import Axis, Shape, Strides, merged_axes, swap_last_two
from gpulinalg._base.tracing import starting

_THREADS = 256
_JOB = struct.Struct(f"16sQQQqii{WALK}72s")
_COMBINE_JOB = struct.Struct(f"16sQq16sQqQq{WALK}")
_WIDEST_TILE_BITS = 5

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


def _per_block(source: DType) -> int:
    """Narrow elements need more loads in flight."""
    return _THREADS * (8 if source.itemsize <= 4 else 4)


def _program(file: str, source: DType, **macros: object) -> Program:
    named = {key: C_TYPES[x.name] if isinstance(x, np.dtype) else x for key, x in macros.items()}
    share = _per_block(source) // _THREADS
    return Program.of(file, **named, THREADS=_THREADS, PER_THREAD=share, MAX_AXES=MAX_MERGED_AXES)


@cache
def program(target: DType, source: DType) -> Program:
    converts = int(target != source)
    return _program("elementwise.cu", source, TARGET=target, SOURCE=source, CONVERTS=converts)


def arithmetic_program(operator: Operator, target: DType, left: DType, right: DType) -> Program:
    types = {"TARGET": target, "LEFT": left, "RIGHT": right, "WORK": np.result_type(left, right)}
    return _program("arithmetic.cu", target, OPERATOR=operator, **types)


class _Launch(NamedTuple):
    name: str
    kernel: Kernel
    blocks: int
    walks: Walks
    tile: bytes = b""


def _is_one_run(axes: tuple[Axis, ...], itemsize: int) -> bool:
    return not axes or (len(axes) == 1 and set(axes[0][1:]) == {itemsize})


def _turned_axis(axes: tuple[Axis, ...]) -> int | None:
    """The source's fastest axis, if a copy along the target's would read it sparsely."""
    read = [at for at, axis in enumerate(axes) if axis[2]]
    fastest = min(read, key=lambda at: abs(axes[at][2]), default=None)
    if fastest is None or fastest == len(axes) - 1 or read[-1] != len(axes) - 1:
        return None
    along, across = axes[-1][0], axes[fastest][0]
    return fastest if along >= 32 and along * across >= 4096 else None


def _distances(shape: Shape, lower: bool) -> Strides:
    """Strides that give the distance from the diagonal, positive outside the triangle."""
    return (0,) * (len(shape) - 2) + ((-1, 1) if lower else (1, -1))


def _indexed(shape: Shape, strides: Strides, axis: int) -> tuple[Strides, Strides]:
    """The strides of an array that is indexed along `axis`, and of its indices."""
    indices = tuple(8 * (at == axis) for at in range(len(shape)))
    return (*strides[:axis], 0, *strides[axis + 1 :]), indices


class Elementwise:
    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self._prepared = lru_cache(maxsize=2048)(self._prepare)
        self._prepared_combine = lru_cache(maxsize=2048)(self._prepare_combine)

    def _prepare(
        self, name: str, target: DType, source: DType, shape: Shape, *strides: Strides
    ) -> _Launch:
        axes = merged_axes(shape, *strides, *[(0,) * len(shape)] * (3 - len(strides)))
        per_block, tile = _per_block(source), b""
        if name in ("keep_triangle", "mirror"):
            # The axes that carry the distance go innermost, where no host loop can take them.
            axes = tuple(sorted(axes, key=lambda axis: axis[3] != 0))
        if name == "copy" and (turned := _turned_axis(axes)) is not None:
            name, along, across = "transpose", axes[-1], axes[turned]
            bits = min((across[0] - 1).bit_length(), _WIDEST_TILE_BITS)
            tiles = -(-across[0] // (1 << bits)) * -(-along[0] // (per_block >> bits))
            walk = walks([*axes[:turned], *axes[turned + 1 : -1]])
            blocks, tile = walk.size * tiles, struct.pack("9q", *along, *across, bits)
        else:
            walk = walks(axes)
            blocks = -(-walk.size // per_block)
        kernel = self._loader.kernel(program(target, source), name, _THREADS)
        return _Launch(name, kernel, blocks, walk, tile)

    @staticmethod
    def _launch(
        queue: CudaQueue,
        launch: _Launch,
        target: int,
        source: int = 0,
        *,
        value: bytes = b"",
        conjugate: bool = False,
        unit: bool = False,
        indices: int = 0,
        index_stride: int = 0,
    ) -> None:
        name, kernel, blocks, walk, tile = launch
        starting(name)
        for first, second, third in walk.starts:
            to, start = (second, first) if name == "scatter" else (first, second)
            job = pack(
                _JOB, value, target + to, source and source + start, indices and indices + third,
                index_stride, conjugate, unit, walk.packed, tile,
            )  # fmt: skip
            kernel.launch(queue, blocks, job)

    def copy(self, queue: CudaQueue, target: View, source: View) -> None:
        layout = target.shape, target.strides, source.strides
        conjugate, dtype = target.conj != source.conj, target.dtype
        same = dtype == source.dtype and not conjugate
        if same and _is_one_run(merged_axes(*layout), dtype.itemsize):
            nbytes = target.size * dtype.itemsize
            check(cu.cuMemcpyDtoDAsync, target.ptr, source.ptr, nbytes, queue.stream)
        else:
            launch = self._prepared("copy", dtype, source.dtype, *layout)
            self._launch(queue, launch, target.ptr, source.ptr, conjugate=conjugate)

    def _in_place(self, name: str, target: View, *others: Strides) -> _Launch:
        dtype = target.dtype
        return self._prepared(name, dtype, dtype, target.shape, target.strides, *others)

    def fill(self, queue: CudaQueue, target: View, value: HostArray) -> None:
        pattern, size = value.tobytes(), target.dtype.itemsize
        if len(set(pattern)) == 1 and _is_one_run(merged_axes(target.shape, target.strides), size):
            check(cu.cuMemsetD8Async, target.ptr, pattern[0], target.size * size, queue.stream)
        else:
            self._launch(queue, self._in_place("fill", target), target.ptr, value=pattern)

    def scale(self, queue: CudaQueue, target: View, factor: complex) -> None:
        value = np.array(factor, target.dtype).tobytes()
        self._launch(queue, self._in_place("scale", target), target.ptr, value=value)

    def keep_triangle(self, queue: CudaQueue, target: View, lower: bool, unit: bool) -> None:
        others = target.strides, _distances(target.shape, lower)
        self._launch(queue, self._in_place("keep_triangle", target, *others), target.ptr, unit=unit)

    def mirror(self, queue: CudaQueue, target: View) -> None:
        others = swap_last_two(target.strides), _distances(target.shape, True)
        self._launch(queue, self._in_place("mirror", target, *others), target.ptr, target.ptr)

    def move_indexed(
        self, queue: CudaQueue, name: str, target: View, source: View, axis: int, indices: View
    ) -> None:
        """`name` is "gather" or "scatter"."""
        whole, indexed = (target, source) if name == "gather" else (source, target)
        launch = self._in_place(name, whole, *_indexed(whole.shape, indexed.strides, axis))
        self._launch(
            queue, launch, target.ptr, source.ptr, conjugate=target.conj != source.conj,
            indices=indices.ptr, index_stride=indexed.strides[axis],
        )  # fmt: skip

    def _prepare_combine(
        self, operator: Operator, dtypes: tuple[DType, ...], shape: Shape, *strides: Strides
    ) -> _Launch:
        walk = walks(merged_axes(shape, *(steps or (0,) * len(shape) for steps in strides)))
        kernel = self._loader.kernel(arithmetic_program(operator, *dtypes), "combine", _THREADS)
        return _Launch("arithmetic.cu", kernel, -(-walk.size // _per_block(dtypes[0])), walk)

    def combine(
        self,
        queue: CudaQueue,
        operator: Operator,
        target: View,
        left: View | HostArray,
        right: View | HostArray,
    ) -> None:
        dtypes = target.dtype, left.dtype, right.dtype
        name, kernel, blocks, walk, _ = self._prepared_combine(
            operator, dtypes, target.shape, target.strides, left.strides, right.strides
        )
        starting(name)
        for to, first, second in walk.starts:
            operands = *_operand(left, first), *_operand(right, second)
            job = pack(_COMBINE_JOB, *operands, target.ptr + to, target.conj, walk.packed)
            kernel.launch(queue, blocks, job)


def _operand(operand: View | HostArray, offset: int) -> tuple[bytes, int, bool]:
    if isinstance(operand, View):
        return b"", operand.ptr + offset, operand.conj
    return operand.tobytes(), 0, False
