"""The launcher for elementwise.cu, and what the other element-wise launchers share with it."""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from gpulinalg._backends.cuda.kernels.elementwise.parameters import ELEMENTWISE
from gpulinalg._backends.cuda.kernels.elementwise.walk import no_axis, walks
from gpulinalg._backends.cuda.kernels.jit.compiler import Program
from gpulinalg._backends.cuda.kernels.jit.loader import Kernel, Loader, pack
from gpulinalg._backends.cuda.kernels.jit.parameters import Packer
from gpulinalg._backends.cuda.runtime.driver import check, cu
from gpulinalg._backends.cuda.runtime.ordering import product_in_order
from gpulinalg._backends.cuda.runtime.streams import CudaQueue
from gpulinalg._backends.seam.descriptors import MAX_MERGED_AXES
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import DType, HostArray
from gpulinalg._base.layout import Axis, Shape, Strides, divide_up, merged_axes, swap_last_two
from gpulinalg._base.tracing import starting

THREADS = 256
_ELEMENTWISE = Packer(
    ELEMENTWISE, "value", "target", "source", "indices", "index_stride", "conjugate", "unit"
)
_WIDEST_TILE_BITS = 5  # A tile is at most 32 elements across.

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


def per_block(source: DType) -> int:
    """Count the elements that one block takes. Narrow ones need more loads in flight."""
    return THREADS * (8 if source.itemsize <= 4 else 4)


def typed_program(file: str, block_share: int, **macros: object) -> Program:
    """Name a variant whose blocks take `block_share` elements. A dtype gives its C type."""
    named = {key: C_TYPES[x.name] if isinstance(x, np.dtype) else x for key, x in macros.items()}
    share = block_share // THREADS
    return Program.of(file, **named, THREADS=THREADS, PER_THREAD=share, MAX_AXES=MAX_MERGED_AXES)


@cache
def program(target: DType, source: DType) -> Program:
    converts = int(target != source)
    return typed_program(
        "elementwise.cu", per_block(source), TARGET=target, SOURCE=source, CONVERTS=converts
    )


class _Launch(NamedTuple):
    name: str
    kernel: Kernel
    blocks: int
    starts: tuple[tuple[int, ...], ...]  # for each launch, its offsets in the three arrays
    constants: bytes


def _is_one_run(axes: tuple[Axis, ...], itemsize: int) -> bool:
    """Tell whether every array is contiguous, and in the same order."""
    return not axes or (len(axes) == 1 and set(axes[0][1:]) == {itemsize})


def _transposed_axis(axes: tuple[Axis, ...], array: int) -> int | None:
    """Find an array's fastest axis, if reading it along the target's would not be coalesced."""
    strides = {at: abs(axis[1 + array]) for at, axis in enumerate(axes) if axis[1 + array]}
    innermost = len(axes) - 1
    if innermost not in strides:
        return None
    fastest = min(strides, key=lambda at: strides[at])
    along, across = axes[innermost][0], axes[fastest][0]
    is_worth_tiling = along >= 32 and along * across >= 4096
    return fastest if fastest != innermost and is_worth_tiling else None


class Tiling(NamedTuple):
    blocks: int
    starts: tuple[tuple[int, ...], ...]  # for each launch, its offsets in the arrays
    members: dict[str, Any]  # the kernel's walk, along, across and across_bits


