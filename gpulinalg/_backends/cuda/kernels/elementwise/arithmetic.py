"""The launcher for arithmetic.cu, which applies any function of the table in seam/functions.py."""

import struct
from functools import lru_cache
from typing import Any, Literal, NamedTuple, TypeAlias

from gpulinalg._backends.cuda.kernels.elementwise.launch import (
    THREADS,
    per_block,
    tiled_walks,
    typed_program,
)
from gpulinalg._backends.cuda.kernels.elementwise.parameters import ARITHMETIC
from gpulinalg._backends.cuda.kernels.jit.compiler import Program
from gpulinalg._backends.cuda.kernels.jit.loader import Kernel, Loader, pack, parameter_buffer
from gpulinalg._backends.cuda.kernels.jit.parameters import Packer
from gpulinalg._backends.cuda.runtime.ordering import in_order, product_in_order
from gpulinalg._backends.cuda.runtime.streams import CudaQueue
from gpulinalg._backends.seam.functions import FUNCTIONS, MAX_OPERANDS, types_of
from gpulinalg._backends.seam.jobs.arrays import Elements, PreparedApply
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import BLAS_TYPES, BOOL, DType
from gpulinalg._base.layout import Axis, Shape, Strides, merged_axes
from gpulinalg._base.tracing import starting

Layout: TypeAlias = Literal["PACKED", "TILED", "STRIDED"]

_PACKER = Packer(ARITHMETIC, "a", "b", "c", "target")
_VECTOR_BYTES = 16
# In the notation of Python's struct module.
_NUMBER_CODES = {"bool": "?", "uint8": "B", "int32": "i", "int64": "q", "float32": "f"}
_NUMBER_CODES |= {"float64": "d", "complex64": "8s", "complex128": "16s"}


def _block_share(layout: Layout, target: DType, *operands: DType) -> int:
    widest = max(operands, key=lambda dtype: dtype.itemsize)
    if layout == "PACKED":
        return THREADS * 2 * _VECTOR_BYTES // max(widest.itemsize, target.itemsize)
    return per_block(widest)


def program(name: str, target: DType, *operands: DType, layout: Layout = "PACKED") -> Program:
    *work, result = types_of(name, *operands)
    absent = [BOOL] * (MAX_OPERANDS - len(operands))
    return typed_program(
        "arithmetic.cu",
        _block_share(layout, target, *operands),
        FUNCTION=name,
        EXPRESSION=FUNCTIONS[name].expression,
        OPERANDS=len(operands),
        LAYOUT=layout,
        TARGET=target,
        **dict(zip(("A", "B", "C"), (*operands, *absent), strict=True)),
        **dict(zip(("WORK_A", "WORK_B", "WORK_C"), (*work, *absent), strict=True)),
        RESULT=result,
    )


class _Array(NamedTuple):
    """What a launch depends on in its target or in an operand."""

    dtype: DType
    strides: Strides | None  # None for a number
    conj: bool
    is_aligned: bool  # for vectors


def _described(x: Elements) -> tuple[DType, Strides | None, bool, bool]:
    if isinstance(x, View):
        return x.dtype, x.strides, x.conj, not x.ptr % _VECTOR_BYTES
    return x.dtype, None, False, False


def _is_packed(axes: tuple[Axis, ...], arrays: list[_Array]) -> bool:
    """Tell if each array is one aligned run in the target's order, or else one repeated value."""
    return len(axes) <= 1 and all(
        not stride or (stride == x.dtype.itemsize and x.is_aligned)
        for axis in axes
        for stride, x in zip(axis[1:], arrays, strict=True)
    )


class _Launch(NamedTuple):
    kernel: Kernel
    blocks: int
    starts: tuple[tuple[int, ...], ...]  # for each launch, its offsets in the four arrays
    constants: bytes


def _direct_layout(operands: tuple[Elements, ...]) -> struct.Struct:
    """Change the packer's layout to take each operand's address or real number as it is."""
    slots = ["16x"] * MAX_OPERANDS
    for at, x in enumerate(operands):
        code = "Q" if isinstance(x, View) else _NUMBER_CODES[x.dtype.name]
        slots[at] = f"{code}{16 - struct.calcsize(code)}x"
    # "=" makes a number that is too large for a float an error, and not Inf.
    return struct.Struct(
        "=" + _PACKER.layout.format.replace("16s" * MAX_OPERANDS, "".join(slots), 1)
    )


