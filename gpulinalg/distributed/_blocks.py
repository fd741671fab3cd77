"""RowBlocks: a matrix whose blocks of rows are on the devices of Dask workers."""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Callable
from copy import deepcopy
from itertools import islice, zip_longest
from typing import Any, NoReturn

import numpy as np

import gpulinalg as gl
from gpulinalg._array.array import unwrap, unwrap_scalar
from gpulinalg._base.dtypes import DType, HostArray, compute_type
from gpulinalg._base.out_of_memory import host_empty
from gpulinalg._ops.checks import arguments
from gpulinalg.distributed import _tasks
from gpulinalg.distributed._cluster import Placement, new_key

_SHOWN_BLOCKS = 8
_SCATTER_IT = "Pass an array of its rows from distributed.scatter(y, blocks=X)"
_Binary = Callable[["RowBlocks", Any], "RowBlocks"]


def _arithmetic(sign: str, operate: Callable[..., Any]) -> tuple[_Binary, _Binary]:
    """Make an operator's forward and reflected methods."""

    def forward(self: RowBlocks, other: Any) -> RowBlocks:
        return self._combine(sign, operate, other, is_reflected=False)

    def reflected(self: RowBlocks, other: Any) -> RowBlocks:
        return self._combine(sign, operate, other, is_reflected=True)

    return forward, reflected


class RowBlocks:
    """A matrix or a vector, in blocks of rows on the workers' devices. `scatter` makes one.

    It never changes. An operation starts at once and gives a new one, and an error on a worker is
    raised by the next call that fetches a result.
    """

    __module__ = "gpulinalg.distributed"
    __array_ufunc__ = None  # so that NumPy's operators defer to ours
    _placement: Placement
    _futures: list[Any]
    _columns: tuple[int, ...]
    _dtype: DType

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TypeError("RowBlocks are made by gpulinalg.distributed.scatter.")

    @property
    def shape(self) -> tuple[int, ...]:
        return sum(self.block_rows), *self._columns

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def block_rows(self) -> tuple[int, ...]:
        """The number of rows in each block."""
        return self._placement.rows

    @property
    def H(self) -> _Transposed:
        """The adjoint, for `X.H @ Y`."""
        return _Transposed(self, conjugate=True)

    @property
    def T(self) -> _Transposed:
        """The transpose, for `X.T @ Y`."""
        return _Transposed(self, conjugate=False)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> RowBlocks:
        """Choose columns, as in `X[:, :k]`, `X[:, j]` or `X[:, mask]`."""
        has_all_rows = type(key) is tuple and len(key) == 2 and type(key[0]) is slice
        if not has_all_rows or key[0] != slice(None) or self.ndim != 2 or key[1] is None:
            problem, fix = "only a matrix's columns can be chosen", "Write X[:, columns]"
            raise arguments.refusal("X[key]", "key", key, problem, fix)
        columns = gl.empty((0, *self._columns), device="cpu")[key].shape[1:]
        placement = self._placement
        futures = placement.each(_tasks.columns, self._futures, placement.to_all(deepcopy(key[1])))
        return assembled(placement, futures, columns, self.dtype)

    def __matmul__(self, small: Any) -> RowBlocks:
        if isinstance(small, (RowBlocks, _Transposed)):
            problem = "s is distributed too, so blocks would have to move"
            fix = "Write X.H @ Y for the small product of two, or pass s.get()"
            raise arguments.refusal("X @ s", "s", small, problem, fix)
        s = _snapshot("X @ s", "s", small)
        if self.ndim != 2 or s.ndim not in (1, 2) or len(s) != self.shape[1]:
            problem = f"X has shape {self.shape} and s has shape {s.shape}"
            fix = (
                "X must be a matrix, and s a matrix or a vector with a row for each of its columns"
            )
            raise arguments.refusal("X @ s", "s", s.shape, problem, fix)
        columns = s.shape[1:]
        placement = self._placement
        shared = placement.shared(s)
        futures = placement.each(operator.matmul, self._futures, placement.to_all(shared))
        return assembled(placement, futures, columns, np.result_type(self.dtype, s.dtype))

    def _combine(
        self, sign: str, operate: Callable[..., Any], other: Any, is_reflected: bool
    ) -> RowBlocks:
        routine = f"X {sign} Y"
        placement = self._placement
        if isinstance(other, _Transposed):
            other._refuse()
        if isinstance(other, RowBlocks):
            _require_alike(routine, self, other)
            if other.shape != self.shape:
                problem = f"X has shape {self.shape} and Y has shape {other.shape}"
                raise arguments.refusal(routine, "Y", other.shape, problem, "They must be equal")
            others = other._futures
            dtype = np.result_type(self.dtype, other.dtype)
        else:
            term = _number_or_row(routine, other, self._columns)
            others = placement.to_all(placement.shared(term) if np.ndim(term) else term)
            dtype = np.result_type(self.dtype, term)
        operands = (others, self._futures) if is_reflected else (self._futures, others)
        futures = placement.each(operate, *operands)
        return assembled(placement, futures, self._columns, dtype)

    __add__, __radd__ = _arithmetic("+", operator.add)
    __sub__, __rsub__ = _arithmetic("-", operator.sub)
    __mul__, __rmul__ = _arithmetic("*", operator.mul)
    __truediv__, __rtruediv__ = _arithmetic("/", operator.truediv)

    def __rmatmul__(self, other: Any) -> NoReturn:
        problem = f"the other operand is of type {type(other).__name__}, and is not distributed"
        raise arguments.refusal("RowBlocks", "other", other, problem, _SCATTER_IT)

    def __neg__(self) -> RowBlocks:
        futures = self._placement.each(operator.neg, self._futures)
        return assembled(self._placement, futures, self._columns, self.dtype)

    def get(self) -> HostArray:
        """Download all of it to this process, as a NumPy array."""
        placement = self._placement
        result = host_empty(self.shape, self.dtype, "C")
        start = 0
        # Download a few blocks at a time, so that no host needs much extra memory.
        waiting = placement.in_turn(_tasks.download, self._futures)
        started = deque(islice(waiting, len(set(placement.homes))))
        for rows in self.block_rows:
            started.extend(islice(waiting, 1))
            (result[start : start + rows],) = placement.fetch([started.popleft()])
            start += rows
        return result

    def to_dask(self) -> Any:
        """Return a dask.array with a NumPy chunk for each block, downloaded when it is needed."""
        import dask
        import dask.array as da

        download: Any = dask.delayed(_tasks.download)
        return da.concatenate(
            [
                da.from_delayed(
                    download(future, dask_key_name=new_key()), (rows, *self._columns), self.dtype
                )
                for future, rows in zip(self._futures, self.block_rows, strict=True)
            ]
        )

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise gl.DTypeError(
            "RowBlocks are on the workers. Use their operators, distributed.qr or distributed.svd, "
            "or fetch them with .get() or .to_dask()."
        )

    def __reduce__(self) -> NoReturn:
        raise gl.DTypeError("RowBlocks last only as long as their client. Store X.get().")

    def __repr__(self) -> str:
        rows = _listed(self.block_rows)
        return f"RowBlocks(shape={self.shape}, dtype={self.dtype}, block_rows={rows})"


