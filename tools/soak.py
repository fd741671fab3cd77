"""Run generated operations on eight threads beside a NumPy model, and watch the memory.

Exit status: 0 if every result is right and memory stays flat, 1 if not, 2 for bad usage.
"""

import argparse
import json
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import hypothesis
from hypothesis.stateful import run_state_machine_as_test
from soaking import gauges
from soaking.machine import Soak

import gpulinalg as gl

# A round is short, since hypothesis remembers all that it has drawn in one.
_ROUND = hypothesis.settings(
    max_examples=4,
    stateful_step_count=200,
    database=None,
    deadline=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--operations", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every figure here")
    options = parser.parse_args()
    if options.operations < 1:
        parser.error("--operations must be 1 or more")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"there is no folder {options.json.parent}")
    gauges.keep_no_freed_host_memory()
    device, started = gl.current_device(), time.perf_counter()
    readings: list[dict[str, float]] = []
    while Soak.done.total() < options.operations:
        seeded = hypothesis.seed(f"{options.seed}, round {len(readings)}")(Soak)
        run_state_machine_as_test(seeded, settings=_ROUND)
        readings.append(gauges.read())
        print(f"{Soak.done.total():,} after {time.perf_counter() - started:.0f} s", file=sys.stderr)
        if options.json:  # After each round, so that a run that is cut short keeps its readings.
            figures = {"device": device.description, "operations": Soak.done, "readings": readings}
            options.json.write_text(json.dumps(figures, indent=1))
    seconds, peaks = time.perf_counter() - started, gauges.peaks(readings)
    unjudged = gauges.WARMING if Soak.done.total() < 4 * gauges.WARM_UP else ()
    risen = [
        name
        for name, (early, late) in peaks.items()
        if late - early > gauges.ALLOWED_RISE[name] and name not in unjudged
    ]
    print(
        f"{Soak.done.total():,} operations on {device} ({device.description}) in {seconds:.0f} s "
        f"and {len(readings)} rounds, with no wrong result."
    )
    print(", ".join(f"{kind} {count:,}" for kind, count in Soak.done.most_common()))
    for name, (early, late) in peaks.items():
        verdict = "too short a run to judge" if name in unjudged else "flat"
        print(
            f"{name}: from {early:.2f} to {late:.2f} MiB: {'a leak' if name in risen else verdict}"
        )
    return int(bool(risen))


if __name__ == "__main__":
    sys.exit(main())
