"""A dense, sparse or callable operator, as one function from a block to a block."""

from collections.abc import Callable
from typing import Any

from gpulinalg._array.array import Array, unwrap, wrap
from gpulinalg._array.creation import asarray
from gpulinalg._backends.seam.protocol import Backend
from gpulinalg._base.dtypes import DType, compute_type
from gpulinalg._base.layout import Shape
from gpulinalg._base.out_of_memory import call_user_function
from gpulinalg._ops.arrays import placement
from gpulinalg._ops.checks import arguments
from gpulinalg._ops.checks.operands import Operand
from gpulinalg._ops.linalg import spmm
from gpulinalg.errors import DTypeError

Apply = Callable[[Array], Array]


class Operator:
    """An n x n operator that is checked, but not yet on the device.

    `values` is None for a callable.
    """

    def __init__(self, routine: str, name: str, given: Any, n: int) -> None:
        self._routine, self._name, self._given = routine, name, given
        self._csr: spmm.Csr | None = None
        self.values: Operand | None = None
        if hasattr(given, "tocsr"):
            self._require_shape(tuple(given.shape), (n, n), name)
            self._csr = spmm.as_csr(routine, name, given)
            self.values = self._csr.values
        elif not callable(given):
            self.values = unwrap(routine, name, given)
            self._require_shape(self.values.shape, (n, n), name)

    def _require_shape(self, shape: Shape, wanted: Shape, subject: str) -> None:
        if shape != wanted:
            problem, fix = f"{subject} has shape {shape}", f"To fit x, it must have shape {wanted}"
            raise arguments.refusal(self._routine, self._name, shape, problem, fix)

    @property
    def dtypes(self) -> list[DType]:
        label = f"{self._routine}: {self._name}"
        return [] if self.values is None else [compute_type(label, self.values.dtype)]

    def on(self, backend: Backend, dtype: DType) -> Apply:
        """Put the operator on the device, and return the function that applies it."""
        if self._csr:
            csr = self._csr.on(backend, dtype)
            return lambda block: wrap(csr.times(block._view))
        if self.values is not None:
            return wrap(placement.place(backend, self.values, dtype)).__matmul__
        return self._call

    def _call(self, block: Array) -> Array:
        # Copy both ways, since a callable may work in place or reuse the array that it returns.
        try:
            returned = call_user_function(self._given, block.copy())
        except TypeError as error:
            error.add_note(
                f"{self._routine} called {self._name} with a gl.Array. Wrap an operator that needs "
                "NumPy arrays, as in: lambda block: operator(block.get())"
            )
            raise
        subject = f"what {self._name} returned"
        if returned is None:
            problem = f"{self._name} returned None"
            fix = "It must return its product with the block"
            raise arguments.refusal(self._routine, self._name, None, problem, fix)
        result = unwrap(self._routine, subject, returned)
        self._require_shape(result.shape, block.shape, subject)
        if result.dtype.kind == "c" and block.dtype.kind != "c":
            raise DTypeError(f"{self._routine}: {subject} is complex. Pass a complex x.")
        return asarray(returned, block.dtype, device=block.device, copy=True)
