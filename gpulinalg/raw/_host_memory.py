"""Converting the arguments that point to host memory, and those that follow the pointer mode."""

import ctypes
import numbers
import struct
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpulinalg._array.array import Array
from gpulinalg._base.dtypes import BLAS_TYPES, COMPLEX64, COMPLEX128, FLOAT32, FLOAT64, DType
from gpulinalg._bindings import cublas
from gpulinalg._bindings.c_types import CType, cudaDataType
from gpulinalg._bindings.library import CFunction
from gpulinalg._ops.checks import arguments
from gpulinalg.raw._parameters import POINTERS, STORAGE, Call, Pointer

# No address is this small, and hardly a scalar is an integer this large.
_SMALLEST_ADDRESS = 2**32
_ALIGNMENT = 16  # cuDoubleComplex needs it on the host too, and ctypes and NumPy promise only 8.
_HALF, _INT32 = np.dtype(np.float16), np.dtype(np.int32)

_C_TYPES: dict[str, DType] = {
    **{kind.c_name: dtype for dtype, kind in BLAS_TYPES.items()},
    "__half": _HALF,
    "int": _INT32,
    "cusolver_int_t": _INT32,
    "int64_t": np.dtype(np.int64),
    "size_t": np.dtype(np.uint64),
}
_DATA_TYPES: dict[int, DType] = {
    **{cudaDataType[kind.cuda_name]: dtype for dtype, kind in BLAS_TYPES.items()},
    cudaDataType.CUDA_R_16F: _HALF,
    cudaDataType.CUDA_R_32I: _INT32,
}
_PRECISIONS: dict[str, DType] = {"16F": _HALF, "32F": FLOAT32, "64F": FLOAT64, "32I": _INT32}
_COMPLEX_TYPES: dict[DType, DType] = {FLOAT32: COMPLEX64, FLOAT64: COMPLEX128}
# The type of alpha and beta in a gemm of real matrices, by its compute type.
_COMPUTE_TYPES: dict[int, DType] = {
    member: _PRECISIONS[member.name.split("_")[2]] for member in cublas.cublasComputeType_t
}
_COMPLEX_CODES = {member.value for member in cudaDataType if member.name.startswith("CUDA_C_")}


def element_type(routine: CFunction, kind: CType) -> DType | None:
    """Return the type that a pointer points to, or None for void."""
    is_enum = routine.library.enum(kind.target) is not None
    return _INT32 if is_enum else _C_TYPES.get(kind.target)


def _aligned_copy(data: bytes) -> Any:
    """Return a pointer that owns an aligned copy of the data."""
    room = (ctypes.c_char * (len(data) + _ALIGNMENT))()
    offset = -ctypes.addressof(room) % _ALIGNMENT
    room[offset : offset + len(data)] = data  # type: ignore[call-overload]
    return ctypes.byref(room, offset)


# These turn a Python number into a pointer to it. A bytes object is aligned to 8 at least.
_PACKERS: dict[DType | None, Callable[[Any], Any]] = {
    FLOAT32: struct.Struct("=f").pack,
    FLOAT64: struct.Struct("=d").pack,
    COMPLEX64: lambda z: struct.pack("=ff", z.real, z.imag),
    COMPLEX128: lambda z: _aligned_copy(struct.pack("=dd", z.real, z.imag)),
}


def _can_stand_for(held: DType, wanted: DType) -> bool:
    """Tell if ctypes numbers can make up a `wanted`. ctypes has no half and no complex types."""
    if held.kind == "f":
        return wanted in BLAS_TYPES and BLAS_TYPES[wanted].real == held
    are_bits = held.itemsize == 1 or held.kind == "u"
    return are_bits or wanted.kind in "iu" or wanted == _HALF


