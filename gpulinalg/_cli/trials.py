"""Runs a user's matrices by every method, and judges the results against the CPU's."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

import gpulinalg as gl
from gpulinalg._base.dtypes import HostArray
from gpulinalg.conformance import oracles
from gpulinalg.conformance._engine.rounding import vendors_allowance

# Two correct inverses may differ by this many times the matrix's measured sensitivity.
_SENSITIVITY_MARGIN = 1000


@dataclass
class Run:
    device: str
    method: str
    routine: str = ""
    ratio: float = math.nan
    difference: float = math.nan  # from the CPU's result, over its largest value
    problem: str = ""  # empty if it passed
    excused: bool = False


@dataclass
class Findings:
    limit: float
    runs: list[Run] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    condition: float | None = None
    overflowed: bool = False


def _difference(result: HostArray, reference: HostArray) -> float:
    return float(abs(result - reference).max() / (abs(reference).max() or 1))


def _results(
    findings: Findings, device: gl.Device, compute: Callable[[str], HostArray]
) -> Iterator[tuple[Run, HostArray]]:
    """Yield each run and its result, the CPU's first. Skip a method that repeats a routine."""
    reference = None
    for place, method in (("cpu", "vendor"), (str(device), "auto"), (str(device), "vendor")):
        run = Run(place, method)
        try:
            with gl.device(place), gl.profile() as profile:
                result = compute(method)
        except (gl.DeviceError, gl.LibraryError) as error:
            run.problem = f"{method!r} on {place} failed: {error}"
            findings.runs.append(run)
            continue
        run.routine = profile.calls[0].routine
        if not any((x.device, x.routine) == (run.device, run.routine) for x in findings.runs):
            reference = result if reference is None else reference
            findings.overflowed = not np.isfinite(reference).all()
            run.difference = _difference(result, reference)
            findings.runs.append(run)
            yield run, result


def _judge(run: Run, ratio: float, limit: float, too_far: bool) -> None:
    run.ratio = ratio
    if not ratio < limit:
        run.problem = f"The error of {run.routine} on {run.device} is past rounding."
    elif too_far:
        run.problem = f"{run.routine} on {run.device} is too far from the CPU's result."


def product(device: gl.Device, a: HostArray, b: HostArray) -> Findings:
    findings = Findings(oracles.PRODUCT_LIMIT)
    for run, result in _results(findings, device, lambda method: gl.gemm(a, b, method=method)):
        # The worst-case bound of a very long sum allows any error, so also try a tighter one.
        too_far = run.difference > 0.1 and oracles.product_ratio(result, a, b, random_data=True) > 1
        _judge(run, oracles.product_ratio(result, a, b), findings.limit, too_far)
    return findings


def _sensitivity(a: HostArray, x: HostArray, lower: bool) -> float:
    """Measure how much the inverse moves when each element moves by its rounding error."""
    eps = np.finfo(a.dtype).eps
    signs = np.random.default_rng(0).integers(0, 2, a.shape, np.int8) * 2 - 1
    with gl.device("cpu"):
        moved = gl.trtri(a + a * signs * eps, lower=lower, method="vendor")
    return max(_difference(moved, x), float(eps))


def inverse(device: gl.Device, a: HostArray, lower: bool, unit: bool) -> Findings:
    findings = Findings(oracles.INVERSE_LIMIT)
    sensitivity = condition = math.nan

    def compute(method: str) -> HostArray:
        result: HostArray = gl.trtri(a, lower=lower, unit_diagonal=unit, method=method)
        return result

    for run, x in _results(findings, device, compute):
        if run is findings.runs[0] and not findings.overflowed:
            condition = math.prod(float(abs(m).sum(axis=0, dtype=float).max()) for m in (a, x))
            findings.condition, sensitivity = condition, _sensitivity(a, x, lower)
        too_far = run.difference > _SENSITIVITY_MARGIN * sensitivity
        _judge(run, oracles.inverse_ratio(x, a), findings.limit, too_far)
        if run.problem and run.device != "cpu" and run.method == "vendor":
            allowance = min(vendors_allowance(len(a), a.dtype), condition / _SENSITIVITY_MARGIN)
            run.excused = run.ratio < allowance and run.difference < 0.01
        if run.excused:
            run.problem = ""
            findings.notes.append(
                f"{run.routine} loses digits on ill-conditioned triangles such as this one. "
                "That is how it works, and no fault of the GPU. Use method='auto'."
            )
    if _SENSITIVITY_MARGIN * sensitivity > 1:
        findings.notes.append(
            f"The matrix is too ill conditioned for {a.dtype}: rounding it moves its inverse by "
            f"{sensitivity:.0e}. Few digits mean anything, so a pass here proves little."
        )
    elif sensitivity > 100 * np.finfo(a.dtype).eps:
        digits = math.floor(-math.log10(sensitivity))
        findings.notes.append(f"Rounding this matrix leaves about {digits} digits of its inverse.")
    return findings
