"""`gpulinalg demo`: times the demo's problems, and reports their errors."""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from rich.console import Console

import gpulinalg as gl
from gpulinalg._cli import terminal
from gpulinalg._cli.demo_jobs import Job, all_jobs
from gpulinalg._cli.options import device_of

_TIMED_RUNS = 3


def _seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(_TIMED_RUNS):
        gl.synchronize()
        start = time.perf_counter()
        work()
        gl.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def _measure(job: Job, on_gpu: bool) -> dict[str, Any]:
    # This first run also warms up: it compiles kernels and creates handles.
    error = job.error(job.run("auto"))
    seconds = _seconds(partial(job.run, "auto"))
    vendor_seconds = None
    if on_gpu and job.has_methods:
        job.run("vendor")
        vendor_seconds = _seconds(partial(job.run, "vendor"))
    return {
        "name": job.name,
        "size": job.size,
        "seconds": seconds,
        "vendor_seconds": vendor_seconds,
        "error": error,
        "tolerance": job.tolerance,
        "passed": error <= job.tolerance,
    }


def _row(result: dict[str, Any], on_gpu: bool) -> tuple[str, ...]:
    times = [result["seconds"]]
    if on_gpu:
        times.append(result["vendor_seconds"])
    return (
        result["name"],
        result["size"],
        *("" if seconds is None else f"{seconds * 1e3:.3f}" for seconds in times),
        f"{result['error']:.1e}",
        "ok" if result["passed"] else "FAILED",
    )


def run(options: argparse.Namespace) -> bool:
    """Run the demo, and return whether every error was within its tolerance."""
    with device_of(options) as device, Console(stderr=True).status("Running the jobs"):
        on_gpu = device != "cpu"
        results = [_measure(job, on_gpu) for job in all_jobs()]
    passed = all(result["passed"] for result in results)
    if options.json:
        terminal.print_json({**terminal.device_facts(device), "passed": passed, "jobs": results})
    else:
        terminal.say_device(device)
        rows = (_row(result, on_gpu) for result in results)
        headings = ("ms", "Vendor ms", "Error") if on_gpu else ("ms", "Error")
        terminal.print_table(("Job", "Size"), headings, rows)
        terminal.say("Error: the largest difference from NumPy or SciPy, over the largest value.")
    return passed
