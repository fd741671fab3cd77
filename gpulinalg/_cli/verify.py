"""`gpulinalg verify`: reads a user's files, runs trials.py on them, and prints the report."""

import argparse
import math
from dataclasses import asdict

import numpy as np

import gpulinalg as gl
from gpulinalg._base.dtypes import (
    BLAS_TYPES,
    DType,
    HostArray,
    check_conversion,
    compute_type,
    native,
)
from gpulinalg._cli import files, terminal, trials
from gpulinalg._cli.options import device_of
from gpulinalg._ops.checks.arguments import refusal
from gpulinalg.conformance import oracles
from gpulinalg.conformance._engine.buffers import as_flagged


def _read(options: argparse.Namespace, path: str, which: str) -> files.Matrix:
    hints = {}
    for name in set(files.Hints._fields) - {"square"}:
        own = getattr(options, f"{name}_{which}", None)
        hints[name] = getattr(options, name) if own is None else own
    return files.read(path, files.Hints(**hints, square=options.routine == "trtri"))


def _working_type(matrices: list[files.Matrix], requested: str | None) -> DType:
    for path, values, _ in matrices:
        if requested:
            check_conversion(path, values.dtype, np.dtype(requested), explicit=True)
        elif values.dtype.kind in "fc" and native(values.dtype) not in BLAS_TYPES:
            raise gl.DTypeError(f"{path}: it holds {values.dtype}. Choose a type with --dtype.")
    return np.dtype(
        requested or np.result_type(*(compute_type("", x.values.dtype) for x in matrices))
    )


def _converted(path: str, values: HostArray, dtype: DType) -> HostArray:
    converted = values.astype(dtype, copy=False)
    if not np.isfinite(converted).all():
        row, column = np.argwhere(~np.isfinite(converted))[0]
        problem = f"row {row + 1}, column {column + 1} holds {values[row, column]}"
        if np.isfinite(values[row, column]):
            problem += f", which is too large for {dtype}"
        raise refusal(path, "file", path, problem, "No result can be judged with it there")
    return converted


def _not_square(matrix: files.Matrix) -> Exception:
    rows, columns = matrix.values.shape
    size = matrix.values.size
    side, packed = math.isqrt(size), math.isqrt(2 * size)
    fix = "Only a square matrix has an inverse"
    if side**2 == size:
        fix = f"If it is a wrapped list, add --shape {side}x{side} and --order"
    elif min(rows, columns) == 1 and packed * (packed + 1) == 2 * size:
        fix = f"If it is a packed triangle with n = {packed}, save it in full"
    elif columns == 2 * rows:
        fix = "If those are real and imaginary parts, write them as (re,im)"
    elif abs(rows - columns) == 1:
        fix = "If a header or an index was read, add --skip-rows or --skip-columns"
        fix += ". Delete any totals, and fill any empty column"
    elif columns == 3:
        fix = "If each line is a row, a column and a value, add a Matrix Market header"
    return refusal(matrix.path, "file", matrix.path, f"the matrix is {rows} x {columns}", fix)


def _trtri(matrix: files.Matrix, options: argparse.Namespace) -> tuple[str, trials.Findings]:
    lower, unit, values = options.lower, options.unit_diagonal, matrix.values
    if values.shape[0] != values.shape[1]:
        raise _not_square(matrix)
    dtype = _working_type([matrix], options.dtype)
    a = _converted(matrix.path, oracles.triangle(values, lower=lower, unit_diagonal=unit), dtype)
    if not a.diagonal().all():
        index = int(np.argmin(a.diagonal() != 0))
        zero = f"underflows in {dtype}" if values[index, index] else "is zero"
        raise gl.SingularMatrixError(
            f"{matrix.path}: the matrix is singular, and has no inverse on any device. Its "
            f"diagonal {zero} in row {index + 1} (index {index}).",
            index=index,
        )
    findings = trials.inverse(device_of(options), a, lower, unit)
    own, other = ("lower", "upper") if lower else ("upper", "lower")
    below, above = (np.nan_to_num(np.tril(x, -1)).any() for x in (values, values.T))
    used, ignored = (below, above) if lower else (above, below)
    if ignored and not used:
        note = f"The {own} triangle is only a diagonal. Did you mean --{other}?"
        findings.notes.insert(0, note)
    elif ignored:
        findings.notes.append(f"The {other} triangle is not zero. It was ignored.")
    kind = f"unit {own}" if unit else own
    return f"trtri of the {kind} triangle, n = {len(a)}, in {dtype}", findings


