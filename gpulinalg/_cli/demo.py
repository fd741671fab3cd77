"""`gpulinalg demo`: times the jobs, and reports them."""

import json
import math
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

import gpulinalg as gl
from gpulinalg._cli.demo_jobs import Job, all_jobs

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
    if on_gpu:
        job.run("vendor")
        vendor_seconds = _seconds(partial(job.run, "vendor"))
    return {
        "name": job.name,
        "size": job.size,
        "seconds": seconds,
        "vendor_seconds": vendor_seconds,
        "error": error if math.isfinite(error) else None,
        "tolerance": job.tolerance,
        "passed": error <= job.tolerance,
    }


def _table(results: list[dict[str, Any]], on_gpu: bool) -> Table:
    table = Table("Job", "Size", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in ("ms", *["Vendor ms"] * on_gpu, "Error", ""):
        table.add_column(heading, justify="right", no_wrap=True)
    for result in results:
        times = [result["seconds"], *[result["vendor_seconds"]] * on_gpu]
        table.add_row(
            result["name"],
            result["size"],
            *(f"{seconds * 1e3:.3f}" for seconds in times),
            "NaN" if result["error"] is None else f"{result['error']:.1e}",
            "[green]ok" if result["passed"] else "[red]FAILED",
        )
    return table


def run(*, as_json: bool) -> bool:
    """Whether every job was within its tolerance."""
    device = gl.current_device()
    on_gpu = device != "cpu"
    console = Console(highlight=False)
    if not as_json:
        console.print(f"Device: {device} ({device.description})\n", markup=False)
    with Console(stderr=True).status("Running the jobs"):
        results = [_measure(job, on_gpu) for job in all_jobs()]
    passed = all(result["passed"] for result in results)
    if as_json:
        report = {"device": str(device), "description": device.description, "passed": passed}
        print(json.dumps({**report, "jobs": results}, indent=2))
    else:
        console.print(_table(results, on_gpu))
        console.print(
            "\nError: the largest difference from NumPy or SciPy, over the largest value."
        )
    return passed
