"""`gpulinalg verify`: a user's own matrices, on the device and on the CPU."""

import argparse
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

import gpulinalg as gl
from gpulinalg._cli import files, terminal
from gpulinalg._cli.options import device_of
from gpulinalg._dtypes import DType, HostArray, check_conversion, compute_type
from gpulinalg._ops.arguments import refusal
from gpulinalg.conformance import oracles
from gpulinalg.conformance._product_cases import as_flagged


@dataclass
class _Run:
    device: str
    method: str
    routine: str
    ratio: float
    difference: float  # from the CPU's result, over its largest value
    passed: bool
    excused: bool = False


@dataclass
class _Findings:
    job: str
    limit: float
    runs: list[_Run]
    notes: list[str]
    overflowed: bool
    condition: float | None = None


def _read(options: argparse.Namespace) -> list[files.Matrix]:
    count, given = len(options.files), {}
    for name in ("shape", "order", "decimal", "key"):
        values = getattr(options, name) or [None]
        if len(values) > count:
            problem = f"--{name} is given {len(values)} times, for {count} file(s)"
            raise refusal("verify", name, len(values), problem, "Give it once a file at most")
        given[name] = values * (count // len(values))
    return [
        files.read(path, files.Hints(shape, order, decimal, key, options.routine == "trtri"))
        for path, shape, order, decimal, key in zip(options.files, *given.values(), strict=True)
    ]


def _working_type(matrices: list[files.Matrix], requested: str | None) -> DType:
    if requested is None:
        return np.result_type(*(compute_type(x.path, x.values.dtype) for x in matrices))
    for matrix in matrices:
        check_conversion(matrix.path, matrix.values.dtype, np.dtype(requested), explicit=True)
    return np.dtype(requested)


def _converted(path: str, values: HostArray, dtype: DType) -> HostArray:
    converted = values.astype(dtype, copy=False)
    if not np.isfinite(converted).all():
        row, column = np.argwhere(~np.isfinite(converted))[0]
        problem = f"row {row + 1}, column {column + 1} holds {values[row, column]}"
        problem += f", which is too large for {dtype}" * bool(np.isfinite(values[row, column]))
        raise refusal(path, "file", path, problem, "No result can be judged with it there")
    return converted


def _run_everywhere(
    device: gl.Device,
    compute: Callable[[str], HostArray],
    ratio: Callable[[HostArray], float],
    limit: float,
) -> tuple[list[_Run], HostArray]:
    """The runs, and the CPU's result. Those that reach the same routine run once."""
    runs: dict[tuple[str, str], _Run] = {}
    on_cpu = None
    for place, method in (("cpu", "vendor"), (str(device), "vendor"), (str(device), "auto")):
        with gl.device(place), gl.profile() as profile:
            result = compute(method)
        on_cpu = result if on_cpu is None else on_cpu
        routine = profile.calls[0].routine
        if (place, routine) in runs:
            runs[place, routine].method = "both" if method == "auto" else method
            continue
        difference = float(abs(result - on_cpu).max() / (abs(on_cpu).max() or 1))
        found = ratio(result)
        runs[place, routine] = _Run(place, method, routine, found, difference, found < limit)
    assert on_cpu is not None
    return list(runs.values())[::-1], on_cpu


def _trtri(device: gl.Device, matrix: files.Matrix, options: argparse.Namespace) -> _Findings:
    lower, unit, values = options.lower, options.unit_diagonal, matrix.values
    n, columns = values.shape
    if n != columns:
        side = math.isqrt(values.size)
        fix = f"If it is a wrapped list, add --shape {side}x{side} and --order"
        fix = fix if side**2 == values.size else "Only a square matrix has an inverse"
        raise refusal(matrix.path, "file", matrix.path, f"the matrix is {n} x {columns}", fix)
    dtype = _working_type([matrix], options.dtype)
    a = _converted(matrix.path, oracles.triangle(values, lower=lower, unit_diagonal=unit), dtype)
    if not a.diagonal().all():
        index = int(np.argmin(a.diagonal() != 0))
        raise gl.SingularMatrixError(
            f"{matrix.path}: the matrix is singular, and has no inverse on any device. Its "
            f"diagonal is zero in row {index + 1} (index {index}).",
            index=index,
        )
    runs, inverse = _run_everywhere(
        device,
        lambda method: gl.trtri(a, lower=lower, unit_diagonal=unit, method=method),
        lambda x: oracles.inverse_ratio(x, a),
        oracles.INVERSE_LIMIT,
    )
    condition = math.prod(float(abs(x).sum(axis=0, dtype=float).max()) for x in (a, inverse))
    names, notes = ("lower", "upper") if lower else ("upper", "lower"), []
    used, other = (np.tril(values, -1), np.triu(values, 1))[:: 1 if lower else -1]
    if other.any() and not used.any():
        notes.append(
            f"The {names[0]} triangle is zero off the diagonal, and the {names[1]} is not. "
            f"Did you mean --{names[1]}, or does the file list columns (--order F)?"
        )
    elif other.any():
        notes.append(f"The {names[1]} triangle is not zero. It was ignored.")
    digits, overflowed = np.finfo(dtype).precision + 1, not np.isfinite(inverse).all()
    if condition * n * np.finfo(dtype).eps >= 1 and not overflowed:
        notes.append(
            f"The condition number is near the limit of {dtype}. The inverse may have few correct "
            "digits on any device, and the ratio cannot show that."
        )
    elif condition > 1e3 and not overflowed:
        lost = round(math.log10(condition))
        notes.append(f"This conditioning can cost any method {lost} of its {digits} digits.")
    for run in runs:
        if run.device != "cpu" and run.method == "vendor" and not run.passed:
            run.excused = run.ratio < condition
            if run.excused:
                notes.append(
                    f"{run.routine} loses digits on ill-conditioned triangles such as this one. "
                    "That is how it works, and no fault of the GPU. Use method='auto'."
                )
    job = f"trtri of the {'unit ' * unit}{names[0]} triangle, n = {n}, in {dtype}"
    return _Findings(job, oracles.INVERSE_LIMIT, runs, notes, overflowed, condition)


def _gemm(
    device: gl.Device, matrices: list[files.Matrix], options: argparse.Namespace
) -> _Findings:
    dtype, flags = _working_type(matrices, options.dtype), (options.transa, options.transb)
    a, b = (
        as_flagged(flag or "N", _converted(matrix.path, matrix.values, dtype))
        for flag, matrix in zip(flags, matrices, strict=True)
    )
    (m, k), (inner, n) = a.shape, b.shape
    if k != inner:
        fits = [f"--trans{x}" for x, fit in zip("ab", (m == inner, n == k), strict=True) if fit]
        fix = f"They would fit with another {' or '.join(fits)}" if fits else f"B needs {k} rows"
        problem = f"A is {m} x {k} and B is {inner} x {n}, so the inner sizes differ"
        raise refusal("verify gemm", "files", (a.shape, b.shape), problem, fix)
    if m * n > files.MOST_ELEMENTS:
        problem = (
            f"the product would be {m} x {n}, past the limit of {files.MOST_ELEMENTS:,} elements"
        )
        raise refusal("verify gemm", "files", (m, n), problem, "Verify a block of it")
    runs, product = _run_everywhere(
        device,
        lambda method: gl.gemm(a, b, method=method),
        lambda result: oracles.product_ratio(result, a, b),
        oracles.PRODUCT_LIMIT,
    )
    job = f"gemm with m = {m}, n = {n}, k = {k}, in {dtype}"
    return _Findings(job, oracles.PRODUCT_LIMIT, runs, [], not np.isfinite(product).all())


def _verdict(findings: _Findings) -> tuple[bool, str]:
    failed = [run for run in findings.runs if not (run.passed or run.excused)]
    if findings.overflowed:
        return False, "FAILED. The result overflows, on the CPU too. Scale the data."
    if failed:
        culprits = " and ".join(f"{run.routine} on {run.device}" for run in failed)
        return False, f"FAILED. The error of {culprits} is past rounding. Run gpulinalg doctor."
    but = ", apart from the vendor's known loss" * any(run.excused for run in findings.runs)
    return True, f"Passed. The results are right to within rounding{but}."


def run(options: argparse.Namespace) -> bool:
    matrices, device = _read(options), device_of(options)
    with np.errstate(all="ignore"):
        if options.routine == "trtri":
            findings = _trtri(device, matrices[0], options)
        else:
            findings = _gemm(device, matrices, options)
    passed, verdict = _verdict(findings)
    inputs: list[dict[str, Any]] = [
        {"path": x.path, "shape": x.values.shape, "dtype": x.values.dtype.name, "notes": x.notes}
        for x in matrices
    ]
    if options.json:
        facts = {**terminal.device_facts(device), "files": inputs, **asdict(findings)}
        terminal.print_json({**facts, "passed": passed, "verdict": verdict})
        return passed
    terminal.say_device(device)
    for matrix in matrices:
        size = " x ".join(map(str, matrix.values.shape))
        terminal.say(
            " ".join([f"Read {matrix.path}: {size}, {matrix.values.dtype}.", *matrix.notes])
        )
    terminal.say(f"Job: {findings.job}")
    terminal.print_table(
        ("Device", "Method", "Routine"),
        ("Error ratio", "Limit", "From CPU"),
        (
            (
                *(run.device, run.method, run.routine),
                *(f"{run.ratio:.3g}", f"{findings.limit:g}", f"{run.difference:.1e}"),
                "ok" if run.passed else "note" if run.excused else "FAILED",
            )
            for run in findings.runs
        ),
    )
    if findings.condition is not None:
        terminal.say(f"Condition number (1-norm): {findings.condition:.3g}")
    for note in findings.notes:
        terminal.say(f"Note: {note}")
    terminal.say(verdict)
    return passed
