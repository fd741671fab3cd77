"""The command line. Exit status: 0 fine, 1 a check failed, 2 bad usage or input."""

import argparse
import json
import sys
import warnings
from collections.abc import Sequence

import gpulinalg as gl


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="gpulinalg", description="Dense linear algebra on NVIDIA GPUs."
    )
    parser.add_argument("--version", action="version", version=f"gpulinalg {gl.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    summary = "run real jobs, and print each one's time and its error against NumPy or SciPy"
    demo = commands.add_parser("demo", help=summary, description=summary)
    demo.add_argument("--device", help="cpu, cuda or cuda:N (default: the first usable GPU)")
    demo.add_argument("--json", action="store_true", help="print JSON instead of a table")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    from gpulinalg._cli import demo

    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(message, file=sys.stderr)
            with gl.current_device() if options.device is None else gl.device(options.device):
                return 0 if demo.run(as_json=options.json) else 1
    except gl.Error as error:
        if options.json:
            print(json.dumps({"error": type(error).__name__, "message": str(error)}))
        print(f"gpulinalg: {error}", file=sys.stderr)
        return 2 if isinstance(error, (gl.ArgumentError, gl.DeviceError)) else 1
    except KeyboardInterrupt:
        return 130