def tiled_walks(axes: tuple[Axis, ...], share: int, arrays: int, may_tile: bool = True) -> Tiling:
    """Give each block `share` elements: a tile if a source is transposed, and else a run."""
    crossing = (_transposed_axis(axes, array) for array in range(1, arrays) if may_tile)
    fastest = next((axis for axis in crossing if axis is not None), None)
    if fastest is None:
        along, across, across_bits = no_axis(arrays), no_axis(arrays), 0
        walk = walks(axes, arrays)
        blocks = divide_up(walk.size, share)
    else:
        along, across = axes[-1], axes[fastest]
        across_bits = min((across[0] - 1).bit_length(), _WIDEST_TILE_BITS)
        width, height = 1 << across_bits, share >> across_bits
        walk = walks([*axes[:fastest], *axes[fastest + 1 : -1]], arrays)
        blocks = walk.size * divide_up(across[0], width) * divide_up(along[0], height)
    members = {"walk": walk.scalars, "along": along, "across": across, "across_bits": across_bits}
    return Tiling(blocks, walk.starts, members)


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

    def _prepare(
        self, name: str, target: DType, source: DType, shape: Shape, *strides: Strides
    ) -> _Launch:
        unused_arrays = [(0,) * len(shape)] * (3 - len(strides))
        axes = merged_axes(shape, *strides, *unused_arrays)
        if name in ("keep_triangle", "mirror"):
            # The kernel must see the whole distance from the diagonal. So its axes go innermost,
            # and are never left to the host's loop of launches.
            axes = tuple(sorted(axes, key=lambda axis: axis[3] != 0))
        blocks, starts, members = tiled_walks(axes, per_block(source), 3, may_tile=name == "copy")
        name = "transpose" if members["across_bits"] else name
        kernel = self._loader.kernel(program(target, source), name, THREADS)
        (constants,) = _ELEMENTWISE.constants(**members)
        return _Launch(name, kernel, blocks, starts, constants)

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

    def _copying(self, target: View, source: View) -> _Launch | None:
        """Plan a copy's kernel, or return None if the driver can copy the bytes as they are."""
        layout, dtype = (target.shape, target.strides, source.strides), target.dtype
        same = dtype == source.dtype and target.conj == source.conj
        if same and _is_one_run(merged_axes(*layout), dtype.itemsize):
            return None
        return self._prepared("copy", dtype, source.dtype, *layout)

    def copy(self, queue: CudaQueue, target: View, source: View) -> None:
        if launch := self._copying(target, source):
            self._launch(
                queue, launch, target.ptr, source.ptr, conjugate=target.conj != source.conj
            )
        else:
            nbytes = target.size * target.dtype.itemsize
            check(cu.cuMemcpyDtoDAsync, target.ptr, source.ptr, nbytes, queue.stream)

    def prepare_copy(
        self, thread: Any, target: View, source: View
    ) -> Callable[[View, View], None] | None:
        """Bind all but the addresses, if one launch does it. `thread` has the queue."""
        nbytes, conjugate = target.size * target.dtype.itemsize, target.conj != source.conj

        def copy_bytes(queue: CudaQueue, addresses: Any) -> None:
            check(cu.cuMemcpyDtoDAsync, *addresses, nbytes, queue.stream)

        def by_driver(target: View, source: View) -> None:
            written, read = target.memory.usage, source.memory.usage
            addresses: Any = target.ptr, source.ptr
            product_in_order(thread.queue, written, read, read, copy_bytes, addresses)

        if (plan := self._copying(target, source)) is None:
            return by_driver
        if len(plan.starts) > 1:
            return None
        launch, constants = plan.kernel.launcher(plan.blocks, early=False), plan.constants

        def by_kernel(target: View, source: View) -> None:
            written, read = target.memory.usage, source.memory.usage
            members = b"", target.ptr, source.ptr, 0, 0, conjugate, False, constants
            product_in_order(
                thread.queue, written, read, read, launch, pack(_ELEMENTWISE.layout, *members)
            )

        return by_kernel

    def _in_place(self, name: str, target: View, *others: Strides) -> _Launch:
        dtype = target.dtype
        return self._prepared(name, dtype, dtype, target.shape, target.strides, *others)

    def _filling(self, target: View, pattern: bytes) -> _Launch | None:
        """Plan a fill's kernel, or return None if the driver can set the bytes."""
        size = target.dtype.itemsize
        if len(set(pattern)) == 1 and _is_one_run(merged_axes(target.shape, target.strides), size):
            return None
        return self._in_place("fill", target)

    def fill(self, queue: CudaQueue, target: View, value: HostArray) -> None:
        pattern = value.tobytes()
        if launch := self._filling(target, pattern):
            self._launch(queue, launch, target.ptr, value=pattern)
        else:
            nbytes = target.size * target.dtype.itemsize
            check(cu.cuMemsetD8Async, target.ptr, pattern[0], nbytes, queue.stream)

    def prepare_fill(
        self, thread: Any, target: View, value: HostArray
    ) -> Callable[[View], None] | None:
        """Bind all but the address, if one launch does it. `thread` has the queue."""
        pattern, nbytes = value.tobytes(), target.size * target.dtype.itemsize

        def set_bytes(queue: CudaQueue, address: Any) -> None:
            check(cu.cuMemsetD8Async, address, pattern[0], nbytes, queue.stream)

        def by_driver(target: View) -> None:
            written = target.memory.usage
            address: Any = target.ptr
            product_in_order(thread.queue, written, written, written, set_bytes, address)

        if (plan := self._filling(target, pattern)) is None:
            return by_driver
        if len(plan.starts) > 1:
            return None
        launch, constants = plan.kernel.launcher(plan.blocks, early=False), plan.constants

        def by_kernel(target: View) -> None:
            written = target.memory.usage
            params = pack(
                _ELEMENTWISE.layout, pattern, target.ptr, 0, 0, 0, False, False, constants
            )
            product_in_order(thread.queue, written, written, written, launch, params)

        return by_kernel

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
