"""The benchmark's tables."""

import statistics
from collections import defaultdict

from rich import box
from rich.console import Console
from rich.table import Table

from benchmark.machine import Machine
from benchmark.timing import OURS, Row


def _optional(value: float | None, spec: str) -> str:
    return "" if value is None else format(value, spec)


def _row_table(rows: list[Row]) -> Table:
    names = list(dict.fromkeys([OURS, *(name for row in rows for name in row.ms)]))
    headings = ["", "Job", *names, "Speed-up", "Of copy", "Extra MiB", "Target", "Holds"]
    table = Table(*headings, box=box.MARKDOWN)
    for row in rows:
        table.add_row(
            row.target,
            row.job,
            *(_optional(row.ms.get(name), "#.4g") for name in names),
            f"{row.speedup:.2f}x",
            _optional(row.copy_fraction, ".0%"),
            _optional(row.extra_mib, ".0f"),
            row.goal,
            "yes" if row.holds else "NO",
        )
    return table


def _spread(values: list[float], spec: str) -> str:
    return " / ".join(format(f(values), spec) for f in (min, statistics.median, max))


def _group_table(rows: list[Row]) -> Table:
    groups = defaultdict(list)
    for row in rows:
        groups[row.target, row.group].append(row)
    headings = ["", "Jobs", "Speed-up", "Of copy", "Extra MiB", "Target", "Hold"]
    table = Table(*headings, box=box.MARKDOWN, caption="least / median / most")
    for (target, group), members in groups.items():
        table.add_row(
            target,
            group,
            _spread([row.speedup for row in members], ".2f"),
            _spread([row.copy_fraction or 0 for row in members], ".0%")
            if members[0].copy_fraction
            else "",
            _optional(members[0].extra_mib and max(row.extra_mib or 0 for row in members), ".0f"),
            members[0].goal,
            f"{sum(row.holds for row in members)} of {len(members)}",
        )
    return table


def show(machine: Machine, rows: list[Row]) -> None:
    console = Console(width=260, highlight=False, markup=False)
    versions = ", ".join(f"{name} {version}" for name, version in machine.versions.items())
    console.print(f"{machine.gpu}; {versions}")
    console.print(
        f"Ceilings: device copy {machine.copy_gb_per_s:,.0f} GB/s (read plus written), "
        f"dgemm {machine.dgemm_tflop_per_s:.1f} TFLOP/s. Times are in ms."
    )
    grouped = [row for row in rows if row.group]
    if single := [row for row in rows if not row.group]:
        console.print(_row_table(single))
    if grouped:
        console.print(_group_table(grouped))
    if short := [row for row in grouped if not row.holds]:
        console.print("Short of the target:")
        console.print(_row_table(short))
