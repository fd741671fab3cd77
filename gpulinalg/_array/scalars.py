"""A 0-d Array as a Python number. Each conversion downloads its one value."""

from typing import Any, overload

from gpulinalg._array.base import ArrayBase, refuse_download
from gpulinalg._base.tracing import traced
from gpulinalg.errors import DTypeError


class ScalarMethods(ArrayBase):
    __slots__ = ()

    def _value(self, purpose: str) -> Any:
        """Download the value of a 0-d array. `purpose` names the operation for a message."""
        if self.shape:
            refuse_download(f"{purpose}, for an Array of shape {self.shape},")
        return self.get()[()]

    def _real_value(self, purpose: str) -> Any:
        if self.dtype.kind == "c":
            raise DTypeError(f"{purpose} would drop the imaginary part. Use complex(x) or x.real.")
        return self._value(purpose)

    @traced("float()", as_one_call=False)
    def __float__(self) -> float:
        return float(self._real_value("float()"))

    @traced("complex()", as_one_call=False)
    def __complex__(self) -> complex:
        return complex(self._value("complex()"))

    @traced("int()", as_one_call=False)
    def __int__(self) -> int:
        return int(self._real_value("int()"))

    @traced("bool()", as_one_call=False)
    def __bool__(self) -> bool:
        if self.shape:
            raise DTypeError(
                f"An Array of shape {self.shape} is neither true nor false. Use .any() or .all(), "
                "or download it with .get()."
            )
        return bool(self.get())

    @traced("an index", as_one_call=False)
    def __index__(self) -> int:
        if self.shape or self.dtype.kind not in "iu":
            raise DTypeError(
                f"Only a 0-d Array of integers is an index, and this one has shape {self.shape} "
                f"and type {self.dtype}. Use .get(), or for one value int(x). Arithmetic on an "
                "Array gives floats, so write int(k) + 1 and not k + 1."
            )
        return int(self.get())

    @overload
    def __round__(self, ndigits: None = None) -> int: ...
    @overload
    def __round__(self, ndigits: int) -> float: ...
    @traced("round()", as_one_call=False)
    def __round__(self, ndigits: int | None = None) -> float:
        rounded: float = round(self._real_value("round()"), ndigits)
        return rounded

    @traced("item")
    def item(self) -> Any:
        """Download the only element, as a Python number."""
        if self.size != 1:
            refuse_download(f".item(), for an Array of shape {self.shape},")
        return self.get().item()

    @traced("tolist")
    def tolist(self) -> Any:
        """Download the elements, as nested lists of Python numbers."""
        return self.get().tolist()

    @traced("format()", as_one_call=False)
    def __format__(self, spec: str) -> str:
        return format(self._value(f"The format {spec!r}"), spec) if spec else str(self)
