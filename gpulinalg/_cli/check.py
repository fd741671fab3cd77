"""`gpulinalg check`: runs the conformance kit, and prints a row for each routine and type."""

import argparse
import shlex
from collections.abc import Callable
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

from hypothesis.configuration import set_hypothesis_home_dir
from rich.console import Console
from rich.progress import Progress

import gpulinalg as gl
from gpulinalg import conformance
from gpulinalg._base.dtypes import BLAS_TYPES
from gpulinalg._cli import terminal
from gpulinalg._cli.options import EXAMPLES, FULL_ROWS, device_of
from gpulinalg._ops.checks.arguments import refusal
from gpulinalg._runtime import backend_for
from gpulinalg.conformance._engine import routines
from gpulinalg.conformance._subjects.implementations import offers


def _routine_names(options: argparse.Namespace) -> list[str]:
    known, against = conformance.routines(), options.against
    if options.routines:
        listed = ",".join(options.routines).lower().split(",")
        return list(dict.fromkeys(filter(None, map(str.strip, listed))))
    if against is None or ":" not in against:
        return [name for name in known if against is None or offers(against, name)]
    function = against.rpartition(":")[2].rpartition(".")[2]
    if function not in known:
        problem = f"the name {function!r} does not say which routine it is"
        raise refusal("check", "--routines", None, problem, "Add --routines, as in --routines gemm")
    return [function]


def _plan(options: argparse.Namespace) -> list[tuple[str, str]]:
    plan = [
        (routine, dtype.name)
        for routine in _routine_names(options)
        for dtype in routines.named("check", routine).dtypes
        if not options.dtypes or dtype.name in options.dtypes
    ]
    if not plan:
        problem = "no chosen routine has a chosen type"
        raise refusal("check", "--dtypes", None, problem, "Leave --dtypes out")
    return plan


def _row(
    routine: str, dtype: str, options: argparse.Namespace, count: int, advance: Callable[[], None]
) -> dict[str, Any]:
    against = options.against
    report = conformance.check(
        routine,
        None if against is None else conformance.find_implementation(against, routine),
        max_examples=count,
        seed=options.seed,
        dtypes=dtype,
        strict=None if options.strict is None else options.strict or True,
        matrices_only=options.matrices_only,
        skip_empty=options.skip_empty,
        method=options.method,
        on_case=advance,
    )
    failure: dict[str, str | None] | None = None
    if report.failure:
        failure = {"reason": report.failure.reason, "case": str(report.failure.case)}
        try:
            failure["script"] = str(report.failure.save(options.save))
        except OSError as error:
            failure["script"] = None
            report.notes.append(f"The failure was not saved ({error}). Choose a folder by --save.")
    facts = ("routine", "passed", "examples", "worst_ratio", "limit", "notes")
    return {**{name: getattr(report, name) for name in facts}, "dtype": dtype, "failure": failure}


def _device_is_lost() -> bool:
    try:
        gl.synchronize()
    except gl.DeviceError:
        return True
    return False


def _rows(plan: list[tuple[str, str]], options: argparse.Namespace) -> list[dict[str, Any]]:
    share = 1 if options.effort == "thorough" else min(FULL_ROWS / len(plan), 1)
    count = options.examples or round(EXAMPLES[options.effort] * share)
    rows: list[dict[str, Any]] = []
    console = Console(stderr=True)
    bar = Progress(console=console, transient=True, disable=not console.is_terminal)
    # Keep the checked code's output out of the report, and hypothesis's files out of this folder.
    with terminal.output_to_stderr(), bar, TemporaryDirectory() as scratch:
        set_hypothesis_home_dir(scratch)
        task = bar.add_task("", total=count * len(plan))
        try:
            for routine, dtype in plan:
                bar.update(
                    task, description=f"{routine:21} {dtype:10}", completed=count * len(rows)
                )
                rows.append(_row(routine, dtype, options, count, partial(bar.advance, task)))
                if not rows[-1]["passed"] and _device_is_lost():
                    break
        finally:
            set_hypothesis_home_dir(None)
    return rows


def _prove_kernels(options: argparse.Namespace) -> dict[str, Any] | None:
    """Compile and test every kernel variant. That is slow, so skip it for chosen routines."""
    if options.against or options.routines:
        return None
    dtypes = [dtype for dtype in BLAS_TYPES if not options.dtypes or dtype.name in options.dtypes]
    with Console(stderr=True).status("Compiling and proving the kernels"):
        tried, obstacles = backend_for(None).prove_kernels(dtypes, every_path=True)
    failures = [{"cause": cause, "cure": cure} for cause, cure in obstacles]
    return {"tried": tried, "failures": failures}


def _print_kernels(kernels: dict[str, Any]) -> None:
    tried, failures = kernels["tried"], kernels["failures"]
    if failures:
        terminal.say(f"Kernels: FAILED, with {len(failures)} problem(s) in {tried} variants")
    elif tried:
        terminal.say(f"Kernels: all {tried} variants proved themselves")
    for failure in failures:
        terminal.say(f"  {failure['cause']}\n  {failure['cure']}")


def _print(rows: list[dict[str, Any]], not_run: int) -> None:
    terminal.print_table(
        ("Routine", "Type"),
        ("Cases", "Worst ratio", "Limit"),
        (
            (
                row["routine"],
                row["dtype"],
                str(row["examples"]),
                f"{row['worst_ratio']:.3g}",
                f"{row['limit']:g}",
                "ok" if row["passed"] else "FAILED",
            )
            for row in rows
        ),
    )
    for row in rows:
        title = f"{row['routine']}, {row['dtype']}"
        failure = row["failure"]
        if failure:
            terminal.say(f"{title}: {failure['reason']}\n{failure['case']}")
            if failure["script"]:
                terminal.say(f"To reproduce it: python {shlex.quote(failure['script'])}")
        for note in row["notes"]:
            terminal.say(f"Note on {title}: {note}")
        if failure or row["notes"]:
            terminal.say()
    if not_run:
        terminal.say(f"The GPU faulted, so {not_run} more row(s) could not run in this process.")
    failed = sum(not row["passed"] for row in rows)
    cases = sum(row["examples"] for row in rows)
    terminal.say(f"{failed} of {len(rows)} FAILED." if failed else f"All {cases:,} cases passed.")


def run(options: argparse.Namespace) -> bool:
    plan = _plan(options)
    with gl.device("cpu") if options.against == "scipy" else device_of(options) as device:
        subject = options.against or f"gpulinalg {gl.__version__}, method {options.method}"
        kernels = _prove_kernels(options)
        rows = _rows(plan, options)
        if kernels and not _device_is_lost():  # The cases may have met other variants that fail.
            kernels = _prove_kernels(options)
    kernels_failed = bool(kernels and kernels["failures"])
    passed = all(row["passed"] for row in rows) and not kernels_failed
    if ":" in subject:
        subject += ", which chooses its own device"
    if options.json:
        facts = {"implementation": options.against or "gpulinalg", "seed": options.seed}
        not_run = [{"routine": name, "dtype": dtype} for name, dtype in plan[len(rows) :]]
        results = {"passed": passed, "kernels": kernels, "results": rows, "not_run": not_run}
        terminal.print_json({**terminal.device_facts(device), **facts, **results})
    else:
        terminal.say_device(device)
        terminal.say(f"Checked: {subject}, with seed {options.seed}")
        _print(rows, len(plan) - len(rows))
        if kernels:
            _print_kernels(kernels)
    return passed
