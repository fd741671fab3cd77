"""What every part of the Array class builds on: its view, its attributes, and its download."""

from typing import Any, NoReturn, Self

import numpy as np

from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import DType, HostArray, native
from gpulinalg._base.tracing import traced
from gpulinalg._ops.arrays import placement
from gpulinalg._ops.arrays.elementwise import NUMBERS
from gpulinalg._ops.checks import arguments
from gpulinalg._ops.checks.operands import Operand, as_operand, as_output, check_out
from gpulinalg._runtime import Device, device_of
from gpulinalg.errors import DTypeError


class ArrayBase:
    __slots__ = ("__weakref__", "_view")
    _view: View

    def _wrap(self, view: View) -> Self:
        array = object.__new__(type(self))
        array._view = view
        return array

    @property
    def shape(self) -> tuple[int, ...]:
        return self._view.shape

    @property
    def ndim(self) -> int:
        return len(self._view.shape)

    @property
    def size(self) -> int:
        return self._view.size

    @property
    def itemsize(self) -> int:
        return self._view.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self._view.size * self._view.dtype.itemsize

    @property
    def dtype(self) -> DType:
        return self._view.dtype

    @property
    def strides(self) -> tuple[int, ...]:
        """The strides, in bytes."""
        return self._view.strides

    @property
    def device(self) -> Device:
        return device_of(backend_of(self._view))

    @property
    def ptr(self) -> int:
        """The address of the first element. A conjugated view's memory is not conjugated."""
        _ = self._view.memory.whole  # Tells gl.debug that other code can now reach the memory.
        return self._view.ptr

    @traced("get")
    def get(self, out: HostArray | None = None) -> HostArray:
        """Download to a new NumPy array, or into `out`, which has the same shape and type."""
        if out is None:
            return placement.to_host(self._view)
        if not isinstance(out, np.ndarray):
            problem = f"out is of type {type(out).__name__}"
            raise arguments.refusal("get", "out", out, problem, "Pass a NumPy array")
        target = as_output("get", "out", out)
        check_out("get", target, self.shape, native(self.dtype))
        placement.assign(target, self._view)
        return out


def refuse_download(purpose: str) -> NoReturn:
    raise DTypeError(f"{purpose} needs the values on the host. Call .get() to download them.")


def refuse_missing(what: str) -> NoReturn:
    """Say that NumPy has something which we lack, and how to reach a library that has it."""
    raise DTypeError(
        f"{what} is not supported for a gpulinalg.Array. Call .get() to download the values, or "
        "share them through DLPack, as with cupy.from_dlpack(x) or torch.from_dlpack(x)."
    )


def unwrap(routine: str, name: str, value: Any) -> Operand:
    return value._view if isinstance(value, ArrayBase) else as_operand(routine, name, value)


def unwrap_output(routine: str, name: str, value: Any) -> Operand:
    return value._view if isinstance(value, ArrayBase) else as_output(routine, name, value)


def unwrap_term(routine: str, name: str, value: Any) -> Any:
    """Convert an operand of an element-wise function. A number stays one."""
    if isinstance(value, ArrayBase):
        return value._view
    if type(value) in NUMBERS:
        return value
    return as_operand(routine, name, value)


def device_out(routine: str, out: Any) -> View:
    """Convert NumPy's `out`, which must be on a device, since nothing downloads silently."""
    target = unwrap_output(routine, "out", out)
    if not isinstance(target, View):
        refuse_download(f"{routine} into a NumPy array")
    return target