class _Transposed:
    """X.H or X.T, which serves only as the left operand of @."""

    __array_ufunc__ = None

    def __init__(self, x: RowBlocks, conjugate: bool) -> None:
        self._x, self._conjugate = x, conjugate

    def __matmul__(self, y: RowBlocks) -> HostArray:
        x, placement = self._x, self._x._placement
        _require_alike("X.H @ Y" if self._conjugate else "X.T @ Y", x, y)
        parts = placement.each(
            _tasks.inner, x._futures, y._futures, placement.to_all(self._conjugate)
        )
        with np.errstate(all="ignore"):
            return np.asarray(np.sum(placement.fetch(parts), axis=0))

    def _refuse(self, other: object = None) -> NoReturn:
        raise gl.DTypeError(
            "X.H and X.T serve only on the left of @. Bracket the product, as in 2 * (X.H @ Y)."
        )

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = _refuse
    __rtruediv__ = __rmatmul__ = __neg__ = _refuse

    def __repr__(self) -> str:
        return f"{self._x!r}.{'H' if self._conjugate else 'T'}"


def assembled(
    placement: Placement, futures: list[Any], columns: tuple[int, ...], dtype: DType
) -> RowBlocks:
    """Make RowBlocks from the futures of their blocks."""
    x = object.__new__(RowBlocks)
    x._placement, x._futures, x._columns, x._dtype = placement, futures, columns, dtype
    return x


def _listed(rows: tuple[int, ...]) -> str:
    if len(rows) <= _SHOWN_BLOCKS:
        return str(rows)
    return f"({', '.join(map(str, rows[:_SHOWN_BLOCKS]))}, and {len(rows) - _SHOWN_BLOCKS} more)"


def _snapshot(routine: str, name: str, value: Any) -> HostArray:
    """Return a host copy of a small operand, in the type that it computes in."""
    operand = unwrap(routine, name, value)
    host = operand if isinstance(operand, np.ndarray) else gl.asarray(value).get()
    return np.array(host, compute_type(f"{routine}: {name}", host.dtype))


def _number_or_row(routine: str, value: Any, columns: tuple[int, ...]) -> Any:
    """Check an operand that is not distributed, and return it as a number or a host array.

    As in NumPy, only a Python number takes the matrix's precision.
    """
    if isinstance(value, (int, float, complex)) and not isinstance(value, np.generic):
        return unwrap_scalar(routine, "Y", value)
    # Check the shape first, since reading a dask.array would compute all of it.
    shape = tuple(value.shape) if hasattr(value, "shape") else unwrap(routine, "Y", value).shape
    if shape not in ((), columns, (1, *columns)):
        problem = f"Y has shape {shape}, so it is no number and no row of X, and is not distributed"
        fix = (
            f"Pass a number, a row of shape {columns}, or an array of X's own shape from "
            "distributed.scatter(y, blocks=X)"
        )
        raise arguments.refusal(routine, "Y", shape, problem, fix)
    return _snapshot(routine, "Y", value)


def _require_alike(routine: str, x: RowBlocks, y: Any) -> None:
    fix = _SCATTER_IT
    if not isinstance(y, RowBlocks):
        problem = f"Y is of type {type(y).__name__}, and is not distributed"
    elif y._placement.client is not x._placement.client:
        problem = "X and Y belong to different clients"
    elif y.shape[0] != x.shape[0]:
        problem, fix = f"X has shape {x.shape} and Y has shape {y.shape}", "Their rows must match"
    elif y.block_rows != x.block_rows:
        pairs = zip_longest(x.block_rows, y.block_rows)
        at = next(at for at, (in_x, in_y) in enumerate(pairs) if in_x != in_y)
        problem = (
            f"the partitions differ from block {at} on: X has blocks of "
            f"{_listed(x.block_rows)} rows, and Y of {_listed(y.block_rows)}"
        )
    else:
        return
    raise arguments.refusal(routine, "Y", getattr(y, "block_rows", y), problem, fix)