def _gemm(matrices: list[files.Matrix], options: argparse.Namespace) -> tuple[str, trials.Findings]:
    dtype = _working_type(matrices, options.dtype)
    flags = options.transa, options.transb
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
    if m * n > files.MAX_ELEMENTS:
        problem = (
            f"the product would be {m} x {n}, past the limit of {files.MAX_ELEMENTS:,} elements"
        )
        raise refusal("verify gemm", "files", (m, n), problem, "Verify a block of it")
    job = f"gemm with m = {m}, n = {n}, k = {k}, in {dtype}"
    return job, trials.product(device_of(options), a, b)


def _verdict(findings: trials.Findings, device: gl.Device) -> tuple[bool, str]:
    if findings.overflowed:
        return False, "FAILED. The result overflows its type, on the CPU too."
    if problems := [run.problem for run in findings.runs if run.problem]:
        return False, f"FAILED. {' '.join(problems)} Run gpulinalg doctor."
    excused = any(run.excused for run in findings.runs)
    but = ", apart from the vendor's known loss" if excused else ""
    alone = " No GPU was tested." if device == "cpu" else ""
    return True, f"Passed. The results are right to within rounding{but}.{alone}"


def _say_read(matrix: files.Matrix) -> None:
    """Print a matrix's shape and corners, which show most ways of misreading a file."""
    values = matrix.values
    terminal.say(f"Read {matrix.path}: {len(values)} x {values.shape[1]}, {values.dtype}")
    top, bottom = (f"{values[row, 0]:.6g} ... {values[row, -1]:.6g}" for row in (0, -1))
    for line in (f"The first row is {top}, and the last {bottom}.", *matrix.notes):
        terminal.say(f"  {line}")


def _row(run: trials.Run, limit: float) -> tuple[str, ...]:
    if run.problem:
        verdict = "FAILED"
    elif run.excused:
        verdict = "note"
    else:
        verdict = "ok"
    figures = f"{run.ratio:.3g}", f"{limit:g}", f"{run.difference:.1e}"
    return run.device, run.method, run.routine, *figures, verdict


def run(options: argparse.Namespace) -> bool:
    matrices = [_read(options, *file) for file in zip(options.files, "ab", strict=False)]
    with np.errstate(all="ignore"):
        is_trtri = options.routine == "trtri"
        job, findings = _trtri(matrices[0], options) if is_trtri else _gemm(matrices, options)
    device = device_of(options)
    passed, verdict = _verdict(findings, device)
    if options.json:
        inputs = [
            {"path": path, "shape": values.shape, "dtype": values.dtype.name, "notes": notes}
            for path, values, notes in matrices
        ]
        facts = {**terminal.device_facts(device), "routine": options.routine, "job": job}
        results = {**asdict(findings), "passed": passed, "verdict": verdict}
        terminal.print_json({**facts, "files": inputs, **results})
        return passed
    terminal.say_device(device)
    for matrix in matrices:
        _say_read(matrix)
    terminal.say(f"Job: {job}")
    terminal.print_table(
        ("Device", "Method", "Routine"),
        ("Error ratio", "Limit", "From CPU"),
        (_row(run, findings.limit) for run in findings.runs),
    )
    if findings.condition is not None:
        terminal.say(f"Condition number (1-norm): {findings.condition:.3g}")
    for note in findings.notes:
        terminal.say(f"Note: {note}")
    terminal.say(verdict)
    return passed
