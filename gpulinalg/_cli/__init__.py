"""The command line. Exit status: 0 fine, 1 a check failed, 2 bad usage or input."""

import importlib
import io
import os
import sys
import warnings
from collections.abc import Sequence

import gpulinalg as gl
from gpulinalg._cli import options, terminal


def main(arguments: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    chosen = options.parse(sys.argv[1:] if arguments is None else arguments)
    # Import only the chosen command, so that doctor runs even if the others' imports are broken.
    command = importlib.import_module(f"gpulinalg._cli.{chosen.command}")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: terminal.complain(str(message))
            return 0 if command.run(chosen) else 1
    except (gl.Error, MemoryError) as error:
        message = str(error) or "The host is out of memory."
        if chosen.json:
            terminal.print_json({"error": type(error).__name__, "message": message})
        terminal.complain(f"gpulinalg: {message}")
        usage = (gl.ArgumentError, gl.DTypeError, gl.DeviceError, gl.SingularMatrixError)
        return 2 if isinstance(error, usage) else 1
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
