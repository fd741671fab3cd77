"""Launchers for elementwise.cu and arithmetic.cu."""

from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from gpulinalg._backends.cuda.kernels.elementwise.parameters import ARITHMETIC, ELEMENTWISE
from gpulinalg._backends.cuda.kernels.elementwise.walk import NO_AXIS, walks
from gpulinalg._backends.cuda.kernels.jit.compiler import Program
from gpulinalg._backends.cuda.kernels.jit.loader import Kernel, Loader, pack
from gpulinalg._backends.cuda.kernels.jit.parameters import Packer
from gpulinalg._backends.cuda.runtime.driver import check, cu
from gpulinalg._backends.cuda.runtime.ordering import product_in_order
from gpulinalg._backends.cuda.runtime.streams import CudaQueue
from gpulinalg._backends.seam.descriptors import MAX_MERGED_AXES, Operator, PreparedCombine
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import DType, HostArray
from gpulinalg._base.layout import Axis, Shape, Strides, divide_up, merged_axes, swap_last_two
from gpulinalg._base.tracing import starting

_THREADS = 256
_ELEMENTWISE = Packer(
    ELEMENTWISE, "value", "target", "source", "indices", "index_stride", "conjugate", "unit"
)
_ARITHMETIC = Packer(ARITHMETIC, "left", "right", "target", "conjugate")
_WIDEST_TILE_BITS = 5  # A transposing copy's tile is at most 32 elements across.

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
    """Count the elements that one block takes. Narrow ones need more loads in flight."""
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
    starts: tuple[tuple[int, ...], ...]  # for each launch, its offsets in the three arrays
    constants: bytes


def _is_one_run(axes: tuple[Axis, ...], itemsize: int) -> bool:
    """Tell whether every array is contiguous, and in the same order."""
    return not axes or (len(axes) == 1 and set(axes[0][1:]) == {itemsize})


def _transposed_axis(axes: tuple[Axis, ...]) -> int | None:
    """Find the source's fastest axis, if a copy along the target's would not be coalesced."""
    source_strides = {at: abs(axis[2]) for at, axis in enumerate(axes) if axis[2]}
    innermost = len(axes) - 1
    if innermost not in source_strides:
        return None
    fastest = min(source_strides, key=lambda at: source_strides[at])
    along, across = axes[innermost][0], axes[fastest][0]
    is_worth_tiling = along >= 32 and along * across >= 4096
    return fastest if fastest != innermost and is_worth_tiling else None


def _distances(shape: Shape, lower: bool) -> Strides:
    """Make strides that give the distance from the diagonal, positive outside the triangle."""
    return (0,) * (len(shape) - 2) + ((-1, 1) if lower else (1, -1))


def _indexed(shape: Shape, strides: Strides, axis: int) -> tuple[Strides, Strides]:
    """Return the walk's strides for an array indexed along `axis`, and for its int64 indices."""
    indices = tuple(8 if at == axis else 0 for at in range(len(shape)))
    return (*strides[:axis], 0, *strides[axis + 1 :]), indices


