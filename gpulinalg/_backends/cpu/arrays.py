"""The CPU device's elementwise jobs, reductions and sparse product, on NumPy arrays."""

from collections.abc import Callable
from functools import wraps
from types import SimpleNamespace
from typing import ParamSpec, TypeVar

import numpy as np

from gpulinalg._backends.seam.functions import FUNCTIONS, types_of
from gpulinalg._backends.seam.jobs.arrays import ArrayJobs, Elements
from gpulinalg._backends.seam.locks import lock_all, unlock_all
from gpulinalg._backends.seam.totals import TOTALS
from gpulinalg._backends.seam.view import View
from gpulinalg._backends.seam.watching import watched
from gpulinalg._base.dtypes import FLOAT64, INT64, HostArray

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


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
    np.copyto(matrices, False, where=~kept)
    if unit:
        matrices[..., range(rows), range(rows)] = 1


def _in_64_bits(view: View) -> HostArray:
    """Return the values in the type that a GPU sums them in, packed for pairwise summation."""
    wide = np.result_type(view.dtype, FLOAT64 if view.dtype.kind in "fc" else INT64)
    return np.ascontiguousarray(_values(view), wide)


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
    def apply(
        self, name: str, target: View, a: Elements, b: Elements | None, c: Elements | None
    ) -> None:
        operands = [_values(x) for x in (a, b, c) if x is not None]
        *types, _ = types_of(name, *(x.dtype for x in operands))
        operands = [x.astype(each, copy=False) for x, each in zip(operands, types, strict=True)]
        function, values = FUNCTIONS[name].numpy, stored(target)
        if isinstance(function, np.ufunc):
            function(*operands, out=values)
        else:
            values[...] = function(*operands)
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
    def reduce(self, kind: str, target: View, a: View, b: View, ddof: float = 0) -> None:
        total, shape = TOTALS[kind], (*target.shape, -1)
        more = (_in_64_bits(b).reshape(shape), ddof) if total.reads_b else ()
        stored(target)[...] = total.numpy(_in_64_bits(a).reshape(shape), -1, *more)

    @watched
    @ordered
    def cumsum(self, target: View, a: View) -> None:
        stored(target)[...] = np.cumsum(_in_64_bits(a), -1)

    @watched
    @ordered
    def sparse_product(
        self, target: View, starts: View, indices: View, values: View, x: View
    ) -> None:
        from scipy.sparse import csr_array

        parts = stored(values), stored(indices), stored(starts)
        stored(target)[...] = csr_array(parts, (target.shape[0], x.shape[0])) @ stored(x)
