"""The Array class."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from gpulinalg._array import exporting
from gpulinalg._backends import selection
from gpulinalg._backends.seam.descriptors import Operator
from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base import indexing
from gpulinalg._base.dtypes import DType, HostArray, check_conversion, native, requested_type
from gpulinalg._base.layout import Order
from gpulinalg._base.tracing import traced
from gpulinalg._ops.arrays import advanced_indexing, arithmetic, device_copy, placement, views
from gpulinalg._ops.checks import arguments
from gpulinalg._ops.checks.operands import Operand, as_operand, as_output, check_out
from gpulinalg._ops.linalg.gemm import dispatch
from gpulinalg._ops.linalg.gemm.dispatch import ONE, ZERO
from gpulinalg._ops.linalg.gemm.plan import result_shape
from gpulinalg._runtime import Device, device_of
from gpulinalg.errors import DTypeError

_PICKLE_VERSION = 1
_MAX_VALUES_SHOWN = 200
_Binary = Callable[["Array", Any], "Array"]


def _comparison(compare: Callable[[Any, Any], Any]) -> Callable[[Array, object], Any]:
    def method(self: Array, other: object) -> Any:
        value = other._value("A comparison") if isinstance(other, Array) else other
        result = compare(self._value("A comparison"), value)
        return bool(result) if np.ndim(result) == 0 else result

    return method


def _term(routine: str, name: str, value: Any) -> arithmetic.Term:
    if type(value) is Array:
        return value._view
    if type(value) is float:
        return value
    if type(value) in (bool, int, complex):
        return arguments.scalar(routine, name, value)
    return unwrap(routine, name, value)


def _arithmetic(operator: Operator) -> tuple[_Binary, _Binary, _Binary]:
    """Make an operator's forward, reflected and in-place methods."""
    routine, updating = f"x {operator} y", f"x {operator}= y"

    @traced(routine)
    def forward(self: Array, other: Any) -> Array:
        try:
            return wrap(arithmetic.combine(operator, self._view, _term(routine, "y", other)))
        except DTypeError:
            # By NumPy's convention, such a type has its own operators, as RowBlocks do.
            if not isinstance(other, Array) and getattr(other, "__array_ufunc__", True) is None:
                return NotImplemented  # type: ignore[no-any-return]
            raise

    @traced(routine)
    def reflected(self: Array, other: Any) -> Array:
        return wrap(arithmetic.combine(operator, _term(routine, "x", other), self._view))

    @traced(updating)
    def in_place(self: Array, other: Any) -> Array:
        arithmetic.combine(operator, self._view, _term(updating, "y", other), in_place=True)
        return self

    return forward, reflected, in_place