def _taking_complex_numbers(run: PreparedApply, operands: tuple[Elements, ...]) -> PreparedApply:
    """Wrap a prepared call, whose layout takes a complex number as bytes."""
    packers = {
        at: struct.Struct("=2" + BLAS_TYPES[x.dtype].real.char).pack
        for at, x in enumerate(operands)
        if not isinstance(x, View) and x.dtype.kind == "c"
    }

    def converting(target: View, *given: Any) -> None:
        slots = list(given)
        for at, pack_parts in packers.items():
            slots[at] = pack_parts(given[at].real, given[at].imag)
        run(target, *slots)

    return converting if packers else run


class Arithmetic:
    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self._planned = lru_cache(maxsize=2048)(self._plan)

    def _plan(self, name: str, shape: Shape, *described: Any) -> _Launch:
        arrays = [_Array(*each) for each in described]
        dtypes = [x.dtype for x in arrays]
        arrays += [_Array(BOOL, None, False, False)] * (1 + MAX_OPERANDS - len(arrays))
        axes = merged_axes(shape, *(x.strides or (0,) * len(shape) for x in arrays))
        layout: Layout = "PACKED" if _is_packed(axes, arrays) else "STRIDED"
        tiling = tiled_walks(axes, _block_share(layout, *dtypes), len(arrays))
        layout = "TILED" if tiling.members["across_bits"] else layout
        kernel = self._loader.kernel(program(name, *dtypes, layout=layout), "apply", THREADS)
        (constants,) = _PACKER.constants(
            conjugate=tuple(x.conj for x in arrays),
            is_number=tuple(x.strides is None for x in arrays),
            **tiling.members,
        )
        return _Launch(kernel, tiling.blocks, tiling.starts, constants)

    def _launch_for(self, name: str, target: View, operands: tuple[Elements, ...]) -> _Launch:
        return self._planned(name, target.shape, _described(target), *map(_described, operands))

    def apply(self, queue: CudaQueue, name: str, target: View, *given: Elements | None) -> None:
        operands = tuple(x for x in given if x is not None)
        kernel, blocks, starts, constants = self._launch_for(name, target, operands)
        starting("arithmetic.cu")
        for start in starts:
            slots = [b""] * MAX_OPERANDS
            for at, x in enumerate(operands):
                is_view = isinstance(x, View)
                slots[at] = struct.pack("Q", x.ptr + start[at + 1]) if is_view else x.tobytes()  # type: ignore[union-attr]
            params = pack(_PACKER.layout, *slots, target.ptr + start[0], constants)
            kernel.launch(queue, blocks, params)

    def prepare(
        self, thread: Any, name: str, target: View, *operands: Elements
    ) -> PreparedApply | None:
        """Bind all but the addresses and numbers, if one launch does it. `thread` has the queue."""
        kernel, blocks, starts, constants = self._launch_for(name, target, operands)
        if len(starts) > 1:
            return None
        launch, pack_into = kernel.launcher(blocks, early=False), _direct_layout(operands).pack_into

        def of_one(target: View, a: View) -> None:
            buffer, params = parameter_buffer.place
            pack_into(buffer, 0, a.ptr, target.ptr, constants)
            read = a.memory.usage
            product_in_order(thread.queue, target.memory.usage, read, read, launch, params)

        def of_two(target: View, a: Any, b: Any) -> None:
            written = first = second = target.memory.usage
            if type(a) is View:
                first, a = a.memory.usage, a.ptr
            if type(b) is View:
                second, b = b.memory.usage, b.ptr
            buffer, params = parameter_buffer.place
            pack_into(buffer, 0, a, b, target.ptr, constants)
            product_in_order(thread.queue, written, first, second, launch, params)

        def of_three(target: View, *given: Any) -> None:
            read = [x.memory.usage for x in given if type(x) is View]
            slots = [x.ptr if type(x) is View else x for x in given]
            buffer, params = parameter_buffer.place
            pack_into(buffer, 0, *slots, target.ptr, constants)
            if len(read) < MAX_OPERANDS:
                product_in_order(
                    thread.queue, target.memory.usage, read[0], read[-1], launch, params
                )
            else:
                in_order(thread.queue, (target.memory.usage,), read, launch, params)

        runs: list[PreparedApply] = [of_one, of_two, of_three]
        return _taking_complex_numbers(runs[len(operands) - 1], operands)
