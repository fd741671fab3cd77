"""The two kinds of array, as type checkers and editors see them.

A result is an `Array` if any operand is on a device, and a NumPy array if none is. So a public
function has one overload for each operand that may be `OnDevice`, and a last one that takes `Any`
and gives `HostArray`. A result tuple is generic in `Kind`.
"""

from typing import Any, Protocol, TypeAlias, TypeVar

from gpulinalg._array.array import Array
from gpulinalg._base.dtypes import HostArray

__all__ = ["Array", "HostArray", "Kind", "OnDevice", "Out"]


class _ForeignGpuArray(Protocol):
    @property
    def __cuda_array_interface__(self) -> Any: ...


OnDevice: TypeAlias = Array | _ForeignGpuArray
Kind = TypeVar("Kind", covariant=True)  # Array or HostArray
Out = TypeVar("Out", bound=OnDevice | HostArray)  # the user's own `out`, which is returned
