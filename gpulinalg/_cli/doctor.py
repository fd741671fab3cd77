"""`gpulinalg doctor`: prints the diagnosis. It needs nothing but NumPy to run."""

import argparse
import textwrap
from collections.abc import Iterator
from typing import Any

from gpulinalg._cli import terminal
from gpulinalg._cli.diagnosis import diagnose


def _device_lines(device: dict[str, Any]) -> Iterator[str]:
    facts = [device.get("name", "unknown")]
    if "capability" in device:
        free = f"{device['free_bytes'] / 2**30:.1f} free of " if "free_bytes" in device else ""
        facts += [
            f"compute capability {device['capability']}",
            f"{free}{device['total_bytes'] / 2**30:.1f} GiB",
            f"{device['compute_mode']} compute mode",
        ]
    yield f"{device['device']}: {', '.join(facts)}"
    jobs = (f"{job} {'ok' if passed else 'FAILED'}" for job, passed in device["jobs"].items())
    yield "  " + (", ".join(jobs) if device["usable"] else "NOT USABLE")
    if kernels := device["kernels"]:
        if kernels["passed"]:
            yield f"  {kernels['tried']} of our kernels proved themselves"
        else:
            yield "  Some of our kernels FAILED"


def _entry(subject: str, cause: str, cure: str) -> str:
    """Format a finding. Wrap only between words, so that paths and error names stay searchable."""
    wrapper = textwrap.TextWrapper(96, "", "  ", break_long_words=False, break_on_hyphens=False)
    return f"{wrapper.fill(f'{subject}: {cause}')}\n  {wrapper.fill(f'Cure: {cure}')}"


def _sections(report: dict[str, Any]) -> dict[str, list[str]]:
    driver, software = report["driver"], report["software"].items()
    supported = f", for CUDA {driver['cuda']} and older" if driver["cuda"] else ""
    found = driver["version"] or ("found" if driver["cuda"] else "none in use")
    return {
        "Software": [", ".join(f"{name} {version or 'missing'}" for name, version in software)],
        "Driver": [found + supported],
        "Devices": [
            *(line for device in report["devices"] for line in _device_lines(device)),
            f"The default is {report['device'] or 'not usable'}.",
        ],
        "Libraries": [
            f"{title} {facts['version']}: {facts['path']}" if facts else f"{title}: not loaded"
            for title, facts in report["libraries"].items()
        ],
        "Files loaded": report["files"],
        "Known defects of these versions": [
            _entry(x["routine"], x["defect"], x["cure"]) for x in report["defects"]
        ],
        "Environment": [f"{x['name']}={x['value']!r} {x['effect']}" for x in report["environment"]],
        "Notices": [_entry(**finding) for finding in report["notices"]],
        "Problems": [_entry(**finding) for finding in report["problems"]],
    }


def run(options: argparse.Namespace) -> bool:
    report = diagnose()
    if options.json:
        terminal.print_json(report)
    else:
        for title, lines in _sections(report).items():
            body = textwrap.indent("\n".join(lines or ["None."]), "  ")
            terminal.say(f"{title}\n{body}")
    return bool(report["passed"])
