"""One operation on operands of one shape and type, checked and then timed beside every peer."""

import importlib
import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import gpulinalg as gl
from benchmark import peers, solvers
from benchmark.machine import EXTRA_MIB_ALLOWED, extra_mib
from benchmark.timing import OURS, Call, Row, ms_a_call
from gpulinalg._backends.seam.descriptors import WORKSPACE_BYTES

_DISTINCT_ELEMENTS = 1 << 18  # A long batch repeats its first matrices past this.
_ROUNDS, _RUN_MS, _TIMED_ONCE_MS = 3, 4, 40
_SAMPLE = 64  # A peer first takes this many matrices, to find if it is hopeless.
_LARGEST_BOUNDED = 512  # Past this size, the memory of eigh and svd is cuSOLVER's.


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
        m, n = self.m, self.n
        solve = [(m, m), (m, n)]
        shapes = {"gemm": [(m, n), (n, n)], "solve": solve, "trsm": solve, "trtri": solve}
        return [(*self.batch, *shape) for shape in shapes.get(self.operation, [(m, n)])]


def _adjoint(x: Any) -> Any:
    return x.conj().swapaxes(-1, -2)


def _substitution(title: str, module: Any) -> Callable[..., Any]:
    if title == "PyTorch":
        return partial(module.linalg.solve_triangular, upper=False)
    scipy = importlib.import_module(f"{'jax' if title == 'JAX' else 'cupyx'}.scipy.linalg")
    return partial(scipy.solve_triangular, lower=True)


def _gram(title: str, module: Any) -> Callable[..., Any]:
    # CuPy's conj copies even a real array.
    return lambda a: (_adjoint(a) if "complex" in str(a.dtype) else a.swapaxes(-1, -2)) @ a


class Operation(NamedTuple):
    ours: Callable[..., Any]
    theirs: Callable[[str, Any], Callable[..., Any]]  # from a peer's title and module
    # From the results and the operands, two lists of matrices whose products must be equal.
    sides: Callable[..., tuple[list[Any], list[Any]]]
    kind: str = "general"  # of its first operand


OPERATIONS = {
    "gemm": Operation(gl.gemm, lambda _, module: module.matmul, lambda c, a, b: ([c], [a, b])),
    "gram": Operation(gl.gram, _gram, lambda c, a: ([c], [_adjoint(a), a])),
    "trsm": Operation(
        partial(gl.trsm, lower=True), _substitution, lambda x, a, b: ([a, x], [b]), "lower"
    ),
    # The peers solve against the identity.
    "trtri": Operation(
        lambda a, _: gl.trtri(a, lower=True), _substitution, lambda x, a, b: ([a, x], [b]), "lower"
    ),
    "cholesky": Operation(
        gl.cholesky,
        partial(solvers.best_form, "cholesky"),
        lambda x, a: ([x, _adjoint(x)], [a]),
        "definite",
    ),
    "qr": Operation(
        gl.qr, partial(solvers.best_form, "qr"), lambda q, r, a: ([q, _adjoint(q), q, r], [a])
    ),
    "eigh": Operation(
        gl.eigh,
        partial(solvers.best_form, "eigh"),
        lambda w, v, a: ([v * w, _adjoint(v)], [a]),
        "Hermitian",
    ),
    "svd": Operation(
        partial(gl.svd, full_matrices=False),
        lambda _, module: partial(module.linalg.svd, full_matrices=False),
        lambda u, s, vh, a: ([u * s, vh], [a]),
    ),
    "solve": Operation(
        gl.solve, partial(solvers.best_form, "solve"), lambda x, a, b: ([a, x], [b]), "invertible"
    ),
    "inv": Operation(
        gl.inv, partial(solvers.best_form, "inv"), lambda x, a: ([a, x, a], [a]), "invertible"
    ),
}


