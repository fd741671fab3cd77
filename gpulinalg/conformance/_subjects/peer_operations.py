"""Least squares, determinants, matrix functions and contractions of the peers, as we call them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpulinalg._base.dtypes import HostArray
from gpulinalg.conformance._subjects.peer_factors import Factors
from gpulinalg.conformance.oracles import hermitian, triangle


def _each(function: Callable[..., Any], a: HostArray, *others: HostArray) -> Any:
    """Loop over the batch of `a`, for a function that takes none. The others have it too."""
    batch = a.shape[:-2]
    calls = [[x[at] for x in (a, *others)] for at in np.ndindex(batch)]
    # An empty batch takes its results' shapes from a call on identities, with no exchange of rows.
    shapes = ((x.shape[len(batch) :], x.dtype) for x in (a, *others))
    stand_in = [np.eye(*x, dtype=t) if len(x) == 2 else np.arange(*x, dtype=t) for x, t in shapes]
    results = [function(*operands) for operands in calls or [stand_in]]

    def stacked(parts: Any) -> HostArray:
        return np.stack(parts)[: len(calls)].reshape((*batch, *np.shape(parts[0])))

    several = isinstance(results[0], tuple)
    return tuple(map(stacked, zip(*results, strict=True))) if several else stacked(results)


def _as_matrices(solve: Callable[[HostArray], Any], a: HostArray, b: HostArray) -> Any:
    """Call `solve` with a matrix of right sides for each matrix of `a`."""
    columns = b[:, None] if b.ndim == 1 else b
    x = solve(np.broadcast_to(columns, a.shape[:-2] + columns.shape[-2:]))
    return x[..., 0] if b.ndim == 1 else x


def _cut(a: HostArray, rtol: float | None) -> float:
    """Return our default tolerance. NumPy's is that of double precision in any type."""
    return max(a.shape[-2:]) * float(np.finfo(a.dtype).eps) if rtol is None else rtol


def _complex(x: HostArray) -> HostArray:
    return x.astype(np.result_type(x, np.complex64))


class Operations(Factors):
    """What all three have, in NumPy's form."""

    module: Any  # like numpy
    scipy: Any  # like scipy.linalg

    def _least_squares(self, a: Any, b: Any, rcond: float) -> Any:
        return self.linalg.lstsq(a, b, rcond=rcond)[::2]

    def lstsq(self, a: HostArray, b: HostArray, *, rcond: float | None) -> Any:
        """Take the solution and rank from the peer's lstsq. Not all give the rest, so derive it."""

        def solve(matrix: HostArray, sides: HostArray) -> Any:
            x, rank = np.zeros((a.shape[-1], sides.shape[-1]), a.dtype), np.zeros(0)
            if matrix.size and sides.size:
                x, rank = self._run(self._least_squares, matrix, sides, rcond=_cut(a, rcond))
            return x, rank if rank.size else -1

        columns = b[:, None] if b.ndim == 1 else b
        x, rank = _each(solve, a, np.broadcast_to(columns, a.shape[:-2] + columns.shape[-2:]))
        values = self.svd(a, full_matrices=False, compute_uv=False)
        rank = np.where(rank < 0, (values > _cut(a, rcond) * values[..., :1]).sum(-1), rank)
        residuals = (abs(columns - a @ x) ** 2).sum(-2)
        has_residuals = a.ndim > 2 or len(a) > a.shape[1] == rank
        x = x[..., 0] if b.ndim == 1 else x
        return x, residuals if has_residuals else residuals[:0], rank, values

    def pinv(self, a: HostArray, *, rtol: float | None) -> Any:
        return self._call("pinv", a, rcond=_cut(a, rtol))

    def matrix_rank(self, a: HostArray, *, tol: float | None, rtol: float | None) -> Any:
        def rank(matrix: HostArray) -> Any:
            if not matrix.size:
                return 0
            cut = tol if rtol is None else rtol * float(np.linalg.norm(matrix, 2))
            options = {} if cut is None else {"tol": cut}
            return self._call("matrix_rank", matrix, **options)

        return _each(rank, a)

    def cond(self, a: HostArray, p: Any) -> Any:
        return self._call("cond", a, p=p).real

    def det(self, a: HostArray) -> Any:
        return self._call("det", a)

    def slogdet(self, a: HostArray) -> Any:
        return self._call("slogdet", a)

    def lu_factor(self, a: HostArray) -> Any:
        return _each(partial(self._run, self.scipy.lu_factor), a)

    def lu_solve(self, factors: tuple[HostArray, HostArray], b: HostArray, *, trans: int) -> Any:
        solve = partial(self._run, lambda lu, piv, b: self.scipy.lu_solve((lu, piv), b, trans))
        return _as_matrices(partial(_each, solve, *factors), factors[0], b)

    def eig(self, a: HostArray) -> Any:
        return tuple(map(_complex, self._call("eig", a)))

    def eigvals(self, a: HostArray) -> Any:
        return _complex(self._call("eigvals", a))

    def expm(self, a: HostArray) -> Any:
        return _each(partial(self._run, self.scipy.expm), a) if a.size else a.copy()

    def matrix_power(self, a: HostArray, n: int) -> Any:
        return self._call("matrix_power", a, n=n)

    def qr_modes(self, a: HostArray, *, mode: str) -> Any:
        result = self._call("qr", a, mode=mode)
        return result[1] if mode == "r" and isinstance(result, tuple) else result

    def norm_orders(self, a: HostArray, *, axis: Any, ord: Any, keepdims: bool) -> Any:
        return self._run(lambda x: self.linalg.norm(x, ord, axis, keepdims), a)

    def tensordot(self, a: HostArray, b: HostArray, *, axes: Any) -> Any:
        if isinstance(axes, list):  # PyTorch takes no bare axis.
            axes = [np.ravel(x).tolist() for x in axes]
        return self._run(lambda x, y: self.module.tensordot(x, y, axes), a, b)

    def einsum(self, subscripts: str, *operands: HostArray) -> Any:
        return self._run(partial(self.module.einsum, subscripts), *operands)


