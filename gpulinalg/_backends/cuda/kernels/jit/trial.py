"""What every proof is written with: host arrays, their twins on the device, and a comparison.

A twin is a device copy of a host array, with the same strides. A proof runs a job on the twins,
and does the same to the host arrays in NumPy. The comparison covers inputs and padding too, so a
stray write shows as well as a wrong result.
"""

from math import prod
from typing import Any

import numpy as np

from gpulinalg._backends.seam.descriptors import ElementStrides
from gpulinalg._backends.seam.protocol import Backend
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import FLOAT64, DType, HostArray
from gpulinalg._base.layout import Shape

_ROUNDINGS = 8  # the relative error allowed in an element, in units of eps


class WrongAnswer(Exception):
    """A kernel has failed its proof. The text says how."""


def element_type(macros: dict[str, Any]) -> DType:
    """Return the type that the macros REAL and PARTS stand for."""
    real = np.dtype({"float": np.float32, "double": np.float64}[macros["REAL"]])
    return np.result_type(real, np.complex64) if macros["PARTS"] == 2 else real


def in_double(values: HostArray) -> HostArray:
    return values.astype(np.result_type(values, FLOAT64))


def tiny_scale(dtype: DType) -> float:
    """Return a power of two whose square underflows."""
    return float(2.0 ** (np.finfo(dtype).minexp * 2 // 3))


def element_strides_of(stack: HostArray) -> ElementStrides:
    next_matrix, down, across = (stride // stack.itemsize for stride in stack.strides)
    return next_matrix, down, across


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise WrongAnswer(otherwise)


class Trial:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.rng = np.random.default_rng(0)
        self._twins: dict[int, tuple[HostArray, View]] = {}  # by the id of the host's buffer

    def integers(self, shape: Shape, dtype: DType, largest: int = 3) -> HostArray:
        """Make an array of small integers, whose sums are exact. No real one is zero."""
        values = np.empty(shape, dtype)
        for part in (values.real, values.imag) if dtype.kind == "c" else (values,):
            drawn = self.rng.integers(-largest, largest, shape, np.int16)
            drawn += drawn >= 0  # This skips zero.
            if dtype.kind == "b":
                part[...] = abs(drawn) > 1
            else:
                part[...] = drawn if dtype.kind in "ifc" else abs(drawn)
        return values

    def stack(
        self, count: int, rows: int, columns: int, dtype: DType, pad: int = 1, offset: int = 0
    ) -> HostArray:
        """Make column-major matrices of `integers`, with `pad` elements after each column."""
        shape = count, columns, rows + pad
        flat = self.integers((offset + prod(shape),), dtype)
        return flat[offset:].reshape(shape)[..., :rows].mT

    def twin(self, values: HostArray) -> View:
        """Return the device's view of `values`. Its whole base array is uploaded at first use."""
        buffer = values if values.base is None else values.base
        if id(buffer) not in self._twins:
            memory, flat = self.backend.allocate_workspace(buffer.nbytes), buffer.ravel("K")
            whole = View(memory, memory.ptr, flat.shape, flat.strides, flat.dtype)
            self.backend.upload(whole, flat)
            self._twins[id(buffer)] = flat, whole
        flat, whole = self._twins[id(buffer)]
        return whole.window(values.shape, values.strides, values.ctypes.data - flat.ctypes.data)

    def adopt(self, values: HostArray) -> None:
        """Take the device's values for an array whose answer is not unique."""
        flat, whole = self._twins[id(values if values.base is None else values.base)]
        self.backend.download(flat, whole)

    def adopt_only(self, values: HostArray) -> None:
        """Do as `adopt`, but leave the padding around `values` to be compared."""
        flat, _ = self._twins[id(values if values.base is None else values.base)]
        before = flat.copy()
        self.adopt(values)
        found = values.copy()
        flat[...] = before
        values[...] = found

    def compare(self, what: str, slack: float = 0) -> None:
        """Require each twin to equal its host array, to rounding and within `slack` eps."""
        twins, self._twins = self._twins, {}
        for wanted, whole in twins.values():
            found = np.empty_like(wanted)
            self.backend.download(found, whole)
            differ = found != wanted
            found, wanted = found[differ], wanted[differ]
            eps = float(np.finfo(wanted.dtype).eps) if wanted.dtype.kind in "fc" else 0
            wrong = ~np.isclose(found, wanted, _ROUNDINGS * eps, slack * eps, equal_nan=True)
            if wrong.any():
                first = f"{found[wrong][0]} for {wanted[wrong][0]}"
                raise WrongAnswer(f"{what} left {wrong.sum():,} elements wrong, such as {first}")
