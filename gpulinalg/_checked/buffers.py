"""Publishing a routine for one type letter, and putting its buffers' matrices on the device."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from gpulinalg._array.array import unwrap_output
from gpulinalg._backends.seam.protocol import Backend
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import LETTERS
from gpulinalg._base.layout import leading_dimension
from gpulinalg._base.tracing import traced
from gpulinalg._checked.checks import Batch, Checker, MatrixLayout
from gpulinalg._ops.arrays import device_copy, matrices, placement, resident
from gpulinalg._ops.checks.operands import Operand

_Function = TypeVar("_Function", bound=Callable[..., None])


def publish(
    function: _Function, module: str, letter: str, family: str = ""
) -> tuple[_Function, Checker]:
    """Name a routine for its type, and make the checker that knows its arguments."""
    function.__name__ = function.__qualname__ = letter + (family or function.__name__)
    function.__module__ = f"gpulinalg.{module}"
    function.__doc__ = (function.__doc__ or "").format(dtype=LETTERS[letter])
    parameters = function.__code__.co_varnames[: function.__code__.co_argcount]
    published = cast(_Function, traced(function.__name__)(function))
    return published, Checker(function.__name__, module.upper(), LETTERS[letter], parameters)


def square_output(check: Checker, name: str, n: int, buffer: Any, ld: Any) -> Operand:
    stored = MatrixLayout(name, n, n, f"{name.upper()} is stored as n x n = {n} x {n}")
    return check.matrix(stored, unwrap_output(check.routine, name, buffer), ld, None)


class Placed(NamedTuple):
    """Matrices on the device, with their ld and stride: the user's own, unless they were moved."""

    view: View
    ld: int
    stride: int


def placed_input(backend: Backend, matrix: Operand, ld: int, batch: Batch | None = None) -> Placed:
    served = resident.device_view(backend, matrix)
    if served and device_copy.is_plain(served):
        size = served.dtype.itemsize
        if found := leading_dimension(served.shape, served.strides, size, "F"):
            return Placed(served, found, served.strides[0] // size if batch else 0)
    return placed(backend, matrix, ld, batch)


def placed(
    backend: Backend, matrix: Operand, ld: int, batch: Batch | None = None, upload: bool = True
) -> Placed:
    stride = batch.stride if batch else 0
    if isinstance(matrix, View):
        return Placed(matrix, int(ld), stride)
    distinct = matrix[:1] if batch and not stride else matrix
    rows, columns = distinct.shape[-2:]
    packed = matrices.column_major(backend, distinct.shape, matrix.dtype)
    if upload:
        placement.upload(packed, distinct)
    return Placed(packed, rows, rows * columns if stride else 0)


@contextmanager
def placed_triangle(
    backend: Backend, matrix: Operand, ld: int, lower: bool, unit: bool = False
) -> Iterator[Placed]:
    """A square that a routine writes one triangle of."""
    work = placed(backend, matrix, ld)
    # cuSOLVER writes ones on a unit diagonal, where LAPACK leaves it alone.
    diagonal = device_copy.duplicate(work.view.diagonal()) if unit else None
    yield work
    if diagonal:
        device_copy.copy(work.view.diagonal(), diagonal)
    if isinstance(matrix, np.ndarray):
        # The rest of the square may be another thread's, as in a packed LU factorisation.
        triangle = np.tri(len(matrix), k=-unit, dtype=bool)
        resident.check_before_write(matrix)
        np.copyto(matrix, placement.to_host(work.view), where=triangle if lower else triangle.T)
        resident.update_copies(matrix, work.view)
