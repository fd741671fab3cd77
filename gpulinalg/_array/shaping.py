"""An Array's views and copies: transposes, parts, shapes and types."""

from typing import Any, Self

from gpulinalg._array.base import ArrayBase, unwrap
from gpulinalg._backends.seam.view import View
from gpulinalg._base import tracebacks
from gpulinalg._base.dtypes import check_conversion, requested_type
from gpulinalg._base.layout import Order, is_contiguous
from gpulinalg._base.tracing import traced
from gpulinalg._ops.arrays import device_copy, views
from gpulinalg._ops.checks import arguments


class ShapeMethods(ArrayBase):
    __slots__ = ()

    @property
    def T(self) -> Self:
        """A view with all axes reversed."""
        view = self._view
        return self._wrap(view.window(view.shape[::-1], view.strides[::-1]))

    @property
    def mT(self) -> Self:
        """A view with the last two axes swapped."""
        try:
            return self._wrap(self._matrices("mT").transposed())
        except tracebacks.CAUGHT as error:
            tracebacks.shorten("mT", error)
            raise

    @property
    def H(self) -> Self:
        """A conjugated view with the last two axes swapped. A vector is only conjugated."""
        view = self._view
        return self._wrap((view.transposed() if len(view.shape) > 1 else view).conjugated())

    def conj(self) -> Self:
        """Return a conjugated view."""
        return self._wrap(self._view.conjugated())

    @traced("conjugate")
    def conjugate(self) -> Self:
        """Return a conjugated copy. As in NumPy, a real array is not copied."""
        view = self._view.conjugated()
        return self._wrap(device_copy.duplicate(view) if view.dtype.kind == "c" else view)

    @property
    def real(self) -> Self:
        """A view of the real parts."""
        return self._wrap(self._view.stored_part(0) if self.dtype.kind == "c" else self._view)

    @real.setter
    @traced("assignment")
    def real(self, value: Any) -> None:
        views.store("assignment", self.real._view, unwrap("assignment", "value", value))

    @property
    @traced("imag")
    def imag(self) -> Self:
        """A view of the imaginary parts; a read-only copy for real or conjugated arrays."""
        return self._wrap(views.imaginary_part(self._view))

    @imag.setter
    @traced("assignment")
    def imag(self, value: Any) -> None:
        views.store("assignment", self.imag._view, unwrap("assignment", "value", value))

    @traced("diagonal", as_one_call=False)
    def diagonal(self, offset: int = 0) -> Self:
        """Return a writable view of the last two axes' diagonal, or of one `offset` above it."""
        offset = arguments.integer("diagonal", "offset", offset)
        return self._wrap(self._matrices("diagonal").diagonal(offset))

    def _matrices(self, routine: str) -> View:
        if self.ndim < 2:
            problem = f"the array has shape {self.shape}"
            fix = "It needs two axes or more"
            raise arguments.refusal(routine, "self", self.shape, problem, fix)
        return self._view

    @traced("transpose")
    def transpose(self, *axes: Any) -> Self:
        """Return a view with the axes in the given order, or else reversed."""
        given = axes[0] if len(axes) == 1 else axes or None
        if given is None:
            return self.T
        listed = arguments.axes("transpose", given, self.ndim)
        if len(listed) != self.ndim:
            problem = f"axes={tuple(listed)} does not fit an array of {self.ndim} axes"
            raise arguments.refusal("transpose", "axes", given, problem, "Name every axis once")
        return self._wrap(self._view.permuted(listed))

    @traced("swapaxes")
    def swapaxes(self, axis1: int, axis2: int) -> Self:
        """Return a view with two axes swapped."""
        one, other = (arguments.axis("swapaxes", axis, self.ndim) for axis in (axis1, axis2))
        order = list(range(self.ndim))
        order[one], order[other] = other, one
        return self._wrap(self._view.permuted(order))

    @traced("squeeze")
    def squeeze(self, axis: int | tuple[int, ...] | None = None) -> Self:
        """Return a view without the given axes of length 1, or else without all of them."""
        ones = [at for at, length in enumerate(self.shape) if length == 1]
        dropped = ones if axis is None else arguments.axes("squeeze", axis, self.ndim)
        if not set(dropped) <= set(ones):
            problem = f"axis={axis} of the shape {self.shape} is not of length 1"
            raise arguments.refusal("squeeze", "axis", axis, problem, "Name axes of length 1")
        kept = [at for at in range(self.ndim) if at not in dropped]
        return self._wrap(self._view.permuted(kept))

    def _reshaped(self, routine: str, shape: Any, order: str | None) -> View:
        view = self._view
        if type(order) is str and order == "C":
            return views.reshaped(view, shape)
        orders = "CFA" if routine == "reshape" else "CFAK"
        order = arguments.choice(routine, "order", "C" if order is None else order, list(orders))
        if order == "K":
            view = view.permuted(sorted(range(self.ndim), key=lambda at: -abs(view.strides[at])))
        if order == "A":
            layout = view.shape, view.strides, view.dtype.itemsize
            order = "F" if is_contiguous(*layout, "F") and not is_contiguous(*layout, "C") else "C"
        return views.reshaped(view, shape, "F" if order == "F" else "C")

    @traced("reshape")
    def reshape(self, *shape: Any, order: str = "C") -> Self:
        """Reshape as NumPy does: to a view if the strides allow, and else a copy."""
        return self._wrap(self._reshaped("reshape", shape[0] if len(shape) == 1 else shape, order))

    @traced("ravel")
    def ravel(self, order: str = "C") -> Self:
        """Return the elements as a vector: a view if they are packed in order, and else a copy."""
        flat = self._reshaped("ravel", -1, order)
        is_packed = flat.shape[0] < 2 or flat.strides[0] == flat.dtype.itemsize
        return self._wrap(flat if is_packed else device_copy.duplicate(flat))

    @traced("flatten")
    def flatten(self, order: str = "C") -> Self:
        """Return a copy of the elements as a vector."""
        flat = self._reshaped("flatten", -1, order)
        return self._wrap(device_copy.duplicate(flat) if flat.memory is self._view.memory else flat)

    @traced("copy")
    def copy(self, order: str = "K") -> Self:
        """Return a packed copy in "C" or "F" order, or in the nearer of the two ("K")."""
        orders: dict[str, Order | None] = {"C": "C", "F": "F", "K": None}
        chosen = orders[arguments.choice("copy", "order", order, list(orders))]
        return self._wrap(device_copy.duplicate(self._view, order=chosen))

    @traced("astype")
    def astype(self, dtype: Any, *, copy: bool = True) -> Self:
        """Return a copy of another type. Complex to real is refused: use `.real`.

        With `copy=False`, an array that has the type already is returned itself.
        """
        target = requested_type("astype", dtype)
        if not arguments.switch("astype", "copy", copy) and target == self.dtype:
            return self
        check_conversion("astype", self.dtype, target, explicit=True)
        return self._wrap(device_copy.duplicate(self._view, target))
