"""eigh and svd by cuSOLVER, as where our kernels cannot run, with and without its check."""

from collections.abc import Iterator
from functools import partial
from typing import Any
from unittest import mock

import gpulinalg as gl
from benchmark.machine import Machine
from benchmark.rows import random_block
from benchmark.timing import OURS, Call, Row, median_ms
from gpulinalg._ops.linalg import eigh_large, svd_large

MIN_LARGE, MAX_COST = 1024, 0.05
JOBS = [
    *((gl.eigh, (n, n)) for n in (1100, 2048, 4096)),
    *((gl.svd, (n, n)) for n in (600, 1024, 2048)),
]


def by_cusolver(call: Call) -> Any:
    """Run a call of eigh or svd as it runs where our large kernels cannot."""
    with (
        mock.patch.object(eigh_large, "suits", return_value=False),
        mock.patch.object(svd_large, "offers", return_value=False),
    ):
        return call()


def _run(operation: Any, a: gl.Array, checked: bool) -> Any:
    backend = a._view.backend
    backend.needs_result_checks = checked
    try:
        return by_cusolver(partial(operation, a))
    finally:
        del backend.needs_result_checks


def cost(machine: Machine) -> Iterator[Row]:
    for operation, shape in JOBS:
        call = partial(_run, operation, random_block(shape))
        ms = median_ms({OURS: partial(call, True), "unchecked": partial(call, False)})
        is_large = shape[-1] >= MIN_LARGE
        job = f"{operation.__name__}, {' x '.join(map(str, shape))}"
        row = Row("checks", job, ms, f"within {MAX_COST:.0%}" if is_large else "none")
        row.holds = not is_large or ms[OURS] <= (1 + MAX_COST) * ms["unchecked"]
        yield row