def _operand(rng: np.random.Generator, shape: tuple[int, ...], dtype: str, kind: str) -> gl.Array:
    *batch, m, n = shape
    count = batch[0] if batch else 1
    distinct = min(count, max(_DISTINCT_ELEMENTS // (m * n), 1))
    parts = 2 if "complex" in dtype else 1
    a = rng.standard_normal((distinct, m, n * parts), np.finfo(dtype).dtype).view(dtype)
    dominance = 6 * n**0.5 * np.eye(m, n, dtype=dtype) if kind != "general" else 0
    if kind == "identity":
        a = np.eye(n, dtype=dtype)[None]
    elif kind == "lower":
        a = np.tril(a + dominance)
    elif kind == "invertible":  # It is well conditioned, but needs its rows exchanged.
        rows = rng.random((distinct, n, 1)).argsort(axis=1)
        a = np.take_along_axis(a + dominance, rows, axis=1)
    elif kind != "general":
        a = (a + _adjoint(a)) / 2 + (kind == "definite") * dominance
    repeats = gl.full((-(-count // len(a)), *a.shape), a, dtype)
    return repeats.reshape(-1, m, n)[:count].reshape(shape)


def operands_of(cell: Cell) -> list[gl.Array]:
    rng = np.random.default_rng(cell.m)
    kinds = OPERATIONS[cell.operation].kind, "identity" if cell.operation == "trtri" else "general"
    return [_operand(rng, x, cell.dtype, kind) for x, kind in zip(cell.shapes, kinds, strict=False)]


def _parts(result: Any) -> list[Any]:
    return list(result) if isinstance(result, (tuple, list)) else [result]


def _is_right(cell: Cell, result: Any, operands: list[gl.Array]) -> bool:
    """Check the last matrix of the batch, by a product with a vector."""
    arrays = [gl.asarray(x) for x in (*_parts(result), *operands)]
    last = [(x[-1] if cell.batch else x).get() for x in arrays]
    products = []
    for factors in OPERATIONS[cell.operation].sides(*last):
        product = np.random.default_rng(0).standard_normal(factors[-1].shape[-1]).astype(cell.dtype)
        for factor in reversed(factors):
            product = factor @ product
        products.append(product)
    error = abs(products[0] - products[1]).max() / abs(products[1]).max()
    return bool(error < (1e-10 if np.finfo(cell.dtype).bits == 64 else 1e-2))


def _compiled_by_jax(cell: Cell) -> Callable[..., Any] | None:
    if not (jax := peers.installed().get("JAX")):
        return None
    shapes = (jax.ShapeDtypeStruct(shape, cell.dtype) for shape in cell.shapes)
    return jax.jit(OPERATIONS[cell.operation].theirs("JAX", jax.numpy)).lower(*shapes).compile()


def _first_call(call: Call) -> tuple[Any, float]:
    kept = []
    ms = ms_a_call(lambda: kept.append(call()) or kept[0], 1)
    return kept[0], ms


def _median_ms(calls: dict[str, tuple[Call, float]]) -> dict[str, float]:
    """Time calls that have run once, given with that first time. The quick ones take turns."""
    times, counts = {}, {}
    for name, (call, first_ms) in calls.items():
        ms = ms_a_call(call, 1)
        if ms > _TIMED_ONCE_MS:
            times[name] = [min(ms, first_ms)]
        else:
            times[name], counts[name] = [], min(max(round(_RUN_MS / ms), 2), 200)
    for _, (name, count) in itertools.product(range(_ROUNDS), counts.items()):
        times[name].append(ms_a_call(calls[name][0], count))
    return {name: float(np.median(values)) for name, values in times.items()}


def _peers_calls(
    cell: Cell, operands: list[gl.Array], by_jax: Any
) -> dict[str, tuple[Call, float]]:
    """Run each peer once. Keep those that are right, but not one that is far behind another."""
    calls: dict[str, tuple[Call, float]] = {}
    for title in sorted(peers.installed(), key=["JAX", "PyTorch", "CuPy"].index):
        module = peers.installed()[title].numpy if title == "JAX" else peers.installed()[title]
        function = by_jax if title == "JAX" else OPERATIONS[cell.operation].theirs(title, module)
        theirs = [module.from_dlpack(x) for x in operands]
        best_ms = min((ms for _, ms in calls.values()), default=np.inf)
        try:
            if calls and cell.batch and cell.batch[0] >= 4 * _SAMPLE:
                sample = partial(function, *(x[:_SAMPLE] for x in theirs))
                # Even a sample shows a peer that loops over the batch.
                if min(ms_a_call(sample, 1) for _ in range(2)) > max(2 * best_ms, _RUN_MS):
                    continue
            result, first_ms = _first_call(partial(function, *theirs))
        except Exception as error:  # Each library has its own errors, and its own limits.
            print(f"{cell.job}: {title} raised {str(error)[:100]!r}", file=sys.stderr)
            continue
        if _is_right(cell, result, operands):
            calls[title] = partial(function, *theirs), first_ms
        else:
            print(f"{cell.job}: {title} is wrong.", file=sys.stderr)
    return calls


def _measure(cell: Cell, by_jax: Any) -> Row | None:
    operands = operands_of(cell)
    ours = partial(OPERATIONS[cell.operation].ours, *operands)
    result, first_ms = _first_call(ours)
    if not _is_right(cell, result, operands):
        raise SystemExit(f"{cell.job}: {OURS} is wrong.")
    copy_mib = sum(x.nbytes for x in (*operands, *_parts(result))) / 2**20
    del result
    ms = _median_ms({OURS: (ours, first_ms), **_peers_calls(cell, operands, by_jax)})
    if len(ms) == 1:
        return None
    group = cell.form and f"{cell.operation}, {cell.form}"
    row = Row(cell.target, cell.job, ms, f"{cell.goal}x", group=group, extra_mib=extra_mib(ours))
    is_exempt = cell.operation in ("eigh", "svd") and min(cell.m, cell.n) > _LARGEST_BOUNDED
    most_mib = max(copy_mib, EXTRA_MIB_ALLOWED) + WORKSPACE_BYTES / 2**20
    row.holds = row.speedup >= cell.goal and (is_exempt or row.extra_mib <= most_mib)
    return row


def measure(cells: Sequence[Cell]) -> Iterator[Row]:
    """Measure each cell that some peer gets right."""
    peers.installed()
    with ThreadPoolExecutor() as threads:  # JAX compiles for each shape, which takes most time.
        compiled = list(threads.map(_compiled_by_jax, cells))
    yield from filter(None, map(_measure, cells, compiled))
