"""The solves and factorisations that SciPy, CuPy and PyTorch all have, behind our signatures."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpulinalg._base.dtypes import HostArray
from gpulinalg._ops.checks.shapes import solution_shape
from gpulinalg.conformance.oracles import hermitian


class Factors:
    linalg: Any  # a module like numpy.linalg

    def to_device(self, array: HostArray) -> tuple[Any, Callable[[], None]]:
        """Return the array on the device, and a function that copies it back with its padding."""
        raise NotImplementedError

    def fetch(self, array: Any) -> HostArray:
        raise NotImplementedError

    def substitute(self, a: Any, b: Any, lower: bool, unit: bool) -> Any:
        """Solve A X = B for one triangle and one matrix, neither of them empty."""
        raise NotImplementedError

    def _run(self, function: Callable[..., Any], *arrays: HostArray, **options: Any) -> Any:
        result = function(*(self.to_device(x)[0] for x in arrays), **options)
        return tuple(map(self.fetch, result)) if isinstance(result, tuple) else self.fetch(result)

    def _call(self, name: str, *arrays: HostArray, **options: Any) -> Any:
        return self._run(getattr(self.linalg, name), *arrays, **options)

    def trsm(
        self, a: HostArray, b: HostArray, *, lower: bool, side: str, alpha: complex,
        unit_diagonal: bool, out: HostArray | None,
    ) -> HostArray:  # fmt: skip
        left = side == "left"
        result = np.zeros(solution_shape("trsm", a.shape, b.shape, left), a.dtype)
        if b.ndim == 1:
            columns, x = b[..., None], result[..., None]
        elif left:
            columns, x = b, result
        else:
            columns, x = b.mT, result.mT
        triangles = np.broadcast_to(a if left else a.mT, x.shape[:-2] + a.shape[-2:])
        columns = np.broadcast_to(alpha * columns, x.shape)
        for at in np.ndindex(x.shape[:-2]) if x.size and alpha else ():
            operands = self.to_device(triangles[at])[0], self.to_device(columns[at])[0]
            x[at] = self.fetch(self.substitute(*operands, lower == left, unit_diagonal))
        return _into(out, result)

    def cholesky(self, a: HostArray, *, lower: bool, out: HostArray | None) -> HostArray:
        factor = self._call("cholesky", hermitian(a, lower=lower))
        return _into(out, factor if lower else factor.mT.conj())

    def qr(self, a: HostArray) -> Any:
        return self._call("qr", a)

    def solve(self, a: HostArray, b: HostArray) -> Any:
        if b.ndim == 1:
            return self.solve(a, b[:, None])[..., 0]
        # PyTorch would take a matrix for a batch of vectors, if it has that shape too.
        return self._call("solve", a, b[(None,) * (a.ndim - b.ndim)])

    def inv(self, a: HostArray) -> Any:
        return self._call("inv", a)

    def svd(self, a: HostArray, *, full_matrices: bool, compute_uv: bool) -> Any:
        factors = self._call("svd", a, full_matrices=full_matrices)
        return factors if compute_uv else factors[1]


def _into(out: HostArray | None, result: HostArray) -> HostArray:
    if out is None:
        return result
    out[...] = result
    return out
