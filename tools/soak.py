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
    device, started = gl.current_device(), time.perf_counter()
    readings: list[dict[str, float]] = []
    while Soak.done.total() < options.operations:
        seeded = hypothesis.seed(f"{options.seed}, round {len(readings)}")(Soak)
        run_state_machine_as_test(seeded, settings=_ROUND)
        readings.append(gauges.read())
    seconds, peaks = time.perf_counter() - started, gauges.peaks(readings)
    risen = [name for name, (a, b) in peaks.items() if b - a > gauges.ALLOWED_RISE[name]]
    if options.json:
        figures = {"device": device.description, "seconds": seconds, "operations": Soak.done}
        options.json.write_text(json.dumps({**figures, "readings": readings}, indent=1))
    print(
        f"{Soak.done.total():,} operations on {device} ({device.description}) in {seconds:.0f} s "
        f"and {len(readings)} rounds, with no wrong result."
    )
    print(", ".join(f"{kind} {count:,}" for kind, count in Soak.done.most_common()))
    for name, (early, late) in peaks.items():
        print(f"{name}: from {early:.2f} to {late:.2f} MiB{', which is a leak' * (name in risen)}")
    return int(bool(risen))


if __name__ == "__main__":
    sys.exit(main())
