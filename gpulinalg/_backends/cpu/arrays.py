"""The CPU device's elementwise jobs, reductions and sparse product, on NumPy arrays."""

from collections.abc import Callable
from functools import wraps
from types import SimpleNamespace
from typing import Any, ParamSpec, TypeVar

import numpy as np

from gpulinalg._backends.seam.descriptors import Operator, Reduction
from gpulinalg._backends.seam.jobs.arrays import ArrayJobs
from gpulinalg._backends.seam.locks import lock_all, unlock_all
from gpulinalg._backends.seam.view import View
from gpulinalg._backends.seam.watching import watched
from gpulinalg._base.dtypes import FLOAT64, HostArray

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_UFUNCS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}


def ordered(job: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Make a job behave as on a GPU: lock its blocks of memory, and silence NumPy's warnings."""
    quietly = np.errstate(all="ignore")(job)

    @wraps(job)
    def locked(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        blocks = [view.memory.usage for view in arguments if isinstance(view, View)]
        try:
            lock_all(blocks)
            result = quietly(*arguments, **options)
            unlock_all(blocks)
        except BaseException:
            unlock_all(blocks)
            raise
        return result

    return locked


def stored(view: View) -> HostArray:
    """Return the view's memory as a NumPy array that keeps it alive. `conj` is not applied."""
    interface = {
        "version": 3,
        "data": (view.ptr, view.readonly),
        "shape": view.shape,
        "strides": view.strides,
        "typestr": view.dtype.str,
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=view.memory))


def _values(operand: View | HostArray, conjugate: bool = False) -> HostArray:
    if not isinstance(operand, View):
        return operand
    return stored(operand).conj() if operand.conj != conjugate else stored(operand)


def mirror(matrices: HostArray) -> None:
    n = matrices.shape[-1]
    np.copyto(matrices, matrices.mT.conj(), where=~np.tri(n, dtype=bool))
    matrices[..., range(n), range(n)] = matrices.diagonal(0, -2, -1).real


def keep_triangle(matrices: HostArray, lower: bool, unit: bool) -> None:
    rows, columns = matrices.shape[-2:]
    kept = np.tri(rows, columns, dtype=bool) if lower else np.tri(columns, rows, dtype=bool).T
    np.copyto(matrices, 0, where=~kept)
    if unit:
        matrices[..., range(rows), range(rows)] = 1


def _reduce_last_axis(kind: Reduction, a: HostArray, b: HostArray) -> Any:
    """Reduce the last axis, which must be contiguous so that NumPy uses pairwise summation."""
    if kind in ("sum", "dot"):
        return (a * b if kind == "dot" else a).sum(axis=-1)
    parts = a.view(FLOAT64)
    largest = abs(parts).max(axis=-1)
    if kind != "norm":
        return largest if kind == "largest" else largest - largest  # 0 if finite, and else NaN
    exponents = np.frexp(largest)[1]
    squares = np.square(np.ldexp(parts, -exponents[..., None]))
    return np.ldexp(np.sqrt(squares.sum(axis=-1)), exponents)


class CpuArrayJobs(ArrayJobs):
    @watched
    @ordered
    def copy(self, target: View, source: View) -> None:
        values = stored(target)
        np.copyto(values, stored(source), casting="unsafe")
        if target.conj != source.conj:
            np.conjugate(values, out=values)

    @watched
    @ordered
    def fill(self, target: View, value: HostArray) -> None:
        stored(target)[...] = value

    @watched
    @ordered
    def scale(self, target: View, factor: complex) -> None:
        stored(target)[...] *= factor

    @watched
    @ordered
    def keep_triangle(self, target: View, lower: bool, unit: bool) -> None:
        keep_triangle(stored(target), lower, unit)

    @watched
    @ordered
    def mirror(self, target: View) -> None:
        mirror(stored(target))

    @watched
    @ordered
    def combine(
        self, operator: Operator, target: View, left: View | HostArray, right: View | HostArray
    ) -> None:
        values = stored(target)
        _UFUNCS[operator](_values(left), _values(right), out=values)
        if target.conj:
            np.conjugate(values, out=values)

    @watched
    @ordered
    def gather(self, target: View, source: View, axis: int, indices: View) -> None:
        chosen = (slice(None),) * axis + (stored(indices),)
        stored(target)[...] = _values(source, target.conj)[chosen]

    @watched
    @ordered
    def scatter(self, target: View, source: View, axis: int, indices: View) -> None:
        chosen = (slice(None),) * axis + (stored(indices),)
        stored(target)[chosen] = _values(source, target.conj)

    @watched
    @ordered
    def reduce(self, kind: Reduction, target: View, a: View, b: View) -> None:
        def terms(view: View) -> HostArray:
            wide = np.result_type(view.dtype, FLOAT64)
            return np.ascontiguousarray(_values(view), wide).reshape(*target.shape, -1)

        first = terms(a)
        stored(target)[...] = _reduce_last_axis(kind, first, terms(b) if kind == "dot" else first)

    @watched
    @ordered
    def sparse_product(
        self, target: View, starts: View, indices: View, values: View, x: View
    ) -> None:
        from scipy.sparse import csr_array

        parts = stored(values), stored(indices), stored(starts)
        stored(target)[...] = csr_array(parts, (target.shape[0], x.shape[0])) @ stored(x)
