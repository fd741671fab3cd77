"""One operation on operands of one shape and type, checked and then timed beside every peer."""

import itertools
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import gpulinalg as gl
from benchmark import peers
from benchmark.everyday import EVERYDAY
from benchmark.machine import EXTRA_MIB_ALLOWED, extra_mib
from benchmark.operands import distinct, on_device
from benchmark.operations import CORE
from benchmark.timing import OURS, Call, Row, ms_a_call
from gpulinalg._backends.seam.descriptors import WORKSPACE_BYTES

# An operation's place here seeds its sizes, so a new one goes last.
OPERATIONS = CORE | EVERYDAY
_ROUNDS, _RUN_MS, _TIMED_ONCE_MS = 3, 4, 40
_SAMPLE = 48  # A peer first takes this many matrices, and half as many, to find if it loops.
_MIN_LOOP_MS = 0.25  # No loop takes a sample in less. Shorter times are too noisy to compare.
_FAR_BEHIND = 10
_LARGEST_BOUNDED = 512  # Past this size, the memory of these operations is cuSOLVER's.
_SPECTRAL = ("eigh", "svd", "lstsq", "pinv", "matrix_rank", "cond", "polar", "eigh_by_value")


class Cell(NamedTuple):
    operation: str
    dtype: str
    batch: tuple[int, ...]
    m: int
    n: int  # the columns of A, or the right sides of a solve
    goal: float
    target: str
    form: str = ""

    @property
    def job(self) -> str:
        count = f"{self.batch[0]:,} of " if self.batch else ""
        return f"{self.operation}, {self.dtype}, {count}{self.m} x {self.n}"

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [(*self.batch, *x) for x in OPERATIONS[self.operation].shapes(self.m, self.n)]


def _distinct_operands(cell: Cell) -> list[np.ndarray]:
    rng = np.random.default_rng(cell.m)
    second = {"trtri": "identity", "eigh_type_2": "definite"}.get(cell.operation, "general")
    kinds = OPERATIONS[cell.operation].kind, second, "general"
    return [distinct(rng, x, cell.dtype, kind) for x, kind in zip(cell.shapes, kinds, strict=False)]


def operands_of(cell: Cell) -> list[gl.Array]:
    return list(map(on_device, _distinct_operands(cell), cell.shapes))


def _parts(result: Any) -> list[Any]:
    return list(result) if isinstance(result, (tuple, list)) else [result]


def _is_right(cell: Cell, result: Any, operands: list[gl.Array]) -> bool:
    """Check the last matrix of the batch, by a product with a vector."""
    operation = OPERATIONS[cell.operation]
    arrays = [gl.asarray(x) for x in (*_parts(result)[: operation.checked], *operands)]
    last = [(x[-1] if cell.batch else x).get() for x in arrays]
    products = []
    for factors in operation.sides(*last):
        product = np.random.default_rng(0).standard_normal(factors[-1].shape[-1]).astype(cell.dtype)
        for factor in reversed(factors):
            product = factor @ product
        products.append(product)
    error = abs(products[0] - products[1]).max() / abs(products[1]).max()
    return bool(error < (1e-10 if np.finfo(cell.dtype).bits == 64 else 1e-2))


class _Steps(NamedTuple):
    """One library's timed function, and what gives it its factors if it takes them."""

    timed: Callable[..., Any]
    factor: Callable[..., Any] | None

    def arguments(self, a: Any, *others: Any) -> list[Any]:
        return [*(_parts(self.factor(a)) if self.factor else [a]), *others]


def _steps_of(cell: Cell, title: str, module: Any) -> _Steps | None:
    operation = OPERATIONS[cell.operation]
    timed = operation.theirs(title, module)
    if not timed or (cell.batch and title in operation.unbatched):
        return None
    factoring = OPERATIONS.get(operation.factored_by)
    return _Steps(timed, factoring and factoring.theirs(title, module))


def _report(cell: Cell, title: str, error: Exception) -> None:
    print(f"{cell.job}: {title} raised {str(error)[:100]!r}", file=sys.stderr)


