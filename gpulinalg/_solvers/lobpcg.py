"""gl.lobpcg: Knyazev's block eigensolver, on a basis that is kept B-orthonormal.

LOBPCG is the locally optimal block preconditioned conjugate gradient method. Each iteration runs
Rayleigh-Ritz on the span of the current vectors (X), the last iteration's directions (P) and the
preconditioned residuals (W). Dependent directions are dropped from P and W. With constraints Y, the
first X and each W are made B-orthogonal to Y, so all the vectors stay so.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Required, TypedDict, Unpack, overload

import numpy as np

from gpulinalg._api.kinds import Kind, OnDevice
from gpulinalg._api.linalg import gemm, norm
from gpulinalg._array.array import Array, unwrap, unwrap_scalar, wrap
from gpulinalg._array.creation import asarray, concat
from gpulinalg._backends.seam.protocol import Backend
from gpulinalg._backends.seam.view import View
from gpulinalg._base import tracing
from gpulinalg._base.dtypes import DType, HostArray, compute_type
from gpulinalg._base.out_of_memory import call_user_function
from gpulinalg._base.progress import bar
from gpulinalg._base.tracing import traced
from gpulinalg._ops.arrays import device_copy, placement
from gpulinalg._ops.checks import arguments
from gpulinalg._ops.checks.operands import Operand, common_backend
from gpulinalg._runtime import device_of
from gpulinalg._solvers.blocks import (
    Block,
    fetched,
    hermitian,
    inner,
    not_definite,
    orthonormalised,
)
from gpulinalg._solvers.operators import Apply, Operator

_Report = Callable[[int, HostArray], None]  # takes the iterations and the residual norms


@dataclass(frozen=True, eq=False)
class LobpcgResult(Generic[Kind]):
    """The result of `lobpcg`.

    The most extreme eigenvalue is first. The eigenvectors are B-orthonormal columns.
    """

    __module__ = "gpulinalg"  # Pickles name the class by this path.
    eigenvalues: Kind
    eigenvectors: Kind
    residual_norms: Kind
    iterations: int
    converged: bool


_Callback = Callable[[LobpcgResult[Any]], object]


class _Options(TypedDict, total=False):
    largest: Required[bool]
    b: Any
    preconditioner: Any
    tol: float | None
    maxiter: int
    progress: bool
    constraints: Any
    callback: _Callback | None


class _Problem(NamedTuple):
    a: Apply
    b: Apply | None
    preconditioner: Apply | None
    largest: bool
    constraints: tuple[Block, ...]  # Y and B Y, if there are any

    def block(self, v: Array, bv: Array) -> Block:
        return Block.of(v, self.a(v), bv)


def _constraints(y: Array | None, b: Apply | None, k: int) -> tuple[Block, ...]:
    """B-orthonormalise the constraints, less any that depend on the others."""
    if y is None or not y.size:
        return ()
    if not np.isfinite(lengths := norm(y, axis=0).get()).all():
        problem = "constraints holds NaN or Inf"
        raise arguments.refusal("lobpcg", "constraints", None, problem, "Pass finite vectors")
    v, bv = orthonormalised(y, b, lengths=lengths.astype(float))
    if (free := len(v) - v.shape[1]) < k:
        problem = f"the constraints leave {free} dimensions, and x has {k} columns"
        raise arguments.refusal("lobpcg", "constraints", y.shape, problem, "Pass fewer of either")
    return (Block.of(v, v, bv),) if v.size else ()


def _starting_block(problem: _Problem, x: Array) -> Block:
    """B-orthonormalise `x`. If it is rank deficient, fill it up with random columns."""
    n, k = x.shape
    v, bv = orthonormalised(x, problem.b, problem.constraints)
    if missing := k - v.shape[1]:
        random = asarray(np.random.default_rng(0).standard_normal((missing, n)).T, x.dtype)
        own = (Block.of(v, v, bv),) if v.size else ()
        more = orthonormalised(random, problem.b, problem.constraints + own)[0]
        if more.size:
            v, bv = orthonormalised(concat([v, more], axis=1), problem.b, problem.constraints)
    if v.shape[1] < k:
        raise not_definite()
    return problem.block(v, bv)


def _rayleigh_ritz(
    problem: _Problem, basis: Block, k: int, moving: HostArray | None = None
) -> tuple[HostArray, Block]:
    """Return the best k Ritz values, and the next basis.

    That holds their Ritz vectors, then the new directions P of those that are still `moving`.
    """
    v, av, bv = basis.parts()
    overlap, energies = map(fetched, (inner(v, bv), inner(v, av)))
    try:
        factor = np.linalg.cholesky(hermitian(overlap))
    except np.linalg.LinAlgError:
        raise not_definite() from None
    whitening = np.linalg.inv(factor).conj().T
    projected = whitening.conj().T @ energies @ whitening
    values, vectors = np.linalg.eigh(hermitian(projected))
    if problem.largest:
        values, vectors = values[::-1], vectors[:, ::-1]
    best, others = vectors[:, :k], vectors[:, k:]
    if moving is not None:
        # P is what this iteration added to the old vectors, less its part in the new ones.
        updates = others[k:].conj().T @ best[k:, moving]
        best = np.hstack([best, others @ np.linalg.qr(updates).Q])
    return values[:k], basis.times(whitening @ best, room=k)


def _directions(
    problem: _Problem, basis: Block, residuals: Array, norms: HostArray
) -> tuple[Array, Array]:
    """Return W and B W, from the preconditioned residuals.

    If those add nothing to the basis, the residuals themselves are tried.
    """
    bases = *problem.constraints, basis
    if problem.preconditioner:
        w, bw = orthonormalised(problem.preconditioner(residuals), problem.b, bases)
        if w.size:
            return w, bw
    return orthonormalised(residuals, problem.b, bases, norms)


def _is_true(answer: object) -> bool:
    """Tell if a callback has returned a boolean that is true, on the host or on a device."""
    if isinstance(answer, (Array, np.ndarray, np.bool_)):
        return answer.dtype == bool and not answer.shape and bool(answer)
    return answer is True


def _iterate(
    problem: _Problem,
    x: Array,
    tol: float,
    maxiter: int,
    report: _Report,
    callback: _Callback | None,
) -> tuple[HostArray, Array, HostArray, int, bool]:
    """Iterate, and return the values, vectors, residual norms and number of iterations.

    The last result tells if the callback stopped it.
    """
    k = x.shape[1]
    iterations = 0
    is_stuck = is_stopped = False
    shown = 0  # the last iteration that the callback has seen
    values, basis = _rayleigh_ritz(problem, _starting_block(problem, x), k)
    is_fresh = True  # A X and B X come straight from the operators.
    peak = 0.0  # the largest residual norm since they last did
    rounding = float(np.finfo(x.dtype).eps)
    while True:
        v, av, bv = basis._replace(width=k).parts()
        residuals = av - bv * values.astype(np.finfo(x.dtype).dtype)
        for y, _, by in map(Block.parts, problem.constraints):
            # Unless Y holds exact eigenvectors, a residual keeps a part along B Y.
            gemm(by, y.H @ residuals, alpha=-1, beta=1, out=residuals)
        norms = fetched(norm(residuals, axis=0))
        active = norms > tol
        report(iterations, norms)
        if callback and iterations > shown:
            shown = iterations
            found, sizes = (each.astype(np.finfo(x.dtype).dtype) for each in (values, norms))
            state = LobpcgResult(found, v.copy(), sizes, iterations, not active.any())
            answer = call_user_function(callback, state)
            is_stopped = _is_true(answer)
            del state, answer
        is_over = is_stuck or is_stopped or iterations == maxiter or not active.any()
        peak = max(peak, norms.max())
        if is_over and is_fresh:
            return values, v.copy(), norms, iterations, is_stopped
        # A X and B X come by recurrence, and keep the rounding errors of their largest past values.
        if is_over or norms.max() < 100 * rounding * peak:
            again = problem.block(v, problem.b(v) if problem.b else v)
            values, basis = _rayleigh_ritz(problem, again, k)
            is_fresh, peak = True, 0.0
            continue
        w, bw = _directions(
            problem, basis, residuals if active.all() else residuals[:, active], norms[active]
        )
        is_stuck = not w.size
        if is_stuck:
            continue
        basis = basis.extended(problem.block(w, bw))
        del residuals, w, bw  # They are large, and the next line needs the most memory.
        values, basis = _rayleigh_ritz(problem, basis, k, active)
        iterations += 1
        is_fresh = False


@contextmanager
def _progress(wanted: bool, maxiter: int, tol: float) -> Iterator[_Report]:
    if not wanted:
        yield lambda iterations, norms: None
        return
    with bar("lobpcg", maxiter) as update:

        def report(iterations: int, norms: HostArray) -> None:
            state = f"residual {norms.max():.1e}, {(norms <= tol).sum()} of {len(norms)} converged"
            update(iterations, state)

        yield report


def _block_shape(x: Operand) -> tuple[int, int]:
    if len(x.shape) != 2 or not 1 <= x.shape[1] <= x.shape[0]:
        fix = "Pass n x k starting vectors, with k from 1 to n"
        raise arguments.refusal("lobpcg", "x", x.shape, f"x has shape {x.shape}", fix)
    return x.shape[0], x.shape[1]


def _checked_constraints(given: Any, n: int) -> Operand | None:
    if given is None:
        return None
    y = unwrap("lobpcg", "constraints", given)
    if len(y.shape) != 2 or y.shape[0] != n:
        problem, fix = f"constraints has shape {y.shape}", f"To fit x, pass columns of {n} rows"
        raise arguments.refusal("lobpcg", "constraints", y.shape, problem, fix)
    return y


def _loaded(backend: Backend, block: Operand, dtype: DType) -> Array:
    """Copy by columns, so that joining and choosing columns copies contiguous memory."""
    copy = device_copy.empty(backend, block.shape, dtype, "F")
    placement.assign(copy, block)
    return wrap(copy)


def _tolerance(tol: Any, default: float) -> float:
    value = default if tol is None else unwrap_scalar("lobpcg", "tol", tol)
    if isinstance(value, complex) or not value >= 0:
        problem = f"tol={value} is not valid"
        raise arguments.refusal("lobpcg", "tol", value, problem, "Use 0 or more, or None")
    return value


@overload
def lobpcg(a: Any, x: OnDevice, **options: Unpack[_Options]) -> LobpcgResult[Array]: ...
@overload
def lobpcg(a: OnDevice, x: Any, **options: Unpack[_Options]) -> LobpcgResult[Array]: ...
@overload
def lobpcg(a: Any, x: Any, **options: Unpack[_Options]) -> LobpcgResult[HostArray]: ...
@traced("lobpcg", as_one_call=False)
def lobpcg(
    a: Any,
    x: Any,
    *,
    largest: bool,
    b: Any = None,
    preconditioner: Any = None,
    tol: float | None = None,
    maxiter: int = 200,
    progress: bool = False,
    constraints: Any = None,
    callback: _Callback | None = None,
) -> LobpcgResult[Any]:
    """Find the k largest or smallest eigenpairs of `a @ v = w * b @ v`, from n x k vectors `x`.

    Args:
        a, b, preconditioner: Each is a dense array, a SciPy or CuPy sparse matrix, or a callable
            from an n x j Array to its product. `a` is Hermitian, and `b` positive definite too.
        tol: The bound on each `norm(a @ v - w * b @ v)`. The default, n sqrt(eps), is SciPy's,
            and is loose for a large n.
        progress: Show a bar on stderr, or in a notebook.
        constraints: n x j vectors. The search keeps to what is B-orthogonal to them, so passing the
            eigenvectors that are known gives the next ones.
        callback: Called after each iteration with a `LobpcgResult` of the state so far. If it
            returns True, the iteration stops.

    Returns:
        `.eigenvalues`, `.eigenvectors`, `.residual_norms`, `.iterations` and `.converged`. The
        arrays are on the device if any argument is. If it has not converged, it also warns.
    """
    largest = arguments.switch("lobpcg", "largest", largest)
    progress = arguments.switch("lobpcg", "progress", progress)
    if (maxiter := arguments.integer("lobpcg", "maxiter", maxiter)) < 0:
        problem = f"maxiter={maxiter} is negative"
        raise arguments.refusal("lobpcg", "maxiter", maxiter, problem, "Use 0 or more")
    start = unwrap("lobpcg", "x", x)
    n, k = _block_shape(start)
    y = _checked_constraints(constraints, n)
    if not (callback is None or callable(callback)):
        problem = f"callback={arguments.shown(callback)} is not callable"
        raise arguments.refusal("lobpcg", "callback", callback, problem, "Pass a function, or None")
    given = {"a": a, "b": b, "preconditioner": preconditioner}
    operators = {
        name: Operator("lobpcg", name, value, n)
        for name, value in given.items()
        if value is not None or name == "a"
    }
    types = [dtype for operator in operators.values() for dtype in operator.dtypes]
    if y is not None:
        types.append(compute_type("lobpcg: constraints", y.dtype))
    dtype = np.result_type(compute_type("lobpcg: x", start.dtype), *types)
    is_default = tol is None
    tol = _tolerance(tol, n * float(np.finfo(dtype).eps) ** 0.5)
    operands = {"x": start, **{name: operator.values for name, operator in operators.items()}}
    operands["constraints"] = y
    backend = common_backend("lobpcg", **operands)

    with device_of(backend), _progress(progress, maxiter, tol) as report:
        with tracing.call("lobpcg"):
            applied = {name: operator.on(backend, dtype) for name, operator in operators.items()}
            vectors = _loaded(backend, start, dtype)
            loaded = None if y is None else _loaded(backend, y, dtype)
        fixed = _constraints(loaded, applied.get("b"), k)
        del loaded
        solved = _Problem(
            applied["a"], applied.get("b"), applied.get("preconditioner"), largest, fixed
        )
        values, vectors, norms, iterations, is_stopped = _iterate(
            solved, vectors, tol, maxiter, report, callback
        )
        small = (each.astype(np.finfo(dtype).dtype) for each in (values, norms))
        on_device = any(isinstance(operand, View) for operand in operands.values())
        eigenvalues, residual_norms = map(asarray, small) if on_device else small
        eigenvectors = vectors if on_device else vectors.get()
    converged = bool(norms.max() <= tol)
    if not (converged or is_stopped):
        _warn(_shortfall(norms, tol, iterations, maxiter))
    elif converged and is_default and norms.max() > abs(values).max() / 10:
        _warn(
            f"the default tol, {tol:.2e}, has let residual norms of {norms.max():.2e} pass beside "
            f"eigenvalues of {abs(values).max():.2e}, which may have no right digit. Pass a tol."
        )
    return LobpcgResult(eigenvalues, eigenvectors, residual_norms, iterations, converged)


def _warn(message: str) -> None:
    warnings.warn(f"lobpcg: {message}", RuntimeWarning, stacklevel=tracing.users_line()[0])


def _shortfall(norms: HostArray, tol: float, iterations: int, maxiter: int) -> str:
    """Word the warning for a run that has not converged."""
    advice = (
        "Raise maxiter, add a preconditioner, or go on from .eigenvectors"
        if iterations == maxiter
        else "No search direction is left, so tol may be under what rounding allows"
    )
    return (
        f"{(norms > tol).sum()} of {len(norms)} eigenpairs have not converged after "
        f"{iterations} iterations. The largest residual norm is {norms.max():.2e}, and tol is "
        f"{tol:.2e}. {advice}. Also check that a is Hermitian."
    )
