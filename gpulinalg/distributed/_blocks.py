"""The distributed matrix."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

import gpulinalg as gl
from gpulinalg._array.array import unwrap
from gpulinalg._dtypes import DType, HostArray, compute_type
from gpulinalg._exhaustion import host_empty
from gpulinalg._ops import arguments
from gpulinalg._ops.product_plan import result_shape
from gpulinalg.distributed import _tasks
from gpulinalg.distributed._cluster import Layout, new_key

_SHOWN_BLOCKS = 8


class RowBlocks:
    """A matrix or a vector, in blocks of rows on the workers' devices. `scatter` makes one.

    It never changes. An operation starts at once and gives a new one, and an error on a worker is
    raised by the next call that fetches a result.
    """

    __module__ = "gpulinalg.distributed"
    __array_ufunc__ = None  # so that NumPy's operators defer to ours
    _layout: Layout
    _futures: list[Any]
    _columns: tuple[int, ...]
    _dtype: DType

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TypeError("RowBlocks are made by gpulinalg.distributed.scatter.")

    @property
    def shape(self) -> tuple[int, ...]:
        return sum(self.blocks), *self._columns

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def blocks(self) -> tuple[int, ...]:
        """The rows of each block. Pass it to `scatter` to cut another array alike."""
        return self._layout.rows

    @property
    def H(self) -> _Turned:
        """The adjoint, for `X.H @ Y`."""
        return _Turned(self, conjugate=True)

    @property
    def T(self) -> _Turned:
        """The transpose, for `X.T @ Y`."""
        return _Turned(self, conjugate=False)

    def __matmul__(self, small: Any) -> RowBlocks:
        s = _small_operand(small)
        if self.ndim != 2 or s.ndim not in (1, 2):
            problem = f"X has shape {self.shape} and s has shape {s.shape}"
            fix = "X must be a matrix, and s a matrix or a vector"
            raise arguments.refusal("X @ s", "s", s.shape, problem, fix)
        columns, layout = result_shape(self.shape, s.shape)[1:], self._layout
        # As a task, it crosses the network once for each worker, and can be had again.
        shared = layout.client.submit(_tasks.shared, s, key=new_key())
        futures = layout.each(operator.matmul, self._futures, layout.to_all(shared))
        return assembled(layout, futures, columns, np.result_type(self.dtype, s.dtype))

    def _with_blocks(self, sign: str, operate: Callable[..., Any], other: Any) -> RowBlocks:
        _require_alike(f"X {sign} Y", self, other)
        if other.shape != self.shape:
            problem = f"X has shape {self.shape} and Y has shape {other.shape}"
            raise arguments.refusal(f"X {sign} Y", "Y", other.shape, problem, "They must be equal")
        futures = self._layout.each(operate, self._futures, other._futures)
        dtype = np.result_type(self.dtype, other.dtype)
        return assembled(self._layout, futures, self._columns, dtype)

    def __add__(self, other: RowBlocks) -> RowBlocks:
        return self._with_blocks("+", operator.add, other)

    def __sub__(self, other: RowBlocks) -> RowBlocks:
        return self._with_blocks("-", operator.sub, other)

    def _with_scalar(self, sign: str, operate: Callable[..., Any], value: Any) -> RowBlocks:
        if not isinstance(value, (numbers.Number, np.ndarray)) or getattr(value, "shape", None):
            raise gl.DTypeError(
                f"X {sign} scalar: a {type(value).__name__} is not a number. "
                "To scale the columns, write X @ numpy.diag(factors)."
            )
        number = arguments.scalar(f"X {sign} scalar", "scalar", value)
        futures = self._layout.each(operate, self._futures, self._layout.to_all(number))
        return assembled(self._layout, futures, self._columns, np.result_type(self.dtype, number))

    def __mul__(self, scalar: complex) -> RowBlocks:
        return self._with_scalar("*", operator.mul, scalar)

    __rmul__ = __mul__

    def __truediv__(self, scalar: complex) -> RowBlocks:
        return self._with_scalar("/", operator.truediv, scalar)

    def __neg__(self) -> RowBlocks:
        futures = self._layout.each(operator.neg, self._futures)
        return assembled(self._layout, futures, self._columns, self.dtype)

    def get(self) -> HostArray:
        """Download all of it to this process, as a NumPy array."""
        layout, result, start = self._layout, host_empty(self.shape, self.dtype, "C"), 0
        downloads = layout.each(_tasks.download, self._futures)[::-1]
        for rows in self.blocks:  # One at a time, so that this process needs little more room.
            (result[start : start + rows],) = layout.fetch([downloads.pop()])
            start += rows
        return result

    def to_dask(self) -> Any:
        """A dask.array with a NumPy chunk for each block, which is downloaded when it is needed."""
        import dask
        import dask.array as da

        download: Any = dask.delayed(_tasks.download)
        return da.concatenate(
            [
                da.from_delayed(
                    download(future, dask_key_name=new_key()), (rows, *self._columns), self.dtype
                )
                for future, rows in zip(self._futures, self.blocks, strict=True)
            ]
        )

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise gl.DTypeError("RowBlocks are on the workers. Call .get() or .to_dask().")

    def __repr__(self) -> str:
        return f"RowBlocks(shape={self.shape}, dtype={self.dtype}, blocks={_listed(self.blocks)})"


class _Turned:
    """X.H or X.T."""

    __array_ufunc__ = None

    def __init__(self, x: RowBlocks, conjugate: bool) -> None:
        self._x, self._conjugate = x, conjugate

    def __matmul__(self, y: RowBlocks) -> HostArray:
        x, layout = self._x, self._x._layout
        _require_alike("X.H @ Y" if self._conjugate else "X.T @ Y", x, y)
        parts = layout.each(_tasks.inner, x._futures, y._futures, layout.to_all(self._conjugate))
        with np.errstate(all="ignore"):
            return np.asarray(np.sum(layout.fetch(parts), axis=0))

    def __repr__(self) -> str:
        return f"{self._x!r}.{'H' if self._conjugate else 'T'}"


def assembled(
    layout: Layout, futures: list[Any], columns: tuple[int, ...], dtype: DType
) -> RowBlocks:
    x = object.__new__(RowBlocks)
    x._layout, x._futures, x._columns, x._dtype = layout, futures, columns, dtype
    return x


def _listed(rows: tuple[int, ...]) -> str:
    if len(rows) <= _SHOWN_BLOCKS:
        return str(rows)
    return f"({', '.join(map(str, rows[:_SHOWN_BLOCKS]))}, and {len(rows) - _SHOWN_BLOCKS} more)"


def _small_operand(value: Any) -> HostArray:
    """A snapshot."""
    if isinstance(value, (RowBlocks, _Turned)):
        problem = "s is distributed too, so blocks would have to move"
        fix = "Write X.H @ Y for the small product of two, or pass s.get()"
        raise arguments.refusal("X @ s", "s", value, problem, fix)
    operand = unwrap("X @ s", "s", value)
    host = operand if isinstance(operand, np.ndarray) else gl.asarray(value).get()
    return np.array(host, compute_type("X @ s: s", host.dtype))


def _require_alike(routine: str, x: RowBlocks, y: Any) -> None:
    fix = "Make Y with distributed.scatter(y, blocks=X.blocks), on the same client"
    if not isinstance(y, RowBlocks):
        problem = f"Y is of type {type(y).__name__}, and is not distributed"
    elif y._layout.client is not x._layout.client:
        problem = "X and Y belong to different clients"
    elif y.shape[0] != x.shape[0]:
        problem, fix = f"X has shape {x.shape} and Y has shape {y.shape}", "Their rows must match"
    elif y.blocks != x.blocks:
        at = next(
            (
                at
                for at, pair in enumerate(zip(x.blocks, y.blocks, strict=False))
                if len({*pair}) > 1
            ),
            min(len(x.blocks), len(y.blocks)),
        )
        problem = (
            f"the partitions differ from block {at} on: X has blocks of {_listed(x.blocks)} rows, "
            f"and Y of {_listed(y.blocks)}"
        )
    else:
        return
    raise arguments.refusal(routine, "Y", getattr(y, "blocks", y), problem, fix)