def _compiled_by_jax(cell: Cell) -> _Steps | None:
    jax = peers.installed().get("JAX")
    try:
        if not jax or not (steps := _steps_of(cell, "JAX", jax.numpy)):
            return None
        shapes = [jax.ShapeDtypeStruct(shape, cell.dtype) for shape in cell.shapes]
        timed = jax.jit(steps.timed).lower(*jax.eval_shape(steps.arguments, *shapes)).compile()
        return _Steps(timed, steps.factor and jax.jit(steps.factor).lower(shapes[0]).compile())
    except Exception as error:
        _report(cell, "JAX", error)
        return None


def _compile_cupys_kernels(cell: Cell) -> None:
    """Run a small copy of the cell. CuPy compiles a kernel for each step, in each type."""
    cupy = peers.installed().get("CuPy")
    small = cell._replace(batch=cell.batch and (2,), m=min(cell.m, 8), n=min(cell.n, 8))
    with suppress(Exception):  # The cell itself reports any.
        if cupy and (steps := _steps_of(cell, "CuPy", cupy)):
            pairs = zip(_distinct_operands(small), small.shapes, strict=True)
            steps.timed(*steps.arguments(*(cupy.asarray(x.reshape(to)) for x, to in pairs)))


def _first_call(call: Call) -> tuple[Any, float]:
    kept = []
    ms = ms_a_call(lambda: kept.append(call()) or kept[0], 1)
    return kept[0], ms


class _Entrant(NamedTuple):
    call: Call
    first_ms: float
    is_warm: bool = False  # so that a slow first call need not be repeated


def _median_ms(entrants: dict[str, _Entrant]) -> dict[str, float]:
    """Time calls that have run once. The quick ones take turns."""
    times, counts = {}, {}
    for name, (call, first_ms, is_warm) in entrants.items():
        ms = first_ms if is_warm and first_ms > _TIMED_ONCE_MS else ms_a_call(call, 1)
        if ms > _TIMED_ONCE_MS:
            times[name] = [min(ms, first_ms)]
        else:
            times[name], counts[name] = [], min(max(round(_RUN_MS / ms), 2), 200)
    for _, (name, count) in itertools.product(range(_ROUNDS), counts.items()):
        times[name].append(ms_a_call(entrants[name].call, count))
    return {name: float(np.median(values)) for name, values in times.items()}