class Array:
    """A strided array on a device. Make one with `gl.asarray`, `gl.zeros` and their kin.

    Slices, transposes and conjugates are views. Values reach the host only through `.get()`.
    """

    __slots__ = ("__weakref__", "_view")
    # Pickles name the class by this path, so it must never move.
    __module__ = "gpulinalg"
    _view: View

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TypeError("An Array is made by gl.asarray, gl.empty, gl.zeros and their kin.")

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

    @property
    def T(self) -> Array:
        """A view with all axes reversed."""
        view = self._view
        return wrap(view.window(view.shape[::-1], view.strides[::-1]))

    @property
    def mT(self) -> Array:
        """A view with the last two axes swapped."""
        return wrap(self._matrices("mT").transposed())

    @property
    def H(self) -> Array:
        """A conjugated view with the last two axes swapped. A vector is only conjugated."""
        view = self._view
        return wrap((view.transposed() if len(view.shape) > 1 else view).conjugated())

    def conj(self) -> Array:
        """Return a conjugated view."""
        return wrap(self._view.conjugated())

    @property
    def real(self) -> Array:
        """A view of the real parts."""
        return wrap(self._view.stored_part(0) if self.dtype.kind == "c" else self._view)

    @real.setter
    def real(self, value: Any) -> None:
        self.real[...] = value

    @property
    @traced("imag")
    def imag(self) -> Array:
        """A view of the imaginary parts; a read-only copy for real or conjugated arrays."""
        return wrap(views.imaginary_part(self._view))

    @imag.setter
    def imag(self, value: Any) -> None:
        self.imag[...] = value

    def diagonal(self, offset: int = 0) -> Array:
        """Return a writable view of the last two axes' diagonal, or of one `offset` above it."""
        offset = arguments.integer("diagonal", "offset", offset)
        return wrap(self._matrices("diagonal").diagonal(offset))

    def _matrices(self, routine: str) -> View:
        if self.ndim < 2:
            problem = f"the array has shape {self.shape}"
            fix = "It needs two axes or more"
            raise arguments.refusal(routine, "self", self.shape, problem, fix)
        return self._view

    @traced("reshape")
    def reshape(self, *shape: Any) -> Array:
        """Reshape in C order, as NumPy does: to a view if the strides allow, and else a copy."""
        return wrap(views.reshaped(self._view, shape[0] if len(shape) == 1 else shape))

    @traced("copy")
    def copy(self, order: str = "K") -> Array:
        """Return a packed copy in "C" or "F" order, or in the nearer of the two ("K")."""
        orders: dict[str, Order | None] = {"C": "C", "F": "F", "K": None}
        chosen = orders[arguments.choice("copy", "order", order, list(orders))]
        return wrap(device_copy.duplicate(self._view, order=chosen))

    @traced("astype")
    def astype(self, dtype: Any) -> Array:
        """Return a copy of another type. Complex to real is refused: use `.real`."""
        target = requested_type("astype", dtype)
        check_conversion("astype", self.dtype, target, explicit=True)
        return wrap(device_copy.duplicate(self._view, target))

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

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("A 0-d Array has no length.")
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        return (self[row] for row in range(len(self)))

    def __getitem__(self, key: object) -> Array:
        view = self._view
        if type(key) is int and view.shape and 0 <= key < view.shape[0]:  # usual, and quick
            return wrap(view.window(view.shape[1:], view.strides[1:], key * view.strides[0]))
        if choice := indexing.choice_in(view.shape, key):
            return self[choice.basic]._gather(choice)
        offset, shape, strides = indexing.select(view.shape, view.strides, key)
        return wrap(view.window(shape, strides, offset))

    @traced("indexing")
    def _gather(self, choice: indexing.Choice) -> Array:
        return wrap(advanced_indexing.read(self._view, choice))

    @traced("assignment")
    def __setitem__(self, key: object, value: Any) -> None:
        source = unwrap("assignment", "value", value)
        if choice := indexing.choice_in(self.shape, key):
            advanced_indexing.assign(self[choice.basic]._view, choice, source)
        else:
            views.store("assignment", self[key]._view, source)

    __add__, __radd__, __iadd__ = _arithmetic("+")
    __sub__, __rsub__, __isub__ = _arithmetic("-")
    __mul__, __rmul__, __imul__ = _arithmetic("*")
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic("/")

    @traced("-x")
    def __neg__(self) -> Array:
        return wrap(arithmetic.negate(self._view))

    def __pos__(self) -> Array:
        return self.copy()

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

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if (name := _OPERATORS.get(ufunc)) and method == "__call__" and not options:
            a, b = inputs
            if isinstance(a, Array):
                return getattr(a, f"__{name}__")(b)
            return getattr(b, f"__r{name}__")(a)
        if ufunc is np.matmul:
            raise DTypeError("numpy.matmul takes no options with an Array. Use gl.gemm or .get().")
        if ufunc.__name__ in _COMPARISONS and not options:
            values = (x._value("A comparison") if isinstance(x, Array) else x for x in inputs)
            return getattr(ufunc, method)(*values)
        _refuse_download(f"numpy.{ufunc.__name__}" + (" in place" if "out" in options else ""))

    def __array_function__(self, function: Any, types: Any, inputs: Any, options: Any) -> Any:
        # Without this, numpy.array_equal would swallow the error of __array__ and answer False.
        if function in (np.shape, np.ndim, np.size):
            return function(np.broadcast_to(0, self.shape), *inputs[1:], **options)
        _refuse_download(f"numpy.{function.__name__}")

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        _refuse_download("Conversion to NumPy")

    def _value(self, purpose: str) -> Any:
        """Download the value of a 0-d array. `purpose` names the operation for a message."""
        if self.shape:
            _refuse_download(f"{purpose}, for an Array of shape {self.shape},")
        return self.get()[()]

    def _real_value(self, purpose: str) -> Any:
        if self.dtype.kind == "c":
            raise DTypeError(f"{purpose} would drop the imaginary part. Use complex(x) or x.real.")
        return self._value(purpose)

    def __float__(self) -> float:
        return float(self._real_value("float()"))

    def __complex__(self) -> complex:
        return complex(self._value("complex()"))

    def __int__(self) -> int:
        return int(self._real_value("int()"))

    def __bool__(self) -> bool:
        return bool(self._value("bool()"))

    __eq__ = _comparison(operator.eq)
    __ne__ = _comparison(operator.ne)
    __lt__ = _comparison(operator.lt)
    __le__ = _comparison(operator.le)
    __gt__ = _comparison(operator.gt)
    __ge__ = _comparison(operator.ge)
    __hash__ = None  # type: ignore[assignment]

    def __format__(self, spec: str) -> str:
        return format(self._value(f"The format {spec!r}"), spec) if spec else str(self)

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


_OPERATORS: dict[np.ufunc, str] = {
    np.matmul: "matmul",
    np.add: "add",
    np.subtract: "sub",
    np.multiply: "mul",
    np.divide: "truediv",
}
_COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")


def _refuse_download(purpose: str) -> NoReturn:
    raise DTypeError(f"{purpose} needs the values on the host. Call .get() to download them.")


def _product(a: Operand, b: Operand) -> Array:
    result = dispatch.gemm(a, b, 1.0, 0.0, None, "auto")
    assert isinstance(result, View)
    return wrap(result)


def wrap(view: View) -> Array:
    array = object.__new__(Array)
    array._view = view
    return array


def unwrap(routine: str, name: str, value: Any) -> Operand:
    return value._view if isinstance(value, Array) else as_operand(routine, name, value)


def unwrap_output(routine: str, name: str, value: Any) -> Operand:
    return value._view if isinstance(value, Array) else as_output(routine, name, value)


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
