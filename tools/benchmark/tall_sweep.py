"""Both tall forms over widths, types, orders, slices and scalars, beside method="vendor"."""

import itertools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np

import gpulinalg as gl
from benchmark.machine import EXTRA_MIB_ALLOWED, Machine, extra_mib
from benchmark.timing import OURS, Call, Race, Row

# The least for which the bandwidth target applies, and so the hardest.
BYTES_MOVED = 256_000_000
COPY_FRACTION, VENDOR_RATIO = 0.80, 0.95
INNER, APPLY, UPDATE = FORMS = "X.H @ Y", "X @ S", "Y - X @ S"
SHORT_HEIGHTS = (16_384, 50_001, 200_000)


class Case(NamedTuple):
    form: str
    dtype: str
    p: int
    q: int
    orders: str  # of X and of Y
    sliced: bool = False
    short_rows: int = 0

    @property
    def row_bytes(self) -> int:
        return (self.p + self.q * (2 if self.form == UPDATE else 1)) * np.dtype(self.dtype).itemsize

    @property
    def rows(self) -> int:
        return self.short_rows or -(-BYTES_MOVED // self.row_bytes)


def cases() -> Iterator[Case]:
    for form, orders in itertools.product(FORMS, ("CC", "FF")):
        for dtype, widest in (("float64", 32), ("complex128", 16)):
            for width in range(1, widest + 1):
                yield Case(form, dtype, width, width, orders)
            for p, q in ((1, widest), (widest, 1), (3, 13), (widest - 1, 6)):
                yield Case(form, dtype, p, q, orders)
            for p, q in itertools.permutations((widest, widest // 2 + 1)):
                yield Case(form, dtype, p, q, orders)
            for width in (3, 8, widest - 1):
                yield Case(form, dtype, width, width, orders[0] + "CF".replace(orders[0], ""))
            for width in (1, 2, 4, 7, 8, 13, 16, 24, 31, 32):
                if width <= widest:
                    yield Case(form, dtype, width, width, orders, sliced=True)
            for width, rows in itertools.product((1, 8, widest), SHORT_HEIGHTS):
                yield Case(form, dtype, width, width, orders, short_rows=rows)
        for dtype, width in itertools.product(("float32", "complex64"), (1, 2, 3, 7, 8, 12, 16)):
            yield Case(form, dtype, width, width, orders)
        for width in (17, 24, 31, 32):
            yield Case(form, "float32", width, width, orders)


class Operands:
    """Carves every case's arrays out of three blocks of random numbers."""

    def __init__(self) -> None:
        values = np.random.default_rng(2).standard_normal(1 << 24)
        self._blocks = {}
        for dtype in ("float64", "complex128", "float32", "complex64"):
            chunk = values.astype(np.finfo(dtype).dtype).view(dtype)
            repeats = -(-3 * BYTES_MOVED // chunk.nbytes)
            self._blocks[dtype] = [
                gl.full((repeats, len(chunk)), np.roll(chunk, shift), dtype).reshape(-1)
                for shift in (0, 12345, 987654)
            ]

    def flat(self, dtype: str, which: int, size: int) -> gl.Array:
        return self._blocks[dtype][which][:size]

    def matrix(self, case: Case, which: int, rows: int, width: int, order: str = "C") -> gl.Array:
        flat = self.flat(case.dtype, which, rows * width)
        return flat.reshape(rows, width) if order == "C" else flat.reshape(width, rows).T

    def tall(self, case: Case, which: int, width: int) -> gl.Array:
        """Return a tall operand. A slice omits a wider array's first column and last two."""
        whole = self.matrix(case, which, case.rows, width + 3 * case.sliced, case.orders[which > 0])
        return whole[:, 1:-2] if case.sliced else whole

    def call(self, case: Case, method: str) -> Call:
        x = self.tall(case, 0, case.p)
        if case.form == INNER:
            return partial(gl.gemm, x.H, self.tall(case, 1, case.q), method=method)
        s, y = self.matrix(case, 1, case.p, case.q), self.tall(case, 2, case.q)
        alpha, beta = (-1, 1) if case.form == UPDATE else (1, 0)
        return partial(gl.gemm, x, s, alpha=alpha, beta=beta, out=y, method=method)

    def check(self, case: Case) -> None:
        """Against the vendor's result from the same start, through a random vector if tall."""
        results = []
        for method in ("auto", "vendor"):
            if case.form != INNER:
                self.tall(case, 2, case.q)[...] = self.tall(case, 1, case.q)
            result = self.call(case, method)()
            if case.form != INNER:
                result = gl.gemm(self.matrix(case, 0, 1, case.rows), result, method="vendor")
            results.append(result.get())
        error = abs(results[0] - results[1]).max() / abs(results[1]).max()
        if not error < np.finfo(case.dtype).eps ** 0.5 * 10:
            raise SystemExit(f"{case}: wrong by {error:.1e}.")


class UnsetOperands(Operands):
    """For compiling on many threads, which would take turns at shared arrays."""

    def __init__(self) -> None:
        pass

    def flat(self, dtype: str, which: int, size: int) -> gl.Array:
        return gl.empty(size, dtype)


def sweep(machine: Machine) -> Iterator[Row]:
    operands, device = Operands(), gl.current_device()

    def compile_kernel(case: Case) -> None:
        with device:
            UnsetOperands().call(case, "auto")()

    with ThreadPoolExecutor() as threads:
        list(threads.map(compile_kernel, cases()))
    gl.free_unused_memory()
    races = {}
    for case in cases():
        operands.check(case)
        methods = {OURS: "auto", "cuBLAS": "vendor"}
        races[case] = Race({name: operands.call(case, method) for name, method in methods.items()})
    # A machine can slow for a second or so, which must not take all the rounds of one case.
    for _, race in itertools.product(range(5), races.values()):
        race.run_round()
    for case, race in races.items():
        kind = "short" if case.short_rows else "slices" if case.sliced else "contiguous"
        job = (
            f"{case.form}, {case.dtype}, {case.rows} x {case.p} and {case.q}, {case.orders}, {kind}"
        )
        row = Row("tall-sweep", job, race.median_ms(), f"{VENDOR_RATIO}x")
        row.group = f"{case.form}, {case.dtype}, {kind}"
        row.copy_fraction = machine.copy_fraction(case.rows * case.row_bytes, row.ms[OURS])
        row.extra_mib = extra_mib(operands.call(case, "auto"))
        row.holds = row.speedup >= VENDOR_RATIO and row.extra_mib <= EXTRA_MIB_ALLOWED
        if kind == "contiguous" and case.dtype in ("float64", "complex128"):
            row.goal += f" and {COPY_FRACTION:.0%}"
            row.holds = row.holds and row.copy_fraction >= COPY_FRACTION
        yield row