class TorchOperations(Operations):
    def _least_squares(self, a: Any, b: Any, rcond: float) -> Any:
        # On a GPU its one driver is gels, which assumes full rank and ignores rcond.
        return self.linalg.lstsq(a, b, rcond, driver=None if a.is_cuda else "gelsd")[::2]

    def lu_factor(self, a: HostArray) -> Any:
        lu, pivots = self._call("lu_factor", a)
        return lu, pivots - 1

    def lu_solve(self, factors: tuple[HostArray, HostArray], b: HostArray, *, trans: int) -> Any:
        lu, piv = factors
        given = lu.conj() if trans == 1 else lu, piv + 1  # It has the adjoint, but no transpose.
        return _as_matrices(partial(self._call, "lu_solve", *given, adjoint=trans > 0), lu, b)

    def cho_factor(self, a: HostArray, *, lower: bool) -> Any:
        return self.cholesky(a, lower=lower, out=None), lower

    def cho_solve(self, factor: tuple[HostArray, bool], b: HostArray) -> Any:
        c, lower = triangle(factor[0], lower=factor[1]), factor[1]
        solve = self.module.cholesky_solve
        return _as_matrices(lambda sides: self._run(solve, sides, c, upper=not lower), c, b)

    def expm(self, a: HostArray) -> Any:
        return self._call("matrix_exp", a)


class SciPyOperations(Operations):
    """scipy.linalg where it has the function, since NumPy works single precision in double."""

    def _least_squares(self, a: Any, b: Any, rcond: float) -> Any:
        return self.scipy.lstsq(a, b, rcond)[::2]

    def pinv(self, a: HostArray, *, rtol: float | None) -> Any:
        return _each(partial(self.scipy.pinv, rtol=rtol), a)

    def cho_factor(self, a: HostArray, *, lower: bool) -> Any:
        return _each(lambda x: self.scipy.cho_factor(x, lower, check_finite=False)[0], a), lower

    def cho_solve(self, factor: tuple[HostArray, bool], b: HostArray) -> Any:
        def solve(c: HostArray, sides: HostArray) -> Any:
            return self.scipy.cho_solve((c, factor[1]), sides, check_finite=False)

        return _as_matrices(partial(_each, solve, factor[0]), factor[0], b)

    def pivoted_cholesky(self, a: HostArray, *, tol: float | None, max_rank: int | None) -> Any:
        if a.diagonal().real.max(initial=0) <= (tol or 0):  # pstrf never tests its first pivot.
            return a[:, :0], np.arange(len(a)), 0
        pstrf = self.scipy.get_lapack_funcs("pstrf", (a,))
        packed, pivots, rank, _ = pstrf(a, -1 if tol is None else tol, lower=True)
        rank = rank if max_rank is None else min(rank, max_rank)
        return np.tril(packed)[np.argsort(pivots), :rank], pivots - 1, rank

    def eigh_options(
        self, a: HostArray, b: HostArray | None, *, lower: bool, subset_by_value: Any, **flags: Any
    ) -> Any:
        options = {"driver": "evd" if b is None else "gvd", "type": flags["type"]}
        pair = (hermitian(x, lower=lower) for x in (a, b) if x is not None)
        values, vectors = _each(partial(self.scipy.eigh, **options), *pair)
        if subset_by_value:
            kept = slice(*np.searchsorted(values, subset_by_value, "right"))
            values, vectors = values[kept], vectors[:, kept]
        return values if flags["eigvals_only"] else (values, vectors)

    def polar(self, a: HostArray, *, side: str) -> Any:
        return _each(partial(self.scipy.polar, side=side), a)