class HostPointer(Pointer):
    """A pointer to host memory, which the function reads if it is const and else writes."""

    def __init__(self, routine: CFunction, name: str, position: int) -> None:
        super().__init__(routine, name, position)
        self._dtype = element_type(routine, self.kind)

    def convert(self, value: Any, call: Call) -> Any:
        size_name = self.kind.sized_by
        if isinstance(value, Array) and not (size_name and call.value(size_name) == 0):
            problem = f"{self.name} is an Array, but must lie on the host"
            raise self.refusal(value, problem, "Pass a NumPy array or a ctypes object")
        dtype = self.dtype(call)
        if self.kind.is_const and dtype is not None:
            # Only the arrays of a grouped gemm are both const and typed.
            return self._input(value, dtype, call.value("group_count"))
        return self._memory(value, dtype)

    def dtype(self, call: Call) -> DType | None:
        """Return the type pointed to, or None if NumPy has no such type."""
        typed_by = self.kind.typed_by
        if not typed_by:
            return self._dtype
        if typed_by != "computeType":
            return _DATA_TYPES.get(call.value(typed_by))
        real = _COMPUTE_TYPES.get(call.value(typed_by))
        if real is None or call.value("Ctype") not in _COMPLEX_CODES:
            return real
        return _COMPLEX_TYPES.get(real)

    def _packed(self, values: list[Any], dtype: DType) -> Any:
        """Return a pointer to the numbers in the C type."""
        checked: list[Any]
        if dtype.kind in "iu":
            ctype = np.ctypeslib.as_ctypes_type(dtype)
            spelling = "int" if dtype == _INT32 else "int64_t"
            checked = [self.integer(value, ctype, spelling) for value in values]
        else:
            checked = [self.number(value, dtype) for value in values]
        return _aligned_copy(np.array(checked, dtype).tobytes())

    def _input(self, value: Any, dtype: DType, length: int) -> Any:
        """Return a pointer to at least `length` numbers, which may be given as a sequence."""
        if not isinstance(value, (list, tuple, np.ndarray)):
            self._check_storage(value, dtype, length)
            return self.pointer(value)
        values = list(value.flat if isinstance(value, np.ndarray) else value)
        self._check_length(value, len(values), length)
        return self._packed(values, dtype)

    def _memory(self, value: Any, dtype: DType | None) -> Any:
        """Return a pointer to the caller's own memory."""
        if not isinstance(value, np.ndarray):
            if dtype is not None:
                self._check_storage(value, dtype, self.kind.length)
            return self.pointer(value)
        if not value.flags.forc or value.dtype.hasobject:
            problem = f"{self.name} is not a contiguous array of numbers"
            raise self.refusal(value, problem, "Pass one that is, or an address")
        if not (self.kind.is_const or value.flags.writeable):
            raise self.refusal(value, f"{self.name} is read-only", "Pass a writable array")
        if dtype is not None:
            self._check_array(value, dtype)
        return value.ctypes.data

    def _check_length(self, value: Any, found: int, needed: int) -> None:
        if found < needed:
            problem = f"{self.name} has {found} elements, but the routine uses {needed}"
            raise self.refusal(value, problem, f"Pass at least {needed}")

    def _check_array(self, value: Any, dtype: DType) -> None:
        # A size_t may come back in a signed integer of its width.
        if value.dtype != dtype and not (value.dtype == np.int64 and dtype == np.uint64):
            problem = f"{self.name} has type {value.dtype}, but the routine writes {dtype}"
            raise self.refusal(value, problem, f"Pass an array of {dtype}")
        self._check_length(value, value.size, self.kind.length)

    def _check_storage(self, value: Any, dtype: DType, length: int) -> None:
        """Refuse a ctypes object that is too small, or that holds another kind of number."""
        if not isinstance(value, STORAGE) or isinstance(value, POINTERS):
            return
        fix, size = f"Pass a ctypes object or a NumPy array of {dtype}", ctypes.sizeof(value)
        if size < length * dtype.itemsize:
            problem = f"{self.name} holds {size} bytes, but needs {length * dtype.itemsize}"
            raise self.refusal(value, problem, fix)
        held = value._type_ if isinstance(value, ctypes.Array) else type(value)
        if issubclass(held, ctypes._SimpleCData) and not _can_stand_for(np.dtype(held), dtype):
            problem = f"{self.name} holds a {held.__name__}, which is not a {dtype}"
            raise self.refusal(value, problem, fix)


class _FollowsPointerMode(HostPointer):
    def is_on_host(self, value: Any, call: Call) -> bool:
        """Tell where the pointer mode expects the argument, and refuse one that lies elsewhere."""
        on_host = self.mode_is_host(call)
        is_address = isinstance(value, POINTERS) or _is_address(value)
        host_kinds = (numbers.Number, np.ndarray, list, tuple, *STORAGE)
        host_value = isinstance(value, host_kinds) and not is_address
        if host_value != on_host and (host_value or isinstance(value, Array)):
            where, other = ("host", "DEVICE") if on_host else ("GPU", "HOST")
            problem = f"the handle's pointer mode expects {self.name} on the {where}"
            fix = f"Put it there, or set CUBLAS_POINTER_MODE_{other} with cublasSetPointerMode"
            raise self.refusal(value, problem, fix)
        return on_host

    def mode_is_host(self, call: Call) -> bool:
        if call.scalars_on_host is None:
            mode = ctypes.c_int()
            cublas.get_pointer_mode(call.value("handle"), ctypes.byref(mode))
            call.scalars_on_host = not mode.value  # CUBLAS_POINTER_MODE_HOST is 0.
        return call.scalars_on_host


