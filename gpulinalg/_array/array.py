"""The Array class."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np

from gpulinalg._array import exporting, keys, ufuncs
from gpulinalg._array.base import unwrap as unwrap
from gpulinalg._array.base import unwrap_output as unwrap_output
from gpulinalg._array.operators import Operators
from gpulinalg._array.reducing import ReductionMethods
from gpulinalg._array.shaping import ShapeMethods
from gpulinalg._array.ufuncs import FUNCTION_OF
from gpulinalg._backends import selection
from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base import tracebacks
from gpulinalg._base.dtypes import native
from gpulinalg._base.tracing import traced
from gpulinalg._ops.arrays import placement
from gpulinalg._ops.arrays.elementwise import try_binary, try_unary
from gpulinalg._ops.checks import arguments
from gpulinalg._ops.checks.operands import Operand
from gpulinalg._ops.linalg.gemm import dispatch
from gpulinalg._ops.linalg.gemm.dispatch import ONE, ZERO
from gpulinalg._ops.linalg.gemm.plan import result_shape
from gpulinalg.errors import DTypeError

_PICKLE_VERSION = 1
_MAX_VALUES_SHOWN = 200


class Array(Operators, ReductionMethods, ShapeMethods):
    """A strided array on a device. Make one with `gl.asarray`, `gl.zeros` and their kin.

    Slices, transposes and conjugates are views. Values reach the host only through `.get()`.
    """

    __slots__ = ()
    # Pickles name the class by this path, so it must never move.
    __module__ = "gpulinalg"

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TypeError("An Array is made by gl.asarray, gl.empty, gl.zeros and their kin.")

    @traced("len", as_one_call=False)
    def __len__(self) -> int:
        if not self._view.shape:
            raise DTypeError("A 0-d Array has no length.")
        return self._view.shape[0]

    def __iter__(self) -> Iterator[Array]:
        return (self[row] for row in range(len(self)))

    def __getitem__(self, key: object) -> Array:
        view = self._view
        if type(key) is int and view.shape and 0 <= key < view.shape[0]:  # usual, and quick
            return wrap(view.row(key))
        try:
            return wrap(keys.read(view, key))
        except tracebacks.CAUGHT as error:
            del self, view, key  # The traceback keeps this frame.
            tracebacks.shorten("indexing", error)
            raise

    @traced("assignment")
    def __setitem__(self, key: object, value: Any) -> None:
        keys.assign(self._view, key, unwrap("assignment", "value", value))

    @traced("gemm")
    def __matmul__(self, other: Any) -> Array:
        if type(other) is Array:
            done = dispatch.try_fast_path(self._view, other._view, ONE, ZERO, None, "auto")
            if done is not None:
                return wrap(done)
        return _product(self._view, unwrap("gemm", "b", other))

    @traced("gemm")
    def __rmatmul__(self, other: Any) -> Array:
        return _product(unwrap("gemm", "a", other), self._view)

    @traced("gemm")
    def __imatmul__(self, other: Any) -> Array:
        b = unwrap("gemm", "b", other)
        if (shape := result_shape(self.shape, b.shape)) != self.shape:
            problem = f"the product has shape {shape}, but x has shape {self.shape}"
            raise arguments.refusal("x @= b", "b", b.shape, problem, "Write x = x @ b")
        dispatch.gemm(self._view, b, 1.0, 0.0, self._view, "auto")
        return self

    @traced("dot", as_one_call=False)
    def dot(self, b: Any, out: Any = None) -> Array:
        """Return `numpy.dot` of this array and `b`."""
        product: Array = ufuncs.numpy_dispatch()(np.dot, (Array,), (self, b), {"out": out}, self)
        return product

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        try:
            if not options and method == "__call__" and (name := FUNCTION_OF.get(ufunc)):
                if len(inputs) == 1:
                    view = try_unary(name, self._view)
                else:
                    view = try_binary(name, _view_or_value(inputs[0]), _view_or_value(inputs[1]))
                if view is not None:
                    return wrap(view)
            return ufuncs.call(self, ufunc, method, inputs, options)
        except tracebacks.CAUGHT as error:
            del self, inputs, options  # The traceback keeps this frame.
            tracebacks.shorten(f"numpy.{ufunc.__name__}", error)
            raise

    def __array_function__(self, function: Any, types: Any, inputs: Any, options: Any) -> Any:
        try:
            return ufuncs.numpy_dispatch()(function, types, inputs, options, self)
        except tracebacks.CAUGHT as error:
            del self, inputs, options
            tracebacks.shorten(f"numpy.{function.__name__}", error)
            raise

    @traced("Conversion to NumPy", as_one_call=False)
    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise DTypeError(
            "Conversion to NumPy needs the values on the host. Call .get() to download them, or "
            "share them with another GPU library through DLPack. numpy.stack joins Arrays."
        )

    def __str__(self) -> str:
        return repr(self) if self.shape else str(self.get())

    def __repr__(self) -> str:
        from gpulinalg._array import display

        facts = f"shape={self.shape}, dtype={self.dtype}, device='{self.device}'"
        values = None
        if self.size > _MAX_VALUES_SHOWN:
            values = display.summary(self._view, prefix="Array(")
        elif self.size:
            values = np.array2string(self.get(), separator=", ", prefix="Array(")
        return f"Array({values}, {facts})" if values else f"Array({facts})"

    @traced("_repr_html_")
    def _repr_html_(self) -> str:
        from gpulinalg._array import display

        return display.html(self._view)

    def __dlpack_device__(self) -> tuple[int, int]:
        return backend_of(self._view).dlpack_device

    @traced("__dlpack__")
    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        return exporting.dlpack(self._view, stream, max_version, dl_device, copy)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return exporting.cuda_interface(self._view)

    def __copy__(self) -> Array:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Array:
        return self.copy()

    def __getstate__(self) -> dict[str, Any]:
        return {"version": _PICKLE_VERSION, "values": self.get()}

    @traced("pickle.load")
    def __setstate__(self, state: dict[str, Any]) -> None:
        """Load onto the current device, so that a pickle made on a GPU opens anywhere."""
        if state["version"] > _PICKLE_VERSION:
            problem = f"the Array was saved in format {state['version']}, by a newer gpulinalg"
            raise arguments.refusal("pickle", "version", state["version"], problem, "Upgrade")
        values = state["values"]
        self._view = placement.to_device(selection.current(), values, native(values.dtype))


def _view_or_value(operand: Any) -> Any:
    return operand._view if type(operand) is Array else operand


def _product(a: Operand, b: Operand) -> Array:
    result = dispatch.gemm(a, b, 1.0, 0.0, None, "auto")
    assert isinstance(result, View)
    return wrap(result)


def wrap(view: View) -> Array:
    array = object.__new__(Array)
    array._view = view
    return array


def unwrap_out(routine: str, out: Any) -> Operand | None:
    return None if out is None else unwrap_output(routine, "out", out)


def unwrap_scalar(routine: str, name: str, value: Any) -> complex:
    """Convert a number, or a 0-d array of any library, to a float or a complex on the host."""
    if type(value) is float or (type(value) is int and -(2**53) < value < 2**53):
        return float(value)
    if getattr(value, "ndim", None) == 0:
        operand = unwrap(routine, name, value)
        value = placement.to_host(operand) if isinstance(operand, View) else operand
    return arguments.scalar(routine, name, value)


def wrap_result(result: Operand, out: Any = None) -> Any:
    """Return the user's own `out` if there is one, else an Array or a NumPy array."""
    if out is not None:
        return out
    return wrap(result) if isinstance(result, View) else result
