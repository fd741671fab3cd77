"""Turning what users pass into Views and host arrays, and checking `out`."""

import sys
from typing import Any, TypeAlias, TypeVar

import numpy as np

from gpulinalg._backends import foreign, selection
from gpulinalg._backends.quick_imports import quick_view
from gpulinalg._backends.seam.protocol import Backend, backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import DType, HostArray, native
from gpulinalg._base.layout import MAX_AXES, Shape
from gpulinalg._base.overlap import Region, may_overlap, overlaps_itself
from gpulinalg._ops.checks.arguments import MAX_SIZE_BITS, refusal, scalar
from gpulinalg.errors import ArgumentError, DeviceError, DTypeError, LibraryError

Operand: TypeAlias = View | HostArray
AnyOperand = TypeVar("AnyOperand", View, HostArray, Operand)
Box: TypeAlias = tuple[range, ...]


def as_operand(routine: str, name: str, value: Any) -> Operand:
    """Convert anything but our own Array to an operand. An existing array is not copied."""
    if view := quick_view(value):
        return view
    operand = value if type(value) is np.ndarray else _convert(routine, name, value)
    if len(operand.shape) > MAX_AXES:
        problem = f"{name} has {len(operand.shape)} axes"
        raise refusal(routine, name, len(operand.shape), problem, f"Use at most {MAX_AXES}")
    if operand.size >> MAX_SIZE_BITS:
        problem = f"{name} has shape {operand.shape}, which is past any memory"
        fix = f"Use under 2^{MAX_SIZE_BITS} elements"
        raise refusal(routine, name, operand.shape, problem, fix)
    return operand


def _convert(routine: str, name: str, value: Any) -> Operand:
    _refuse_lookalikes(routine, name, value)
    if type(value) is int and value.bit_length() > 63:
        value = scalar(routine, name, value)
    try:
        view = foreign.device_view(value)
        if view is not None:
            return view
        if hasattr(value, "resolve_conj"):  # NumPy cannot read PyTorch's lazy signs.
            value = value.resolve_conj().resolve_neg()
        return np.asarray(value)
    except (ArgumentError, DeviceError, LibraryError):
        raise
    except (TypeError, NotImplementedError) as error:
        raise DTypeError(f"{routine}: {name} cannot be read as an array: {error}") from error
    except (ValueError, BufferError, RuntimeError) as error:
        problem = f"{name} cannot be read as an array: {str(error).rstrip('.')}"
        raise refusal(routine, name, value, problem, "Pass a dense array of numbers") from error


def _refuse_lookalikes(routine: str, name: str, value: Any) -> None:
    """Refuse sparse, masked and gradient-tracking arrays, whose conversion would lose meaning."""
    is_tensor = "torch" in foreign.library_of(value)
    if hasattr(value, "tocsr") or (is_tensor and "sparse" in str(getattr(value, "layout", ""))):
        dense = ".to_dense()" if is_tensor else ".toarray()"
        raise refusal(routine, name, value, f"{name} is a sparse matrix", f"Pass {name}{dense}")
    if is_tensor and getattr(value, "requires_grad", False):
        problem = f"{name} requires gradients, which gpulinalg does not record"
        raise refusal(routine, name, value, problem, f"Pass {name}.detach()")
    # Another thread may be in the middle of importing the module, which then lacks the class.
    masked = getattr(sys.modules.get("numpy.ma"), "MaskedArray", None)
    parts = value if isinstance(value, (list, tuple)) else [value]
    if masked and any(isinstance(x, masked) and np.ma.is_masked(x) for x in parts):
        problem = f"{name} is a masked array with masked entries"
        raise refusal(routine, name, value, problem, f"Pass {name}.filled(value)")


def as_output(routine: str, name: str, value: Any) -> Operand:
    """Convert as `as_operand` does, and check that a write would reach the user's object."""
    if view := quick_view(value):
        return view
    if foreign.is_immutable(value):
        problem = f"{name} is a JAX array, which must never change"
        raise refusal(routine, name, value, problem, "Pass a writable array")
    operand = as_operand(routine, name, value)
    converted = isinstance(operand, np.ndarray) and not isinstance(value, np.ndarray)
    # A write reaches the user's object only if converting it twice gives the same memory.
    if converted and region(as_operand(routine, name, value)) != region(operand):
        problem = f"{name} is of type {type(value).__name__}, which cannot be written in place"
        raise refusal(routine, name, value, problem, "Pass a NumPy array or a device array")
    return operand


def check_writable(routine: str, name: str, target: Operand) -> None:
    is_readonly = target.readonly if isinstance(target, View) else not target.flags.writeable
    if is_readonly:
        raise refusal(routine, name, None, f"{name} is read-only", "Pass a writable array")
    if overlaps_itself(target.shape, target.strides, target.dtype.itemsize):
        problem = f"{name} overlaps itself (shape {target.shape}, strides {target.strides})"
        fix = "Pass an array whose elements are all separate"
        raise refusal(routine, name, target.strides, problem, fix)


def check_out(routine: str, out: Operand, shape: Shape, dtype: DType) -> None:
    if out.shape != shape:
        problem = f"out has shape {out.shape}, but the result has shape {shape}"
        raise refusal(routine, "out", out.shape, problem, f"Pass an out of shape {shape}")
    if out.dtype != dtype and native(out.dtype) != dtype:
        raise DTypeError(
            f"{routine}: out has type {out.dtype}, but the result has type {dtype}. "
            f"Pass an out of type {dtype}, or convert the operands."
        )
    check_writable(routine, "out", out)


def common_backend(routine: str, **operands: object) -> Backend:
    """Return the backend that the device operands share, or the current one if there are none."""
    backend, first = None, ""
    for name, operand in operands.items():
        if not isinstance(operand, View):
            continue
        other = backend_of(operand.memory)
        if backend is None:
            backend, first = other, name
        elif other is not backend:
            problem = f"{first} is on {backend.name}, but {name} is on {other.name}"
            fix = f"Move one, as with gl.asarray({name}, device={backend.name!r})"
            raise refusal(routine, name, other.name, problem, fix)
    return backend or selection.current()


def part(whole: AnyOperand, box: Box) -> AnyOperand:
    """Return the view of `whole` that takes one range from each axis."""
    if isinstance(whole, View):
        offset = sum(span.start * stride for span, stride in zip(box, whole.strides, strict=True))
        return whole.window(tuple(map(len, box)), whole.strides, offset)
    return whole[tuple(slice(span.start, span.stop) for span in box)]


def region(operand: Operand) -> Region:
    """Return the operand's region. Host and device share an address space, so any two compare."""
    if isinstance(operand, View):
        return operand.region
    return Region(operand.ctypes.data, operand.shape, operand.strides, operand.itemsize)


def views_overlap(first: View, second: View) -> bool:
    one, other = first.memory, second.memory
    if one is not other and not one.foreign and not other.foreign:
        return False
    # Cached extents settle the usual case, in a tenth of the time.
    one_extent = first.signature or first.find_signature()
    other_extent = second.signature or second.find_signature()
    distance = second.ptr - first.ptr
    if (
        one_extent.high <= distance + other_extent.low
        or distance + other_extent.high <= one_extent.low
    ):
        return False
    return may_overlap(first.region, second.region)