def _ms_of_loop(function: Callable[..., Any], arguments: list[Any]) -> float:
    """Return how long a peer will take if samples show that it loops over the batch, or else 0.

    A sample fills so little of a GPU that only a loop takes much longer on it than on its half.
    """

    def ms_of(count: int) -> float:
        sample = partial(function, *(x[:count] for x in arguments))
        ms = ms_a_call(sample, 1)
        return ms if ms > _RUN_MS else min(ms, ms_a_call(sample, 1))

    ms_of(2)  # This loads its kernels.
    half_ms, ms = ms_of(_SAMPLE // 2), ms_of(_SAMPLE)
    loops = ms > max(1.6 * half_ms, _MIN_LOOP_MS)
    return min(ms, 2 * half_ms) * len(arguments[0]) / _SAMPLE if loops else 0


def _is_hopeless(loop_ms: float, best_ms: float, our_ms: float) -> bool:
    """Tell if a slow loop is far behind a peer, or level with one that is far behind us."""
    is_level = loop_ms > 0.9 * best_ms > _FAR_BEHIND * our_ms
    return loop_ms > _TIMED_ONCE_MS and (is_level or loop_ms > 2 * best_ms)


def _peers_calls(
    cell: Cell, operands: list[gl.Array], by_jax: _Steps | None, our_ms: float
) -> dict[str, _Entrant]:
    """Run each peer once. Keep those that are right, but not a loop that can change nothing."""
    entrants: dict[str, _Entrant] = {}
    for title in sorted(peers.installed(), key=["JAX", "PyTorch", "CuPy"].index):
        library = peers.installed()[title]
        module = library.numpy if title == "JAX" else library
        try:
            if not (steps := by_jax if title == "JAX" else _steps_of(cell, title, module)):
                continue
            theirs = steps.arguments(*map(module.from_dlpack, operands))
            # JAX would have to compile again for a sample.
            is_sampled = title != "JAX" and cell.batch and cell.batch[0] >= 2 * _SAMPLE
            loop_ms = _ms_of_loop(steps.timed, theirs) if is_sampled else 0
            best_ms = min((x.first_ms for x in entrants.values()), default=np.inf)
            if _is_hopeless(loop_ms, best_ms, our_ms):
                continue
            call = partial(steps.timed, *theirs)
            result, first_ms = _first_call(call)
            if _is_right(cell, result, operands):
                entrants[title] = _Entrant(call, first_ms, is_warm=first_ms < 1.2 * loop_ms)
            else:
                print(f"{cell.job}: {title} is wrong.", file=sys.stderr)
        except Exception as error:  # Each library has its own errors, and its own limits.
            _report(cell, title, error)
    return entrants


def _hosts_call(cell: Cell, operands: list[gl.Array]) -> dict[str, _Entrant]:
    if not (on_host := OPERATIONS[cell.operation].on_host):
        return {}
    call = partial(on_host, *(x.get() for x in operands))
    if not _is_right(cell, call(), operands):
        return {}
    # NumPy's BLAS threads spin for a while after that check, and would slow SciPy's.
    time.sleep(0.2)
    return {"SciPy": _Entrant(call, min(ms_a_call(call, 1) for _ in range(3)))}


class _WrongResultError(Exception):
    pass


def _measure(cell: Cell, by_jax: _Steps | None) -> Row | None:
    operands, operation = operands_of(cell), OPERATIONS[cell.operation]
    factoring = OPERATIONS.get(operation.factored_by)
    arguments = _Steps(operation.ours, factoring and factoring.ours).arguments(*operands)
    ours = partial(operation.ours, *arguments)
    result, first_ms = _first_call(ours)
    if not _is_right(cell, result, operands):
        raise _WrongResultError("Its result is wrong.")
    copy_mib = sum(getattr(x, "nbytes", 0) for x in (*operands, *_parts(result))) / 2**20
    del result
    our_ms = ms_a_call(ours, 1)
    others = _hosts_call(cell, operands) or _peers_calls(cell, operands, by_jax, our_ms)
    ms = _median_ms({OURS: _Entrant(ours, min(first_ms, our_ms), is_warm=True), **others})
    if len(ms) == 1:
        return None
    group = cell.form and f"{cell.operation}, {cell.form}"
    goal = f"{cell.goal}x" if cell.goal else "none"
    row = Row(cell.target, cell.job, ms, goal, group=group, extra_mib=extra_mib(ours))
    is_exempt = cell.operation in _SPECTRAL and min(cell.m, cell.n) > _LARGEST_BOUNDED
    most_mib = max(copy_mib, EXTRA_MIB_ALLOWED) + WORKSPACE_BYTES / 2**20
    row.holds = row.speedup >= cell.goal and (is_exempt or row.extra_mib <= most_mib)
    return row


def measure(cells: Sequence[Cell]) -> Iterator[Row]:
    """Measure each cell that some peer gets right. If we fail one, exit after the others."""
    peers.installed()
    with ThreadPoolExecutor() as threads:  # Compiling takes most time. JAX does it for each shape.
        threads.map(_compile_cupys_kernels, (x for x in cells if x.operation in EVERYDAY))
        compiled = list(threads.map(_compiled_by_jax, cells))
    failed = []
    for cell, by_jax in zip(cells, compiled, strict=True):
        try:
            yield from filter(None, [_measure(cell, by_jax)])
        except (gl.Error, _WrongResultError) as error:
            _report(cell, OURS, error)
            failed.append(cell.job)
    if failed:
        raise SystemExit(f"{OURS} failed on: {'; '.join(failed)}.")