def _is_address(value: Any) -> bool:
    return isinstance(value, (int, np.integer)) and bool(value >= _SMALLEST_ADDRESS)


class Scalar(_FollowsPointerMode):
    """An input such as alpha, which lies on the host or on the GPU as the pointer mode says."""

    def __init__(self, routine: CFunction, name: str, position: int) -> None:
        super().__init__(routine, name, position)
        self._pack = _PACKERS.get(self._dtype) if self.kind.length == 1 else None
        is_complex = self._dtype is not None and self._dtype.kind == "c"
        self._usual_types = (float, int, complex) if is_complex else (float, int)

    def convert(self, value: Any, call: Call) -> Any:
        # A small Python number fits every type and is no address, so it needs no other check.
        is_usual = type(value) in self._usual_types
        is_small = is_usual and abs(value.real) + abs(value.imag) < _SMALLEST_ADDRESS
        if is_small and self._pack and self.mode_is_host(call):
            return self._pack(value)
        return self.on_host(value, call) if self.is_on_host(value, call) else self.pointer(value)

    def on_host(self, value: Any, call: Call) -> Any:
        name, dtype, length = self.name, self.dtype(call), self.kind.length
        if _is_address(value):
            problem = f"{name}={arguments.shown(value)} could be a number or an address"
            raise self.refusal(value, problem, f"Pass float({name}) or ctypes.c_void_p({name})")
        is_number = isinstance(value, numbers.Number)
        if dtype is None:
            if is_number:
                problem = f"{self.kind.typed_by} gives {name} a type that Python cannot convert to"
                raise self.refusal(value, problem, "Check it, or pass the bits in a ctypes object")
            return self._memory(value, None)
        if is_number and length == 1:
            return self._packed([value], dtype)
        if is_number or isinstance(value, (list, tuple, np.ndarray)):
            if length == 1 and np.size(value) > 1:
                raise self.refusal(value, f"{name} has {np.size(value)} elements", "Pass a number")
            return self._input([value] if is_number else value, dtype, length)
        if length == 1 and isinstance(value, STORAGE) and not isinstance(value, POINTERS):
            size = ctypes.sizeof(value)
            is_longer_array = isinstance(value, ctypes.Array) and size > dtype.itemsize
            if size != dtype.itemsize and not is_longer_array:
                problem = f"{name} holds {size} bytes, but a {dtype} has {dtype.itemsize}"
                raise self.refusal(value, problem, "Pass a Python number")
        self._check_storage(value, dtype, length)
        if not (address := self.address(value)):
            raise self.refusal(value, f"{name} is a null pointer", "Pass a number")
        return _aligned_copy(ctypes.string_at(address, length * dtype.itemsize))


class HostScalar(Scalar):
    """An input that always lies on the host: a bound of the eigenvalues, or None if unused."""

    def convert(self, value: Any, call: Call) -> Any:
        if isinstance(value, Array):
            problem = f"{self.name} is an Array, but must lie on the host"
            raise self.refusal(value, problem, "Pass a Python number")
        return None if value is None else self.on_host(value, call)


class Result(_FollowsPointerMode):
    """An output such as a dot product, which goes where the pointer mode says."""

    def convert(self, value: Any, call: Call) -> Any:
        if value is None or (isinstance(value, numbers.Number) and not _is_address(value)):
            problem = f"{self.name}={arguments.shown(value)} is not a place for a result"
            fix = "Pass a ctypes object or a NumPy array, or an Array in device pointer mode"
            raise self.refusal(value, problem, fix)
        dtype = self.dtype(call)
        if not self.is_on_host(value, call):
            # An Array of bytes stands for the types that an Array cannot have.
            if isinstance(value, Array) and dtype is not None and value.dtype != np.uint8:
                self._check_array(value, dtype)
            return self.pointer(value)
        place = self._memory(value, dtype)
        if dtype is None or dtype != COMPLEX128 or self.address(place) % _ALIGNMENT == 0:
            return place
        size = self.kind.length * dtype.itemsize
        copy = _aligned_copy(ctypes.string_at(place, size))
        call.write_backs += (partial(ctypes.memmove, place, copy, size),)
        return copy
