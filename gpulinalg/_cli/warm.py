"""`gpulinalg warm`: compiles and proves the common kernels, and leaves them in the disk cache."""

import argparse
import time
from collections.abc import Callable
from contextlib import ExitStack

import numpy as np

from gpulinalg._backends import selection
from gpulinalg._backends.seam.protocol import KernelReport
from gpulinalg._base import progress
from gpulinalg._base.dtypes import BLAS_TYPES
from gpulinalg._cli import terminal
from gpulinalg._cli.options import device_of


def _warm(options: argparse.Namespace) -> KernelReport:
    dtypes = [np.dtype(name) for name in dict.fromkeys(options.dtypes or BLAS_TYPES)]
    update: Callable[[int, str], None] | None = None

    def report(done: int, total: int) -> None:
        nonlocal update
        if update is None and progress.has_viewer():
            update = shown.enter_context(progress.bar("Compiling", total))
        if update:
            update(done, "kernels")

    with ExitStack() as shown:
        return selection.current().warm(dtypes, report)


def run(options: argparse.Namespace) -> bool:
    started = time.perf_counter()
    with (device := device_of(options)):
        tried, obstacles = _warm(options)
    seconds = time.perf_counter() - started
    if options.json:
        problems = [{"cause": cause, "cure": cure} for cause, cure in obstacles]
        facts = {
            "kernels": tried,
            "seconds": seconds,
            "problems": problems,
            "passed": not obstacles,
        }
        terminal.print_json({**terminal.device_facts(device), **facts})
        return not obstacles
    terminal.say_device(device)
    for cause, cure in obstacles:
        terminal.say(f"{cause} {cure}")
    if not tried:
        terminal.say("This device has no kernels to compile.")
    elif not obstacles:
        terminal.say(f"{tried} kernels are ready, after {seconds:.1f} s.")
    return not obstacles