class Elementwise:
    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self._prepared = lru_cache(maxsize=2048)(self._prepare)
        self._prepared_combine = lru_cache(maxsize=2048)(self._prepare_combine)

    def _prepare(
        self, name: str, target: DType, source: DType, shape: Shape, *strides: Strides
    ) -> _Launch:
        unused_arrays = [(0,) * len(shape)] * (3 - len(strides))
        axes = merged_axes(shape, *strides, *unused_arrays)
        per_block = _per_block(source)
        if name in ("keep_triangle", "mirror"):
            # The kernel must see the whole distance from the diagonal. So its axes go innermost,
            # and are never left to the host's loop of launches.
            axes = tuple(sorted(axes, key=lambda axis: axis[3] != 0))
        if name == "copy" and (fastest := _transposed_axis(axes)) is not None:
            name, along, across = "transpose", axes[-1], axes[fastest]
            across_bits = min((across[0] - 1).bit_length(), _WIDEST_TILE_BITS)
            tile_width, tile_height = 1 << across_bits, per_block >> across_bits
            tiles = divide_up(across[0], tile_width) * divide_up(along[0], tile_height)
            walk = walks([*axes[:fastest], *axes[fastest + 1 : -1]])
            blocks = walk.size * tiles
        else:
            along, across, across_bits = NO_AXIS, NO_AXIS, 0
            walk = walks(axes)
            blocks = divide_up(walk.size, per_block)
        kernel = self._loader.kernel(program(target, source), name, _THREADS)
        (constants,) = _ELEMENTWISE.constants(
            walk=walk.scalars, along=along, across=across, across_bits=across_bits
        )
        return _Launch(name, kernel, blocks, walk.starts, constants)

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
        name, kernel, blocks, starts, constants = launch
        starting(name)
        for target_offset, source_offset, indices_offset in starts:
            if name == "scatter":  # Its walk has the source first.
                target_offset, source_offset = source_offset, target_offset
            params = pack(
                _ELEMENTWISE.layout, value, target + target_offset,
                source + source_offset if source else 0,
                indices + indices_offset if indices else 0,
                index_stride, conjugate, unit, constants,
            )  # fmt: skip
            kernel.launch(queue, blocks, params)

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
        """Gather or scatter along `axis`. `name` is "gather" or "scatter"."""
        whole, indexed = (target, source) if name == "gather" else (source, target)
        launch = self._in_place(name, whole, *_indexed(whole.shape, indexed.strides, axis))
        self._launch(
            queue, launch, target.ptr, source.ptr, conjugate=target.conj != source.conj,
            indices=indices.ptr, index_stride=indexed.strides[axis],
        )  # fmt: skip

    def _prepare_combine(
        self, operator: Operator, dtypes: tuple[DType, ...], shape: Shape, *strides: Strides
    ) -> _Launch:
        broadcast = (0,) * len(shape)  # for an operand that is one number, and has no strides
        walk = walks(merged_axes(shape, *(given or broadcast for given in strides)))
        kernel = self._loader.kernel(arithmetic_program(operator, *dtypes), "combine", _THREADS)
        blocks = divide_up(walk.size, _per_block(dtypes[0]))
        (constants,) = _ARITHMETIC.constants(walk=walk.scalars)
        return _Launch("arithmetic.cu", kernel, blocks, walk.starts, constants)

    def combine(
        self,
        queue: CudaQueue,
        operator: Operator,
        target: View,
        left: View | HostArray,
        right: View | HostArray,
    ) -> None:
        dtypes = target.dtype, left.dtype, right.dtype
        name, kernel, blocks, starts, constants = self._prepared_combine(
            operator, dtypes, target.shape, target.strides, left.strides, right.strides
        )
        starting(name)
        for target_offset, left_offset, right_offset in starts:
            operands = *_operand(left, left_offset), *_operand(right, right_offset)
            address = target.ptr + target_offset
            params = pack(_ARITHMETIC.layout, *operands, address, target.conj, constants)
            kernel.launch(queue, blocks, params)

    def prepare_combine(
        self,
        thread: Any,
        operator: Operator,
        target: View,
        left: View | HostArray,
        right: View | HostArray,
    ) -> PreparedCombine | None:
        """Bind all but the addresses and numbers, if one launch does it. `thread` has the queue."""
        dtypes = target.dtype, left.dtype, right.dtype
        _, kernel, blocks, starts, constants = self._prepared_combine(
            operator, dtypes, target.shape, target.strides, left.strides, right.strides
        )
        if starts != ((0, 0, 0),):
            return None
        launch, layout = kernel.launcher(blocks, early=False), _ARITHMETIC.layout
        left_is_view, right_is_view = isinstance(left, View), isinstance(right, View)

        def run(target: View, left: Any, right: Any) -> None:
            written = first = second = target.memory.usage
            if left_is_view:
                first, left = left.memory.usage, (b"", left.ptr, left.conj)
            else:
                left = left.tobytes(), 0, False
            if right_is_view:
                second, right = right.memory.usage, (b"", right.ptr, right.conj)
            else:
                right = right.tobytes(), 0, False
            params = pack(layout, *left, *right, target.ptr, target.conj, constants)
            product_in_order(thread.queue, written, first, second, launch, params)

        return run


def _operand(operand: View | HostArray, offset: int) -> tuple[bytes, int, bool]:
    """Return the members of arithmetic.cu's Operand, for a device array or a host number."""
    if isinstance(operand, View):
        return b"", operand.ptr + offset, operand.conj
    return operand.tobytes(), 0, False
