"""NumPy's own functions on an Array, which reach `dispatch` through `Array.__array_function__`.

Each module serves one kind of function, with NumPy's signatures, and enters them in the table.
"""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from gpulinalg._array.array import Array
from gpulinalg._array.base import refuse_missing
from gpulinalg._numpy import creation, elementwise, joining, linalg, products, reductions, shapes
from gpulinalg._numpy.table import SERVED, SERVED_WITH_LIKE, name_of

__all__ = [
    "creation",
    "dispatch",
    "elementwise",
    "joining",
    "linalg",
    "products",
    "reductions",
    "shapes",
]


def _is_known(kind: type) -> bool:
    return issubclass(kind, (Array, np.ndarray)) or hasattr(kind, "__cuda_array_interface__")


def dispatch(
    function: Callable[..., Any],
    types: Collection[type],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    like: Array | None = None,
) -> Any:
    """Run our form of a NumPy function. `like` is the Array that NumPy asked to do so."""
    # Another library's array, such as Dask's, gets its own turn.
    if len(types) > 1 and not all(map(_is_known, types)):
        return NotImplemented
    if served := SERVED.get(function):
        return served(*args, **kwargs)
    if served := SERVED_WITH_LIKE.get(function):
        return served(like, *args, **kwargs)
    refuse_missing(name_of(function))
